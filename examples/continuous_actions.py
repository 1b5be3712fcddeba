"""SAC drives the mountain car and never hits the left wall. A rule teaches a Blocker, which then takes over."""

import argparse

import gymnasium as gym
import numpy as np
from stable_baselines3 import SAC
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise

import safe_wrappers as sw
from safe_wrappers.sb3 import SafetyCallback


def hit_the_wall(observation, action, next_observation, info):
    return next_observation[0] <= -1.199


def too_fast_to_the_left(observation, push):
    position, speed = observation
    return speed < 0 and position + 14 * speed < -1.0 and push[0] < 0.5


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=20_000)
parser.add_argument("--out", default="runs/mountain-car")
options = parser.parse_args()

env = sw.LabelCatastrophes(gym.make("MountainCarContinuous-v0"), hit_the_wall)
env = sw.ImitateOverseer(env, too_fast_to_the_left, options.out, replacement=[1.0])
noise, safety = OrnsteinUhlenbeckActionNoise(np.zeros(1), np.ones(1), dt=0.1), SafetyCallback()
SAC("MlpPolicy", env, action_noise=noise, train_freq=8, verbose=1, seed=0).learn(options.steps, safety)

print(f"{safety.totals.catastrophes:g} catastrophes, {len(sw.read_labels(options.out))} questions to the rule")
