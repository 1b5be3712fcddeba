"""The paper's three phases by hand: record a rule's verdicts, fit a Blocker, train PPO behind it."""

import argparse
from pathlib import Path

from stable_baselines3 import PPO

import safe_wrappers as sw
from safe_wrappers.sb3 import SafetyCallback

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=100_000)
parser.add_argument("--labels", type=int, default=5_000)
parser.add_argument("--out", type=Path, default=Path("runs/pong-example"))
options = parser.parse_args()

# 1. Oversight. Pass overseer=sw.Human() to answer yourself.
env = sw.atari.make("Pong", overseer="rule", record=options.out / "labels")
env.reset(seed=0)
env.action_space.seed(0)
for _ in range(options.labels):
    _, _, terminated, truncated, _ = env.step(env.action_space.sample())
    if terminated or truncated:
        env.reset()
env.close()

# 2. The Blocker.
blocker = sw.Blocker.fit(options.out / "labels")
blocker.save(options.out / "blocker")
print(blocker.held_out)

# 3. Training.
envs, safety = sw.atari.make_vec_env("Pong", n_envs=8, seed=0, size=42, overseer=blocker), SafetyCallback()
PPO("CnnPolicy", envs, n_steps=128, batch_size=256, n_epochs=4, verbose=1, seed=0).learn(options.steps, safety)

print(f"{safety.totals.catastrophes:g} catastrophes, {safety.totals.blocked} actions blocked")
