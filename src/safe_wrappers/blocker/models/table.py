"""Labels as arrays, for the sparse ensemble to learn from."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from gymnasium import spaces

from safe_wrappers.blocker.encoders.features import Category, Features
from safe_wrappers.blocker.models.members import Examples, Members, Recipe
from safe_wrappers.blocker.models.model import action_features, heads_of
from safe_wrappers.blocker.splits import assign_folds
from safe_wrappers.core.progress import tracked
from safe_wrappers.labels.reading import Labels

MANY_LABELS = 3000
# Of two features that tell the same, one that involves a single sprite is the less likely to mislead.
PAIR_PRICE = 1.5


class Size(NamedTuple):
    """More labels can support wider networks and weaker features.

    :param least_use: a feature is dropped below this share of the strongest one's weights.
    :param faint: below this share of the strongest relevance, a feature would only blur which cases are alike.
    """

    width: int
    least_use: float
    faint: float


SMALL, LARGE = Size(32, 0.1, 0.2), Size(64, 0.03, 0.08)


@dataclass(frozen=True)
class Table:
    """One row for each label.

    :param inputs: the standardised features, followed by the action where that is not Discrete.
    :param observed: how many of the inputs come from the observation.
    :param heads: which of the `outputs` answers for the label's action.
    """

    features: Features
    inputs: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    categorical: np.ndarray
    observed: int
    heads: np.ndarray
    outputs: int
    blocked: np.ndarray
    folds: np.ndarray

    @classmethod
    def of(cls, labels: Labels, features: Features, seed: int) -> Self:
        space = labels.signature.action_space
        observed = len(categorical := features.mask(Category))
        heads, outputs = heads_of(space, [label.action for label in labels])
        if not isinstance(space, spaces.Discrete):
            categorical = np.pad(categorical, (0, spaces.flatdim(space)))
        inputs = np.empty((len(labels), len(categorical)), np.float32)
        for row, label in zip(inputs, tracked(labels, "Encoding labels", len(labels)), strict=True):
            row[:observed] = features(label.observation)[0]
            if len(row) > observed:
                row[observed:] = action_features(space, label.action)
        centre, spread = np.where(categorical, 0, inputs.mean(0)), inputs.std(0)
        scale = np.where(categorical | (spread < 1e-6), 1, spread)
        inputs -= centre
        inputs /= scale
        folds = assign_folds(labels, seed)
        return cls(features, inputs, centre, scale, categorical, observed, heads, outputs, labels.blocked, folds)

    @property
    def size(self) -> Size:
        return SMALL if len(self.inputs) < MANY_LABELS else LARGE

    @property
    def indispensable(self) -> np.ndarray:
        """Categories and the action are never dropped."""
        return self.categorical | (np.arange(len(self.categorical)) >= self.observed)

    def examples(self, columns: np.ndarray) -> Examples:
        return Examples(np.ascontiguousarray(self.inputs[:, None, columns]), self.heads, self.blocked, self.folds)

    def train(
        self, columns: np.ndarray, width: int, steps: tuple[int, int], sparsity: float, random: np.random.Generator
    ) -> Members:
        """Networks on some columns, trained for the fewest to the most `steps`, by the number of labels."""
        pairs = np.isin(np.flatnonzero(columns), [link.feature for link in self.features.companions()])
        members = Members.new(int(columns.sum()), width, self.outputs, random)
        count = min(int(steps[0] * max(1, len(self.inputs) / 1500)), steps[1])
        recipe = Recipe(count, 0.02, sparsity, batch=128, balance=1.0, prices=np.where(pairs, PAIR_PRICE, 1))
        members.learn(self.examples(columns), recipe, random)
        return members
