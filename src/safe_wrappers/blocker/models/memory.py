"""The labelled cases, as points. They tell what is familiar, and back the network up near the boundary."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree

from safe_wrappers.blocker.models.model import Case
from safe_wrappers.blocker.models.neighbours import Neighbours, Surroundings, by_axis, squared_distances
from safe_wrappers.core.spaces import to_plain
from safe_wrappers.labels.reading import Labels

# An action is always allowed when so many labels show it, and no more than this share, which may be slips, block it.
ALWAYS_AFTER, SLIPS = 15, 0.01


@dataclass(frozen=True)
class Memory:
    """Cases grouped by head: one group for each Discrete action, or one for all where the action is in the point.

    :param shelves: where each head's cases start, and where the last one's end.
    :param suspects: mirror images of blocked cases. Nobody has blocked them, but they are worth a question.
    :param radius: a case further than this from every label of its head is unfamiliar.
    :param ratio: a case is passed only when the allowed labels are this much nearer than the blocked ones.
    :param grain: the usual gap between labels. Where they lie closer, more of them would settle nothing.
    """

    points: np.ndarray
    blocked: np.ndarray
    shelves: np.ndarray
    ids: list[str]
    reasons: list[str]
    replacements: list[Any]
    suspects: np.ndarray
    radius: float
    ratio: float
    grain: float

    def __post_init__(self) -> None:
        lengths = {len(part) for part in (self.points, self.blocked, self.ids, self.reasons, self.replacements)}
        if not (lengths == {self.shelves.max()} and self.shelves.min() == 0):
            raise ValueError("the remembered cases do not fit each other")

    @classmethod
    def of(cls, labels: Labels, points: np.ndarray, heads: np.ndarray, outputs: int, **settings: Any) -> Self:
        order = np.argsort(heads, kind="stable")
        ordered = [labels[index] for index in order.tolist()]
        return cls(
            points=np.ascontiguousarray(points[order]),
            blocked=labels.blocked[order],
            shelves=np.searchsorted(heads[order], np.arange(outputs + 1)),
            ids=[label.id for label in ordered],
            reasons=[label.reason for label in ordered],
            replacements=[to_plain(label.replacement) for label in ordered],
            **{"suspects": points[:0].copy(), "ratio": 1.0, **settings},
        )

    def closest(self, point: np.ndarray, head: int) -> tuple[float, float]:
        """The distances to the nearest allowed case and the nearest blocked one."""
        return self._groups[head].closest(point)

    def distances(self, point: np.ndarray, head: int) -> Surroundings:
        return self._groups[head].survey(point)

    @cached_property
    def _groups(self) -> list[Neighbours]:
        shelves = starmap(slice, pairwise(self.shelves.tolist()))
        return [Neighbours(self.points[shelf], self.blocked[shelf], self.suspects) for shelf in shelves]

    def plus(self, point: np.ndarray, head: int, case: Case) -> Self:
        at = int(self.shelves[head + 1])
        return replace(
            self,
            points=np.insert(self.points, at, point, axis=0),
            blocked=np.insert(self.blocked, at, case.blocked),
            shelves=self.shelves + (np.arange(len(self.shelves)) > head),
            ids=[*self.ids[:at], case.label_id, *self.ids[at:]],
            reasons=[*self.reasons[:at], case.reason, *self.reasons[at:]],
            replacements=[*self.replacements[:at], case.replacement, *self.replacements[at:]],
        )

    @cached_property
    def always_allowed(self) -> list[bool]:
        """For each head."""
        return [is_always_allowed(answers) for answers in np.split(self.blocked, self.shelves[1:-1])]

    @cached_property
    def _with_replacement(self) -> list[tuple[np.ndarray, list[Any]]]:
        """For each head, such blocked cases by axis and their replacements. The latest is first, and so wins a tie."""
        known = np.array([replacement is not None for replacement in self.replacements], bool) & self.blocked
        places = [np.flatnonzero(known[start:end])[::-1] + start for start, end in pairwise(self.shelves)]
        return [(by_axis(self.points[each]), [self.replacements[i] for i in each.tolist()]) for each in places]

    def nearest(self, point: np.ndarray, head: int, count: int) -> list[Case]:
        start, end = self.shelves[head : head + 2]
        distances = np.linalg.norm(self.points[start:end] - point, axis=1)
        return [
            Case(
                self.ids[i],
                float(distances[i - start]),
                bool(self.blocked[i]),
                self.reasons[i],
                self.replacements[i],
            )
            for i in np.argsort(distances, kind="stable")[:count] + start
        ]

    def replacement(self, point: np.ndarray, head: int) -> Any:
        axes, replacements = self._with_replacement[head]
        return replacements[squared_distances(axes, point).argmin()] if replacements else None


def is_always_allowed(blocked: np.ndarray) -> bool:
    return len(blocked) >= ALWAYS_AFTER and bool(blocked.mean() <= SLIPS)


def gaps_between(points: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """For a sample of the points, the distance to the nearest other point of the same head."""
    groups = [group for head in np.unique(heads) if len(group := points[heads == head]) > 1]
    return np.concatenate([KDTree(x).query(x[:: len(x) // 200 + 1], k=[2])[0].ravel() for x in groups] or [[0]])
