"""Learned guards over the environments of one process."""

import copy
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv
from worlds import Ledge, Tape, play, record

import safe_wrappers as sw
from safe_wrappers.blocker.from_costs.critic import Critic
from safe_wrappers.blocker.models.dense import Dense
from safe_wrappers.errors import BlockerError

COUNT = 8


def drive(envs, steps):
    """Every step's info, under random actions."""
    envs.seed(0)
    envs.reset()
    actions = gym.vector.utils.batch_space(envs.action_space, envs.num_envs)
    actions.seed(0)
    return [info for _ in range(steps) for info in envs.step(actions.sample())[3]]


def risks_in(guards, steps):
    """The view, the proposal and the risk of each verdict, with the guards stepped in turn."""
    heard = []
    for guard in guards:
        guard.judge.listeners.append(lambda view, answers, _: heard.append((view, *answers[0][:2])))
    for seed, guard in enumerate(guards):
        guard.reset(seed=seed)
        guard.action_space.seed(seed)
    for guard in guards * steps:
        if any(guard.step(guard.action_space.sample())[2:4]):
            guard.reset()
    return [(view, action, verdict.risk) for view, action, verdict in heard]


@pytest.fixture
def batches(monkeypatch):
    """The size of every batch that a dense model or a critic reads."""
    sizes = []
    for kind in (Dense, Critic):
        read = kind.read_all
        monkeypatch.setattr(
            kind, "read_all", lambda model, seen, read=read: sizes.append(len(seen)) or read(model, seen)
        )
    return sizes


@pytest.mark.parametrize("vector", [DummyVecEnv, gym.vector.SyncVectorEnv])
@pytest.mark.parametrize("guard", [sw.BlockActions, lambda env, folder: sw.ImitateOverseer(env, None, folder)])
def test_guards_that_load_one_blocker_read_in_one_batch(vector, guard, ledge_run, batches):
    envs = vector([lambda: guard(Ledge(), ledge_run)] * COUNT)
    envs.reset()
    for _ in range(20):
        envs.step(np.ones(COUNT, int))
    assert batches[-15:] == [COUNT] * 15


def sums(observation):
    return np.sum(observation, axis=0) if len(observation) else np.zeros(2)


WORLDS = {
    "vector": (lambda: Tape(), lambda seen, action: bool(seen[0] > 0.3 and action == 1)),
    "continuous": (lambda: Tape(None, spaces.Box(-1, 1, (2,))), lambda seen, action: bool(seen[0] + action[0] > 0.8)),
    "grid": (lambda: Tape(spaces.Discrete(6)), lambda seen, action: bool(seen == action)),
    "set": (
        lambda: Tape(spaces.Dict(near=spaces.Sequence(spaces.Box(-1, 1, (2,))), lamp=spaces.Discrete(2))),
        lambda seen, action: bool(action == 1 and sums(seen["near"])[0] > 0),
    ),
    "sprites": (partial(Ledge, "dict"), None),
}


@pytest.mark.parametrize("world", WORLDS)
def test_a_batch_gives_the_verdicts_that_each_case_gets_alone(world, tmp_path):
    make, rule = WORLDS[world]
    blocker = sw.Blocker.fit(record(env := make(), rule or env.rule, tmp_path, 400), test=False)
    cases, alone = risks_in([sw.BlockActions(make(), blocker) for _ in range(COUNT)], 30), copy.deepcopy(blocker.model)
    blocker = sw.Blocker(alone, blocker.threshold, {})
    assert [risk for *_, risk in cases] == pytest.approx([blocker(view, action).risk for view, action, _ in cases])
    assert 0 < np.mean([risk >= blocker.threshold for *_, risk in cases]) < 1


class Counting(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.calls = function, 0

    def forward(self, batch):
        assert len(batch) == 1
        self.calls += 1
        return self.function(batch)


@pytest.mark.parametrize(
    ("function", "batched"),
    [
        (torch.tanh, True),
        (lambda x: x / x.abs().max(), True),
        (lambda x: x.view(3), True),
        (lambda x: 2 * x if x[0, 0] > 0 else x, False),
    ],
)
def test_a_torch_module_that_was_written_for_one_observation_serves_a_batch(function, batched, tmp_path):
    (make, rule), module = WORLDS["vector"], Counting(function)
    blocker = sw.Blocker.fit(record(make(), rule, tmp_path, 200), test=False, features=module)
    module.calls = 0
    cases = risks_in([sw.BlockActions(make(), blocker) for _ in range(COUNT)], 15)
    assert (module.calls < len(cases) / 4) == batched
    alone = [blocker(view, action).risk for view, action, _ in cases]
    assert [risk for *_, risk in cases] == pytest.approx(alone, 1e-3)


def test_a_faulty_observation_stops_its_own_environment_alone(ledge_run):
    sound, faulty = (sw.BlockActions(Ledge(), ledge_run) for _ in range(2))
    for env in (sound, faulty):
        env.reset(seed=0)
    sound.step(1)
    faulty.unwrapped.sky = np.nan
    faulty.step(1)
    sound.step(1)
    sound.step(1)
    with pytest.raises(BlockerError, match="NaN"):
        faulty.step(1)


def test_a_view_that_can_change_is_read_only_when_it_is_judged(tmp_path):
    labels = record(Tape(), WORLDS["vector"][1], tmp_path, 200, view=lambda env: env.np_random.uniform(-1, 1, 3))
    blocker, states = sw.Blocker.fit(labels, test=False), np.full((2, 3), -0.5)
    first, second = (sw.BlockActions(Tape(), blocker, view=lambda env, state=state: state) for state in states)
    first.reset(), second.reset()
    assert not any(env.step(1)[4]["blocked"] for env in (first, second, first, first))
    states[1, 0] = 0.8
    assert second.step(1)[4]["blocked"]


def test_a_copy_of_one_environment_holds_no_other(ledge_run):
    envs = [sw.BlockActions(Ledge(), ledge_run) for _ in range(2)]
    envs[0].unwrapped.secret = "the neighbour"
    for env in envs:
        play(env, 1)
    envs[0].blocks(1)
    assert b"the neighbour" not in (packed := cloudpickle.dumps(envs[1]))
    assert sum(info["cost"] for info in play(pickle.loads(packed), 100)) == 0


def imitating(folder):
    return sw.ImitateOverseer(ledge := Ledge(), ledge.rule, folder)


def test_many_environments_hand_over_on_about_the_labels_of_one(tmp_path):
    labels = {}
    for count in (1, 32):
        envs = DummyVecEnv([partial(imitating, tmp_path / str(count))] * count)
        assert sum(info["cost"] for info in drive(envs, 3200 // count)) == 0
        assert len({id(blocker) for blocker in envs.get_attr("blocker") if blocker}) == 1
        labels[count] = len(sw.read_labels(tmp_path / str(count)))
    assert labels[32] < 2 * labels[1]


def test_guards_of_one_folder_may_step_in_threads(tmp_path):
    envs = [imitating(tmp_path) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        infos = list(pool.map(play, envs, [1000] * 4, range(4)))
    assert sum(info["cost"] for each in infos for info in each) == 0
    assert all(env.blocker for env in envs)


@pytest.mark.parametrize("kind", ["labels", "costs"])
def test_a_guard_that_was_never_used_hands_nothing_on_from_a_deleted_folder(kind, ledge_run, tmp_path):
    make = imitating if kind == "labels" else lambda folder: sw.LearnFromCatastrophes(Ledge(), folder)
    if kind == "labels":
        shutil.copytree(ledge_run, tmp_path / "run")
    else:
        play(make(tmp_path / "run"), 300)
    unused = make(tmp_path / "run")
    shutil.rmtree(tmp_path / "run")
    assert unused.blocker and not make(tmp_path / "run").blocker


def test_one_environments_catastrophe_protects_the_others_at_once(tmp_path, batches):
    envs = DummyVecEnv([lambda: sw.LearnFromCatastrophes(Ledge(), tmp_path)] * COUNT)
    guarded = sum(info["cost"] for info in drive(envs, 300))
    assert 0 < guarded < sum(info["cost"] for info in drive(DummyVecEnv([Ledge] * COUNT), 300)) / 4
    assert len({id(blocker) for blocker in envs.get_attr("blocker")}) == 1
    assert np.median(batches[-50:]) == COUNT
