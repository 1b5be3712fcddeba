"""From the emulator's palette indices to the agent's and the overseer's pictures.

Little changes from one Atari frame to the next, so the agent's picture is kept up to date by comparing frames eight
pixels at a time and redoing only those that differ.
"""

from typing import Any

import numpy as np

from safe_wrappers.core.indexed import UNUSED, IndexedImage
from safe_wrappers.core.jit import jit

WORD = 8
STACK = 4


class Pixels:
    """Follows one emulator's screen.

    The agent's frame is the brighter of the last two frames in grey, shrunk by area to `size` × `size`.
    """

    def __init__(self, height: int, width: int, size: int) -> None:
        if not 1 <= size <= min(height, width):
            raise ValueError(f"size must be from 1 to {min(height, width)}, got {size!r}.")
        self._greys, self._colours = np.full((2, 256), UNUSED, np.int32)
        # Index 0 is black in every palette, so a blank screen needs no emulator.
        self._greys[0] = self._colours[0] = 0
        self._palette = self._colours.tobytes()
        self._rows, self._columns = _shares(height, size), _shares(width, size)
        self._screen = np.zeros((height, width), np.uint8)
        self._pooled = [self._screen.view(np.int64)] * 2
        self._sums = np.zeros((size + 1, size + 1), np.int32)
        self._stack = np.zeros((size, size), np.uint32)
        self._shape, self._scale = (size, size, STACK), 1 / (height * width)
        self._recent: list[np.ndarray] = []

    def restart(self, ale: Any) -> np.ndarray:
        """The first observation of an episode: the present screen, repeated."""
        self.grab(ale, 0)
        self.grab(ale, 1)
        self._recent = []
        for _ in range(STACK):
            stack = self.advance()
        return stack

    def grab(self, ale: Any, slot: int) -> np.ndarray:
        """Take the emulator's screen as the last frame but one (slot 0) or the last (slot 1), and return it."""
        self._screen = screen = ale.getScreen()
        pooled, pixel = self._pooled, 0
        frames = screen.view(np.int64), pooled[slot], pooled[1 - slot]
        while (pixel := _update_sums(*frames, pixel, self._greys, self._rows, self._columns, self._sums)) >= 0:
            self._learn_colours(ale, screen)
        pooled[slot] = frames[0]
        return screen

    def _learn_colours(self, ale: Any, screen: np.ndarray) -> None:
        """The emulator tells a colour's value only while it shows that colour."""
        indices, places = np.unique(screen, return_index=True)
        channels = ale.getScreenRGB().reshape(screen.size, -1)[places]
        self._colours[indices] = np.broadcast_to(channels, (len(places), 3)) @ [1 << 16, 1 << 8, 1]
        self._greys[indices] = ale.getScreenGrayscale().ravel()[places]
        self._palette = self._colours.tobytes()

    def advance(self) -> np.ndarray:
        """Push the two grabbed frames onto the stack and return it."""
        _push(self._sums, self._scale, self._stack)
        return np.ndarray(self._shape, np.uint8, self._stack).copy()

    def recent(self, count: int) -> IndexedImage:
        """The last frame of each of the last `count` steps. Call it once a step."""
        self._recent = [*(self._recent or [self._screen] * count)[1:], self._screen]
        return IndexedImage(self._recent, self._palette)


def _shares(length: int, size: int) -> np.ndarray:
    """For each source pixel: its first target cell, and its whole-number weights in that cell and the next."""
    start = np.arange(length) * size
    cell = start // length
    first = np.minimum((cell + 1) * length - start, size)
    return np.stack([cell, first, size - first], axis=1).astype(np.uint16)


@jit()
def _update_sums(
    new: np.ndarray,
    old: np.ndarray,
    other: np.ndarray,
    start: int,
    greys: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    sums: np.ndarray,
) -> int:
    """Put `new` in the place of `old`, each pooled with `other`, from the pixel `start` on.

    The frames are little-endian words. Returns the first pixel whose colour is not known yet, or -1 when all is done.
    """
    width = new.shape[1] * WORD
    for y in range(new.shape[0]):
        difference = 0
        for word in range(new.shape[1]):  # No early exit, so that it compiles to vector instructions.
            difference |= new[y, word] ^ old[y, word]
        for word in range(new.shape[1] if difference else 0):
            if new[y, word] == old[y, word]:
                continue
            for byte in range(WORD):
                x, shift = word * WORD + byte, byte * 8
                now, before = greys[(new[y, word] >> shift) & 255], greys[(old[y, word] >> shift) & 255]
                if now == before or y * width + x < start:
                    continue
                if now == UNUSED:
                    return y * width + x
                floor = greys[(other[y, word] >> shift) & 255]
                change = (now if now > floor else floor) - (before if before > floor else floor)
                top, left, near, far = rows[y, 0], columns[x, 0], columns[x, 1] * change, columns[x, 2] * change
                sums[top, left] += rows[y, 1] * near
                sums[top, left + 1] += rows[y, 1] * far
                sums[top + 1, left] += rows[y, 2] * near
                sums[top + 1, left + 1] += rows[y, 2] * far
    return -1


@jit(fastmath=True)
def _push(sums: np.ndarray, scale: float, stack: np.ndarray) -> None:
    """A pixel's four frames are one little-endian word, so a shift drops the oldest."""
    for y in range(stack.shape[0]):
        for x in range(stack.shape[1]):
            value = np.uint32(np.int32(np.float32(sums[y, x]) * np.float32(scale) + np.float32(0.5)))
            stack[y, x] = (stack[y, x] >> np.uint32(8)) | (value << np.uint32(24))
