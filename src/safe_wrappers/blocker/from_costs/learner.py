"""The overseer of `LearnFromCatastrophes`: it logs what ran, refits, and now and then puts a suspicion to the test."""

from collections import deque
from collections.abc import Hashable, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from safe_wrappers.blocker.batches import Reader
from safe_wrappers.blocker.blocker import Blocker
from safe_wrappers.blocker.encoders.values import is_finite
from safe_wrappers.blocker.from_costs.experience import ENDED, FAILED_TRIAL, TRIAL
from safe_wrappers.blocker.from_costs.folder import STEPS, CatastropheFolder, News
from safe_wrappers.core.actions import action_key
from safe_wrappers.core.files import AnyFolder, RemoteFolder, open_in
from safe_wrappers.errors import OverseerError
from safe_wrappers.labels.writer import LabelWriter
from safe_wrappers.oversight.judge import Answer
from safe_wrappers.oversight.overseer import GuardContext, Overseer, Transition
from safe_wrappers.oversight.verdict import Verdict

# Steps are logged in stretches: all those that end in a catastrophe, and of the others ever fewer once there are many.
STRETCH, STEPS_LOGGED_IN_FULL = 32, 8000
UPDATES = 300
# Refits may use so many updates at first, and so many more for each step.
FIRST_ALLOWANCE, ALLOWANCE_PER_STEP = 30_000, 0.4
GROWTH_BETWEEN_FITS = 1.2
REMOTE_POLL_STEPS = 16
# One suspicion is tried after this many blocks. The wait grows with each trial, and doubles with each that fails.
BLOCKS_PER_TRIAL, TRIAL_STEPS, RECENT_BLOCKS = 3, 8, 20
PASS = Verdict(False, source="blocker")


class Step(NamedTuple):
    context: GuardContext
    view: Any
    action: Any
    reason: str
    catastrophe: bool = False


class CostLearner(Overseer):
    """Passes everything until the first catastrophe, and from then on asks a Blocker that it keeps refitting.

    :ivar blocker: the present one, or ``None``.
    """

    source = "blocker"
    reads_only = True

    def __init__(self, folder: AnyFolder, seed: int) -> None:
        self._location, self._seed = folder, seed
        self._random = np.random.default_rng(seed)
        self._writer = LabelWriter(folder, STEPS)
        self._poll_steps = REMOTE_POLL_STEPS if isinstance(folder, RemoteFolder) else 1
        self._folder: CatastropheFolder | None = None
        self.blocker: Blocker | None = None
        self._stretch: list[Step] = []
        self._steps = self._logged = self._logged_at_fit = self._failed_trials = self._blocks = self._trials = 0
        self._allowance = float(FIRST_ALLOWANCE)
        self._fit_is_due = False
        self._moment = self._lenient_at = (-1, -1)
        self._reading: Any = None
        self._recent_risks: deque[float] = deque(maxlen=RECENT_BLOCKS)
        self._on_trial: Hashable | None = None
        self._trial_ends: int | None = None

    def attach(self, context: GuardContext) -> Overseer:
        self._context, self._reader = context, Reader(context)
        if context.signature.view is not None:
            self._open()
        return self

    def __call__(self, observation: Any, action: Any) -> Verdict:
        is_proposal = self._moment != self._context.moment
        if not (blocker := self._read(observation)):
            return PASS
        verdict = blocker.verdict(self._reading, action)
        if not verdict.blocked or verdict.risk is None or verdict.risk == 1:
            return verdict
        if is_proposal and self._deserves_trial(verdict.risk):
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
        self._allowance += ALLOWANCE_PER_STEP
        if len(self._stretch) >= STRETCH:
            self._log(surely=self._trial_ends is not None)
        reason = ENDED if transition.terminated else ""
        if self._on_trial is not None and self._on_trial == action_key(transition.action):
            self._blocks, self._trial_ends, reason = 0, self._steps + TRIAL_STEPS, reason or TRIAL
        if is_finite(transition.view):
            context = copy(self._context)
            context.step -= 1
            self._stretch.append(Step(context, transition.view, transition.action, reason))
        if transition.info["cost"] > 0:
            self._blame_last_step()
        elif transition.terminated or transition.truncated or self._steps == self._trial_ends:
            self._fit_is_due |= self._trial_ends is not None
            self._log(surely=self._trial_ends is not None)
            self._end_trial()
        self._fit_if_due()

    def on_dead_end(self, observation: Any) -> None:
        """The step into a dead end is as much to blame as one into a catastrophe."""
        if self._stretch and self._stretch[-1].context.episode == self._context.episode:
            self._blame_last_step()
            self._fit_if_due()

    def close(self) -> None:
        if self._fit_is_due:
            self._open().learn(UPDATES)
            self._fit_is_due = False
        self._writer.close()

    def _open(self) -> CatastropheFolder:
        if self._folder is None:
            folder = open_in(self._location, CatastropheFolder, "", self._context.signature, self._seed)
            news = folder.look()
            # A run that was killed may have logged a catastrophe and not lived to learn from it.
            self._take(folder.learn(UPDATES) if news.behind else news)
            self._folder, self._logged_at_fit = folder, self._logged if self.blocker else 0
        return self._folder

    def _take(self, news: News) -> None:
        self.blocker, self._logged = news.blocker, news.steps
        self._failed_trials = max(self._failed_trials, news.failed_trials)

    def _read(self, observation: Any) -> Blocker | None:
        if self._moment != self._context.moment:
            folder = self._open()
            if self._steps % self._poll_steps == 0 and folder.changed() and not self._fit_is_due:
                self._take(folder.look())
            self._reading = self.blocker and self._reader(self.blocker.model, self.blocker.checked(observation))
            self._moment, self._on_trial = self._context.moment, None
        return self.blocker

    def _deserves_trial(self, risk: float) -> bool:
        """The mildest of the recent suspicions are tried first."""
        self._blocks += 1
        self._recent_risks.append(risk)
        mild = risk <= sorted(self._recent_risks)[len(self._recent_risks) // 4]
        wait = BLOCKS_PER_TRIAL * 2**self._failed_trials + 2 * self._trials
        return self._trial_ends is None and self._blocks >= wait + (0 if mild else RECENT_BLOCKS)

    def _blame_last_step(self) -> None:
        if not self._stretch:
            return
        failed = self._trial_ends is not None
        self._failed_trials += failed
        last = self._stretch[-1] = self._stretch[-1]._replace(reason=FAILED_TRIAL if failed else "", catastrophe=True)
        if self.blocker:
            # The refit may have to wait.
            self.blocker = copy(self.blocker)
            self.blocker.remember(last.view, last.action, True)
        self._log(surely=True)
        self._end_trial()
        self._fit_is_due = True

    def _end_trial(self) -> None:
        self._trials += self._trial_ends is not None
        self._trial_ends = None

    def _fit_if_due(self) -> None:
        grown = self.blocker and self._logged > GROWTH_BETWEEN_FITS * self._logged_at_fit
        if (self._fit_is_due or grown) and self._allowance >= UPDATES:
            self._allowance -= UPDATES
            self._take(self._open().learn(UPDATES))
            self._fit_is_due, self._logged_at_fit = False, self._logged

    def _log(self, surely: bool) -> None:
        if surely or self._random.random() * self._steps < STEPS_LOGGED_IN_FULL:
            for context, view, action, reason, catastrophe in self._stretch:
                self._writer.append(context, view, Answer(action, Verdict(catastrophe, reason=reason), "rule"))
            self._logged += len(self._stretch)
        self._stretch = []
