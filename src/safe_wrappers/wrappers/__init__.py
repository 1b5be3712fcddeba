"""Gymnasium wrappers that know no game."""
