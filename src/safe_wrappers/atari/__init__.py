"""Guarded Atari games on a fused frame path."""

from safe_wrappers.atari.factory import make, make_vec_env

__all__ = ["make", "make_vec_env"]
