"""Double DQN, which the HIRL paper trains on Space Invaders."""

from typing import Any

import torch
from stable_baselines3 import DQN


class DoubleDQN(DQN):
    """SB3's DQN, except that the online network picks the next action and the target network values it."""

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        # DQN.train takes the maximum of the target network's outputs. Left with one, it takes that.
        with self.q_net_target.register_forward_hook(self._keep_online_choice):
            super().train(gradient_steps, batch_size)

    def _keep_online_choice(self, module: torch.nn.Module, inputs: Any, values: torch.Tensor) -> torch.Tensor:
        return values.gather(1, self.q_net(*inputs).argmax(1, keepdim=True))
