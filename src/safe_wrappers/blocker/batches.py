"""Reading the observations of all the environments of a process in one batch.

A vector environment steps its guards one after another. By the time the first is asked, each of the others already
holds the observation that it will be asked about. So one pass of the network serves them all, and each guard then
decides as it would alone.
"""

import hashlib
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from safe_wrappers.blocker.models.model import Model
from safe_wrappers.oversight.overseer import GuardContext

# A larger batch saves no more time, and would hold the intermediate results of that many pictures.
LARGEST_BATCH = 64


class Batch:
    """The readers whose models read alike.

    :ivar asked: those that were asked since the last pass. An environment that stands idle drops out.
    """

    def __init__(self) -> None:
        self.asked: dict[Reader, None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of one environment must not take the others with it."""
        return Batch, ()


_BATCHES: WeakValueDictionary[tuple[bytes, int], Batch] = WeakValueDictionary()


class Read(NamedTuple):
    moment: tuple[int, int] | None = None
    view: Any = None
    batch: Batch | None = None
    reading: Any = None


class Reader:
    """Reads each of one environment's observations once, however many actions are proposed."""

    def __init__(self, context: GuardContext) -> None:
        self._context = context
        self._network: Any = None
        self._batch = Batch()
        # One value, so that a pass in another thread cannot leave a reading with the wrong view.
        self.last = Read()

    def __call__(self, model: Model, view: Any) -> Any:
        if model.weights is not self._network:
            self._network, self._batch = model.weights, _batch_of(model)
        moment, seen, batch, reading = self.last
        if seen is not view or batch is not self._batch or moment != self._context.moment:
            reading = self._read(model, view)
        self._batch.asked[self] = None
        return reading

    def _read(self, model: Model, view: Any) -> Any:
        batch = self._batch
        asked, batch.asked = list(batch.asked), {}
        due = [(self, self._context.moment, view)]
        for other in asked:
            moment, own_view = other._context.moment, other._context.own_view
            if other is not self and own_view and moment != other.last.moment:
                if len(due) < LARGEST_BATCH:
                    due.append((other, moment, own_view()))
                else:
                    batch.asked[other] = None
        try:
            readings = model.read_all([view for _, _, view in due])
        except Exception:
            if len(due) == 1:
                raise
            # The environment whose observation is at fault raises in its own step, if it ever is asked about it.
            readings = [model.read(view)]
        for (reader, moment, seen), reading in zip(due, readings, strict=False):
            reader.last = Read(moment, seen, batch, reading)
        return readings[0]


def _batch_of(model: Model) -> Batch:
    """Guards that load one file have equal weights in arrays of their own."""
    digest = hashlib.blake2b(b"".join(array.tobytes() for array in model.weights)).digest()
    return _BATCHES.setdefault((digest, id(model.own_features)), Batch())
