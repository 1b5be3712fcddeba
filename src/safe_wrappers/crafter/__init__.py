"""Crafter (Hafner 2021), a survival game in which the same extraction, wrapper and agent work."""

from safe_wrappers.crafter.adapter import CrafterEnv
from safe_wrappers.crafter.demonstrator import record_demonstrations

__all__ = ["CrafterEnv", "record_demonstrations"]
