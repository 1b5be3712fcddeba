"""When the overseer is asked about a case that the Blocker would decide itself."""

import numpy as np

from safe_wrappers.blocker.handover.group import HandOverGroup
from safe_wrappers.blocker.models.model import UNFAMILIAR, Assessment

# The share of cases that is drawn for the test once the candidate is trusted.
TEST_SHARE = 0.3
# Once a candidate has caught so many blocks in a row, near copies of allowed labels are drawn this much less often.
REPEATS_AFTER, REPEAT_SHARE = 3, 0.2
# After that, about this many spot checks are added each time the Blocker's steps in charge grow by a factor of e.
EARLY_CHECKS = 5
# A stored Blocker is checked until it has caught so many blocks in a row, or has made no miss in so many cases.
PROBATION_BLOCKS, PROBATION_CASES = 8, 100
# Every unsure case is asked about up to this many labels. From there the chance falls with their cube.
FREE_LABELS = 500
CASES_AFTER_ALARM = 30
# Each miss raises that number of labels by the first factor, up to the second in all.
EAGERNESS, MOST_EAGER = 1.2, 2.5
HARM_ALLOWANCE = 2
# The agent has moved on once this share of about so many recent proposals is unfamiliar.
MOVED_ON_SHARE, RECENT_PROPOSALS = 0.25, 50


class Watch:
    """Draws the random checks, paces the questions about unsure cases, and tightens both after a miss.

    :ivar fixed_share: while set, the only questions are this share of the cases, drawn by lot.
    :ivar on_probation: a stored Blocker decides nothing while this holds.
    """

    def __init__(self, spot_checks: float, max_labels: int | None, seed: int) -> None:
        self.spot_checks = spot_checks
        self.fixed_share: float | None = None
        self.on_probation = False
        self.probation_misses = 0
        # A budget is there to be used, but some must be left for where the agent goes later.
        self._free = FREE_LABELS if max_labels is None else max(0.6 * max_labels, min(0.8 * max_labels, FREE_LABELS))
        self._most_free = MOST_EAGER * self._free if max_labels is None else max(self._free, max_labels)
        self._random = np.random.default_rng(seed)
        self._alarms = self._catastrophes = self._alert = self._caught = self._checked = 0
        self._unfamiliar_share = 0.0

    @property
    def moved_on(self) -> bool:
        """Whether the agent now spends much of its time where no label reaches."""
        return self._unfamiliar_share > MOVED_ON_SHARE

    def see(self, proposal: Assessment) -> None:
        self._unfamiliar_share += ((proposal.doubt == UNFAMILIAR) - self._unfamiliar_share) / RECENT_PROPOSALS

    def draws(self, group: HandOverGroup, repeat: bool) -> bool:
        """Whether this case is a trial. The draw ignores the verdict, but that a `repeat` is drawn less often."""
        if self.on_probation:
            return True
        hand_over = group.hand_over
        if hand_over.stage == "learning":
            proven = hand_over.test is not None and hand_over.test.catastrophes >= REPEATS_AFTER
            return not (repeat and proven) or self._random.random() < REPEAT_SHARE
        if self.fixed_share is not None:
            share = self.fixed_share
        elif hand_over.stage == "testing":
            share = max(TEST_SHARE * min(1, max(self._pace(group.trainable), 0.1)), self.spot_checks)
            share *= REPEAT_SHARE if repeat else 1
        else:
            group.in_charge += 1
            early = EARLY_CHECKS / (group.in_charge + EARLY_CHECKS / TEST_SHARE)
            share = self.spot_checks and max(self.spot_checks, early)
        return self._random.random() < share

    def wants(self, assessment: Assessment, risky: bool, labels: int, near_block: bool) -> bool:
        """Whether an answer would teach enough to be worth a question.

        :param near_block: an action was blocked in this step or one of the last few.
        """
        if self.fixed_share is not None:
            return False
        if self._alert:
            self._alert -= 1
            if not risky:
                return True
        # Repeated harm shows that the Blocker errs where it is sure, and most likely in the midst of danger.
        if near_block and self._catastrophes > 1 and labels < self._free * HARM_ALLOWANCE and not assessment.repeat:
            return True
        if self.moved_on and assessment.doubt == UNFAMILIAR:
            return True
        if assessment.settled or not (risky or assessment.close_call):
            return False
        return self._random.random() < assessment.interest * self._pace(labels)

    def _pace(self, labels: int) -> float:
        return (self._free / max(labels, 1)) ** 3

    def hear(self, blocked: bool, caught: bool) -> None:
        """Hear the overseer's answer on a trial, and whether the Blocker would have blocked it."""
        missed = blocked and not caught
        self._caught, self._checked = (0, 0) if missed else (self._caught + blocked, self._checked + 1)
        if self.on_probation:
            self.probation_misses += missed
            self.on_probation = self._caught < PROBATION_BLOCKS and self._checked < PROBATION_CASES

    def alarm(self, catastrophe: bool = False) -> None:
        """Ask more from now on, and about every pass for a while: ever shorter, as a rule may not prevent all harm."""
        self._alarms += 1
        self._catastrophes += catastrophe
        if not catastrophe:  # The overseer might have passed that action too.
            self._free = min(self._free * EAGERNESS, self._most_free)
        self._alert = max(self._alert, CASES_AFTER_ALARM // self._alarms, 2)
