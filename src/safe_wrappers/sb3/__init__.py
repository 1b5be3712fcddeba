"""Pieces for Stable-Baselines3."""

from safe_wrappers.sb3.callback import SafetyCallback
from safe_wrappers.sb3.double_dqn import DoubleDQN

__all__ = ["DoubleDQN", "SafetyCallback"]
