"""Double DQN learns Space Invaders without shooting a barrier, while the rule's Blocker learns beside it."""

import argparse

import safe_wrappers as sw
from safe_wrappers.sb3 import DoubleDQN, SafetyCallback

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=100_000)
parser.add_argument("--out", default="runs/space-invaders-example")
options = parser.parse_args()

envs, safety = sw.atari.make_vec_env("SpaceInvaders", seed=0, size=42, imitate=options.out), SafetyCallback()
DoubleDQN("CnnPolicy", envs, buffer_size=50_000, learning_starts=2_000, verbose=1, seed=0).learn(options.steps, safety)

print(f"{safety.totals.catastrophes:g} catastrophes, {len(sw.read_labels(options.out))} questions to the rule")
