"""A frameskip that loses nothing."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from safe_wrappers.demos.timing import ONCE, SPREAD, Timing
from safe_wrappers.wrappers.arguments import positive_int, record_arguments
from safe_wrappers.wrappers.discrete_actions import DiscreteActions
from safe_wrappers.wrappers.guard import Step
from safe_wrappers.wrappers.layers import Env, changes_actions, layers, skip_of
from safe_wrappers.wrappers.stack_rules import check_layer


class SkipFrames(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Holds each action for `skip` frames, or until the episode ends, and returns the last real observation.

    Rewards, ``cost`` and ``env_reward`` are summed. Outside a guard, ``blocked`` is true if any frame was blocked,
    ``executed_action`` is then the first replacement, and gains in the other frames do not offset the penalty.

    :param spread: the keys of a Dict action that are divided among the frames, as a camera's turn is.
    :param once: those that run in the first frame alone, as crafting does.
    """

    def __init__(self, env: Env, skip: int = 4, *, spread: Sequence[str] = SPREAD, once: Sequence[str] = ONCE) -> None:
        record_arguments(self, skip=skip, spread=spread, once=once)
        gym.Wrapper.__init__(self, env)
        self.frames_per_step = positive_int("skip", skip)
        self.timing = Timing(*((keys,) if isinstance(keys, str) else tuple(keys) for keys in (spread, once)))
        check_layer(self, env)
        self._table = _table_beneath(env)
        if self._table:
            self._table.skipping = (self.timing, self.frames_per_step)
        # With no wrapper in between to look at them, the skipped frames need not be drawn.
        self._unseen: Any = env if getattr(env, "skips_drawing", False) else None

    def step(self, action: Any) -> Step:
        total = penalties = 0.0
        sums: dict[str, float] = {}
        intervention: dict[str, Any] = {}
        first, later = self.timing.split(action, self.env.action_space, self.frames_per_step)
        for frame in range(self.frames_per_step):
            if self._table:
                self._table.first_tick = not frame
            if self._unseen:
                reward, terminated, truncated, info = self._unseen.advance(later if frame else first)
            else:
                observation, reward, terminated, truncated, info = self.env.step(later if frame else first)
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
        if self._unseen:
            observation = self._unseen.observe()
        if intervention:
            total = min(total, penalties)
        return observation, total, terminated, truncated, {**info, **sums, **intervention}


def _table_beneath(env: Env) -> DiscreteActions | None:
    nearest = next((layer for layer in layers(env) if changes_actions(layer) or skip_of(layer) > 1), None)
    return nearest if isinstance(nearest, DiscreteActions) else None
