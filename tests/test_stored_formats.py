"""`stored/` holds a small scripted Pong run in version 1 of each format. Every later release must open it."""

from pathlib import Path

import safe_wrappers as sw
from safe_wrappers.atari import pong
from safe_wrappers.experiments.history import History

STORED = Path(__file__).parent / "stored" / "version-1"


def test_the_labels_open_with_their_frames():
    labels = sw.read_labels(STORED)
    assert (len(labels), labels.signature.game) == (299, "pong")
    assert [label.blocked for label in labels] == [pong.rule(label.observation, label.action) for label in labels]


def test_the_blocker_opens_and_still_judges_as_it_did():
    result = sw.Blocker.load(STORED).evaluate(sw.read_labels(STORED))
    assert (result.catastrophes, result.misses, result.false_blocks) == (42, 0, 7)


def test_the_history_opens():
    assert History.load(STORED / "oversight.json").totals == (4006, 761, 0.0)
