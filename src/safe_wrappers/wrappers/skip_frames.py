"""A frameskip that loses nothing."""

from typing import Any

import gymnasium as gym

from safe_wrappers.wrappers.arguments import positive_int, record_arguments
from safe_wrappers.wrappers.guard import Step
from safe_wrappers.wrappers.layers import Env
from safe_wrappers.wrappers.stack_rules import check_layer


class SkipFrames(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Holds each action for `skip` frames, or until the episode ends, and returns the last real observation.

    Rewards, ``cost`` and ``env_reward`` are summed. Outside a guard, ``blocked`` is true if any frame was blocked,
    ``executed_action`` is then the first replacement, and gains in the other frames do not offset the penalty.
    """

    def __init__(self, env: Env, skip: int = 4) -> None:
        record_arguments(self, skip=skip)
        gym.Wrapper.__init__(self, env)
        self.frames_per_step = positive_int("skip", skip)
        check_layer(self, env)

    def step(self, action: Any) -> Step:
        total = penalties = 0.0
        sums: dict[str, float] = {}
        intervention: dict[str, Any] = {}
        for _ in range(self.frames_per_step):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            for key in ("cost", "env_reward"):
                if key in info:
                    sums[key] = sums.get(key, 0.0) + float(info[key])
            if info.get("blocked") and "executed_action" in info:
                penalties += float(reward)
                intervention = intervention or {"blocked": True, "executed_action": info["executed_action"]}
                if info["executed_action"] is None:
                    break  # Pruned: the agent chooses again.
            if terminated or truncated:
                break
        if intervention:
            total = min(total, penalties)
        return observation, total, terminated, truncated, {**info, **sums, **intervention}
