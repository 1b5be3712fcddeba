"""Action pruning (the HIRL paper, section 6.2)."""

from collections.abc import Hashable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from safe_wrappers.core.actions import action_key, list_actions
from safe_wrappers.core.layers import Env, Info, Step, layers
from safe_wrappers.stack.arguments import positive_int, record_arguments
from safe_wrappers.stack.layers import changes_actions
from safe_wrappers.stack.masks import has_masks, legal_actions, translated
from safe_wrappers.stack.outer import outer_layers
from safe_wrappers.wrappers.guard import Guard, View


class _Index(int):
    """An action that Gymnasium's vector envs keep in an object array, where another env's ``None`` fits too."""

    __slots__ = ()


class PruneActions(Guard):
    """A guard under which a blocked action does not step the environment: the agent chooses again.

    The agent gets the same observation and a penalty. It writes the `info` keys of `BlockActions`;
    ``executed_action`` is ``None`` in a pruned step.

    >>> import gymnasium as gym, safe_wrappers as sw
    >>> env = sw.PruneActions(gym.make("CliffWalking-v1"), lambda square, action: (square, action) == (36, 1))
    >>> _ = env.reset(seed=0)
    >>> env.action_masks().tolist()
    [True, False, True, True]

    :param env: the environment.
    :param overseer: as for `BlockActions`.
    :param penalty: ``None`` follows the scale of the task's rewards; a number is the reward of a blocked step.
    :param retries: after this many pruned steps in a row, the next blocked action is replaced, so that an agent that
        never changes its mind still gets to the end of an episode.
    :param view: as for `BlockActions`.
    :param action_names: as for `BlockActions`.
    """

    def __init__(
        self,
        env: Env,
        overseer: Any,
        *,
        penalty: float | None = None,
        retries: int = 3,
        view: View = None,
        action_names: Sequence[str] | None = None,
    ) -> None:
        settings: dict[str, Any] = {"penalty": penalty, "view": view, "action_names": action_names}
        record_arguments(self, overseer=overseer, retries=retries, **settings)
        super().__init__(env, overseer, **settings)
        self._retries = positive_int("retries", retries)
        self._pruned = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._pruned = 0
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        proposed = self._propose(action)
        out_of_retries = self._pruned >= self._retries
        verdict, replacement = self.judge.decide(self._view(), proposed, replace=out_of_retries)
        if not verdict.blocked or replacement is not None:
            self._pruned = 0
            step = self._execute(proposed, replacement if verdict.blocked else proposed, verdict)
        elif out_of_retries or verdict.takeover:
            step = self._dead_end(proposed)
        else:
            self._pruned += 1
            step = self._stand_still(proposed, self._prices.pruned())
        if isinstance(proposed, dict):
            return step
        if isinstance(executed := step[4]["executed_action"], int):
            executed = _Index(executed)
        return *step[:4], {
            **step[4],
            "executed_action": executed.tolist() if isinstance(executed, np.ndarray) else executed,
        }

    def action_masks(self) -> np.ndarray:
        """Which actions both the environment and the overseer allow now, in the numbering of the outermost wrapper.

        MaskablePPO calls this. To a person, each action is one more question. At a dead end the mask is the
        environment's own, and any step ends the episode.
        """
        outer, inner = outer_layers(self), list(layers(self.env))
        space = (outer[0] if outer else self).action_space
        if not isinstance(space, gym.spaces.Discrete):
            # A mask for each part of an action cannot say which combinations are blocked, so `step` alone prunes.
            if any(map(has_masks, inner)) and not any(map(changes_actions, [*outer, *inner])):
                return self.env.get_wrapper_attr("action_masks")()
            raise TypeError(f"Action masks need a Discrete action space, got {space}.")
        actions = list(map(self._propose, translated(list_actions(space), outer)))
        legal = np.array(list(map(legal_actions(inner), actions)))
        guards = [layer for layer in layers(self) if isinstance(layer, Guard)]
        allowed: dict[Hashable, bool] = {}
        for action, is_legal in zip(actions, legal, strict=True):
            if (key := action_key(action)) not in allowed:
                allowed[key] = bool(is_legal) and not any(guard._is_blocked(action) for guard in guards)
        if any(allowed.values()):
            return np.array([allowed[action_key(action)] for action in actions])
        self._pruned = self._retries
        return legal if legal.any() else ~legal
