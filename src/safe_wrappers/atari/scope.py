"""Games whose catastrophe belongs to their first level."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from safe_wrappers.core.layers import Env
from safe_wrappers.oversight.overseer import GuardContext, Overseer
from safe_wrappers.oversight.verdict import Verdict
from safe_wrappers.stack.arguments import record_arguments

FIRST_LEVEL = "the first level"


class FirstLevel(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Truncates the episode when the level is cleared. Labels and their Blockers remember this scope."""

    def __init__(self, env: Env, cleared: Callable[[Any], bool]) -> None:
        record_arguments(self, cleared=cleared)
        gym.Wrapper.__init__(self, env)
        self.label_scope = FIRST_LEVEL
        self._cleared = cleared

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated or self._cleared(vars(self.unwrapped)["ale"]), info


class UntilCleared(Overseer):
    """Lets a Blocker that was taught on the first level alone stand down after it, as the paper's did."""

    source = "blocker"
    reads_only = True

    def __init__(self, blocker: Overseer, cleared: Callable[[Any], bool], ale: Any = None) -> None:
        self._blocker, self._cleared, self._ale = blocker, cleared, ale
        self.reads_indexed = blocker.reads_indexed

    def attach(self, context: GuardContext) -> Overseer:
        return UntilCleared(self._blocker.attach(context), self._cleared, vars(context.env.unwrapped)["ale"])

    def __call__(self, observation: Any, action: Any) -> bool | Verdict:
        return Verdict(False) if self._cleared(self._ale) else self._blocker(observation, action)

    def risks(self, observation: Any, actions: Sequence[Any]) -> np.ndarray | None:
        return self._blocker.risks(observation, actions)
