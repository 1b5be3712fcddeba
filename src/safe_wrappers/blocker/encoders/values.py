"""Reading and checking the values that encoders are fitted on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from safe_wrappers.core.jit import jit
from safe_wrappers.core.spaces import Path, pick
from safe_wrappers.errors import BlockerError
from safe_wrappers.labels.reading import Labels

# Squares and sums of anything larger overflow float32.
LARGEST = 1e15


class Observations(Sequence[Any]):
    """One part of each observation. Those of labels are read when asked for, so frames need not all be in memory."""

    def __init__(self, source: Labels | Sequence[Any], path: Path = ()) -> None:
        self._source, self._path = source, path

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Observations(self._source[index], self._path)
        item = self._source[index]
        return pick(item.observation if isinstance(self._source, Labels) else item, self._path)


def spread_out(values: Sequence[Any], most: int) -> Sequence[Any]:
    """Evenly spaced values, `most` at most."""
    return values[:: -(-len(values) // most)]


def is_finite(observation: Any) -> bool:
    """Whether every number in a nested observation is one that a Blocker can compute with."""
    if isinstance(observation, dict | tuple):
        return all(map(is_finite, observation.values() if isinstance(observation, dict) else observation))
    array = np.asarray(observation)
    return array.dtype.kind != "f" or _bounded(array.astype(float, copy=False).ravel())


def require_finite(observation: Any) -> None:
    if not is_finite(observation):
        raise BlockerError(
            f"A Blocker cannot judge an observation that holds NaN, infinity or a number beyond {LARGEST:.0e}: "
            f"{observation!r}. Nothing was executed."
        )


def finite_numbers(value: Any) -> np.ndarray:
    require_finite(array := np.asarray(value, float))
    return array.astype(np.float32)


@jit()
def _bounded(numbers: np.ndarray) -> bool:
    bounded = True
    for number in numbers:
        bounded &= abs(number) < LARGEST
    return bounded


@jit()
def narrow(table: np.ndarray, low: np.ndarray, high: np.ndarray, numbers: np.ndarray, outside: np.ndarray) -> int:
    """Fill the float32 `numbers`, and note which rows leave their range. Returns a row that is not finite, or -1."""
    for row in range(len(table)):
        bounded, found = True, False
        for column in range(min(table.shape[1], len(low), len(high))):
            bounded &= abs(table[row, column]) < LARGEST
            numbers[row, column] = table[row, column]
            found |= (numbers[row, column] < low[column]) | (numbers[row, column] > high[column])
        if not bounded:
            return row
        outside[row] = found
    return -1
