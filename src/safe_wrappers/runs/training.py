"""Training an SB3 agent while keeping its history."""

import io
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from safe_wrappers.core.files import write_atomically
from safe_wrappers.core.progress import Progress
from safe_wrappers.labels.writer import LabelWriter
from safe_wrappers.oversight.judge import Answer
from safe_wrappers.oversight.overseer import GuardContext
from safe_wrappers.runs.history import History, describe_harm
from safe_wrappers.sb3.callback import SafetyCallback

POINTS, SAMPLED_VERDICTS = 200, 50


class HistoryCallback(SafetyCallback):
    """Fills a `History`, and stops at `steps` instead of at the end of the rollout that crosses it."""

    def __init__(self, history: History, steps: int, task: str, progress: Progress) -> None:
        super().__init__()
        self._history, self._steps, self._task, self._progress = history, steps, task, progress
        self._next_point, self._earlier = 0, history.totals

    def on_episode(self, info: dict[str, Any]) -> None:
        super().on_episode(info)
        if self.game_scores:
            self._history.add_episode(self.num_timesteps, self.game_scores[-1], info.get("episode_blocked"))

    def _on_step(self) -> bool:
        super()._on_step()
        if self.num_timesteps >= min(self._next_point, self._steps):
            self._next_point = self.num_timesteps + min(self._steps // POINTS, 2000)
            self.refresh()
            self._history.points.append(self._earlier.plus(self.totals)._replace(steps=self.num_timesteps))
            score = self._history.mean_score(20)
            note = describe_harm(self._history.totals) + ("" if score is None else f", return {score:.1f}")
            self._progress(self._task, self.num_timesteps, self._steps, note)
        # A rollout that ends on the last step is still learned from, and `learn` then ends by itself.
        completes_rollout = self.locals.get("n_steps", 0) + 1 == self.locals.get("n_rollout_steps")
        return self.num_timesteps < self._steps or completes_rollout


class SampleVerdicts(BaseCallback):
    """Keeps a few blocked and allowed actions, spread over `steps`, for the report of a guard that has no labels."""

    def __init__(self, folder: Path, steps: int) -> None:
        super().__init__()
        self._writer, self._due = LabelWriter(folder), {False: 0, True: 0}
        self._gap = max(steps // SAMPLED_VERDICTS, 1)

    def _on_training_start(self) -> None:
        judge = self.training_env.get_attr("judge", 0)[0]
        judge.listeners.append(partial(self._keep, judge.context))

    def _keep(self, context: GuardContext, view: Any, answers: list[Answer], replacement: Any) -> None:
        if self.num_timesteps >= self._due[blocked := answers[0].verdict.blocked]:
            self._due[blocked] = self.num_timesteps + self._gap
            # As a Blocker's verdicts, nothing is ever fitted to them.
            self._writer.append(context, view, answers[0]._replace(source="blocker"), replacement)

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self._writer.close()


def train(
    agent: BaseAlgorithm,
    steps: int,
    task: str,
    progress: Progress,
    history: History | None = None,
    baseline: bool = False,
    callbacks: Sequence[BaseCallback] = (),
) -> History:
    """Train up to `steps` in all.

    :param history: the agent's training so far, to go on from.
    :param baseline: the environment is unguarded on purpose.
    """
    history = history or History()
    agent.num_timesteps = history.totals.steps
    with warnings.catch_warnings():
        if baseline:
            warnings.filterwarnings("ignore", "The stack has no guard")
        if left := max(steps - agent.num_timesteps, 0):
            keeper = HistoryCallback(history, steps, task, progress)
            agent.learn(left, [*callbacks, keeper], reset_num_timesteps=left == steps)
    return history


def save_agent(agent: BaseAlgorithm, path: Path) -> None:
    agent.save(archive := io.BytesIO())
    write_atomically(path, archive.getvalue())
