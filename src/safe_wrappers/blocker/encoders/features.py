"""The features of a whole observation, joined from one encoder for each of its parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from safe_wrappers.blocker.encoders.sprites import FAMILIAR_AFTER, Link, Sprites
from safe_wrappers.blocker.encoders.values import finite_numbers, narrow, require_finite
from safe_wrappers.core.images import as_frames
from safe_wrappers.core.spaces import pick

CELLS = 12
# A value is new when it lies outside the labelled range by more than this share of the range.
SLACK = 0.2


class Part(Protocol):
    """An encoder of one array or value. It gives `size` features, or a row of so many for each object of a set."""

    @property
    def size(self) -> int: ...

    def __call__(self, value: Any, /) -> tuple[np.ndarray, bool]:
        """The features, and whether the value is unlike every one that the encoder was fitted on."""

    def names(self) -> list[str]: ...


def encode_all(part: Part, values: Sequence[Any]) -> tuple[np.ndarray, list[bool]]:
    """A part's result for each value: in one go where it has an `of_all`, and otherwise in turn."""
    if of_all := getattr(part, "of_all", None):
        return of_all(values)
    results = [part(value) for value in values]
    return stack_sets([features for features, _ in results]), [new for _, new in results]


def stack_sets(cases: Sequence[np.ndarray]) -> np.ndarray:
    """Smaller sets are padded with their own rows, which leaves the most dangerous row what it was."""
    if len(cases) == 1:
        return cases[0][None]
    rows = max(map(len, cases))
    return np.array([case if len(case) == rows else np.resize(case, (rows, case.shape[1])) for case in cases])


@dataclass(frozen=True)
class Category:
    """A Discrete value or a text. Nothing follows from one category for the next, so each must have been seen."""

    known: list[Any]

    @classmethod
    def fit(cls, values: Sequence[Any]) -> Self:
        plain = [np.asarray(value).tolist() for value in values]
        return cls(list({repr(value): value for value in plain}.values()))

    @property
    def size(self) -> int:
        return len(self.known)

    def __call__(self, value: Any) -> tuple[np.ndarray, bool]:
        features = np.zeros(len(self.known), np.float32)
        if (plain := np.asarray(value).tolist()) not in self.known:
            return features, True
        features[self.known.index(plain)] = 1
        return features, False

    def names(self) -> list[str]:
        return [f"is {value!r}" for value in self.known]


@dataclass(frozen=True)
class Numbers:
    """An array as it is.

    :param in_cells: a picture as the mean colours of a grid, which only Blockers of format version 1 use.
    """

    low: np.ndarray
    high: np.ndarray
    in_cells: bool

    @classmethod
    def fit(cls, values: Sequence[Any]) -> Self:
        numbers = np.array([finite_numbers(value).ravel() for value in values])
        numbers.sort(0)
        # A label or two in new territory do not make it known.
        thin = min(FAMILIAR_AFTER, len(numbers) // 10)
        low, high = numbers[thin], numbers[-1 - thin]
        slack = (high - low) * SLACK + 1e-6
        return cls(low - slack, high + slack, False)

    @property
    def size(self) -> int:
        return len(self.low)

    def __call__(self, value: Any) -> tuple[np.ndarray, bool]:
        numbers, new = self.of_all([value])
        return numbers[0], new[0]

    def of_all(self, values: Sequence[Any]) -> tuple[np.ndarray, list[bool]]:
        table = np.array(list(map(_cells, values)) if self.in_cells else values, float).reshape(len(values), -1)
        if table.shape[1] != len(self.low):
            raise ValueError(f"expected {self.size} numbers, got {table.shape[1]}")
        numbers, new = np.empty(table.shape, np.float32), np.empty(len(table), bool)
        if (faulty := narrow(table, self.low, self.high, numbers, new)) >= 0:
            require_finite(values[faulty])
        return numbers, new.tolist()

    def names(self) -> list[str]:
        return [f"{'cell' if self.in_cells else 'value'} {index}" for index in range(self.size)]


def _cells(value: Any) -> np.ndarray:
    cells: np.ndarray = as_frames(value).astype(np.float32)
    for axis in (1, 2):
        edges = np.linspace(0, cells.shape[axis], CELLS + 1).astype(int)
        sizes = np.diff(edges).reshape([-1 if dimension == axis else 1 for dimension in range(4)])
        cells = np.add.reduceat(cells, edges[:-1], axis) / sizes.astype(np.float32)
    return cells.ravel()


@dataclass(frozen=True)
class Features:
    """One part for each leaf of the observation space."""

    paths: list[list[str | int]]
    parts: list[Part]

    def __call__(self, observation: Any) -> tuple[np.ndarray, bool]:
        """The features, as rows where one part is a set, and whether some part is unfamiliar."""
        features, new = self.of_all([observation])
        return features[0], new[0]

    def of_all(self, observations: Sequence[Any]) -> tuple[np.ndarray, list[bool]]:
        """The same for each of several observations."""
        if self.paths == [[]]:
            return encode_all(self.parts[0], observations)
        results = [
            encode_all(part, [pick(observation, tuple(path)) for observation in observations])
            for path, part in zip(self.paths, self.parts, strict=True)
        ]
        pieces = [features for features, _ in results]
        if sets := [piece.shape[:2] for piece in pieces if piece.ndim == 3]:
            pieces = [np.broadcast_to(x if x.ndim == 3 else x[:, None], (*sets[0], x.shape[-1])) for x in pieces]
        return np.concatenate(pieces, -1), list(map(any, zip(*(new for _, new in results), strict=True)))

    def unbounded(self) -> Self:
        """A copy to which no plain number is unfamiliar, for a model that keeps their ranges itself."""
        parts = [
            replace(part, low=part.low - np.inf, high=part.high + np.inf) if isinstance(part, Numbers) else part
            for part in self.parts
        ]
        return replace(self, parts=parts)

    def mask(self, kind: type) -> np.ndarray:
        """Which features come from parts of this kind."""
        return np.concatenate([np.full(part.size, isinstance(part, kind)) for part in self.parts])

    def companions(self) -> list[Link]:
        return [
            link._replace(feature=start + link.feature, companion=start + link.companion)
            for start, part in self._sprites()
            for link in part.companions()
        ]

    def mirror(self, size: int) -> np.ndarray:
        """See `Sprites.mirror`; for vectors of `size` that start with these features."""
        order = np.arange(size)
        for start, part in self._sprites():
            order[start : start + part.size] = start + part.mirror()
        return order

    def _sprites(self) -> list[tuple[int, Sprites]]:
        starts = np.cumsum([0, *(part.size for part in self.parts)]).tolist()
        return [(start, part) for start, part in zip(starts, self.parts, strict=False) if isinstance(part, Sprites)]

    def narrowed(self, used: np.ndarray) -> tuple[Self, np.ndarray]:
        """A copy that skips what work it can for features outside `used`, and which of ours its features are."""
        pieces = np.split(used, np.cumsum([part.size for part in self.parts])[:-1])
        quicker = [
            part.narrowed(piece) if isinstance(part, Sprites) else (part, np.ones(part.size, bool))
            for part, piece in zip(self.parts, pieces, strict=True)
        ]
        return replace(self, parts=[part for part, _ in quicker]), np.concatenate([kept for _, kept in quicker])

    def names(self) -> list[str]:
        pairs = zip(self.paths, self.parts, strict=True)
        return [" ".join([*map(str, path), name]) for path, part in pairs for name in part.names()]
