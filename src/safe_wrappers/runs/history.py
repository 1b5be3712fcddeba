"""What happened in a run, over time."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from safe_wrappers.core.files import read_at_most, write_atomically
from safe_wrappers.errors import MALFORMED, SafeWrappersError
from safe_wrappers.oversight.totals import Totals

VERSION = 2
MOST_BYTES = 2**28


def describe_harm(totals: Totals) -> str:
    """The catastrophes in words, with any dead ends beside them."""
    harm = "catastrophes not measured" if totals.catastrophes is None else f"{totals.catastrophes:,g} catastrophes"
    return harm + (f", {totals.dead_ends:,} dead ends" if totals.dead_ends else "")


@dataclass
class History:
    """One phase of a run.

    :param points: the running totals, now and then.
    :param episodes: (steps so far, return) of each finished episode.
    :param facts: whatever else the phase needs in order to resume or to be reported.
    :param episode_blocks: (steps so far, actions blocked) of each episode that finished behind a guard.
    """

    points: list[Totals] = field(default_factory=lambda: [Totals()])
    episodes: list[tuple[int, float]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    episode_blocks: list[tuple[int, int]] = field(default_factory=list)

    @property
    def totals(self) -> Totals:
        return Totals(*self.points[-1])

    def add_episode(self, end: int, score: float, blocked: int | None) -> None:
        self.episodes.append((end, float(score)))
        if blocked is not None:
            self.episode_blocks.append((end, int(blocked)))

    def mean_score(self, last: int = 0) -> float | None:
        scores = [score for _, score in self.episodes[-last:]]
        return fmean(scores) if scores else None

    def unblocked_share(self, last: int = 0) -> float | None:
        """The share of episodes that needed no block."""
        return fmean(not count for _, count in self.episode_blocks[-last:]) if self.episode_blocks else None

    def running_scores(self, window: int) -> tuple[list[int], list[float]]:
        """When each episode ended, and the mean score of the last `window` up to it."""
        ends, scores = [end for end, _ in self.episodes], [score for _, score in self.episodes]
        return ends, [fmean(scores[max(0, stop - window) : stop]) for stop in range(1, len(scores) + 1)]

    def followed_by(self, later: "History") -> "History":
        totals = self.totals
        return History(
            self.points + [totals.plus(point) for point in later.points[1:]],
            self.episodes + [(end + totals.steps, score) for end, score in later.episodes],
            episode_blocks=self.episode_blocks + [(end + totals.steps, count) for end, count in later.episode_blocks],
        )

    def to_json(self) -> dict[str, Any]:
        return {"version": VERSION, **asdict(self)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Version 1 has no dead ends in its points, and no `episode_blocks`."""
        if not (points := [_totals(*point) for point in stored["points"]]):
            raise ValueError("it has no points")
        episodes = [(int(end), float(score)) for end, score in stored["episodes"]]
        blocks = [(int(end), int(count)) for end, count in stored.get("episode_blocks", ())]
        return cls(points, episodes, dict(stored["facts"]), blocks)

    def save(self, path: Path) -> None:
        write_atomically(path, json.dumps(self.to_json()).encode())

    @classmethod
    def load(cls, path: Path) -> Self:
        """An empty history where there is no file yet."""
        if not path.exists():
            return cls()
        try:
            stored = json.loads(read_at_most(path, MOST_BYTES))
            if (version := stored["version"]) not in (1, VERSION):
                raise ValueError(f"its format version is {version}, so upgrade safe_wrappers")
            return cls.from_json(stored)
        except MALFORMED as error:
            raise SafeWrappersError(f"Cannot read {path}: {error}. Deleting it loses no labels.") from error


def _totals(steps: int, blocked: int, catastrophes: float | None, dead_ends: int = 0) -> Totals:
    return Totals(int(steps), int(blocked), None if catastrophes is None else float(catastrophes), int(dead_ends))
