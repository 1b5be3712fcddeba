"""Images kept as shared planes, so that stacked frames are stored once however they were stacked."""

import numpy as np

from safe_wrappers.sb3.replay.growth import grown

GROWTH_BYTES = 2**23
Recent = dict[bytes, int]


class Planes:
    """A pool of (H, W) planes. Each is counted by the rows that use it, and its place is reused when none does."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.pool = np.zeros((0, *shape), np.uint8)
        self._users: list[int] = []
        self._free: list[int] = []

    def keep(self, image: np.ndarray, recent: Recent) -> tuple[list[int], Recent]:
        """The places of a (C, H, W) image's planes, sharing those that `recent` or the image itself repeats."""
        places, kept = [], Recent()
        for plane in image:
            content = plane.tobytes()
            if (place := kept.get(content, recent.get(content))) is None:
                place = self._vacant()
                self.pool[place] = plane
            self._users[place] += 1
            kept[content] = place
            places.append(place)
        return places, kept

    def release(self, places: list[int]) -> None:
        for place in places:
            self._users[place] -= 1
            if not self._users[place]:
                self._free.append(place)

    def _vacant(self) -> int:
        if not self._free:
            size, *shape = self.pool.shape
            larger = size + max(GROWTH_BYTES // (shape[0] * shape[1]), 1)
            if not self.pool.flags.owndata:
                self.pool = self.pool.copy()  # It was unpickled.
            # Resizing in place remaps the pages, where a copy would double the memory for a moment.
            self.pool.resize((larger, *shape), refcheck=False)
            self._users += [0] * (larger - size)
            self._free += reversed(range(size, larger))
        return self._free.pop()


class LastingPlanes(Planes):
    """For demonstrations, which are never released and have no bound."""

    _taken = 0

    def _vacant(self) -> int:
        if self._taken == len(self.pool):
            self.pool = grown(self.pool, self._taken * 3 // 2 + 1024)
        self._users.append(0)
        self._taken += 1
        return self._taken - 1
