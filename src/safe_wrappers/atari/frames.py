"""The fused frame path: skip, detect, grey, shrink and stack in one wrapper."""

from copy import copy
from typing import Any, cast

import gymnasium as gym
import numpy as np

from safe_wrappers.atari.game import SKIP
from safe_wrappers.atari.games import GAMES
from safe_wrappers.atari.pixels import STACK, Pixels
from safe_wrappers.core.actions import action_checker
from safe_wrappers.core.indexed import IndexedImage
from safe_wrappers.core.layers import Env, Step
from safe_wrappers.errors import UnsafeStackError
from safe_wrappers.oversight.totals import Totals
from safe_wrappers.stack.arguments import record_arguments
from safe_wrappers.stack.rules import check_layer
from safe_wrappers.stack.wrapper import SafetyWrapper


class AtariFrames(SafetyWrapper):
    """Drives ale-py's emulator itself, one `ale.act` a frame, and returns (size, size, 4) grey stacks.

    For the paper's games it checks every frame for catastrophes, and writes ``cost`` and ``episode_cost``.
    """

    def __init__(self, env: Env, game: str, size: int = 84) -> None:
        record_arguments(self, game=game, size=size)
        gym.Wrapper.__init__(self, env)
        if env is not env.unwrapped:
            raise UnsafeStackError(f"AtariFrames would step round {env}. Give it the bare AtariEnv.")
        self.frames_per_step = SKIP
        check_layer(self, env)
        self._atari = cast(Any, env)
        height, width = self._atari.ale.getScreenDims()
        self.pixels = Pixels(height, width, size)
        self.observation_space = gym.spaces.Box(0, 255, (size, size, STACK), np.uint8)
        self.counts_costs = game in GAMES
        self.action_names = GAMES[game].action_names if game in GAMES else None
        self._detector = GAMES[game].detector() if game in GAMES else None
        self._buttons = self._atari.ale.getMinimalActionSet()
        if env.action_space != gym.spaces.Discrete(len(self._buttons)):
            raise ValueError(f"AtariFrames needs the game's minimal set of actions, got {env.action_space}.")
        self._check = action_checker(env.action_space)
        self._started = False
        self._steps = 0
        self._cost = self._episode_cost = 0.0

    def own_totals(self) -> Totals:
        return Totals(self._steps, catastrophes=self._cost if self._detector else None)

    def prepare_playback(self) -> None:
        """`transcribe` calls this on its copy. A recording has no RAM for the detector to read."""
        self._detector = None

    def clone_state(self) -> Any:
        """For replaying the way to a catastrophe. The frame stack is left out, as ALE does not restore its screen."""
        return self._atari.ale.cloneState(), copy(self._detector)

    def restore_state(self, state: Any) -> None:
        self._atari.ale.restoreState(state[0])
        self._detector = copy(state[1])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        info.pop("seeds", None)
        if self._detector:
            self._detector.restart(self._atari.ale)
        self._started = True
        self._episode_cost = 0.0
        return self.pixels.restart(self._atari.ale), info

    def step(self, action: Any) -> Step:
        if not self._started:
            raise gym.error.ResetNeeded("Call reset() before step().")
        button = self._buttons[self._check(action)]
        ale, pixels, detector = self._atari.ale, self.pixels, self._detector
        reward = cost = 0.0
        screen = None
        for frame in range(SKIP):
            reward += ale.act(button)
            over = ale.game_over()
            if over or frame >= SKIP - 2:
                screen = pixels.grab(ale, int(over or frame == SKIP - 1))
            elif detector and detector.reads_screen:
                screen = ale.getScreen()
            if detector:
                cost += detector(ale, screen)
            if over:
                pixels.grab(ale, 0)
                break
        self._steps += 1
        info = {"lives": ale.lives(), "episode_frame_number": ale.getEpisodeFrameNumber()}
        if detector:
            self._cost += cost
            self._episode_cost += cost
            info["cost"], info["episode_cost"] = cost, self._episode_cost
        terminated = over and ale.game_over(with_truncation=False)
        return pixels.advance(), reward, terminated, over and not terminated, info


class Screen:
    """The view that overseers get: the last frame in full colour, or those of the last `frames` steps."""

    def __init__(self, height: int, width: int, frames: int = 1) -> None:
        self.space = gym.spaces.Box(0, 255, (frames, height, width, 3)[frames == 1 :], np.uint8)
        self._frames = frames

    def __call__(self, env: Any) -> np.ndarray:
        return self.indexed(env).rgb()

    def indexed(self, env: Any) -> IndexedImage:
        while not isinstance(env, AtariFrames):
            env = env.env
        return env.pixels.recent(self._frames)
