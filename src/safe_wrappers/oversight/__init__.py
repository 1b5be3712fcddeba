"""Verdicts, overseers, replacements and the label log. Nothing here knows a game or a network."""
