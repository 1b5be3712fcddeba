"""Gymnasium wrappers under which no action runs unless an overseer has passed it."""

import lazy_loader

from safe_wrappers.registration import register_embedded_world

# The names are in `__init__.pyi`. Loading them on first use keeps numba, torch, pygame and ale-py out of the import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_embedded_world()
