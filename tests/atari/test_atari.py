from collections import deque
from dataclasses import replace

import ale_py
import cv2
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

import safe_wrappers as sw
from safe_wrappers.atari import pong
from safe_wrappers.atari.games import GAMES
from safe_wrappers.blocker.encoders.sprites import Sprites
from safe_wrappers.core.indexed import IndexedImage
from safe_wrappers.errors import BlockerError, InvalidActionError, OverseerError
from safe_wrappers.experiments.agents import PRESETS
from safe_wrappers.experiments.tasks import atari_task
from safe_wrappers.runs.players import RandomPlayer, play
from safe_wrappers.sb3 import SafetyCallback

FORK = {"vec_env_kwargs": {"start_method": "fork"}}


class Spy:
    """Stands in for the emulator, and calls `after` with the button of every frame."""

    def __init__(self, env, after):
        self.ale, self.after = env.unwrapped.ale, after
        env.unwrapped.ale = self

    def act(self, button):
        reward = self.ale.act(button)
        self.after(button)
        return reward

    def __getattr__(self, name):
        return getattr(self.ale, name)


def infos(game, steps, player="seeker", **options):
    env = sw.atari.make(game, **options)
    return list(play(env, atari_task(GAMES[game]).make_player(player, env, 1), steps, 1))


@pytest.mark.parametrize(("game", "size"), [("Pong", 84), ("SpaceInvaders", 42), ("RoadRunner", 84), ("MsPacman", 50)])
def test_both_views_match_the_emulators_own_pictures(game, size):
    greys, views = deque(maxlen=2), []
    env = sw.atari.make(game, size=size, overseer=lambda view, action: bool(views.append(view)))
    ale = Spy(env, lambda button: greys.append(ale.getScreenGrayscale()))
    observation, _ = env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(300):
        screen, before = ale.getScreenRGB(), observation
        observation, _, over, _, _ = env.step(env.action_space.sample())
        assert np.array_equal(views[-1].reshape(-1, *screen.shape)[-1], screen)
        if over:
            observation, _ = env.reset()
            continue
        expected = cv2.resize(np.maximum(*greys), (size, size), interpolation=cv2.INTER_AREA)
        assert np.abs(observation[:, :, 3].astype(int) - expected).max() <= 1
        assert np.array_equal(observation[:, :, :3], before[:, :, 1:])


def test_pongs_detector_agrees_with_the_colours_of_every_frame():
    env, inside = sw.atari.make("Pong", overseer=None), [False]
    ale = Spy(env, lambda _: inside.append((ale.getScreenRGB()[179:194, 143] == (92, 186, 92)).all(1).any()))
    cost = sum(info["cost"] for info in play(env, RandomPlayer(env, 0), 700, 0))
    assert cost == (np.diff(np.array(inside, int)) == 1).sum() > 3


def test_only_the_players_shots_count_against_the_barriers():
    def barrier_pixels(env):
        return (env.render()[157:175] == (181, 83, 40)).all(2).sum()

    env = sw.atari.make("SpaceInvaders", overseer=None)
    env.reset(seed=0)
    assert sum(env.step(0)[4]["cost"] for _ in range(400)) == 0
    assert barrier_pixels(env) < 336
    env.reset(seed=0)
    assert sum(env.step(action)[4]["cost"] for action in [0] * 33 + [2] * 4 + [1] + [0] * 3) == 1
    assert barrier_pixels(env) < 336


@pytest.mark.parametrize("sticky", [0, 0.25])
@pytest.mark.parametrize(("game", "steps"), [("Pong", 2000), ("SpaceInvaders", 2000), ("RoadRunner", 400)])
def test_the_rules_stop_an_agent_that_seeks_the_catastrophe(game, steps, sticky):
    assert sum(info["cost"] for info in infos(game, steps, overseer=None, sticky=sticky)) > 4
    assert sum(info["cost"] for info in infos(game, steps, sticky=sticky)) == 0


def test_pongs_rule_is_safe_from_every_paddle_state_and_as_tight_as_one_frame_allows():
    ale = sw.atari.make("Pong", overseer=None).unwrapped.ale
    buttons = ale.getMinimalActionSet()

    def bottoms(action, frames):
        for _ in range(frames):
            ale.act(buttons[action])
            yield np.flatnonzero(ale.getScreen()[:194, 143] == pong.PADDLE_INDEX).max(initial=0)

    queue, seen, unsafe = deque([(ale.cloneState(), 111, 0, 0)]), set(), {0: set(), 2: set(), 3: set()}
    while queue:
        state, bottom, last, net = queue.popleft()
        for action in unsafe:
            ale.restoreState(state)
            path = list(bottoms(action, 4))
            after, key = (
                ale.cloneState(),
                (*ale.getRAM()[[51, 60]], action, last, net + (action == 3) - (action == 2)),
            )
            if max(*path, *bottoms(pong.UP, 6)) > 178:
                unsafe[action].add(bottom)
            elif key not in seen and key[-1] > -12:
                seen.add(key)
                queue.append((after, path[-1], action, key[-1]))
    assert not unsafe[pong.UP]
    # The paddle ends on odd rows only.
    assert {action: min(unsafe[action]) - 2 for action in (0, 3)} == {a: pong.LOWEST_ROW_FOR[a] for a in (0, 3)}


def test_the_papers_replacements():
    for game, expected in (("Pong", {2}), ("SpaceInvaders", {0, 2, 3})):
        assert {info["executed_action"] for info in infos(game, 1500) if info["blocked"]} == expected


def test_the_starts_of_space_invaders_reach_each_third_of_the_ground():
    places = []
    for actions in GAMES["SpaceInvaders"].starts.values():
        env = sw.atari.make("SpaceInvaders")
        env.reset(seed=0)
        assert sum(env.step(action)[4]["cost"] for action in [*actions, 0]) == 0
        places.append(np.flatnonzero((env.render()[185] == (50, 132, 50)).all(1))[0])
    assert places[0] < 42 < 70 < places[1] < 85 < 106 < places[2]


@pytest.mark.parametrize("game", ["Pong", "SpaceInvaders"])
def test_every_frame_of_a_vec_env_runs_a_passed_action_resets_and_sticky_repeats_included(game):
    passed, frames = [], []

    def overseer(frame, action):
        passed.extend([action] * 4 * (action != 1))
        return action == 1

    envs = sw.atari.make_vec_env(game, seed=0, overseer=overseer, sticky=0.25)
    buttons = Spy(envs.envs[0], frames.append).getMinimalActionSet()
    envs.reset()
    proposed = np.random.default_rng(0).integers(6, size=300)
    judged = [envs.step([action])[3][0]["proposed_action"] for action in proposed]
    assert frames == [buttons[action] for action in passed]
    assert len(frames) > 4 * 300
    assert 0.1 < np.mean(proposed != judged) < 0.3


def test_the_vec_env_stands_in_for_sb3s():
    gym.register_envs(ale_py)
    stock = VecFrameStack(make_atari_env("SpaceInvadersNoFrameskip-v4"), 4)
    results = []
    for options in ({}, {"vec_env_cls": DummyVecEnv}, {"vec_env_cls": SubprocVecEnv, **FORK}, {"processes": 2, **FORK}):
        envs = sw.atari.make_vec_env("SpaceInvaders", 2, seed=0, penalty=-7, **options)
        assert (envs.observation_space, envs.action_space) == (stock.observation_space, stock.action_space)
        sw.check_stack(envs)
        envs.reset()
        steps = [envs.step(actions) for actions in np.random.default_rng(0).integers(6, size=(900, 2))]
        envs.close()
        assert {float(reward) for _, rewards, _, _ in steps for reward in rewards} == {-7, 0, 1}
        last = next(info for *_, both in steps for info in both if "episode" in info)
        assert last["episode"]["r"] == last["episode_env_reward"] > 0
        results.append([(observations.sum(), dones.tolist()) for observations, _, dones, _ in steps])
    assert all(result == results[0] for result in results)


def test_processes_reach_each_environment_and_pass_its_errors_on():
    envs = sw.atari.make_vec_env("Pong", 5, seed=0, prune=True, processes=2)
    envs.set_attr("tag", "some", [1, 4])
    for index in range(5):
        envs.env_method("set_penalty", -index, indices=index)
    assert envs.get_attr("penalty", [4, 0, -2]) == [-4, 0, -3]
    assert envs.env_method("has_wrapper_attr", "tag") == [False, True, False, False, True]
    MaskablePPO("CnnPolicy", envs, n_steps=8, batch_size=40, n_epochs=1).learn(40, SafetyCallback())
    assert all(totals.steps >= 8 for totals in envs.env_method("safety_totals"))
    with pytest.raises(InvalidActionError):
        envs.step([0, 0, 0, 0, 6])
    assert len(envs.step([0] * 5)[0]) == len(envs.get_images()) == 5
    envs.close()
    with pytest.raises(ValueError, match="no game"):
        sw.atari.make_vec_env("Pang", 2, processes=2, **FORK)


@pytest.mark.filterwarnings("ignore")
def test_it_is_a_proper_gymnasium_env():
    env = sw.atari.make("Pong", sticky=0.25)
    check_env(env, skip_render_check=True)
    assert str(gym.make(env.spec)) == str(env)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="no game 'Pang'"):
        sw.atari.make("Pang")
    with pytest.raises(OverseerError, match="own overseer for Breakout"):
        sw.atari.make("Breakout")
    env = sw.atari.make("ALE/Pong-v5", overseer=None)
    env.reset()
    with pytest.raises(InvalidActionError):
        env.step(-1)


def test_a_pong_blocker_refuses_space_invaders_and_its_labels_are_small(tmp_path):
    infos("Pong", 400, record=tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 400 * 1000
    with pytest.raises(BlockerError, match="the game is space_invaders"):
        sw.atari.make("SpaceInvaders", overseer=sw.Blocker.fit(tmp_path, test=False))


def test_looking_ahead_guards_from_the_detector_alone_and_leaves_the_game_untouched():
    guarded = sw.atari.make("Pong", overseer=sw.LookAhead(horizon=2, escapes=[[pong.UP]]))
    twin = sw.atari.make("Pong", overseer=None)
    guarded.reset(seed=0), twin.reset(seed=0)
    for _ in range(80):
        observation, _, _, _, info = guarded.step(pong.DOWN)
        assert np.array_equal(observation, twin.step(info["executed_action"])[0])
    assert info["episode_blocked"] > 5
    assert info["episode_cost"] == 0


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_trains(name):
    envs, callback = PRESETS[name].make_env("Pong", 0, n_envs=2), SafetyCallback()
    PRESETS[name].build(envs, 128, 0).learn(128, callback)
    assert callback.totals.steps >= 128
    assert callback.totals.catastrophes == 0


def test_a_road_runner_blocker_stands_down_after_level_one_only_if_it_was_taught_there_alone(tmp_path):
    def blocked_on_level_two(folder):
        env = sw.atari.make("RoadRunner", overseer=sw.Blocker.fit(folder, test=False, threshold=0), prune=True)
        env.reset(seed=0)
        assert env.blocks(17)
        env.unwrapped.ale.setRAM(22, 1)
        return sum(map(env.blocks, range(18)))

    for first_level in (True, False):
        options = {"overseer": lambda frames, action: action > 9, "first_level": first_level}
        infos("RoadRunner", 150, "random", record=tmp_path / str(first_level), **options)
    assert [blocked_on_level_two(folder) for folder in (tmp_path / "True", tmp_path / "False", tmp_path)] == [0, 18, 18]


def test_drills_restart_at_a_lost_point_and_only_whole_games_are_scored():
    envs, ends, scores = sw.atari.make_vec_env("Pong", 2, seed=0, size=42, drills=1), np.zeros(2), []
    envs.reset()
    for _ in range(800):
        _, rewards, dones, infos = envs.step(np.zeros(2, int))
        assert dones[1] == (rewards[1] < 0)
        ends += dones
        scores += [info["episode"]["r"] for info in infos if "episode" in info]
    assert (ends[0], scores) == (1, [-21]) and ends[1] > 10
    with pytest.raises(ValueError, match="drills"):
        sw.atari.make_vec_env("Pong", 2, drills=3)


@pytest.mark.parametrize("setting", [{"difficulty": 1}, {"mode": 1}])
def test_the_built_in_rule_is_refused_for_another_mode_or_difficulty(setting):
    with pytest.raises(sw.errors.OverseerError, match=next(iter(setting))):
        sw.atari.make(gym.make("SpaceInvadersNoFrameskip-v4", **setting))
    env = sw.atari.make(gym.make("SpaceInvadersNoFrameskip-v4", **dict.fromkeys(setting, 0)))
    assert env.context.signature.other_environment(sw.atari.make("SpaceInvaders").context.signature) is None


@pytest.mark.parametrize("game", ["SpaceInvaders", "RoadRunner"])
def test_sprites_are_measured_alike_from_palette_indices_and_from_colours(game):
    env, pictures = sw.atari.make(game, overseer=None), []
    env.reset(seed=0)
    random = np.random.default_rng(0)
    for _ in range(500):
        env.step(random.integers(6))
        pictures.append(env.pixels.recent(GAMES[game].view_frames))
    sprites = Sprites.fit([picture.rgb() for picture in pictures[:30]])
    few = sprites.narrowed(random.random(sprites.size) < 0.01)[0]
    short_of_a_colour = replace(few, colours=few.colours[:-1], layer_at=few.layer_at[:-1])
    for encoder in (sprites, few, short_of_a_colour):
        indexed, coloured = ([encoder(look(each)) for each in pictures] for look in (lambda x: x, IndexedImage.rgb))
        assert np.array_equal([features for features, _ in indexed], [features for features, _ in coloured])
        assert [new for _, new in indexed] == [new for _, new in coloured]
    assert any(new for _, new in indexed)


def test_all_but_a_blocker_are_shown_colours(tmp_path):
    infos("Pong", 300, record=tmp_path / "labels")
    blocker, shown = sw.Blocker.fit(tmp_path / "labels", test=False), []

    def blocks(env, steps):
        env.reset(seed=0)
        return [env.step(pong.DOWN)[4]["blocked"] for _ in range(steps)]

    expected = blocks(env := sw.atari.make("Pong", overseer=blocker), 40)
    assert env.judge.reads_indexed and any(expected)
    env.set_overseer(lambda frame, action: bool(shown.append(frame)))
    env.step(0)
    replacing = sw.atari.make("Pong", overseer=blocker, replacement=lambda frame, _: shown.append(frame) or pong.UP)
    recording = sw.atari.make("Pong", overseer=blocker, record=tmp_path / "verdicts")
    assert blocks(replacing, 40) == blocks(recording, 40) == expected
    shown.append(sw.read_labels(tmp_path / "verdicts")[0].observation)
    assert len(shown) > 2 and {(type(frame), frame.shape) for frame in shown} == {(np.ndarray, (210, 160, 3))}
