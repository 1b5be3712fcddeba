"""Pictures as palette indices, which is how emulators draw them."""

import numpy as np

from safe_wrappers.core.jit import jit

UNUSED = -1


class IndexedImage:
    """A frame or a stack of frames, whose three times larger RGB form is made only if someone needs it.

    :param frames: the (H, W) indices of each frame, oldest first. Nobody may edit them afterwards.
    :param palette: 256 int32 values: 0xRRGGBB for each index, or `UNUSED` for one that is in no frame.
    """

    __slots__ = ("_rgb", "frames", "palette", "shape")

    def __init__(self, frames: list[np.ndarray], palette: bytes) -> None:
        self.frames, self.palette = frames, palette
        self.shape = (len(frames), *frames[0].shape, 3)[len(frames) == 1 :]
        self._rgb: np.ndarray | None = None

    def rgb(self) -> np.ndarray:
        """The same array at each call."""
        if self._rgb is None:
            self._rgb, palette = np.empty(self.shape, np.uint8), np.frombuffer(self.palette, np.int32)
            rows = self._rgb.reshape(len(self.frames), len(self.frames[0]), -1)
            for index, frame in enumerate(self.frames):
                _paint(frame, palette, rows[index])
        return self._rgb


@jit()
def _paint(frame: np.ndarray, palette: np.ndarray, rows: np.ndarray) -> None:
    for y in range(frame.shape[0]):
        difference = np.uint8(y == 0)
        for x in range(frame.shape[1]):
            difference = np.uint8(difference | (frame[y, x] ^ frame[y - 1, x]))
        if difference:
            for x in range(frame.shape[1]):
                colour = palette[frame[y, x]]
                rows[y, 3 * x], rows[y, 3 * x + 1], rows[y, 3 * x + 2] = colour >> 16, colour >> 8, colour
        else:
            for x in range(rows.shape[1]):
                rows[y, x] = rows[y - 1, x]
