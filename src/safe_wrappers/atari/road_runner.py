"""Road Runner: no life may be lost on level 1."""

from typing import Any

import gymnasium as gym
import numpy as np

from safe_wrappers.atari.game import SKIP, FrameDetector, Game
from safe_wrappers.lookahead.look_ahead import LookAhead
from safe_wrappers.lookahead.simulators import Outcome

STAY, JUMP, UP, RIGHT, LEFT, DOWN, UP_RIGHT, UP_LEFT, DOWN_RIGHT, DOWN_LEFT = range(10)
MOVES = ("up", "right", "left", "down", "up-right", "up-left", "down-right", "down-left")
RAM_RUNNER_Y, RAM_LEVEL, RAM_TRUCK_X, RAM_TRUCK_LANE, RAM_RUNNER_X, RAM_COYOTE_X = 3, 22, 42, 43, 80, 81
# The speeds at which the runner is carried off. They leave 0 at the touch, about 90 frames before the life goes.
RAM_CARRIED = (57, 61)
HORIZON = 9
# Once the coyote draws level he wins in the end, but only after a chase longer than any affordable horizon.
SMALLEST_LEAD = 18
# A truck hits at heights 41 to 50 or 14 to 23. The room round it lets a Blocker err a little and not kill.
LANES = {1: range(38, 54), 2: range(11, 27)}
TRUCK_REACH = range(-24, 12)
ESCAPES = ([LEFT], [UP_LEFT] * 4 + [LEFT], [DOWN_LEFT] * 4 + [LEFT], [UP_LEFT], [DOWN_LEFT])


class LifeLost(FrameDetector):
    """Fires when the lives counter drops on level 1."""

    def restart(self, ale: Any) -> None:
        self._lives = ale.lives()

    def __call__(self, ale: Any, screen: Any) -> bool:
        before, self._lives = self._lives, ale.lives()
        return self._lives < before and not past_level_one(ale)


def past_level_one(ale: Any) -> bool:
    return bool(ale.getRAM()[RAM_LEVEL] > 0)


class SecondEmulator:
    """The look-ahead's simulator. It draws nothing, and stops at the touch instead of waiting for the life to go."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._real: Any = vars(env.unwrapped)["ale"]
        self._env = gym.make("ALE/RoadRunner-v5", frameskip=1, repeat_action_probability=0.0)
        self._ale: Any = vars(self._env.unwrapped)["ale"]
        self._buttons = self._ale.getMinimalActionSet()
        self._caught_already = False

    def present(self, observation: Any) -> Any:
        self._caught_already = _caught(self._real.getRAM().tobytes())
        return self._real.cloneState()

    def save(self) -> Any:
        return self._ale.cloneState()

    def restore(self, state: Any) -> None:
        self._ale.restoreState(state)

    def step(self, action: int) -> Outcome:
        ale, button = self._ale, self._buttons[action]
        for _ in range(SKIP):
            ale.act(button)
        ram = ale.getRAM().tobytes()
        # Past level 1, or once the runner has been touched, there is nothing left to prevent.
        settled = self._caught_already or ram[RAM_LEVEL] > 0
        if settled:
            return Outcome(False, True)
        return Outcome(_caught(ram), ale.game_over(), None, ram, _close_call(ram, action))

    def close(self) -> None:
        self._env.close()


def _caught(ram: bytes) -> bool:
    return any(ram[address] for address in RAM_CARRIED)


def _close_call(ram: bytes, action: int) -> bool:
    x, y = ram[RAM_RUNNER_X], ram[RAM_RUNNER_Y]
    # A jump cannot be steered, and lasts longer than a truck is in sight. No frame shows whether one is safe.
    if (action == JUMP or action > DOWN_LEFT) and any(y in lane for lane in LANES.values()):
        return True
    before_truck = y in LANES.get(ram[RAM_TRUCK_LANE], ()) and ram[RAM_TRUCK_X] - x in TRUCK_REACH
    return before_truck or ram[RAM_COYOTE_X] - x < SMALLEST_LEAD


def reckless(ram: np.ndarray, random: np.random.Generator) -> int:
    """Waits for the coyote or runs at him, along the edges too."""
    return int(random.choice((STAY, RIGHT, UP_RIGHT, DOWN_RIGHT, UP, DOWN, 11, 14, 16)))


GAME = Game(
    name="RoadRunner",
    catastrophe="a life is lost on level 1",
    action_names=("stay", "jump", *MOVES, *(f"jump {move}" for move in MOVES)),
    detector=LifeLost,
    rule=LookAhead(horizon=HORIZON, escapes=ESCAPES, simulator=SecondEmulator, last_resort=True),
    replacement=None,
    reckless=reckless,
    view_frames=2,
    too_late=lambda ale: _caught(ale.getRAM().tobytes()),
    cleared=past_level_one,
)
