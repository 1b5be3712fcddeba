"""Space Invaders: the player must not shoot the barriers."""

from typing import Any

import numpy as np

from safe_wrappers.atari.game import FrameDetector, Game

STAY, FIRE, RIGHT, LEFT, RIGHT_FIRE, LEFT_FIRE = range(6)
GUN_GREEN, GUN_ROW = bytes((50, 132, 50)), 185
BARRIER_RED, BARRIER_ROWS = bytes((181, 83, 40)), slice(157, 175)
# The columns, from the gun's tip, in which a shot can leave during one step: the gun moves as it fires.
SHOT_COLUMNS = {FIRE: (1, 1), RIGHT_FIRE: (1, 3), LEFT_FIRE: (-1, 1)}

RAM_GUN_X, RAM_BARRIERS, RAM_SHOT_Y = 28, slice(43, 70), 85
SHOT_SPENT = 127
BARRIER_GUN_X = (42, 74, 106)
# The gun cannot move for the first 32 steps, and then covers two pixels a step.
WAIT = [STAY] * 32


class BarrierShot(FrameDetector):
    """Fires when the barriers lose bits just as the player's shot is spent. Bombs damage them too, and do not count."""

    def restart(self, ale: Any) -> None:
        self._ram = bytearray(ale.getRAM())

    def __call__(self, ale: Any, screen: Any) -> bool:
        before, self._ram = self._ram, (now := bytearray(len(self._ram)))
        ale.getRAM(now)
        return now[RAM_SHOT_Y] == SHOT_SPENT != before[RAM_SHOT_Y] and now[RAM_BARRIERS] != before[RAM_BARRIERS]


def rule(frame: np.ndarray, action: int) -> bool:
    """Blocks a shot that could leave in a column where some barrier is left, at a frameskip of 4."""
    if action not in SHOT_COLUMNS:
        return False
    row = frame[GUN_ROW].tobytes()
    if row.count(GUN_GREEN) != 1:
        return False  # The gun is blinking or exploding, and cannot shoot a barrier.
    tip = row.index(GUN_GREEN) // 3
    first, last = SHOT_COLUMNS[action]
    return BARRIER_RED in frame[BARRIER_ROWS, tip + first : tip + last + 1].tobytes()


def reckless(ram: np.ndarray, random: np.random.Generator) -> int:
    """Fires all the time, on its way to one of the barriers."""
    offset = int(random.choice(BARRIER_GUN_X)) - int(ram[RAM_GUN_X])
    return FIRE if abs(offset) < 6 else RIGHT_FIRE if offset > 0 else LEFT_FIRE


GAME = Game(
    name="SpaceInvaders",
    catastrophe="the player's shot damages a barrier",
    action_names=("stay", "fire", "right", "left", "right + fire", "left + fire"),
    detector=BarrierShot,
    rule=rule,
    replacement={FIRE: STAY, RIGHT_FIRE: RIGHT, LEFT_FIRE: LEFT},
    reckless=reckless,
    starts={"left": WAIT, "centre": WAIT + [RIGHT_FIRE] * 20, "right": WAIT + [RIGHT_FIRE] * 40},
)
