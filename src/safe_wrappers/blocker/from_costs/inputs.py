"""What the safety critic sees of an observation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from safe_wrappers.blocker.encoders.cells import Cells
from safe_wrappers.blocker.encoders.choice import flat_features
from safe_wrappers.blocker.encoders.features import Category, Features, Numbers
from safe_wrappers.core.spaces import leaves

MOST_CODES = 12


@dataclass(frozen=True)
class Inputs:
    """A Blocker's flat features, with each whole number that takes few values turned into one flag for each.

    Such numbers are codes more often than amounts, and the tile numbered 8 is not nearly the tile numbered 9.

    :param codes: a row of columns of the features, and a row of the values that they are compared with.
    :param amounts: the columns that stay as they are.
    :param steps: how many steps the log held at the fit, which tells one fit from another.
    """

    features: Features
    codes: np.ndarray
    amounts: np.ndarray
    steps: int

    @classmethod
    def fit(cls, space: spaces.Space[Any], observations: Sequence[Any], steps: int) -> Self:
        features = flat_features(space, observations).unbounded()
        kinds = [np.dtype(leaf.dtype).kind for _, leaf in leaves(space)]
        whole = np.repeat([kind in "iu" for kind in kinds], [part.size for part in features.parts])
        codes: list[tuple[int, int]] = []
        if (whole := whole & features.mask(Numbers)).any():
            table = _flat(features, observations)
            for column in np.flatnonzero(whole):
                if len(values := np.unique(table[:, column])) <= MOST_CODES:
                    codes += [(int(column), value) for value in values]
        pairs = np.array(codes, np.int64).reshape(-1, 2).T
        return cls(features, pairs, np.setdiff1d(np.arange(len(whole)), pairs[0]), steps)

    def __call__(self, observation: Any) -> np.ndarray:
        return self.of_all([observation])[0]

    def of_all(self, observations: Sequence[Any]) -> np.ndarray:
        numbers = _flat(self.features, observations)
        if not self.codes.size:
            return numbers
        flags = numbers.take(self.codes[0], axis=1) == self.codes[1]
        return np.concatenate([numbers.take(self.amounts, axis=1), flags], axis=1, dtype=np.float32)

    def means_the_same(self, other: Self) -> bool:
        """Whether weights that were learned on `other` still hold. Each fit finds a picture's colours anew."""
        alike = self.features.names() == other.features.names() and np.array_equal(self.codes, other.codes)
        return alike and not self.features.mask(Cells).any()

    def lacks_a_code(self, observation: Any) -> bool:
        """Whether the observation holds a code or a category that has no flag."""
        (numbers,) = _flat(self.features, [observation])
        flags = (numbers[self.codes[0]] == self.codes[1]).sum() + numbers[self.features.mask(Category)].sum()
        categories = sum(isinstance(part, Category) for part in self.features.parts)
        return bool(flags < len(numbers) - len(self.amounts) + categories)


def _flat(features: Features, observations: Sequence[Any]) -> np.ndarray:
    numbers = features.of_all(observations)[0]
    # A set of objects comes as one row for each. It is summed by itself, since a batch pads the smaller sets.
    return numbers if numbers.ndim == 2 else np.array([features(each)[0].sum(axis=0) for each in observations])
