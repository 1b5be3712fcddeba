"""An ordinary SB3 script, and the one line that guards it."""

import argparse

import gymnasium as gym
from stable_baselines3 import PPO

import safe_wrappers as sw

RIGHT, DOWN = 1, 2


def steps_off_the_cliff(square, action):
    return (square == 36 and action == RIGHT) or (25 <= square <= 34 and action == DOWN)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=30_000)
steps = parser.parse_args().steps

env = gym.make("CliffWalking-v1", max_episode_steps=200)
env = sw.BlockActions(env, steps_off_the_cliff, penalty=-10)  # The added line.
model = PPO("MlpPolicy", env, verbose=1, seed=0).learn(steps)

print(f"{env.safety_totals().blocked} steps off the cliff were blocked")
