"""Putting a question to the overseer: within the budget, into the log, and again where the answer may be a slip."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from safe_wrappers.blocker.groups import LOCK
from safe_wrappers.blocker.handover.folder import HandOverFolder
from safe_wrappers.errors import OverseerLeft
from safe_wrappers.labels.writer import LabelWriter
from safe_wrappers.oversight.judge import Answer
from safe_wrappers.oversight.overseer import Briefing, GuardContext, Overseer
from safe_wrappers.oversight.verdict import Verdict

# Code seldom errs, so it is asked twice only until it has stood by this many first blocks, and this many surprises.
PROBES = 10
MOST_ASKINGS = 7


class Reply(NamedTuple):
    """The answer that stands. It is not `certain` if the overseer errs and the budget ended before it was confirmed."""

    verdict: Verdict
    label_id: str
    certain: bool


class Questioner:
    """:ivar count: the questions in the folder, as far as this process knows.

    :ivar errs: whether the overseer has been seen to give two answers to one question.
    """

    def __init__(self, folder: HandOverFolder, limit: int | None) -> None:
        self.limit = limit
        self.count = 0
        self.errs = False
        self._folder = folder
        self._probes = {"block": 0, "surprise": 0}

    @property
    def spent(self) -> bool:
        return self.limit is not None and self.count >= self.limit

    def ask(
        self,
        teacher: Overseer,
        context: GuardContext,
        writer: LabelWriter,
        case: tuple[Any, Any],
        brief: Callable[[str], Briefing],
        why: str,
        expected: bool | None,
        pass_runs: bool,
    ) -> Reply:
        """Ask until one answer leads by enough. Raises `OverseerLeft` if there can be no first answer.

        :param expected: whether a Blocker that is sure would block; ``None`` if there is none.
        :param pass_runs: whether a pass will be executed against a Blocker's verdict.
        """
        verdict, label_id = self._put(teacher, context, writer, case, brief(why))
        if verdict.takeover or not verdict.firm or not self._doubts(teacher, verdict.blocked, expected):
            return Reply(verdict, label_id, True)
        answers, lead = [(verdict, label_id)], 1 if verdict.blocked else -1
        while len(answers) < MOST_ASKINGS and not self._settles(teacher, lead, len(answers), pass_runs):
            again = f"you {'blocked' if verdict else 'allowed'} this, and it disagrees. Again?"
            try:
                verdict, label_id = self._put(teacher, context, writer, case, brief(again))
            except OverseerLeft:
                break
            if verdict.takeover or not verdict.firm:
                break
            answers.append((verdict, label_id))
            lead += 1 if verdict.blocked else -1
            self.errs |= abs(lead) < len(answers)
        # A person's second thought counts. Between answers of code that tie, the careful one does.
        blocked = answers[-1][0].blocked if teacher.source == "person" else lead >= 0
        final, final_id = next(answer for answer in reversed(answers) if answer[0].blocked == blocked)
        for other, other_id in answers:
            if other_id != final_id:
                writer.append(context, case[0], Answer(case[1], other, teacher.source))
                writer.correct(other_id, other.blocked, teacher.source, firm=False)
        if verdict.takeover:
            return Reply(verdict, label_id, True)
        return Reply(final, final_id, self._settles(teacher, lead, len(answers), pass_runs))

    def _doubts(self, teacher: Overseer, blocked: bool, expected: bool | None) -> bool:
        if blocked == expected:
            return False
        if teacher.source == "person":
            return expected is not None
        if self.errs:
            return True
        kind = "surprise" if expected is not None else "block" if blocked else None
        if kind:
            self._probes[kind] += 1
        return kind is not None and self._probes[kind] <= PROBES

    def _settles(self, teacher: Overseer, lead: int, answers: int, pass_runs: bool) -> bool:
        if teacher.source == "person":
            return answers > 1
        # Blocks are rare, so even a few false ones would mislead a fit and fail a good candidate's test.
        return abs(lead) >= (3 if self.errs and (lead > 0 or pass_runs) else 2)

    def _put(
        self, teacher: Overseer, context: GuardContext, writer: LabelWriter, case: tuple[Any, Any], briefing: Briefing
    ) -> tuple[Verdict, str]:
        if self.limit is not None:
            with LOCK:
                count = self._folder.reserve(self.limit, place := secrets.token_hex(8))
            if count is None:
                self.count = max(self.count, self.limit)
                raise OverseerLeft("The labels are spent.")
            self.count = count
        try:
            teacher.brief(briefing)
            verdict = teacher.ask(*case)
            # A copy, since the log tells verdicts apart by identity and a rule's are shared.
            verdict = replace(verdict, source=verdict.source or teacher.source)
            label_id = writer.keep(context, case[0], Answer(case[1], verdict, verdict.source or teacher.source))
        finally:
            if self.limit is not None:
                self._folder.release(place)
        self.count += not verdict.takeover
        return verdict, label_id
