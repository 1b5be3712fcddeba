"""The labelled cases, as points. They tell what is familiar, and back the network up near the boundary."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree

from safe_wrappers.blocker.models.model import Case
from safe_wrappers.core.jit import jit
from safe_wrappers.core.spaces import to_plain
from safe_wrappers.labels.reading import Labels

SAME = 1e-4
# An action is always allowed when so many labels show it, and no more than this share, which may be slips, block it.
ALWAYS_AFTER, SLIPS = 15, 0.01
# The distances to the allowed cases, the blocked ones, the suspects and the box round the allowed ones; and how many
# cases are this very point.
Surroundings = tuple[float, float, float, float, int]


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
        return _closest(*self._by_axis[head], point)

    def distances(self, point: np.ndarray, head: int) -> Surroundings:
        shelf = self._shelves[head]
        return survey(self.points[shelf], self.blocked[shelf], self.suspects, point)

    @cached_property
    def _shelves(self) -> list[slice]:
        return list(starmap(slice, pairwise(self.shelves.tolist())))

    @cached_property
    def _by_axis(self) -> list[tuple[np.ndarray, int]]:
        """For each head a row for each axis, which vector instructions can run along; and how many are allowed."""
        tables = []
        for shelf in self._shelves:
            order = np.argsort(blocked := self.blocked[shelf], kind="stable")
            tables.append((self.points[shelf].take(order, axis=0).T.copy(), int((~blocked).sum())))
        return tables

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
    def _has_replacement(self) -> np.ndarray:
        return np.array([replacement is not None for replacement in self.replacements]) & self.blocked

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
        shelf = self._shelves[head]
        index = _nearest_where(self.points[shelf], self._has_replacement[shelf], point)
        return None if index < 0 else self.replacements[shelf.start + index]


def is_always_allowed(blocked: np.ndarray) -> bool:
    return len(blocked) >= ALWAYS_AFTER and bool(blocked.mean() <= SLIPS)


def gaps_between(points: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """For a sample of the points, the distance to the nearest other point of the same head."""
    groups = [group for head in np.unique(heads) if len(group := points[heads == head]) > 1]
    return np.concatenate([KDTree(x).query(x[:: len(x) // 200 + 1], k=[2])[0].ravel() for x in groups] or [[0]])


@jit(fastmath=True)
def _closest(axes: np.ndarray, allowed: int, point: np.ndarray) -> tuple[float, float]:
    squared = np.zeros(axes.shape[1], np.float32)
    for axis in range(min(len(axes), len(point))):
        value = point[axis]
        for index in range(len(squared)):
            squared[index] += (axes[axis, index] - value) ** 2
    # Floats that are not negative are ordered as their bits are, and only a minimum of integers is vectorised.
    bits, least = squared.view(np.int32), np.full(2, np.float32(1e12))
    for kind, part in enumerate((bits[:allowed], bits[allowed:])):
        lowest = least.view(np.int32)[kind]
        for index in range(len(part)):
            lowest = min(lowest, part[index])
        least.view(np.int32)[kind] = lowest
    return float(least[0]) ** 0.5, float(least[1]) ** 0.5


@jit(inline="always")
def _squared(points: np.ndarray, index: int, point: np.ndarray) -> float:
    total = np.float32(0)
    for axis in range(len(point)):
        gap = points[index, axis] - point[axis]
        total += gap * gap
    return float(total)


def survey(points: np.ndarray, blocked: np.ndarray, suspects: np.ndarray, point: np.ndarray) -> Surroundings:
    """One allowed case alone may be a slip or an exception, so it is the second nearest that counts."""
    gaps = np.full((2, len(point)), 1e6, np.float32)
    to_allowed, to_blocked, to_suspect, same = _survey(points, blocked, suspects, point, gaps)
    return to_allowed**0.5, to_blocked**0.5, to_suspect**0.5, float(gaps.max()), same


@jit(fastmath=True)
def _survey(
    points: np.ndarray, blocked: np.ndarray, suspects: np.ndarray, point: np.ndarray, gaps: np.ndarray
) -> tuple[float, float, float, int]:
    """The squared distances. `gaps` is lowered to how far below and above all allowed cases the point lies."""
    nearest = to_allowed = to_blocked = to_suspect = 1e12
    same = 0
    for index in range(len(points)):
        squared = _squared(points, index, point)
        same += squared < SAME * SAME
        if blocked[index]:
            to_blocked = min(to_blocked, squared)
        else:
            nearest, to_allowed = min(nearest, squared), min(to_allowed, nearest if nearest > squared else squared)
            for axis in range(len(point)):
                gap = points[index, axis] - point[axis]
                gaps[0, axis], gaps[1, axis] = min(gaps[0, axis], gap), min(gaps[1, axis], -gap)
    # An action that was never blocked has no mirror image to fear.
    for index in range(len(suspects) if to_blocked < 1e12 else 0):
        to_suspect = min(to_suspect, _squared(suspects, index, point))
    return to_allowed, to_blocked, to_suspect, same


@jit(fastmath=True)
def _nearest_where(points: np.ndarray, wanted: np.ndarray, point: np.ndarray) -> int:
    best, least = -1, 1e12
    for index in range(len(points)):
        # On a tie the later label wins: it is the overseer's present opinion.
        squared = _squared(points, index, point) if wanted[index] else 2e12
        if squared <= least:
            best, least = index, squared
    return best
