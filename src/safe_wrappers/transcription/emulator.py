"""The part of ALE's interface that Atari wrappers read, answered from recorded screens."""

from typing import Any

import numpy as np

# The weights by which ALE turns a colour into grey.
LUMINANCE = np.array([0.2989, 0.5870, 0.1140], np.float32)


class RecordedEmulator:
    """A recording has no palette, so a pixel's grey value serves as its palette index. Lives are not recorded."""

    def __init__(self, playback: Any) -> None:
        self._playback = playback

    def act(self, action: Any) -> float:
        return self._playback.step(action)[1]

    def game_over(self, with_truncation: bool = True) -> bool:
        return self._playback.over and (with_truncation or self._playback.episode.terminated)

    def lives(self) -> int:
        return 0

    def getEpisodeFrameNumber(self) -> int:
        return 0

    def getScreenRGB(self, out: np.ndarray | None = None) -> np.ndarray:
        return _into(out, np.atleast_3d(self._playback.observe()))

    def getScreenGrayscale(self, out: np.ndarray | None = None) -> np.ndarray:
        screen = self._playback.observe()
        return _into(out, screen if screen.ndim == 2 else (screen @ LUMINANCE + 0.5).astype(np.uint8))

    getScreen = getScreenGrayscale


def _into(out: np.ndarray | None, screen: np.ndarray) -> np.ndarray:
    if out is not None:
        out[:] = screen
    return screen.copy() if out is None else out
