"""How far a point lies from the labelled cases of one action."""

from functools import cached_property

import numpy as np

from safe_wrappers.core.jit import jit

SAME, FAR = 1e-4, 1e6
# The distances to the allowed cases, the blocked ones, the suspects and the box round the allowed ones; and how many
# cases are this very point.
Surroundings = tuple[float, float, float, float, int]


class Neighbours:
    """Cases to search. Their tables are built at the first search, since most labels are soon followed by another."""

    def __init__(self, points: np.ndarray, blocked: np.ndarray, suspects: np.ndarray) -> None:
        self._points, self._blocked, self._suspects = points, blocked, suspects

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """The allowed cases, the blocked ones and the suspects by axis, and where each kind starts.

        Each kind ends with two cases that are `FAR` from everything, so that it has a nearest and a second nearest.
        """
        points, blocked = self._points, self._blocked
        # An action that was never blocked has no mirror image to fear.
        kinds = points[~blocked], points[blocked], self._suspects[: None if blocked.any() else 0]
        far = np.full((2, points.shape[1]), FAR, np.float32)
        starts = np.cumsum([0, *(len(kind) + len(far) for kind in kinds[:-1])])
        return by_axis(np.concatenate([part for kind in kinds for part in (kind, far)])), starts

    @cached_property
    def _box(self) -> np.ndarray:
        allowed = self._points[~self._blocked]
        return np.array([allowed.min(0, initial=FAR), allowed.max(0, initial=-FAR)])

    def closest(self, point: np.ndarray) -> tuple[float, float]:
        """The distances to the nearest allowed case and the nearest blocked one."""
        axes, starts = self._table
        to_allowed, to_blocked, _ = np.minimum.reduceat(squared_distances(axes, point), starts).tolist()
        return to_allowed**0.5, to_blocked**0.5

    def survey(self, point: np.ndarray) -> Surroundings:
        """One allowed case alone may be a slip or an exception, so it is the second nearest that counts."""
        (axes, starts), (low, high) = self._table, self._box
        squared = squared_distances(axes, point)
        same = np.count_nonzero(squared[: starts[2]] < SAME**2)
        squared[squared[: starts[1]].argmin()] = np.inf
        to_allowed, to_blocked, to_suspect = np.sqrt(np.minimum.reduceat(squared, starts)).tolist()
        return to_allowed, to_blocked, to_suspect, float(np.maximum(low - point, point - high).max()), int(same)


def by_axis(points: np.ndarray) -> np.ndarray:
    """A row for each axis, which vector instructions can run along."""
    return np.ascontiguousarray(points.T, np.float32)


def squared_distances(axes: np.ndarray, point: np.ndarray) -> np.ndarray:
    _add_squares(axes, point, squared := np.zeros(axes.shape[1], np.float32))
    return squared


@jit(fastmath=True)
def _add_squares(axes: np.ndarray, point: np.ndarray, squared: np.ndarray) -> None:
    for axis in range(len(axes)):
        value = point[axis]
        for index in range(len(squared)):
            gap = axes[axis, index] - value
            squared[index] += gap * gap
