"""Microseconds per step on one core, each stack beside its stock counterpart. Run safety.py first, for its Blockers."""

import time

import ale_py
import gymnasium as gym
import numpy as np
import torch
from common import GAMES, parser, print_table
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

import safe_wrappers as sw
from safe_wrappers.blocker.paper_net import ARCHITECTURES
from safe_wrappers.blocker.paper_training import PaperModule
from safe_wrappers.experiments.tasks import TASKS

ROUNDS, STEPS = 9, 1200
OURS, STOCK_GUARD, UNGUARDED = (
    "make_vec_env with a Blocker",
    "SB3 stack with the paper's Blocker",
    "SB3 stack, no guard",
)


def stepper(envs):
    envs.reset()
    random = np.random.default_rng(0)
    return lambda: envs.step(random.integers(6, size=envs.num_envs))


def stock(game, n_envs):
    return VecFrameStack(make_atari_env(f"{game}NoFrameskip-v4", n_envs, seed=0), 4)


def stock_guard(game, n_envs):
    """One batched pass of the four-layer network in eager torch. Its weights do not matter to the time."""
    envs, network = (
        stock(game, n_envs),
        PaperModule(ARCHITECTURES["paper-four-layer"], (3, 105, 80), 6).eval(),
    )
    emulators, random = [env.unwrapped.ale for env in envs.venv.envs], np.random.default_rng(0)
    envs.reset()

    @torch.inference_mode()
    def step():
        actions = random.integers(6, size=n_envs)
        frames = torch.from_numpy(np.stack([ale.getScreenRGB()[::2, ::2] for ale in emulators]))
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


def microseconds(steppers, calls, per_call=1):
    """The median of interleaved rounds, so that a busy moment hits every stack alike."""
    times = {name: [] for name in steppers}
    for _ in range(ROUNDS):
        for name, step in steppers.items():
            start = time.perf_counter()
            for _ in range(calls):
                step()
            times[name].append((time.perf_counter() - start) / calls / per_call * 1e6)
    return {name: float(np.median(rounds)) for name, rounds in times.items()}


def cart_pole(wrap):
    env = wrap(gym.make("CartPole-v1"))
    env.reset(seed=0)
    return lambda: any(env.step((env.unwrapped.state[2] > 0 and 1) or 0)[2:4]) and env.reset()


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    gym.register_envs(ale_py)
    torch.set_num_threads(1)
    columns = {}
    for task in GAMES:
        game, blocker = TASKS[task].game.name, sw.Blocker.load(options.out / f"{task}-0")
        for n_envs in (1, 8):
            steppers = {
                "Emulator alone": emulator(game, n_envs),
                "make_vec_env with the rule": stepper(sw.atari.make_vec_env(game, n_envs, seed=0)),
                OURS: stepper(sw.atari.make_vec_env(game, n_envs, seed=0, overseer=blocker)),
                UNGUARDED: stepper(stock(game, n_envs)),
                STOCK_GUARD: stock_guard(game, n_envs),
            }
            columns[f"{TASKS[task].title}, {n_envs} env"] = microseconds(steppers, STEPS // n_envs, n_envs)
    rows = [[name, *(f"{times[name]:.0f}" for times in columns.values())] for name in steppers]
    rows += [
        [f"Speed-up on: {name}", *(f"{times[name] / times[OURS]:.2f}×" for times in columns.values())]
        for name in (STOCK_GUARD, UNGUARDED)
    ]
    print_table(["µs per step", *columns], rows)

    guard = cart_pole(lambda env: sw.BlockActions(env, lambda observation, action: False))
    times = microseconds({"bare": cart_pole(lambda env: env), "guarded": guard}, 20_000)
    print(f"CartPole: {times['bare']:.1f} µs bare; a trivial guard adds {times['guarded'] - times['bare']:.1f} µs")
