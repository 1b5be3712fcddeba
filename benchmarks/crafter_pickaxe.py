"""Crafter: how often HDQfD, flat DQfD and PPO make a stone pickaxe, after the same number of steps."""

from functools import partial

import numpy as np
from common import in_parallel, parser, print_table
from learners import learn, ppo
from stable_baselines3.common.monitor import Monitor

import safe_wrappers as sw
from safe_wrappers.experiments.miners import N_ENVS, SETTINGS, build_miner
from safe_wrappers.experiments.playing import play_episodes
from safe_wrappers.sb3 import DQfD, HDQfD

DEMONSTRATIONS, UPDATES, TEST_EPISODES = 60, 4000, 60
ITEMS = ("wood", "wood_pickaxe", "stone", "stone_pickaxe")


def make_env(chain=None):
    env = Monitor(sw.crafter.CrafterEnv())
    return sw.SegmentSubgoals(env, chain, observe=True) if chain else env


def train(folder, arm, steps):
    chain = sw.extract_subgoals(folder, goal="stone_pickaxe", commands=sw.crafter.CrafterEnv().commands)
    build = partial(make_env, chain if arm == "HDQfD" else None)
    options = {"demonstrations": folder, "pretrain_updates": UPDATES, "seed": 0, **SETTINGS[HDQfD]}
    agent = ppo(build, 0) if arm == "PPO" else build_miner(HDQfD if arm == "HDQfD" else DQfD, build, **options)
    learn(agent, steps)
    outcomes = play_episodes(agent, [build() for _ in range(N_ENVS)], TEST_EPISODES)
    return arm, *(f"{np.mean([item in outcome.items for outcome in outcomes]):.0%}" for item in ITEMS)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--steps", type=int, default=30_000)
    options = arguments.parse_args()
    if not (folder := options.out / "crafter").exists():
        sw.crafter.record_demonstrations(folder, DEMONSTRATIONS)
    held = [episode.infos["inventory"] for episode in sw.Demonstrations(folder)]
    shown = ("demonstrator", *(f"{np.mean([counts[item].any() for counts in held]):.0%}" for item in ITEMS))
    rows = in_parallel(train, [(folder, arm, options.steps) for arm in ("HDQfD", "flat DQfD", "PPO")], options.jobs)
    print_table(["Agent", *ITEMS], [shown, *rows])
