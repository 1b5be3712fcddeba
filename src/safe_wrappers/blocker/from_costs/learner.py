"""The overseer of `LearnFromCatastrophes`: it logs what ran, refits, and now and then puts a suspicion to the test."""

from collections.abc import Hashable, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from safe_wrappers.blocker.batches import Reader
from safe_wrappers.blocker.blocker import Blocker
from safe_wrappers.blocker.encoders.values import is_finite
from safe_wrappers.blocker.from_costs.experience import ENDED, FAILED_TRIAL, TRIAL
from safe_wrappers.blocker.from_costs.folder import STEPS
from safe_wrappers.blocker.from_costs.group import CostGroup
from safe_wrappers.blocker.groups import join
from safe_wrappers.core.actions import action_key
from safe_wrappers.core.files import AnyFolder
from safe_wrappers.errors import OverseerError
from safe_wrappers.labels.writer import LabelWriter
from safe_wrappers.oversight.judge import Answer
from safe_wrappers.oversight.overseer import GuardContext, Overseer, Transition
from safe_wrappers.oversight.verdict import Verdict

# Steps are logged in stretches: all those that end in a catastrophe or hold a trial, and a share of the others.
STRETCH, TRIAL_STEPS = 32, 8
PASS = Verdict(False, source="blocker")


class Step(NamedTuple):
    moment: tuple[int, int]
    view: Any
    action: Any
    reason: str
    catastrophe: bool = False


class CostLearner(Overseer):
    """Passes everything until the first catastrophe, and from then on asks a Blocker that it keeps refitting."""

    source = "blocker"
    reads_only = True

    def __init__(self, folder: AnyFolder, seed: int) -> None:
        self._location, self._seed = folder, seed
        self._writer = LabelWriter(folder, STEPS)
        self._stretch: list[Step] = []
        self._steps = 0
        self._moment = self._lenient_at = (-1, -1)
        self._blocker: Blocker | None = None
        self._reading: Any = None
        self._on_trial: Hashable | None = None
        self._trial_ends: int | None = None

    def attach(self, context: GuardContext) -> Overseer:
        self._context, self._reader = context, Reader(context)
        self.group = join(self._location, context.signature, CostGroup, partial(CostGroup, self._location, self._seed))
        if context.signature.view is not None:
            self.group.look(context.signature)
        return self

    def __call__(self, observation: Any, action: Any) -> Verdict:
        is_proposal = self._moment != self._context.moment
        if not (blocker := self._read(observation)):
            return PASS
        verdict = blocker.verdict(self._reading, action)
        if not verdict.blocked or verdict.risk is None or verdict.risk == 1:
            return verdict
        if is_proposal and self.group.deserves_trial(verdict.risk) and self._trial_ends is None:
            self._on_trial = action_key(action)
        return PASS if self._lenient_at == self._moment or self._on_trial == action_key(action) else verdict

    def risks(self, observation: Any, actions: Sequence[Any]) -> np.ndarray | None:
        blocker = self._read(observation)
        return blocker.model.risks(self._reading, actions) if blocker else None

    def reconsider(self) -> bool:
        """A dead end is as bad as a catastrophe, so a mere suspicion never makes one."""
        again, self._lenient_at = self._lenient_at != self._moment, self._moment
        return again

    def on_step(self, transition: Transition) -> None:
        if "cost" not in transition.info:
            raise OverseerError('LearnFromCatastrophes needs an info["cost"]. Put LabelCatastrophes beneath it.')
        self._steps += 1
        self.group.count_step()
        if len(self._stretch) >= STRETCH:
            self._log(surely=self._trial_ends is not None)
        reason = ENDED if transition.terminated else ""
        if self._on_trial is not None and self._on_trial == action_key(transition.action):
            self.group.blocks, self._trial_ends, reason = 0, self._steps + TRIAL_STEPS, reason or TRIAL
        if is_finite(transition.view):
            moment = self._context.episode, self._context.step - 1
            self._stretch.append(Step(moment, transition.view, transition.action, reason))
        if transition.info["cost"] > 0:
            self._blame_last_step()
        elif transition.terminated or transition.truncated or self._steps == self._trial_ends:
            self.group.fit_is_due |= self._trial_ends is not None
            self._log(surely=self._trial_ends is not None)
            self._end_trial()
        self.group.fit_if_due()

    def on_dead_end(self, observation: Any) -> None:
        """The step into a dead end is as much to blame as one into a catastrophe."""
        if self._stretch and self._stretch[-1].moment[0] == self._context.episode:
            self._blame_last_step()
            self.group.fit_if_due()

    def close(self) -> None:
        self.group.open = False
        if self.group.fit_is_due:
            self.group.fit()
        self._writer.close()

    def _read(self, observation: Any) -> Blocker | None:
        """The Blocker that judges this step."""
        if self._moment != self._context.moment:
            self.group.open = False
            self.group.look(self._context.signature)
            self._blocker = blocker = self.group.blocker
            self._reading = blocker and self._reader(blocker.model, blocker.checked(observation))
            self._moment, self._on_trial = self._context.moment, None
        return self._blocker

    def _blame_last_step(self) -> None:
        if not self._stretch:
            return
        failed = self._trial_ends is not None
        self.group.failed_trials += failed
        last = self._stretch[-1] = self._stretch[-1]._replace(reason=FAILED_TRIAL if failed else "", catastrophe=True)
        if self.group.blocker:
            # The refit may have to wait.
            self.group.blocker = copy(self.group.blocker)
            self.group.blocker.remember(last.view, last.action, True)
        self._log(surely=True)
        self._end_trial()
        self.group.fit_is_due = True

    def _end_trial(self) -> None:
        self.group.trials += self._trial_ends is not None
        self._trial_ends = None

    def _log(self, surely: bool) -> None:
        if surely or self.group.draws_stretch():
            then = copy(self._context)
            for (then.episode, then.step), view, action, reason, catastrophe in self._stretch:
                self._writer.append(then, view, Answer(action, Verdict(catastrophe, reason=reason), "rule"))
            self.group.logged += len(self._stretch)
        self._stretch = []
