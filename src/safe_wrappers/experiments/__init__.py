"""The papers' tasks and studies as recipes, and their reports."""
