"""Demonstrations: episodes, action tables and subgoal chains."""
