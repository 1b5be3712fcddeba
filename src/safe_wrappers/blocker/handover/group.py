"""What the guards of one hand-over share within a process: the Blocker, its test, and when it is refitted."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from safe_wrappers.blocker.blocker import Blocker
from safe_wrappers.blocker.groups import LOCK, Group
from safe_wrappers.blocker.handover.exam import Trial
from safe_wrappers.blocker.handover.folder import HandOverFolder, News, Report
from safe_wrappers.blocker.handover.questions import Questioner
from safe_wrappers.core.signature import Signature
from safe_wrappers.core.spaces import snapshot
from safe_wrappers.labels.reading import Label

# Between refits the folder hears of the trials after a miss, and at each multiple of this many caught blocks.
BLOCKS_PER_REPORT = 5
PROPOSALS, LONGEST_STRIDE = 256, 12
FEWEST_NEW_LABELS = 12


class HandOverGroup(Group):
    """:ivar blocker: the newest Blocker or candidate.

    :ivar missed: whether it has missed a block since the last refit.
    :ivar stale: whether the folder held labels at the start, which it may not have learned from.
    :ivar in_charge: how many cases it has met since it passed its test.
    """

    def __init__(self, folder: HandOverFolder, max_labels: int | None) -> None:
        self.folder = folder
        self.questions = Questioner(folder, max_labels)
        self.blocker: Blocker | None = None
        self.trials: list[Trial] = []
        self._finite: list[str] = []
        self._proposals: deque[tuple[Any, Any]] = deque(maxlen=PROPOSALS)
        self._steps = self.new_labels = self.in_charge = 0
        self._take(folder.look())
        self.missed, self.stale = False, bool(self.questions.count)

    def is_current(self) -> bool:
        return not self.folder.changed() and self.folder.look().hand_over == self.hand_over

    @property
    def refit_interval(self) -> int:
        """Refits grow rarer as the log grows, so that their total time stays in step with its length."""
        return max(FEWEST_NEW_LABELS, int(self.trainable * min(0.08 + self.trainable * 2e-5, 0.25)))

    @property
    def report_is_due(self) -> bool:
        return self._blocks_to_report <= 0

    def see(self, observation: Any, action: Any) -> None:
        """Keep a sample of the agent's recent proposals, which show a fit what its threshold would block."""
        self._steps += 1
        if self._steps % min(1 + self._steps // PROPOSALS, LONGEST_STRIDE) == 0:
            self._proposals.append((snapshot(observation), action))

    def add_label(self, label_id: str) -> None:
        """Hear of a label to learn from, whose observation has been checked."""
        self.new_labels += 1
        self._finite.append(label_id)

    def add_trial(self, trial: Trial, blocked: bool) -> None:
        self.trials.append(trial)
        if blocked and self.hand_over.stage != "handed over":
            self._blocks_to_report -= 1 if trial.blocked else BLOCKS_PER_REPORT

    def look(self) -> None:
        """Take up a Blocker that a guard of another group or process has fitted."""
        with LOCK:
            if self.folder.changed():
                self._take(self.folder.look())

    def advance(self, fewest_new: int, signature: Signature | None, closing: bool = False) -> None:
        """Report the trials, and refit if that is due. `Report` describes the last two."""
        with LOCK:
            trials, finite, self._finite = list(self.trials), self._finite, []
            news = self.folder.advance(Report(trials, list(self._proposals), signature, closing, finite), fewest_new)
            del self.trials[: len(trials)]
            self._take(news)

    def labels_by_id(self) -> Mapping[str, Label]:
        with LOCK:
            return self.folder.by_id()

    def _take(self, news: News) -> None:
        self.hand_over, self.trainable = news.hand_over, news.trainable
        self.questions.count = max(self.questions.count, news.hand_over.labels)
        self.questions.errs |= news.errs
        caught = news.hand_over.test.catastrophes if news.hand_over.test else 0
        self._blocks_to_report = BLOCKS_PER_REPORT - caught % BLOCKS_PER_REPORT
        if news.blocker:
            self.blocker, self.new_labels = news.blocker, 0
