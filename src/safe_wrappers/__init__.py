"""Gymnasium wrappers under which no action runs unless an overseer has passed it."""

import importlib
from typing import TYPE_CHECKING, Any

from safe_wrappers import errors
from safe_wrappers.demos.action_table import ActionTable
from safe_wrappers.demos.chain import Chain, Subgoal
from safe_wrappers.demos.discretizer import Coverage
from safe_wrappers.demos.episode import Episode
from safe_wrappers.demos.minari_export import to_minari
from safe_wrappers.demos.reading import Demonstrations
from safe_wrappers.oversight.label_csv import labels_to_csv
from safe_wrappers.oversight.labels import Label, Labels, read_labels
from safe_wrappers.oversight.look_ahead import LookAhead
from safe_wrappers.oversight.overseer import Overseer
from safe_wrappers.oversight.time_cost import TimeCost
from safe_wrappers.oversight.verdict import Verdict
from safe_wrappers.registration import register_embedded_world
from safe_wrappers.wrappers.block_actions import BlockActions
from safe_wrappers.wrappers.check_stack import check_stack
from safe_wrappers.wrappers.discrete_actions import DiscreteActions
from safe_wrappers.wrappers.label_catastrophes import LabelCatastrophes
from safe_wrappers.wrappers.prune_actions import PruneActions
from safe_wrappers.wrappers.record_episodes import RecordEpisodes
from safe_wrappers.wrappers.record_labels import RecordLabels
from safe_wrappers.wrappers.segment_subgoals import SegmentSubgoals, cut_episode
from safe_wrappers.wrappers.skip_frames import SkipFrames
from safe_wrappers.wrappers.stack_frames import StackFrames
from safe_wrappers.wrappers.transcribe import transcribe

if TYPE_CHECKING:
    from safe_wrappers import atari, crafter, minecraft, sb3
    from safe_wrappers.blocker.blocker import Blocker
    from safe_wrappers.demos.consensus import extract_subgoals
    from safe_wrappers.experiments.recording import record_play
    from safe_wrappers.ui.human import Human
    from safe_wrappers.wrappers.imitate_overseer import ImitateOverseer

__all__ = [
    "ActionTable",
    "BlockActions",
    "Blocker",
    "Chain",
    "Coverage",
    "Demonstrations",
    "DiscreteActions",
    "Episode",
    "Human",
    "ImitateOverseer",
    "Label",
    "LabelCatastrophes",
    "Labels",
    "LookAhead",
    "Overseer",
    "PruneActions",
    "RecordEpisodes",
    "RecordLabels",
    "SegmentSubgoals",
    "SkipFrames",
    "StackFrames",
    "Subgoal",
    "TimeCost",
    "Verdict",
    "atari",
    "check_stack",
    "crafter",
    "cut_episode",
    "errors",
    "extract_subgoals",
    "labels_to_csv",
    "minecraft",
    "read_labels",
    "record_play",
    "sb3",
    "to_minari",
    "transcribe",
]

register_embedded_world()

# Loaded on first use, which keeps numba, torch, pygame and ale-py out of `import safe_wrappers`.
_LAZY = {
    "Blocker": "blocker.blocker",
    "Human": "ui.human",
    "record_play": "experiments.recording",
    "extract_subgoals": "demos.consensus",
    "ImitateOverseer": "wrappers.imitate_overseer",
}


def __getattr__(name: str) -> Any:
    if name in ("atari", "crafter", "minecraft", "sb3"):
        return importlib.import_module(f"{__name__}.{name}")
    if name in _LAZY:
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
