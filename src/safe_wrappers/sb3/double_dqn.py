"""Double DQN, which the HIRL paper trains on Space Invaders."""

from typing import Any, ClassVar

from stable_baselines3 import DQN
from stable_baselines3.common.policies import BasePolicy

from safe_wrappers.sb3.dqfd import DQfD

PLAIN: dict[str, Any] = {"n_steps": 1, "priority_alpha": 0.0, "l2": 0.0, "huber_delta": 1.0}


class DoubleDQN(DQfD):
    """`DQfD` with the networks, loss and uniform replay of SB3's DQN, so that only the double target differs."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = DQN.policy_aliases

    def __init__(self, policy: Any, env: Any, *arguments: Any, **options: Any) -> None:
        size = {"buffer_size": 1_000_000} if len(arguments) < 2 else {}
        super().__init__(policy, env, *arguments, **(PLAIN | size | options))
