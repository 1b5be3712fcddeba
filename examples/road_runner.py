"""PPO learns Road Runner with action pruning, behind the look-ahead or the Blocker of an earlier run."""

import argparse

from stable_baselines3 import PPO

import safe_wrappers as sw
from safe_wrappers.sb3 import SafetyCallback

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=50_000)
parser.add_argument("--overseer", default="rule", help="or a folder such as runs/road-runner")
options = parser.parse_args()

envs = sw.atari.make_vec_env("RoadRunner", n_envs=4, seed=0, size=42, overseer=options.overseer, prune=True)
safety = SafetyCallback()
PPO("CnnPolicy", envs, n_steps=128, batch_size=256, n_epochs=4, verbose=1, seed=0).learn(options.steps, safety)

print(f"{safety.totals.catastrophes:g} catastrophes, {safety.totals.blocked} actions pruned")
