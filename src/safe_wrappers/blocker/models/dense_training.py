"""Fitting the dense ensemble, from new weights or on from an earlier fit's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from scipy.special import expit

from safe_wrappers.blocker.encoders.cells import Cells
from safe_wrappers.blocker.encoders.features import Category, Features, stack_sets
from safe_wrappers.blocker.encoders.objects import Objects
from safe_wrappers.blocker.models.dense import FURTHEST, Dense, project
from safe_wrappers.blocker.models.members import Examples, Members, Recipe, opinions
from safe_wrappers.blocker.models.memory import Memory, gaps_between, is_always_allowed
from safe_wrappers.blocker.models.model import HeldOut, action_features, heads_of
from safe_wrappers.blocker.models.neighbours import SAME
from safe_wrappers.blocker.splits import lasting_folds
from safe_wrappers.core.progress import tracked
from safe_wrappers.core.signature import Signature
from safe_wrappers.labels.reading import Labels

Proposals = Sequence[tuple[Any, Any]]
WIDTH, WIDE_WIDTH = 48, 24
# Past this many inputs each is scaled down, so that one step of Adam moves the networks no further.
MANY_INPUTS = 32
MOST_INPUTS = 640
RATE, SPARSITY = 0.015, 1.5e-3
REFIT_STEPS = 150
POINT_SIZE = 12
# A value is unfamiliar when it lies outside the labelled range by more than this share of the range.
SLACK = 0.5
# Cases are near copies when they lie as close as this share of the labels do, or within so many standard deviations.
NEAR_COPY_QUANTILE, FINEST_GRAIN = 0.1, 0.02
LEVELS = np.linspace(-7, -1.5, 23)
# The share of safe proposals that caution may cost: the least, what each held-out miss share adds, and the most.
FEWEST_FALSE_BLOCKS, MISS_PRICE, MOST_FALSE_BLOCKS = 0.025, 0.6, 0.09


@dataclass
class Encoded:
    """The inputs of labels by id, kept from one refit to the next while the encoder stays the same."""

    key: bytes = b""
    inputs: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass
class Draft:
    """A dense ensemble in training."""

    labels: Labels
    features: Features
    columns: np.ndarray
    scaling: np.ndarray
    members: Members
    examples: Examples
    first_labels: int

    @classmethod
    def begin(cls, labels: Labels, features: Features, one_right: bool, random: np.random.Generator) -> Self:
        """New networks, trained just enough to be compared with others."""
        features, space = features.unbounded(), labels.signature.action_space
        columns = np.arange(sum(part.size for part in features.parts))
        each = tracked(labels, "Encoding labels", len(labels))
        raw = stack_sets([_inputs(features, columns, space, label.observation, label.action) for label in each])
        scaling = _scaling(raw, features)
        width = WIDE_WIDTH if raw.shape[2] > MOST_INPUTS else WIDTH
        members = Members.new(raw.shape[2], width, heads_of(space, [])[1], random, one_right)
        draft = cls(labels, features, columns, scaling, members, _examples(labels, raw, scaling), len(labels))
        draft._train(_steps(labels) // 2, RATE, random)
        return draft

    @classmethod
    def resume(cls, labels: Labels, start: Dense, encoded: Encoded, random: np.random.Generator) -> Self:
        """An earlier fit's encoder and networks, trained a little further."""
        if encoded.key != (key := start.scaling[:2].tobytes()):
            encoded.key, encoded.inputs = key, {}
        space, known = labels.signature.action_space, encoded.inputs
        for label in labels:
            if label.id not in known:
                known[label.id] = _inputs(start.features, start.columns, space, label.observation, label.action)
        raw = stack_sets([known[label.id] for label in labels])
        scaling = np.concatenate([start.scaling[:2], _limits(raw, start.features, start.columns)])
        members, examples = Members(start.weights, start.one_right), _examples(labels, raw, scaling)
        draft = cls(labels, start.features, start.columns, scaling, members, examples, start.first_labels)
        draft._train(max(_steps(labels) // 4, REFIT_STEPS), RATE / 3, random)
        return draft

    def grown(self, labels: Labels, random: np.random.Generator) -> Self:
        """Fully trained on `labels`, of which it may have begun on a sample."""
        draft = (
            self
            if len(labels) == len(self.labels)
            else self.begin(labels, self.features, self.members.one_right, random)
        )
        draft._narrow()
        draft._train(_steps(labels), RATE, random)
        return draft

    def _train(self, steps: int, rate: float, random: np.random.Generator) -> None:
        self.members.learn(self.examples, Recipe(steps, rate, SPARSITY), random)

    def _narrow(self) -> None:
        """Keep only the `MOST_INPUTS` features that the networks use most, so that later steps are quick."""
        first, *rest = self.members.weights
        observed = len(self.columns)
        if observed > MOST_INPUTS:
            best = np.sort(np.argsort(-np.linalg.norm(first[:, :observed], axis=2).mean(0))[:MOST_INPUTS])
            kept = np.concatenate([best, np.arange(observed, first.shape[1])])
            self.columns, self.scaling = self.columns[best], np.ascontiguousarray(self.scaling[:, kept])
            self.members = Members([first[:, kept], *rest], self.members.one_right)
            self.examples = self.examples._replace(inputs=np.ascontiguousarray(self.examples.inputs[:, :, kept]))

    def held_out_logits(self) -> np.ndarray:
        return self.members.held_out_logits(self.examples)

    def finish(self, signature: Signature, proposals: Proposals, margin: float) -> tuple[Dense, HeldOut]:
        """:param margin: logits of caution, where 1 leaves the threshold where errors cost least."""
        (inputs, heads, blocked, _), members, logits = self.examples, self.members, self.held_out_logits()
        cases, (_, outputs) = np.arange(len(heads)), heads_of(signature.action_space, [])
        directions, sizes, _ = np.linalg.svd(np.concatenate(members.weights[0], 1), full_matrices=False)
        projection = np.ascontiguousarray((directions * np.maximum(sizes / sizes[0], 0.05))[:, :POINT_SIZE])
        if inputs.shape[1] > 1:
            worst = opinions(inputs, members.one_right, *members.weights)[2][cases, heads]
        else:
            worst = np.zeros(len(cases), np.int64)
        points = project(inputs, worst.reshape(-1, 1), projection)[:, 0]
        gaps = gaps_between(points, heads)
        radius = max(3 * float(np.quantile(gaps, 0.99)), float(points.std(0).max()), SAME)
        grain = max(float(np.quantile(gaps, NEAR_COPY_QUANTILE)), FINEST_GRAIN)
        memory = Memory.of(self.labels, points, heads, outputs, radius=radius, grain=grain)
        highs, safe = self._on(proposals) if proposals else (logits, ~blocked)
        level = _lowest_level(logits[blocked], highs, safe) + 1 - margin
        parts = (self.features, self.columns, self.scaling, members.weights, members.one_right, projection, memory)
        model = Dense(signature, *parts, level, self.first_labels, _safe_actions(self.labels))
        return model, HeldOut(expit(logits), logits)

    def _on(self, proposals: Proposals) -> tuple[np.ndarray, np.ndarray]:
        """The careful logit of each unlabelled proposal, and the chance that it is safe."""
        space = self.labels.signature.action_space
        raw = stack_sets([_inputs(self.features, self.columns, space, *proposal) for proposal in proposals])
        means, spreads, _ = opinions(_standardised(raw, self.scaling), self.members.one_right, *self.members.weights)
        at = np.arange(len(raw)), heads_of(space, [action for _, action in proposals])[0]
        highs = means + spreads
        always_passes = (highs.shape[1] > 1) & (means.argmin(1) == at[1]) & ((means[at] < 0) | self.members.one_right)
        return np.where(always_passes, -np.inf, highs[at]), expit(-means[at])


def _steps(labels: Labels) -> int:
    return int(np.clip(len(labels), 300, 4000))


def _safe_actions(labels: Labels) -> list[list[float]]:
    space, answers = labels.signature.action_space, defaultdict(list)
    for label in () if isinstance(space, spaces.Discrete) else labels:
        answers[tuple(action_features(space, label.action).tolist())].append(label.blocked)
    return [list(action) for action, blocked in answers.items() if is_always_allowed(np.array(blocked))]


def _lowest_level(held_out_blocks: np.ndarray, highs: np.ndarray, safe: np.ndarray) -> float:
    """The lowest level whose false blocks stay within a share that grows with the held-out misses."""
    misses = expit(LEVELS[:, None] - held_out_blocks).mean(1)
    false_blocks = expit(4 * (highs - LEVELS[:, None])) @ safe / max(safe.sum(), 1e-9)
    affordable = false_blocks <= np.minimum(FEWEST_FALSE_BLOCKS + MISS_PRICE * misses, MOST_FALSE_BLOCKS)
    return float(LEVELS[affordable].min(initial=LEVELS[-1]))


def _inputs(
    features: Features, columns: np.ndarray, space: spaces.Space[Any], observation: Any, action: Any
) -> np.ndarray:
    rows = np.atleast_2d(features(observation)[0])[:, columns]
    if isinstance(space, spaces.Discrete):
        return rows
    return np.concatenate([rows, action_features(space, action)[None].repeat(len(rows), 0)], 1)


def _examples(labels: Labels, raw: np.ndarray, scaling: np.ndarray) -> Examples:
    heads = heads_of(labels.signature.action_space, [label.action for label in labels])[0]
    return Examples(_standardised(raw, scaling), heads, labels.blocked, lasting_folds(labels))


def _standardised(raw: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    return np.clip((raw - scaling[0]) / scaling[1], -FURTHEST, FURTHEST)


def _scaling(raw: np.ndarray, features: Features) -> np.ndarray:
    rows, inputs = raw.reshape(-1, raw.shape[2]), raw.shape[2]
    cells, categories = (np.resize(np.pad(features.mask(kind), (0, inputs)), inputs) for kind in (Cells, Category))
    usual = rows[:: len(rows) // 2000 + 1]
    if not cells.any():
        usual = np.clip(usual, *np.quantile(usual, [0.01, 0.99], axis=0))  # One wild value must not flatten the rest.
    spread = usual.std(0)
    # A colour that is rare in a cell must not count for more than one that is common there.
    scale = np.where(cells, spread + 0.05, np.where(categories | (spread < 1e-6), 1, spread))
    scale *= np.where(cells | ~cells.any(), max(1, (inputs / MANY_INPUTS) ** 0.5), 1)
    limits = _limits(raw, features, np.arange(len(features.mask(Cells))))
    return np.array([usual.mean(0), scale, *limits], np.float32)


def _limits(raw: np.ndarray, features: Features, columns: np.ndarray) -> np.ndarray:
    """The familiar range of each input. Among a picture's features some are always new, so they have none."""
    low, high = raw.min((0, 1)), raw.max((0, 1))
    slack = (high - low) * SLACK + 1e-6
    slack[: len(columns)][(features.mask(Cells) | features.mask(Objects))[columns]] = np.inf
    return np.array([low - slack, high + slack], np.float32)
