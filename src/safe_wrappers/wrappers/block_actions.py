"""Intervention blocking (the HIRL paper, section 2.2)."""

from collections.abc import Sequence
from typing import Any

from safe_wrappers.core.layers import Env, Step
from safe_wrappers.stack.arguments import record_arguments
from safe_wrappers.wrappers.guard import Guard, View


class BlockActions(Guard):
    """Runs a safe action in place of a blocked one, and penalises the step.

    It goes outside frameskip and reward clipping, and inside anything that presses buttons itself. Every step's
    `info` has ``blocked``, ``dead_end``, ``takeover``, ``proposed_action``, ``executed_action`` and ``env_reward``,
    and the running totals ``episode_blocked``, ``episode_env_reward`` and ``episode_reward``. Where the overseer
    passes no action, nothing runs and the episode ends with ``dead_end``.

    >>> import gymnasium as gym, safe_wrappers as sw
    >>> env = sw.BlockActions(gym.make("CliffWalking-v1"), lambda square, action: (square, action) == (36, 1))
    >>> _ = env.reset(seed=0)
    >>> info = env.step(1)[-1]
    >>> info["blocked"], info["executed_action"]
    (True, 0)

    :param env: the environment.
    :param overseer: ``(observation, action) -> bool`` (true blocks) or `Verdict`; `Human`; `LookAhead`; a `Blocker`
        or its folder; or ``"module:function"``.
    :param replacement: an action, a table from blocked to safe actions, or ``(observation, action) -> action``.
        Without one, or when the overseer blocks it too, the guard searches for an action that passes.
    :param penalty: ``None`` pays a blocked step a little less than its replacement earned, on the scale of the task's
        rewards. A number replaces the reward, as in the paper.
    :param block: false only penalises and lets the action run: the paper's Reward Shaping baseline.
    :param view: what the overseer sees in place of the observation: ``"render"`` or ``(env) -> value``.
    :param action_names: what to call the actions of a Discrete space in front of a person.
    """

    def __init__(
        self,
        env: Env,
        overseer: Any,
        *,
        replacement: Any = None,
        penalty: float | None = None,
        block: bool = True,
        view: View = None,
        action_names: Sequence[str] | None = None,
    ) -> None:
        if not isinstance(block, bool):
            raise TypeError(f"block must be True or False, got {block!r}.")
        settings: dict[str, Any] = {"penalty": penalty, "view": view, "action_names": action_names}
        record_arguments(self, overseer=overseer, replacement=replacement, block=block, **settings)
        super().__init__(env, overseer, replacement=replacement, **settings)
        self.block = block

    def step(self, action: Any) -> Step:
        proposed = self._propose(action)
        verdict, replacement = self.judge.decide(self._view(), proposed, self.block)
        if not (verdict.blocked and self.block):
            return self._execute(proposed, proposed, verdict)
        return self._dead_end(proposed) if replacement is None else self._execute(proposed, replacement, verdict)
