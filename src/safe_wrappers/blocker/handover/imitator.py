"""The overseer that hands its work to a Blocker, case by case."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from safe_wrappers.blocker.blocker import AttachedBlocker, Blocker
from safe_wrappers.blocker.encoders.own import FeatureFunction
from safe_wrappers.blocker.encoders.values import require_finite
from safe_wrappers.blocker.groups import join
from safe_wrappers.blocker.handover.exam import Trial
from safe_wrappers.blocker.handover.folder import HandOverFolder
from safe_wrappers.blocker.handover.group import HandOverGroup
from safe_wrappers.blocker.handover.status import HandOver
from safe_wrappers.blocker.handover.watch import Watch
from safe_wrappers.blocker.models.model import Assessment, Case
from safe_wrappers.core.files import AnyFolder, open_in
from safe_wrappers.core.spaces import to_plain
from safe_wrappers.errors import NoHandOverError, OverseerLeft
from safe_wrappers.labels.writer import LabelWriter
from safe_wrappers.oversight.judge import Answer
from safe_wrappers.oversight.overseer import Briefing, GuardContext, Overseer, Transition
from safe_wrappers.oversight.verdict import Verdict

ALL_DANGEROUS = "every action looks dangerous"
CHECKING = "checking the stored Blocker"
MISSED_HERE = "it has just missed a block in this state"
UNCONFIRMED = "the overseer has erred before, and the Blocker is unsure"
STEPS_BETWEEN_LOOKS = 100
# Until a refit, most actions in an unfamiliar state are blocked or asked about.
LABELS_AFTER_MOVING_ON = 40
SURE_RISK = 0.95
NEAR_BLOCK = 2


class Imitator(Overseer):
    """Asks `teacher` about everything until a Blocker stops missing, and then ever less."""

    reads_only = True

    def __init__(
        self,
        teacher: Overseer | None,
        folder: AnyFolder,
        max_labels: int | None,
        spot_checks: float,
        seed: int,
        features: FeatureFunction | None = None,
    ) -> None:
        self.teacher = teacher
        self._location, self._settings, self._seed = folder, (max_labels, spot_checks, features), seed
        self._writer = LabelWriter(folder, "labels")
        self._own: AttachedBlocker | None = None
        self._shared: Blocker | None = None
        self._answered: dict[Verdict, tuple[Any, str]] = {}
        self._rechecked: set[bytes] | None = None
        self._moment = self._blocked_at = self._passed_at = self._missed_at = self._appealed_at = (-1, -1)

    def attach(self, context: GuardContext) -> "Imitator":
        self._context, (max_labels, spot_checks, features) = context, self._settings
        self._writer.check(context.signature)
        self._group = join(
            self._location,
            context.signature,
            (HandOverGroup, max_labels, id(features), self.teacher and self.teacher.source),
            lambda: HandOverGroup(open_in(self._location, HandOverFolder, "", self._seed, features), max_labels),
        )
        self._questions = self._group.questions
        self._watch = Watch(spot_checks, max_labels, self._seed + self._group.size - 1)
        attached = self._attached
        self.teacher = self.teacher and self.teacher.attach(context)
        if attached and self.teacher_present:
            self._watch.on_probation = True
            self._rechecked = set() if attached.blocker.model.repeats_cases else None
        elif attached:
            attached.blocker.require_same_environment(context.signature)
        self._group.stale &= self.teacher_present
        return self

    @property
    def _attached(self) -> AttachedBlocker | None:
        """The group's newest Blocker or candidate, at work in this environment."""
        if (newest := self._group.blocker) and newest is not self._shared:
            newest.require_fit(self._context.signature)
            self._shared, self._own = newest, AttachedBlocker(newest, self._context)
        return self._own

    def appoint(self, teacher: Overseer | None) -> None:
        previous, self.teacher = self.teacher, teacher and teacher.attach(self._context)
        if previous and previous is not self.teacher:
            previous.close()

    @property
    def blocker(self) -> Blocker | None:
        """The Blocker that has passed its test."""
        return self._attached.blocker if self._attached and self._group.hand_over.stage == "handed over" else None

    @property
    def labels(self) -> int:
        """The questions in the folder."""
        return self._questions.count

    @property
    def hand_over(self) -> HandOver:
        return self._group.hand_over._replace(labels=self.labels)

    @property
    def teacher_present(self) -> bool:
        return self.teacher is not None and self.teacher.present and not self._questions.spent

    def __call__(self, observation: Any, action: Any) -> Verdict:
        try:
            if self.teacher and self.teacher.driving:
                self.teacher.brief(self._briefing())
                return self._from_driver(self.teacher, observation, action)
            if self._context.moment != self._moment:
                self._begin_step(observation, action)
            verdict = self._judge(observation, action) if self.teacher_present else self._alone(observation, action)
        except OverseerLeft:
            return self(observation, action)
        if verdict.blocked:
            self._blocked_at = self._moment
        return verdict

    def _from_driver(self, teacher: Overseer, observation: Any, action: Any) -> Verdict:
        verdict = teacher.ask(observation, action)
        return verdict if verdict.source else replace(verdict, source=teacher.source)

    def _begin_step(self, observation: Any, action: Any) -> None:
        require_finite(observation)
        self._moment, group = self._context.moment, self._group
        group.open = False
        if self._watch.fixed_share is not None:
            return
        if self._context.step % STEPS_BETWEEN_LOOKS == 0:
            group.look()
        if not self.teacher_present:
            return
        group.see(observation, action)
        interval = group.refit_interval // (3 if group.missed else 1)
        if self._watch.moved_on and self.blocker:
            interval = min(interval, LABELS_AFTER_MOVING_ON)
        if group.stale or group.new_labels >= interval:
            self.learn(interval)
        elif group.report_is_due:
            self._advance(group.refit_interval)

    def _alone(self, observation: Any, action: Any) -> Verdict:
        if (self._group.new_labels or self._group.trials) and self._watch.fixed_share is None:
            self.learn()
        if self.blocker is None:
            self._group.look()
        if self._attached is None or self.blocker is None:
            raise self._failure(f"no Blocker has passed its test: {self._group.hand_over.needs}")
        if self._watch.on_probation:
            if self._watch.probation_misses > 1:
                raise self._failure(
                    f"the stored Blocker missed {self._watch.probation_misses} blocks in its check here"
                )
            self.blocker.require_same_environment(self._context.signature)
        return self._decide(self._attached, observation, action, None)

    def _failure(self, cause: str) -> NoHandOverError:
        return NoHandOverError(
            f"The overseer has left after {self.labels} labels, and {cause}. Nothing was executed. Go on in the same "
            f"folder with an overseer and a larger max_labels, or look for wrong labels: "
            f"safe-wrappers review {self._group.folder.folder}"
        )

    def _judge(self, observation: Any, action: Any) -> Verdict:
        if (attached := self._attached) is None:
            return self._ask(observation, action, "", None, False)
        assessment = attached.blocker.assess(attached.read(observation), action)
        if self._moment == self._appealed_at:
            return self._ask(observation, action, ALL_DANGEROUS, assessment, False)
        if self._moment != self._blocked_at:
            self._watch.see(assessment)
        stage = self._group.hand_over.stage
        if self._watch.draws(self._group, assessment.repeat):
            why = CHECKING if self._watch.on_probation else "" if stage == "learning" else "spot check"
            return self._ask(observation, action, why, assessment, True)
        if why := self._why_ask(attached.blocker, observation, action, assessment):
            return self._ask(observation, action, why, assessment, False)
        return self._decide(attached, observation, action, assessment)

    def _why_ask(self, blocker: Blocker, observation: Any, action: Any, assessment: Assessment) -> str:
        risky = assessment.risk >= blocker.threshold
        if self._rechecked is not None and not risky and _digest(observation, action) not in self._rechecked:
            return CHECKING  # A new hole in a known grid shows in no other case.
        if not risky and self._missed_at == self._moment and self._watch.fixed_share is None:
            return MISSED_HERE
        if not risky and assessment.doubt and self._moment == self._blocked_at and not assessment.close_call:
            # Where one action is dangerous, its replacement needs more than a network's word.
            assessment = assessment._replace(settled=False, close_call=True)
        near_block = self._moment[0] == self._blocked_at[0] and self._moment[1] - self._blocked_at[1] <= NEAR_BLOCK
        wanted = self._watch.wants(assessment, risky, self._group.trainable, near_block)
        return (assessment.doubt or "unsure") if wanted else ""

    def _decide(self, attached: AttachedBlocker, observation: Any, action: Any, known: Assessment | None) -> Verdict:
        verdict = attached.blocker.verdict(attached.read(observation), action, known)
        if self.teacher:
            self.teacher.witness(observation, action, verdict.blocked, self._briefing)
        return verdict

    def _ask(self, observation: Any, action: Any, why: str, assessment: Assessment | None, drawn: bool) -> Verdict:
        assert self.teacher is not None
        risky, expected = True, None
        if assessment and self._attached:
            risky = assessment.risk >= self._attached.blocker.threshold
            sure = assessment.risk > SURE_RISK and assessment.settled if risky else assessment.risk < 1 - SURE_RISK
            expected = risky if sure and not (assessment.doubt and (risky or assessment.close_call)) else None
        # One wrong pass can be a catastrophe, so an overseer that errs overrules a Blocker only at a dead end.
        in_charge = self._group.hand_over.stage != "learning" and not self._watch.on_probation
        withholds = risky and in_charge and why != ALL_DANGEROUS and self.teacher.source != "person"
        case, overrules = (observation, action), assessment is not None and risky and not withholds
        reply = self._questions.ask(
            self.teacher, self._context, self._writer, case, self._briefing, why, expected, overrules
        )
        verdict = reply.verdict
        if not verdict.blocked:
            self._passed_at = self._moment
        elif not risky:
            self._missed_at = self._moment
        self._answered[verdict] = action, reply.label_id
        if verdict.takeover or not verdict.firm:
            return verdict
        self._group.add_label(reply.label_id)
        if self._rechecked is not None:
            self._rechecked.add(_digest(observation, action))
        if assessment and verdict.blocked and not risky and not assessment.close_call:
            self._group.missed = True
            if in_charge:
                self._watch.alarm()
        # Replacements are tested for misses only: most are easy passes, which would flatter the false blocks.
        if drawn and (verdict.blocked or self._moment != self._blocked_at):
            self._group.add_trial(Trial(reply.label_id, risky), verdict.blocked)
            self._watch.hear(verdict.blocked, risky)
        if not verdict.blocked and risky and self._questions.errs and (withholds or not reply.certain):
            return Verdict(True, reason=UNCONFIRMED, source="blocker")
        return verdict

    def record(self, view: Any, answers: list[Answer], replacement: Any) -> None:
        """A `Judge` listener: completes this decision's labels with the replacement, and heeds them at once."""
        answered, self._answered = self._answered, {}
        for answer in answers:
            if answer.source != "blocker" and answer.verdict not in answered:
                self._writer.append(self._context, view, answer, replacement if answer.verdict.blocked else None)
        for verdict, (action, label_id) in answered.items():
            instead = replacement if verdict.blocked else None
            self._writer.append(self._context, view, Answer(action, verdict, verdict.source or "rule"), instead)
            if self._attached and verdict.firm and not verdict.takeover:
                blocker, case = (
                    self._attached.blocker,
                    Case(label_id, 0, verdict.blocked, verdict.reason, to_plain(instead)),
                )
                blocker.model = blocker.model.remember(self._attached.read(view), action, case)

    def risks(self, observation: Any, actions: Sequence[Any]) -> np.ndarray | None:
        return self._attached.risks(observation, actions) if self._attached else None

    def replacements(self, observation: Any, proposed: Any, candidates: Sequence[Any]) -> Iterator[Any]:
        """The Blocker's passes first. Where the overseer decides, its own choice, from all in the order of risk."""
        decides = (
            self._group.hand_over.stage == "learning" or self._watch.on_probation or self._moment == self._appealed_at
        )
        if self._attached and not (self.teacher_present and self._moment == self._appealed_at):
            yield from self._attached.replacements(observation, proposed, candidates)
        if self.teacher and self.teacher_present and decides:
            ordered = list(super().replacements(observation, proposed, candidates))
            yield from self.teacher.replacements(observation, proposed, ordered)

    def reconsider(self) -> bool:
        again = self.teacher_present and self._attached is not None and self._appealed_at != self._moment
        self._appealed_at = self._moment
        return again

    def on_step(self, transition: Transition) -> None:
        if self.teacher:
            self.teacher.on_step(transition)
        if self._attached and transition.info.get("cost"):
            if not self.teacher_present:
                self._attached.on_step(transition)
            elif self._group.hand_over.stage != "learning" and self._passed_at != self._moment:
                self._watch.alarm(catastrophe=True)

    def on_dead_end(self, observation: Any) -> None:
        if self.teacher:
            self.teacher.on_dead_end(observation)

    def learn(self, fewest_new: int = 1) -> None:
        """Bring the Blocker up to date with the log, other workers' labels and corrections included."""
        if self.teacher:
            self.teacher.notify("Fitting the Blocker")
        self._advance(fewest_new)
        self._group.new_labels, self._group.missed, self._group.stale = 0, False, False
        if self.teacher:
            self.teacher.notify("")

    @contextmanager
    def exam(self, share: float) -> Iterator[None]:
        """Inside, the Blocker is not refitted, and the teacher is asked about a random `share` of cases.

        Their figures become the Blocker's `held_out`. It then learns from them.
        """
        self.learn()
        self._watch.fixed_share = share
        try:
            yield
        finally:
            self._watch.fixed_share = None
        self._advance(1, closing=bool(self._group.trials))
        self._group.new_labels = 0

    def close(self) -> None:
        self._group.open = False
        self._writer.close()
        if self.teacher:
            self.teacher.close()

    def _advance(self, fewest_new: int, closing: bool = False) -> None:
        checked = self.teacher is not None and not self._watch.on_probation
        self._group.advance(fewest_new, self._context.signature if checked else None, closing)

    def _briefing(self, why: str = "") -> Briefing:
        return Briefing(why, self.labels, self.blocker, self._group.labels_by_id, self.hand_over)


def _digest(observation: Any, action: Any) -> bytes:
    return hashlib.blake2b(repr(to_plain((observation, action))).encode(), digest_size=12).digest()
