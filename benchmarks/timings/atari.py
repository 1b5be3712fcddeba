"""Microseconds for each step of each Atari environment, with a random agent."""

from functools import partial

import ale_py
import gymnasium as gym
import numpy as np
import torch
from common import GAMES, print_table, taught_blocker
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack
from timings.clock import timed

import safe_wrappers as sw
from safe_wrappers.blocker.models.paper_net import ARCHITECTURES
from safe_wrappers.blocker.models.paper_training import PaperModule
from safe_wrappers.experiments.tasks import TASKS

ROUNDS, STEPS = 21, 160
OURS, STOCK_GUARD, UNGUARDED = "`make_vec_env` with a Blocker", "The stock guard", "SB3's stack with no guard"
EMULATOR, NATIVE = "The emulator alone", "ale-py's `AtariVectorEnv`, one thread, no guard"
PROCESSES = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
TWO = {"processes": 2, "vec_env_kwargs": PROCESSES["vec_env_kwargs"]}
IN_PROCESSES, IN_TWO, TWO_THREADS = ", in `SubprocVecEnv`", ", `processes=2` for 8", ", two torch threads"


def stepper(envs):
    envs.reset()
    random = np.random.default_rng(0)
    return lambda: envs.step(random.integers(6, size=envs.num_envs))


def stock(game, n_envs, **options):
    return VecFrameStack(make_atari_env(f"{game}NoFrameskip-v4", n_envs, seed=0, **options), 4)


def stock_guard(game, n_envs, threads=1, **options):
    """One batched pass of the four-layer network in eager torch. Its weights do not matter to the time."""
    envs, network = (
        stock(game, n_envs, **options),
        PaperModule(ARCHITECTURES["paper-four-layer"], (3, 105, 80), 6).eval(),
    )
    emulators, random = None if options else [env.unwrapped.ale for env in envs.venv.envs], np.random.default_rng(0)
    envs.reset()

    @torch.inference_mode()
    def step():
        torch.set_num_threads(threads)
        actions = random.integers(6, size=n_envs)
        screens = [ale.getScreenRGB() for ale in emulators] if emulators else envs.get_images()
        frames = torch.from_numpy(np.stack([screen[::2, ::2] for screen in screens]))
        risks = network(frames.permute(0, 3, 1, 2) / 255, torch.from_numpy(actions)).sigmoid().numpy()
        envs.step(np.where(risks > 0.99, 0, actions))

    return step


def emulator(game, n_envs):
    emulators = [gym.make(f"{game}NoFrameskip-v4").unwrapped.ale for _ in range(n_envs)]
    buttons, random = emulators[0].getMinimalActionSet(), np.random.default_rng(0)

    def step():
        for ale, action in zip(emulators, random.integers(6, size=n_envs), strict=True):
            for _ in range(4):
                ale.act(buttons[action])
            if ale.game_over():
                ale.reset_game()

    return step


def stacks(game, blocker, n_envs):
    name = f"{game}NoFrameskip-v4"
    guard, two = [partial(sw.atari.make, overseer=blocker)], TWO if n_envs > 1 else {}
    return {
        EMULATOR: emulator(game, n_envs),
        NATIVE: stepper(gym.make_vec(f"ALE/{game}-v5", n_envs, num_threads=1)),
        "`make_vec_env` with the rule": stepper(sw.atari.make_vec_env(game, n_envs, seed=0)),
        OURS: stepper(sw.atari.make_vec_env(game, n_envs, seed=0, overseer=blocker)),
        OURS + IN_TWO: stepper(sw.atari.make_vec_env(game, n_envs, seed=0, overseer=blocker, **two)),
        OURS + IN_PROCESSES: stepper(sw.atari.make_vec_env(game, n_envs, seed=0, overseer=blocker, **PROCESSES)),
        "`make` with a Blocker, in `SyncVectorEnv`": stepper(gym.make_vec(name, n_envs, "sync", wrappers=guard)),
        "`make` with a Blocker, in `AsyncVectorEnv`": stepper(gym.make_vec(name, n_envs, "async", wrappers=guard)),
        UNGUARDED: stepper(stock(game, n_envs)),
        STOCK_GUARD: stock_guard(game, n_envs),
        STOCK_GUARD + TWO_THREADS: stock_guard(game, n_envs, threads=2),
        STOCK_GUARD + IN_PROCESSES: stock_guard(game, n_envs, **PROCESSES),
    }


def report(options):
    gym.register_envs(ale_py)
    columns = {}
    for task in GAMES:
        for n_envs in (1, 8):
            work = stacks(TASKS[task].game.name, taught_blocker(options.out, task), n_envs)
            times = timed(work, STEPS // n_envs, ROUNDS)
            columns[f"{TASKS[task].title}, {n_envs}"] = {name: time * 1e6 / n_envs for name, time in times.items()}
    rows = [[name, *(f"{times[name]:,.0f}" for times in columns.values())] for name in work]
    for title, ours, theirs in (
        ("One core: speed-up on SB3 with no guard", OURS, [UNGUARDED]),
        ("One core: speed-up on the stock guard", OURS, [STOCK_GUARD]),
        (
            "Two cores: speed-up on the fastest stock guard",
            OURS + IN_TWO,
            [name for name in work if STOCK_GUARD in name],
        ),
    ):
        rows.append([title, *(f"{min(map(times.get, theirs)) / times[ours]:.2f}×" for times in columns.values())])
    for title, floor in (("the emulator's time", EMULATOR), ("the time of ale-py's vector", NATIVE)):
        rows.append([f"One core: in multiples of {title}", *(f"{x[OURS] / x[floor]:.2f}×" for x in columns.values())])
    print_table(["µs a step", *columns], rows)
