"""Guarded environments and whole runs on a Ray cluster. Only `RayVecEnv` loads torch, so workers start quickly."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
