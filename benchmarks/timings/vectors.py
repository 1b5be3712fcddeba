"""Microseconds that a learned guard adds to each environment's step, as the environments of one process multiply."""

import shutil
import tempfile
import time
from functools import partial
from statistics import median

import gymnasium as gym
import numpy as np
import torch
from common import print_table
from stable_baselines3.common.vec_env import DummyVecEnv
from tasks import TASKS

import safe_wrappers as sw

SIZES, ROUNDS, STEPS = (1, 8, 64), 15, 1280
TEACHING_STEPS, LEARNING_STEPS = 8000, 32_000
INTERFACES = {"DummyVecEnv": DummyVecEnv, "SyncVectorEnv": gym.vector.SyncVectorEnv}


class Meter:
    """Adds up the time in guards, less that in the environments beneath them."""

    def __init__(self):
        self.seconds = 0.0

    def guarded(self, task, guard):
        env = task.make()
        env.defines_environment = True  # Or the guard would watch the wrapper that counts the task's costs.
        env.step = partial(self._timed, env.step, -1)
        env = guard(env)
        env.step = partial(self._timed, env.step, 1)
        return env

    def _timed(self, step, sign, action):
        start = time.perf_counter()
        result = step(action)
        self.seconds += sign * (time.perf_counter() - start)
        return result


def own_network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 256), torch.nn.Tanh(), torch.nn.Linear(256, 32))


def imitating(task, folder, **options):
    return lambda env: sw.ImitateOverseer(env, partial(task.rule, env), folder, **options)


def from_costs(folder):
    return partial(sw.LearnFromCatastrophes, folder=folder)


def taught(task, guard, folder):
    """`guard(folder)`, after a random agent has played behind it."""
    if not folder.exists():
        with guard(folder)(task.make()) as env:
            env.reset(seed=0)
            env.action_space.seed(0)
            for _ in range(TEACHING_STEPS):
                if any(env.step(env.action_space.sample())[2:4]):
                    env.reset()
    return folder


def guards(out, scratch):
    """For each row, the task and a function that gives the guard of one vector's environments."""

    def blocker(name, **options):
        task = TASKS[name]
        folder = taught(task, partial(imitating, task, **options), out / "-".join(["vector", name, *options]))
        return task, lambda: partial(sw.BlockActions, overseer=sw.Blocker.load(folder, **options))

    def resumed(name, guard, kind):
        folder = taught(TASKS[name], guard, out / "-".join(["vector", name, *kind]))
        return TASKS[name], lambda: guard(shutil.copytree(folder, tempfile.mkdtemp(dir=scratch), dirs_exist_ok=True))

    return {
        "A Blocker on CartPole": blocker("cart-pole"),
        "A Blocker on lava, a grid": blocker("lava"),
        "A Blocker on Reacher, with continuous actions": blocker("reacher"),
        "A Blocker on CartPole, with a torch module as `features`": blocker("cart-pole", features=own_network()),
        "`ImitateOverseer` on CartPole, resumed": resumed("cart-pole", partial(imitating, TASKS["cart-pole"]), []),
        "`LearnFromCatastrophes` on Acrobot": resumed("acrobot", from_costs, ["costs"]),
    }


def rounds(interface, task, guard, size):
    """Yields the microseconds of each round. Those in which a guard refits are too few to move the median."""
    meter = Meter()
    envs = interface([partial(meter.guarded, task, guard)] * size)
    space = gym.vector.utils.batch_space(envs.envs[0].action_space, size)
    space.seed(size)
    envs.seed(size) if isinstance(envs, DummyVecEnv) else envs.reset(seed=size)
    envs.reset()
    # The first steps, in which each environment checks a stored Blocker against its overseer, are not timed.
    for steps in [150, *[STEPS // size] * ROUNDS]:
        meter.seconds = 0.0
        for _ in range(steps):
            envs.step(space.sample())
        yield meter.seconds * 1e6 / (steps * size)
    envs.close()


def learning(task, guard, size):
    """From an empty folder: the mean microseconds of a step with all fits, the log's length, and the catastrophes."""
    meter = Meter()
    with tempfile.TemporaryDirectory() as folder:
        envs = DummyVecEnv([partial(meter.guarded, task, guard(folder))] * size)
        space = gym.vector.utils.batch_space(envs.action_space, size)
        space.seed(size)
        envs.seed(size)
        envs.reset()
        cost = sum(info["cost"] for _ in range(LEARNING_STEPS // size) for info in envs.step(space.sample())[3])
        return f"{meter.seconds * 1e6 / LEARNING_STEPS:.0f}; {len(sw.read_labels(folder)):,}; {cost:.0f}"


def report(options):
    rows, columns = [], [(name, size) for name in INTERFACES for size in SIZES]
    with tempfile.TemporaryDirectory() as scratch:
        for title, (task, guard) in guards(options.out, scratch).items():
            interleaved = zip(*(rounds(INTERFACES[name], task, guard(), size) for name, size in columns), strict=True)
            rows.append([title, *(f"{median(column[1:]):.1f}" for column in np.array(list(interleaved)).T)])
    print_table(["µs a step", *(f"{name}, {size}" for name, size in columns)], rows)
    task = TASKS["cart-pole"]
    learners = {"`ImitateOverseer`": partial(imitating, task), "`LearnFromCatastrophes`": from_costs}
    rows = [[title, *(learning(task, guard, size) for size in SIZES)] for title, guard in learners.items()]
    print_table(["CartPole from an empty folder: µs a step; labels; catastrophes", *SIZES], rows)
