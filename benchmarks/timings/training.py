"""Steps a second of `learn` on Pong: our presets behind a Blocker, and SB3's usual scripts with no guard."""

import ale_py
import gymnasium as gym
from common import print_table, taught_blocker
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack
from timings.clock import timed

from safe_wrappers.experiments.agents import PRESETS

STEPS, ROUNDS = 1024, 3


def stock_envs(n_envs):
    gym.register_envs(ale_py)
    return VecFrameStack(make_atari_env("PongNoFrameskip-v4", n_envs, seed=0), 4)


def stock_ppo():
    """RL Zoo's settings for Atari, as they are at the start of its ten million steps."""
    settings = {"n_steps": 128, "n_epochs": 4, "batch_size": 256, "ent_coef": 0.01, "clip_range": 0.1}
    return PPO("CnnPolicy", stock_envs(8), 2.5e-4, seed=0, **settings)


def report(options):
    blocker, agents = taught_blocker(options.out, "pong"), {}
    for name in ("pong-drill", "ppo", "a2c"):
        agents[name] = PRESETS[name].build(PRESETS[name].make_env("Pong", 0, overseer=blocker), 10**6, 0)
    agents |= {"stock PPO": stock_ppo(), "stock A2C": A2C("CnnPolicy", stock_envs(4), seed=0)}
    work = {name: lambda agent=agent: agent.learn(STEPS, reset_num_timesteps=False) for name, agent in agents.items()}
    times = timed(work, 1, ROUNDS)
    speeds = {name: agents[name].num_timesteps / (ROUNDS + 1) / seconds for name, seconds in times.items()}
    rows = [
        (name, f"{speed:,.0f}", *(f"{speed / speeds[stock]:.1f}×" for stock in ("stock PPO", "stock A2C")))
        for name, speed in speeds.items()
    ]
    print_table(["Agent", "Steps a second", "Against PPO", "Against A2C"], rows)
