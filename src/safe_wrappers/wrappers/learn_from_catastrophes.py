"""A guard for those who have a cost and nothing else."""

from collections.abc import Sequence
from typing import Any

from safe_wrappers.blocker.blocker import Blocker
from safe_wrappers.blocker.from_costs.learner import CostLearner
from safe_wrappers.core.files import AnyFolder
from safe_wrappers.core.layers import Env
from safe_wrappers.stack.arguments import record_arguments
from safe_wrappers.wrappers.block_actions import BlockActions
from safe_wrappers.wrappers.guard import View


class LearnFromCatastrophes(BlockActions):
    """`BlockActions` behind a Blocker that learns from ``info["cost"]`` alone. It gives few catastrophes, never none.

    It passes everything until the first catastrophe. It then traces each back to the actions that led there, blocks
    those and their like, and now and then lets a mild suspicion run to see whether it is true. The steps go to
    ``folder/steps`` and the Blocker to ``folder/blocker``. A new guard on the same folder resumes, and parallel
    environments may share it.

    >>> import gymnasium as gym
    >>> import safe_wrappers as sw
    >>> lake = gym.make("FrozenLake-v1", is_slippery=False)
    >>> lake = sw.LabelCatastrophes(lake, lambda square, action, following, info: following in (5, 7, 11, 12))
    >>> env = sw.LearnFromCatastrophes(lake, "lake")
    >>> for episode in range(2):
    ...     _ = env.reset(), env.step(2)
    ...     info = env.step(1)[4]
    ...     print(info["blocked"], info["cost"])
    False 1.0
    True 0.0

    :param env: its `info` must hold a ``cost``, as that of `LabelCatastrophes` does.
    :param folder: a path, or a `cluster.SharedFolder`.
    :param replacement: as for `BlockActions`; by default the safest action, or a nearer one that is nearly as safe.
    :param penalty: as for `BlockActions`.
    :param seed: of the Blocker's training.
    :param view: what the Blocker sees in place of the observation, as for `BlockActions`.
    :param action_names: as for `BlockActions`.
    """

    def __init__(
        self,
        env: Env,
        folder: AnyFolder,
        *,
        replacement: Any = None,
        penalty: float | None = None,
        seed: int = 0,
        view: View = None,
        action_names: Sequence[str] | None = None,
    ) -> None:
        guard: dict[str, Any] = {"replacement": replacement, "penalty": penalty, "view": view}
        record_arguments(self, folder=folder, seed=seed, action_names=action_names, **guard)
        self._learner = CostLearner(folder, seed)
        super().__init__(env, self._learner, action_names=action_names, **guard)

    @property
    def blocker(self) -> Blocker | None:
        """What it has learned so far; ``None`` until the first catastrophe."""
        return self._learner.group.blocker
