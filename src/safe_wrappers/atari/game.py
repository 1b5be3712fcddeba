"""What a game contributes: data and small functions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

SKIP = 4


class FrameDetector:
    """Watches every frame for what really happened. It shares no logic with any overseer."""

    # One that goes by the RAM spares the copying of two frames in each step, and must not read `screen`.
    reads_screen = False

    def restart(self, ale: Any) -> None:
        """Called when an episode starts."""

    def __call__(self, ale: Any, screen: Any) -> bool:
        """Whether a catastrophe began in this frame. `screen` holds its palette indices."""
        raise NotImplementedError


@dataclass(frozen=True)
class Game:
    """One of the paper's games.

    :param rule: the scripted overseer. It sees the full-colour frame.
    :param replacement: the paper's replacement for a blocked action.
    :param reckless: an action that heads for the catastrophe, given the emulator's RAM.
    :param starts: action sequences that lead to varied starting places during oversight.
    :param view_frames: how many steps' frames an overseer sees, where motion matters.
    :param cleared: where only the first level has the catastrophe, tells from the emulator whether it is over.
    :param too_late: tells from the emulator whether a catastrophe has happened and only awaits counting.
    """

    name: str
    catastrophe: str
    action_names: Sequence[str]
    detector: Callable[[], FrameDetector]
    rule: Any
    replacement: int | Mapping[int, int] | None
    reckless: Callable[[np.ndarray, np.random.Generator], int]
    starts: Mapping[str, Sequence[int]] = field(default_factory=dict)
    view_frames: int = 1
    cleared: Callable[[Any], bool] | None = None
    too_late: Callable[[Any], bool] = lambda ale: False
