"""DQfD beside SB3's DQN and its own demonstrator on Gymnasium's MountainCar, which played no part in its design."""

import tempfile

import gymnasium as gym
import numpy as np
from common import UNSEEN, in_parallel, parser, print_table
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import safe_wrappers as sw
from safe_wrappers.experiments.study_report import summarise
from safe_wrappers.sb3 import DQfD

TASK, STEPS, DEMONSTRATIONS, NOISE = "MountainCar-v0", 40_000, 30, 0.3
# RL Zoo's tuned settings for DQN on this task, for both agents.
TUNED = {
    "learning_rate": 4e-3,
    "batch_size": 128,
    "buffer_size": 10_000,
    "learning_starts": 1000,
    "gamma": 0.98,
    "target_update_interval": 600,
    "train_freq": 16,
    "gradient_steps": 8,
    "exploration_fraction": 0.2,
    "exploration_final_eps": 0.07,
}


def demonstrate(folder, random):
    """Push the way the car rolls, or with the chance `NOISE`, anywhere."""
    with sw.RecordEpisodes(gym.make(TASK), folder) as env:
        for _ in range(DEMONSTRATIONS):
            observation, over = env.reset(seed=int(random.integers(UNSEEN)))[0], False
            while not over:
                action = random.integers(3) if random.random() < NOISE else 2 * int(observation[1] >= 0)
                observation, _, terminated, truncated, _ = env.step(action)
                over = terminated or truncated
    return list(sw.Demonstrations(folder))


def compare(seed):
    with tempfile.TemporaryDirectory() as folder:
        shown = demonstrate(folder, np.random.default_rng(seed))
    scores = [np.mean([episode.score for episode in shown])]
    for kind, own in ((DQN, {}), (DQfD, {"demonstrations": shown, "pretrain_updates": 2000})):
        agent = kind("MlpPolicy", TASK, policy_kwargs={"net_arch": [256, 256]}, seed=seed, **TUNED, **own).learn(STEPS)
        scores.append(evaluate_policy(agent, make_vec_env(TASK, 10, UNSEEN), 50)[0])
    return scores


if __name__ == "__main__":
    results = np.array(in_parallel(compare, [(seed,) for seed in range(3)], parser(__doc__).parse_args().jobs))
    names = ("demonstrator", "SB3's DQN", "DQfD")
    print_table(
        ["Agent", "Return", "By seed"],
        [(n, summarise(r, 1), r.round()) for n, r in zip(names, results.T, strict=True)],
    )
