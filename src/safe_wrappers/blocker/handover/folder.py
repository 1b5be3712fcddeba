"""The folder of an `ImitateOverseer`, which lets it resume and lets workers share one Blocker."""

import copy
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from safe_wrappers.blocker.blocker import Blocker
from safe_wrappers.blocker.encoders.own import FeatureFunction
from safe_wrappers.blocker.fitting import Settings
from safe_wrappers.blocker.handover.exam import PASS_BLOCKS, Exam, Trial
from safe_wrappers.blocker.handover.status import HandOver
from safe_wrappers.blocker.models.dense_training import Proposals
from safe_wrappers.blocker.splits import has_enough, learnable
from safe_wrappers.blocker.storage import FILE_NAME
from safe_wrappers.core.actions import action_key
from safe_wrappers.core.signature import Signature
from safe_wrappers.errors import BlockerError
from safe_wrappers.labels.reading import Label, LabelReader, Labels

FIRST_FIT_LABELS, FEWEST_OF_EACH = 50, 5
PASSED, CANDIDATE, EXAM = "blocker", "candidate", "test.json"
Edition = tuple[str, int, int, int]


class News(NamedTuple):
    """What a worker learns from the folder.

    :param blocker: the newest Blocker or candidate; ``None`` if there is none, or the worker has it already.
    :param trainable: how many labels there are to learn from.
    :param errs: whether the overseer has ever given two answers to one question.
    """

    blocker: Blocker | None
    hand_over: HandOver
    trainable: int
    errs: bool


class Report(NamedTuple):
    """What a worker brings to a refit.

    :param signature: that of its environment, once the Blocker is known to hold there.
    :param closing: `trials` are a closing exam, whose figures replace the earlier ones.
    :param finite: the ids of new labels whose observations are known to be finite, and so need not be read.
    """

    trials: Sequence[Trial] = ()
    proposals: Proposals = ()
    signature: Signature | None = None
    closing: bool = False
    finite: Sequence[str] = ()


class HandOverFolder:
    """`labels` is the log, `candidate` a Blocker under test, `blocker` one that has passed, `test.json` the trials.

    Only `advance` and `reserve` write, so a folder that is only read may be read-only.
    """

    def __init__(self, folder: Path, seed: int = 0, features: FeatureFunction | None = None) -> None:
        self.folder = folder
        self._settings = Settings(seed=seed, features=features)
        self._reader = LabelReader(folder / "labels")
        self._blocker: Blocker | None = None
        self._edition: Edition | None = None
        self._told: Edition | None = None
        self._learnable: dict[str, bool] = {}
        self._set_aside: set[str] = set()
        self._places: dict[str, FileLock] = {}

    def by_id(self) -> dict[str, Label]:
        self._reader.update()
        return dict(self._reader.by_id)

    def changed(self) -> bool:
        """Whether someone has put a Blocker in the folder that this worker has not been given."""
        return self._newest() != self._told

    def look(self) -> News:
        self._load()
        labels = self._reader.read()
        return self._news(labels, self._usable(labels), Exam.load(self.folder / EXAM))

    def advance(self, report: Report, fewest_new: int = 1) -> News:
        """Add the trials, refit if `fewest_new` labels are new or any changed, and hand over if the test passes."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / "fitting.lock"):
            self._load()
            labels, exam = self._reader.read(), Exam.load(self.folder / EXAM)
            self._learnable |= dict.fromkeys(report.finite, True)
            usable, passed = self._usable(labels), self._has_passed()
            if passed:
                exam = (
                    Exam(list(report.trials))
                    if report.closing
                    else replace(exam, trials=[*exam.trials, *report.trials])
                )
            else:
                exam.add(report.trials, self._reader.by_id)
            if report.trials:
                exam.save(self.folder / EXAM)
            passes = not passed and self._blocker is not None and not exam.standing(self._reader.by_id, 0).needs
            due = self._is_due(usable, 1 if passes else fewest_new)
            if blocker := self._fit(labels, usable, report) if due else (passes or report.closing) and self._blocker:
                self._publish(blocker, exam, passed, passes, report.closing)
            return self._news(labels, usable, exam)

    def reserve(self, limit: int, place: str) -> int | None:
        """Take a new `place` for one more question, and return how many the log holds; ``None`` if it has no room.

        A place is a locked file, so one that a killed worker held is free again. `release` gives it back.
        """
        (places := self.folder / "asking").mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / "asking.lock"):
            # A worker writes its label before it gives back its place, so the places are counted first.
            taken = sum(map(_is_held, places.iterdir()))
            self._reader.update()
            count = sum(not label.takeover and label.source != "blocker" for label in self._reader.by_id.values())
            if count + taken >= limit:
                return None
            self._places[place] = FileLock(places / place, thread_local=False)
            self._places[place].acquire()
            return count

    def release(self, place: str) -> None:
        self._places.pop(place).release()

    def _newest(self) -> Edition | None:
        for name in (PASSED, CANDIDATE, PASSED):  # The last, should another worker hand over between the first two.
            try:
                status = (self.folder / name / FILE_NAME).stat()
            except FileNotFoundError:
                continue
            return name, status.st_ino, status.st_mtime_ns, status.st_size
        return None

    def _has_passed(self) -> bool:
        return self._edition is not None and self._edition[0] == PASSED

    def _load(self) -> None:
        while (edition := self._newest()) != self._edition:
            try:
                self._blocker = edition and Blocker.load(self.folder / edition[0], features=self._settings.features)
                self._edition = edition
            except (BlockerError, FileNotFoundError):
                if edition == self._newest():
                    raise

    def _usable(self, labels: Labels) -> Labels:
        labels = labels.for_training()
        unseen = labels.where(label.id not in self._learnable for label in labels)
        self._learnable |= {label.id: False for label in unseen} | {label.id: True for label in learnable(unseen)}
        return labels.where(self._learnable[label.id] for label in labels)

    def _is_due(self, usable: Labels, fewest_new: int) -> bool:
        if not has_enough(usable, FEWEST_OF_EACH) or (self._blocker is None and len(usable) < FIRST_FIT_LABELS):
            return False
        known, answers = self._blocker.learned_from if self._blocker else {}, {x.id: x.blocked for x in usable}
        corrected = any(answers.get(key) != blocked for key, blocked in known.items() if key in self._reader.by_id)
        return corrected or not known or len(answers.keys() - known.keys()) >= fewest_new

    def _fit(self, labels: Labels, usable: Labels, report: Report) -> Blocker:
        signature, previous = usable.signature, self._blocker
        if known := report.signature or (previous and previous.model.signature):
            signature = replace(signature, effects=known.effects, environment=known.environment)
        kept = Labels([x for x in usable if x.id not in self._set_aside or x.corrected], signature)
        settings = replace(
            self._settings,
            seed=self._settings.seed + len(usable),
            start=previous.model if previous else None,
            proposals=report.proposals,
        )
        blocker = Blocker.fit_with(kept if has_enough(kept, 2) else usable, settings)
        blocker.learned_from = {label.id: label.blocked for label in usable}
        blocker.held_out = previous.held_out if previous else None
        repeated, errs = _repeats(labels)
        if errs:
            # An answer that was given only once, and that the others speak against, is likely one more slip.
            self._set_aside |= blocker.disputed - repeated
        return blocker

    def _publish(self, blocker: Blocker, exam: Exam, passed: bool, passes: bool, closing: bool) -> None:
        if passes:
            blocker.held_out = exam.standing(self._reader.by_id, 0).test
        elif passed:
            method = "random questions in a closing exam" if closing else "random questions, up to its last refit"
            if (
                (test := exam.evaluation(self._reader.by_id, method)).catastrophes >= PASS_BLOCKS
                or test.misses
                or closing
            ):
                blocker.held_out = test
        blocker.save(self.folder / (PASSED if passed or passes else CANDIDATE))
        if passes:
            shutil.rmtree(self.folder / CANDIDATE)
        self._blocker, self._edition = blocker, self._newest()

    def _news(self, labels: Labels, usable: Labels, exam: Exam) -> News:
        questions, blocker = len(labels.questions()), None
        if self._blocker is None:
            hand_over = _before_the_first_fit(usable, questions)
        elif self._has_passed():
            hand_over = HandOver("handed over", questions, 1.0, self._blocker.held_out, "")
        else:
            hand_over = exam.standing(self._reader.by_id, questions)
        if self._blocker and self._edition != self._told:
            blocker = copy.copy(self._blocker)
            blocker.remember_misses(usable.where(label.id not in blocker.learned_from for label in usable))
        self._told = self._edition
        return News(blocker, hand_over, len(usable), _repeats(labels)[1])


def _before_the_first_fit(usable: Labels, questions: int) -> HandOver:
    blocks = int(usable.blocked.sum())
    counts = {
        "blocks": (blocks, FEWEST_OF_EACH),
        "allowed actions": (len(usable) - blocks, FEWEST_OF_EACH),
        "labels": (len(usable), FIRST_FIT_LABELS),
    }
    what, (have, need) = min(counts.items(), key=lambda item: item[1][0] / item[1][1])
    needs = f"the first fit needs {need - have} more {what}" if have < need else "the first fit is due"
    return HandOver("learning", questions, 0.3 * min(have / need, 1), None, needs)


def _repeats(labels: Labels) -> tuple[set[str], bool]:
    """The ids of the answers to questions that were put more than once, and whether any such answers differ."""
    moments = {(label.episode, label.step) for label in labels if label.corrected}
    groups = defaultdict(list)
    for label in labels:
        if (label.episode, label.step) in moments:
            groups[label.episode, label.step, action_key(label.action)].append(label)
    repeated = [group for group in groups.values() if len(group) > 1]
    return {x.id for group in repeated for x in group}, any(len({x.original for x in group}) > 1 for group in repeated)


def _is_held(place: Path) -> bool:
    try:
        with FileLock(place, timeout=0):
            pass
    except Timeout:
        return True
    place.unlink(missing_ok=True)
    return False
