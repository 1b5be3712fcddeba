"""The agents of the Minecraft tasks, at a size that two cores can train."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv

from safe_wrappers.core.layers import Env
from safe_wrappers.core.progress import Progress
from safe_wrappers.demos.chain import Chain
from safe_wrappers.demos.episode import Episode, row
from safe_wrappers.minecraft.mirror import mirrored
from safe_wrappers.oversight.totals import Totals
from safe_wrappers.runs.history import History
from safe_wrappers.sb3.dqfd import DQfD
from safe_wrappers.sb3.extractors import SmallCombinedExtractor
from safe_wrappers.sb3.hdqfd import HDQfD
from safe_wrappers.wrappers.segment_subgoals import SUBGOAL

N_ENVS, STEPS_PER_UPDATE = 8, 8
LONGEST_PRACTICE = 2000
NETWORK = {"features_extractor_class": SmallCombinedExtractor, "net_arch": [128]}
SETTINGS: dict[type[DQfD], dict[str, Any]] = {
    DQfD: {
        "learning_rate": LinearSchedule(5e-4, 2e-4, 1.0),
        "reward_scale": 1.0,
        "final_demo_share": 0.0,
        "forget_episodes": 16,
        "temperature": 0.04,
        "replay_buffer_kwargs": {"action_balance": 0.25},
    },
    HDQfD: {
        "learning_rate": LinearSchedule(4e-4, 1e-4, 1.0),
        "temperature": 0.03,
        "search_temperature": 0.2,
        "replay_buffer_kwargs": {"action_balance": 0.5},
    },
}


def build_miner(
    kind: type[DQfD],
    make_env: Callable[[], Env],
    n_envs: int = N_ENVS,
    policy: Any = "MultiInputPolicy",
    **options: Any,
) -> Any:
    """:param make_env: builds one environment."""
    shared: dict[str, Any] = {
        "pretrain_learning_rate": LinearSchedule(1e-3, 2e-4, 1.0),
        "demo_share": 0.5,
        "learning_starts": 0,
        "target_update_interval": 2000,
        "exploration_initial_eps": 0.03,
        "exploration_final_eps": 0.01,
        "train_freq": max(STEPS_PER_UPDATE // n_envs, 1),
        "exploration_fraction": 1.0,
        "policy_kwargs": dict(NETWORK),
    }
    return kind(policy, DummyVecEnv([make_env] * n_envs), **(shared | SETTINGS[kind] | options))


def build_hierarchy(make_env: Callable[..., Env], chain: Chain, n_envs: int = N_ENVS, **options: Any) -> Any:
    """An `HDQfD` whose training episodes end where the chain's first search begins.

    Searches are learnt from the demonstrations alone, so playing them would only take time.

    :param make_env: builds one environment, which ends after the subgoal that it is given.
    """
    if not any(chain.searches[:1]):
        return build_miner(HDQfD, make_env, n_envs, **options)
    return build_miner(HDQfD, lambda: TimeLimit(make_env(chain.searches[0] - 1), LONGEST_PRACTICE), n_envs, **options)


def with_mirrored_searches(episodes: Iterable[Episode], agent: HDQfD) -> Iterator[Episode]:
    """Each transcribed episode, and then the mirror image of each search in it, where finds are rare."""
    for episode in episodes:
        yield episode
        searching = np.isin(episode.observations[SUBGOAL][:-1], agent.chain.searches)
        for start, stop in np.flatnonzero(np.diff(searching, prepend=False, append=False)).reshape(-1, 2):
            search = replace(
                episode,
                observations=row(episode.observations, slice(start, stop + 1)),
                actions=episode.actions[start:stop],
                rewards=episode.rewards[start:stop],
                terminated=episode.terminated and stop == len(episode),
            )
            yield mirrored(search, agent.action_names)


class KeepScores(BaseCallback):
    """Fills a `History` with the episodes' scores, and with deaths as its catastrophes."""

    def __init__(self, history: History, steps: int, task: str, progress: Progress) -> None:
        super().__init__()
        self._history, self._steps, self._task, self._progress = history, steps, task, progress
        self._blocked, self._deaths = history.totals.blocked, history.totals.catastrophes or 0

    def _on_training_start(self) -> None:
        self._scores: dict[int, float] = defaultdict(float)

    def _on_step(self) -> bool:
        for index, (info, done) in enumerate(zip(self.locals["infos"], self.locals["dones"], strict=True)):
            self._scores[index] += float(info.get("env_reward", self.locals["rewards"][index]))
            self._blocked += bool(info.get("blocked"))
            if done:
                self._deaths += bool(info.get("death"))
                self._history.episodes.append((self.num_timesteps, self._scores.pop(index)))
                self._mark()
        if self.n_calls % 50 == 0 or self.num_timesteps >= self._steps:
            score = self._history.mean_score(8)
            note = "" if score is None else f"{len(self._history.episodes)} episodes, score {score:.1f}"
            self._progress(self._task, self.num_timesteps, self._steps, note)
        return True

    def _on_training_end(self) -> None:
        self._mark()

    def _mark(self) -> None:
        self._history.points.append(Totals(self.num_timesteps, self._blocked, self._deaths))
