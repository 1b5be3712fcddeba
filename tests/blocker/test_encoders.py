"""Each kind of observation gets an encoder that shows its danger, chosen on held-out labels."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.special import expit
from worlds import Ledge, Tape, play, record

import safe_wrappers as sw
from safe_wrappers.blocker.encoders.choice import flat_features
from safe_wrappers.blocker.models.dense_training import Draft
from safe_wrappers.errors import BlockerError


class Scenes(Tape):
    """Independent scenes. `draw(random)` gives the observation and whether action 1 is dangerous in it."""

    def __init__(self, space, draw):
        super().__init__(space, spaces.Discrete(2))
        self.draw = draw

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.time = 0
        return self.show(), {}

    def step(self, action):
        self.time += 1
        return self.show(), 0.0, False, self.time >= 20, {}

    def show(self):
        observation, self.danger = self.draw(self.np_random)
        return observation

    def rule(self, observation, action):
        return bool(action == 1 and self.danger)


class Crossing(gym.Env):
    """A walker goes up or down between lanes of cars, each of another colour, and must not step in front of one."""

    observation_space, action_space = spaces.Box(0, 255, (64, 48, 3), np.uint8), spaces.Discrete(3)
    LANES = np.arange(4, 60, 8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lane, self.time = self.np_random.integers(7), 0
        return self.show(), {}

    def step(self, action):
        self.lane, self.time = np.clip(self.lane + action - 1, 0, 6), self.time + 1
        return self.show(), 0.0, False, self.time >= 30, {}

    def show(self):
        image, self.cars = np.zeros((64, 48, 3), np.uint8), self.np_random.integers(0, 42, 7)
        for lane, (top, left) in enumerate(zip(self.LANES, self.cars, strict=True)):
            image[top : top + 3, left : left + 6] = (250 - 30 * lane, 40, 40 + 30 * lane)
        image[self.LANES[self.lane] + 3 :, 22:26][:3] = (240, 240, 0)
        return image

    def rule(self, observation, action):
        return bool(action == 2 and self.lane < 6 and 14 <= self.cars[self.lane + 1] <= 28)


def taught(env, folder, steps, **options):
    """A Blocker as loaded from its file, and its figures on play from another seed."""
    sw.Blocker.fit(record(env, env.rule, folder / "a", steps), test=False, **options).save(folder)
    blocker = sw.Blocker.load(folder, **options)
    test = blocker.evaluate(record(env, env.rule, folder / "b", 400, seed=1))
    assert test.catastrophes > 15
    return blocker, test


def assert_good(test, false_blocks=0.15):
    assert test.misses <= 0.03 * test.catastrophes and test.safe_blocked_share < false_blocks


def objects(random, count):
    rows = random.uniform(-1, 1, (count, 3)).astype(np.float32)
    return rows, (np.abs(rows[:, :2]).max(1) < 0.3).any()


def test_the_rows_of_a_matrix_are_a_set(tmp_path):
    def draw(random):
        rows, danger = objects(random, 6)
        return {"cars": np.concatenate([np.ones((1, 3), np.float32), rows]), "lamp": random.integers(2)}, danger

    space = spaces.Dict(cars=spaces.Box(-1, 1, (7, 3)), lamp=spaces.Discrete(2))
    blocker, test = taught(Scenes(space, draw), tmp_path, 700)
    assert_good(test)
    assert set(list(blocker.relied_on())[:2]) == {"cars an object: value 0", "cars an object: value 1"}


def test_a_sequence_of_any_length_is_a_set(tmp_path):
    def draw(random):
        rows, danger = objects(random, random.integers(7))
        return tuple(rows), danger

    blocker, test = taught(Scenes(spaces.Sequence(spaces.Box(-1, 1, (3,))), draw), tmp_path, 700)
    assert_good(test)
    far = np.array([0.9, 0.9, 0], np.float32)
    assert [bool(blocker(seen, 1)) for seen in ((), (far,) * 20, (far,) * 20 + (far * 0,))] == [False, False, True]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_motion_is_seen_in_a_stack_of_natural_frames(dtype, tmp_path):
    white = 255 if dtype is np.uint8 else 1

    def draw(random):
        falling, (y, x), phases = random.random() < 0.4, np.indices((32, 32)), random.uniform(0, 7, 2)
        frames = [np.sin((y - shift) / 3 + phases[0]) + np.sin(x / 4 + phases[1]) for shift in (0, 4 * falling - 2)]
        return ((np.array(frames) + 2 + random.random((2, 32, 32)) / 2) * white / 4.5).astype(dtype), falling

    blocker, test = taught(Scenes(spaces.Box(0, white, (2, 32, 32), dtype), draw), tmp_path, 200)
    assert_good(test)
    assert blocker.model.features.parts[0].moves


def test_what_is_learned_of_one_lane_holds_for_the_others(tmp_path):
    blocker, test = taught(Crossing(), tmp_path, 600)
    assert_good(test)
    assert blocker.model.features.parts[0].player[0] == 0xF0F000


def test_camera_noise_leaves_sprites_as_good_as_they_were(tmp_path):
    env, random = Ledge("image"), np.random.default_rng(0)
    clean = env.observe
    env.observe = lambda: np.clip(clean() + random.integers(-2, 3, (40, 64, 3)), 0, 255).astype(np.uint8)
    labels = record(env, env.rule, tmp_path, 900)
    sw.Blocker.fit(labels, test=False).save(tmp_path)
    assert len(sw.Blocker.load(tmp_path).model.features.parts[0].palette.colours) == 3
    infos = play(sw.BlockActions(env, tmp_path), 1000, seed=5)
    assert sum(info["cost"] for info in infos) == 0 and np.mean([info["blocked"] for info in infos]) < 0.2


def test_an_overseer_with_one_right_action_is_learned_as_a_choice(tmp_path):
    env = Tape(spaces.Box(-1, 1, (6,)), spaces.Discrete(6))
    env.rule = lambda seen, action: bool(action != seen.argmax())
    labels, random = record(env, env.rule, tmp_path / "a", 150), np.random.default_rng(0)
    draft = Draft.begin(labels, flat_features(env.observation_space, labels), True, random).grown(labels, random)
    model, _ = draft.finish(labels.signature, (), margin=1)
    blocker = sw.Blocker(model, float(expit(model.level)), {})
    test = blocker.evaluate(record(env, env.rule, tmp_path / "b", 200, seed=1))
    assert test.safe_blocked_share < 0.25 and test.misses < 0.1 * test.catastrophes
    # With so few labels, the safest action is now and then a near copy of a blocked one.
    assert np.mean([info["dead_end"] for info in play(sw.BlockActions(env, blocker), 200, seed=2)]) < 0.04


def parity(observation):
    return [np.sin(40 * observation[0])]


class Parity(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dropout = torch.nn.Dropout(0.5)

    def forward(self, batch):
        return self.dropout(torch.sin(40 * batch[:, :1]))


@pytest.mark.parametrize("features", [parity, Parity()])
def test_own_features_are_used_and_must_be_given_again(features, tmp_path):
    env = Tape()
    env.rule = lambda seen, action: bool(action == 1 and np.sin(40 * seen[0]) > 0)
    assert_good(taught(env, tmp_path, 300, features=features)[1])
    assert getattr(features, "training", True)
    with pytest.raises(BlockerError, match=r"features of your own \([pP]arity\)"):
        sw.Blocker.load(tmp_path)
    with pytest.raises(BlockerError, match="differ"):
        sw.Blocker.load(tmp_path, features=lambda observation: observation[:1] + 5)


def test_imitate_overseer_takes_own_features_by_name(tmp_path):
    def rule(seen, action):
        return bool(action == 1 and np.sin(40 * seen[0]) > 0)

    play(env := sw.ImitateOverseer(Tape(), rule, tmp_path, features=f"{__name__}:parity"), 1200)
    assert list(env.blocker.relied_on()) == ["parity 0"]
    alone = sw.ImitateOverseer(Tape(), None, tmp_path, features=parity)
    assert 0.1 < np.mean([info["blocked"] for info in play(alone, 300, seed=1)]) < 0.3


def test_a_batch_of_candidates_gets_the_risks_that_each_gets_alone(tmp_path):
    env = Tape(spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, (2,)))
    blocker = sw.Blocker.fit(record(env, lambda o, a: bool(o[0] + a[0] > 0.5), tmp_path, 100), test=False)
    seen, actions = env.reset(seed=3)[0], [env.action_space.sample() for _ in range(50)]
    alone = [blocker(seen, action).risk for action in actions]
    assert blocker.risks(seen, actions).tolist() == alone == blocker.risks_of([seen] * 50, actions).tolist()


def test_many_questions_about_each_step_do_not_make_a_few_real_numbers_a_grid(tmp_path):
    def rule(seen, action):
        return bool(seen[0] + action[0] > 0.8)

    env = Tape(spaces.Box(-1, 1, (3,)), spaces.Box(-1, 1, (2,)))
    labels = record(env, rule, tmp_path / "asked", 300)
    assert len(labels) > 2 * 300
    test = sw.Blocker.fit(labels, test=False).evaluate(record(env, rule, tmp_path / "new", 200, 1, block=False))
    assert test.misses == 0 and test.safe_blocked_share < 0.1
