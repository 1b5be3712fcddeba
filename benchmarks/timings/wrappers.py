"""Microseconds for each step under each wrapper: ours / the nearest stock one, which mostly does less."""

import gzip
import pickle
import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

import gymnasium as gym
import numpy as np
from common import print_table
from gymnasium import wrappers
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv
from timings.clock import timed

import safe_wrappers as sw

N_ENVS = 2


class Slides(gym.Env):
    """Screens of Breakout, which nothing here was tuned to, at next to no cost."""

    observation_space, action_space = gym.spaces.Box(0, 255, (210, 160, 3), np.uint8), gym.spaces.Discrete(2)

    def __init__(self, screens):
        self.screens, self.time = cycle(screens), 0

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return next(self.screens), {}

    def step(self, action):
        self.time += 1
        return next(self.screens), 0.0, False, self.time >= 100, {}


class Pickler(gym.Wrapper):
    """How steps are usually kept."""

    def __init__(self, env, folder):
        super().__init__(env)
        self.file = gzip.open(Path(tempfile.mkdtemp(dir=folder)) / "steps.gz", "wb", 1)  # noqa: SIM115

    def step(self, action):
        pickle.dump((action, result := self.env.step(action)), self.file)
        self.file.flush()
        return result


def never(*arguments):
    return False


def stock_guard(env):
    return wrappers.TransformAction(env, lambda action: 0 if never(None, action) else action, env.action_space)


def continuous(env):
    return wrappers.TransformAction(env, lambda action: int(action[0] > 0), gym.spaces.Box(-1, 1, (1,)))


def pairs(folder):
    def new():
        return tempfile.mkdtemp(dir=folder)

    return {
        "None": (lambda env: env, lambda env: env),
        "BlockActions": (lambda env: sw.BlockActions(env, never), stock_guard),
        "PruneActions": (lambda env: sw.PruneActions(env, never), lambda env: ActionMasker(stock_guard(env), never)),
        "RecordLabels": (
            lambda env: sw.RecordLabels(sw.BlockActions(env, never), new()),
            lambda env: Pickler(stock_guard(env), folder),
        ),
        "ImitateOverseer, asking": (
            lambda env: sw.ImitateOverseer(env, never, new()),
            lambda env: Pickler(stock_guard(env), folder),
        ),
        "LabelCatastrophes": (
            lambda env: sw.LabelCatastrophes(env, never),
            lambda env: wrappers.TransformReward(env, lambda reward: reward - never()),
        ),
        "SkipFrames": (sw.SkipFrames, lambda env: wrappers.RepeatAction(env, 4)),
        "StackFrames": (sw.StackFrames, lambda env: wrappers.FrameStackObservation(env, 4)),
        "DiscreteActions": (
            lambda env: sw.DiscreteActions(continuous(env), [[-0.5], [0.5]]),
            lambda env: wrappers.DiscretizeAction(continuous(env), 2),
        ),
        "SegmentSubgoals": (
            lambda env: sw.SegmentSubgoals(env, ["log"], counts=lambda observation, info: {"log": 0}),
            lambda env: wrappers.TransformReward(env, lambda reward: 0.0),
        ),
        "RecordEpisodes": (lambda env: sw.RecordEpisodes(env, new()), lambda env: Pickler(env, folder)),
    }


INTERFACES = {
    "Env": lambda builders: builders[0](),
    "DummyVecEnv": DummyVecEnv,
    "SubprocVecEnv": partial(SubprocVecEnv, start_method="fork"),
    "SyncVectorEnv": gym.vector.SyncVectorEnv,
    "AsyncVectorEnv": gym.vector.AsyncVectorEnv,
}


def stepper(env):
    env.reset()
    if isinstance(env, gym.Env):
        actions = cycle((0, 1))
        return lambda: any(env.step(next(actions))[2:4]) and env.reset()
    actions = cycle(np.array([[0] * N_ENVS, [1] * N_ENVS]))
    return lambda: env.step(next(actions))


def cell(interface, make, pair, repeats, rounds=3):
    envs = [INTERFACES[interface]([lambda wrap=wrap: wrap(make())] * N_ENVS) for wrap in pair]
    times = timed(dict(enumerate(map(stepper, envs))), repeats, rounds)
    for env in envs:
        env.close()
    return [time * 1e6 / (1 if interface == "Env" else N_ENVS) for time in times.values()]


def report(options):
    breakout = sw.atari.make("Breakout", overseer=None)
    breakout.reset(seed=0)
    screens = [breakout.step(step % 3 + 1) and breakout.render() for step in range(50)]
    cart_pole = partial(gym.make, "CartPole-v1")
    with tempfile.TemporaryDirectory() as folder:
        for title, make in (("CartPole", cart_pole), ("210 × 160 screens", partial(Slides, screens))):
            rows = [
                [name, *("{:,.0f} / {:,.0f}".format(*cell(interface, make, pair, 100)) for interface in INTERFACES)]
                for name, pair in pairs(folder).items()
            ]
            print_table([title, *INTERFACES], rows)
    guarded, bare = cell("Env", cart_pole, (lambda env: sw.BlockActions(env, never), lambda env: env), 20_000, 9)
    print(f"A guard with a trivial rule adds {guarded - bare:.1f} µs to CartPole's {bare:.1f}\n")
