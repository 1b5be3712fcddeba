"""Prioritised n-step replay that stores each frame once."""
