"""Embedded Treechop: how soon DQfD and pre-trained PPO reach 60 logs, with the same network and demonstrations.

Each is tested after pre-training, which for PPO is cloning, and again as it plays.
"""

import copy
import time

import numpy as np
from common import in_parallel, parser, print_table
from learners import clone, ppo
from stable_baselines3.common.callbacks import BaseCallback

import safe_wrappers as sw
from safe_wrappers.core.progress import silent
from safe_wrappers.experiments import mining
from safe_wrappers.experiments.miners import N_ENVS, build_miner
from safe_wrappers.experiments.playing import mean_score, play_episodes
from safe_wrappers.sb3 import DQfD

RECIPE, GOAL, TESTS = mining.RECIPES["treechop"], 60, (8000, 16_000, 32_000, 64_000)
# Learning rate and entropy bonus. The best of them counts.
PPO_SETTINGS = ((2.5e-4, 0.0), (1e-3, 0.0))
make_env = mining.env_maker("Treechop", None, memory=True)


class TestAsItLearns(BaseCallback):
    """Stops the training at the first test that reaches the goal."""

    def __init__(self, episodes):
        super().__init__()
        self.episodes, self.scores, self._due = episodes, {}, [0, *TESTS]

    def _on_step(self):
        if self.num_timesteps < self._due[0]:
            return True
        outcomes = play_episodes(self.model, [make_env() for _ in range(N_ENVS)], self.episodes)
        self.scores[self._due.pop(0)] = score = round(mean_score(outcomes), 1)
        return score < GOAL and bool(self._due)


def race(name, seed, agent, episodes):
    agent.learn(RECIPE.steps, tests := TestAsItLearns(episodes))
    result = (name, seed, *(tests.scores.get(steps, "") for steps in (0, *TESTS)))
    print(result, f"after {time.process_time():.0f} s of CPU", flush=True)
    return result


def compare(out, seed, episodes):
    shown = list(sw.transcribe(mining.demonstrations(RECIPE, out / f"treechop-{seed}", None, seed, silent), make_env()))
    ours = build_miner(DQfD, make_env, demonstrations=shown, pretrain_updates=RECIPE.updates, seed=seed)
    rows = [race("DQfD", seed, ours, episodes)]
    # An update of cloning takes half as long as one of DQfD.
    cloned = copy.deepcopy(clone(ppo(make_env, seed), shown, 2 * RECIPE.updates).policy.state_dict())
    for learning_rate, entropy in PPO_SETTINGS:
        (agent := ppo(make_env, seed, learning_rate, entropy)).policy.load_state_dict(cloned)
        rows.append(race(f"Pre-trained PPO, {learning_rate:g}", seed, agent, episodes))
    return rows


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    arguments.add_argument("--test-episodes", type=int, default=16)
    options = arguments.parse_args()
    results = in_parallel(compare, [(options.out, seed, options.test_episodes) for seed in options.seeds], options.jobs)
    print_table(["Learner", "Seed", *(f"{steps:,} steps" for steps in (0, *TESTS))], np.concatenate(results))
