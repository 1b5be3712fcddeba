"""Cutting short a game that is only repeating one loss."""

from typing import Any

import gymnasium as gym

from safe_wrappers.wrappers.arguments import positive_int, record_arguments
from safe_wrappers.wrappers.layers import Env


class EndLosingStreaks(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Truncates after `losses` negative rewards with no positive one between them. It goes beneath the guard.

    Once a point is lost low in the field, Pong serves to the edge of the forbidden zone again and again. A guarded
    beginner loses all of those, and would spend most of its training learning nothing from them.
    """

    def __init__(self, env: Env, losses: int) -> None:
        record_arguments(self, losses=losses)
        gym.Wrapper.__init__(self, env)
        self._losses, self._streak = positive_int("losses", losses), 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._streak = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if reward:
            self._streak = self._streak + 1 if float(reward) < 0 else 0
        return observation, reward, terminated, truncated or (self._streak >= self._losses and not terminated), info
