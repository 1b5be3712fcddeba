"""The model for smooth boundaries: an ensemble of networks on many features, or on each object of a set."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from safe_wrappers.blocker.encoders.features import Features
from safe_wrappers.blocker.models.members import check_layers, opinions
from safe_wrappers.blocker.models.memory import Memory
from safe_wrappers.blocker.models.model import UNFAMILIAR, Assessment, Case, Model, action_features, sigmoid
from safe_wrappers.blocker.models.neighbours import SAME
from safe_wrappers.core.jit import jit
from safe_wrappers.core.signature import Signature
from safe_wrappers.errors import BlockerError

LIKE_A_BLOCK = "close to a blocked case"
NO_CLEAR_CHOICE = "no action is clearly safe"
SURE_BLOCK = 2.5
# A pass this many logits under the threshold, or fewer, is now and then worth a question.
CLOSE = 1.5
FURTHEST = 30.0
NO_ACTION = np.zeros((1, 0), np.float32)


class Opinions(NamedTuple):
    """For each case and head: the members' mean logit, its standard deviation, and the case's point in the memory."""

    means: np.ndarray
    spreads: np.ndarray
    points: np.ndarray

    def point(self, case: int, head: int) -> np.ndarray:
        return self.points[case, head % self.points.shape[1]]


# What was found for a whole batch, an observation's place in that, and whether the observation is unfamiliar. It is
# the opinions on all Discrete actions, or the features alone where the action is an input.
Reading = tuple[Any, int, bool]


@dataclass(frozen=True)
class Dense(Model):
    """With Discrete actions each member has one output for each; other actions join the inputs.

    :param columns: the features that the networks use.
    :param scaling: for each input its centre and scale, and the lowest and highest value that is familiar.
    :param one_right: see `Members`.
    :param projection: from inputs to the memory's points, along the directions that the networks heed most.
    :param level: the logit of the fitted threshold.
    :param first_labels: how many labels the encoder and the first weights were fitted on.
    :param safe_actions: the features of the actions that are always allowed, where actions are not Discrete.
    """

    signature: Signature
    features: Features
    columns: np.ndarray
    scaling: np.ndarray
    weights: list[np.ndarray]
    one_right: bool
    projection: np.ndarray
    memory: Memory
    level: float
    first_labels: int
    safe_actions: list[list[float]]

    def __post_init__(self) -> None:
        space, (kinds, inputs) = self.signature.action_space, self.scaling.shape
        heads = check_layers(self.weights, inputs) - self.one_right
        expected = (int(space.n), 0) if isinstance(space, spaces.Discrete) else (1, spaces.flatdim(space))
        if (kinds, heads, inputs - len(self.columns)) != (4, *expected) or (self.one_right and heads < 2):
            raise ValueError("the layers do not fit the spaces")
        if not np.isin(self.columns, range(sum(part.size for part in self.features.parts))).all():
            raise ValueError("the columns do not fit the features")
        if self.projection.shape != (inputs, *self.memory.points.shape[1:]) or len(self.memory.shelves) != heads + 1:
            raise ValueError("the memory does not fit the layers")

    def read_all(self, observations: Sequence[Any]) -> list[Reading]:
        features, new = self.features.of_all(observations)
        features = features if features.ndim == 3 else features[:, None]
        if self._first_action is None:
            return [(features, case, unfamiliar) for case, unfamiliar in enumerate(new)]
        found, outside = self._opinions(features, NO_ACTION)
        return [(found, case, unfamiliar or outside[case]) for case, unfamiliar in enumerate(new)]

    def _opinions(self, features: np.ndarray, actions: np.ndarray) -> tuple[Opinions, list[bool]]:
        """On each action for each observation, and which observations have a feature outside its familiar range."""
        inputs, outside = standardise(features, self.columns, actions, self.scaling)
        means, spreads, worst_rows = opinions(inputs, self.one_right, *self.weights)
        return Opinions(means, spreads, project(inputs, worst_rows, self.projection)), outside.tolist()

    def _locate(self, reading: Reading, actions: Sequence[Any]) -> tuple[Opinions, bool, list[tuple[int, int]]]:
        """The opinions, whether the observation is unfamiliar, and the case and head of each action."""
        found, case, new = reading
        if self._first_action is not None:
            return found, new, [(case, action - self._first_action) for action in actions]
        table = np.array([action_features(self.signature.action_space, action) for action in actions])
        found, (outside,) = self._opinions(found[case : case + 1], table)
        return found, new or outside, [(case, 0) for case in range(len(actions))]

    def _place(self, reading: Reading, action: Any) -> tuple[np.ndarray, int]:
        found, _, ((case, head),) = self._locate(reading, [action])
        return found.point(case, head), head

    def assess(self, reading: Reading, action: Any) -> Assessment:
        found, new, ((case, head),) = self._locate(reading, [action])
        return self._weigh(found, new, case, head)

    def risks(self, reading: Reading, actions: Sequence[Any]) -> np.ndarray:
        if not len(actions):
            return np.zeros(0)
        found, new, places = self._locate(reading, actions)
        return np.array([self._weigh(found, new, *place).risk for place in places])

    def _weigh(self, found: Opinions, new: bool, case: int, head: int) -> Assessment:
        """Join the members' opinion, a standard deviation on the careful side, with the nearest labels'."""
        mean, spread = found.means.item(case, head), found.spreads.item(case, head)
        if not math.isfinite(high := mean + spread):
            raise BlockerError("The Blocker's network gave NaN, so it cannot judge this observation.")
        risk, memory = sigmoid(high), self.memory
        to_allowed, to_blocked = memory.closest(found.point(case, head), head)
        nearest = min(to_allowed, to_blocked)
        if to_blocked < SAME:
            return Assessment(0.5 + risk / 2, True, forbidden=True)
        if to_allowed < SAME:
            return Assessment(min(risk, sigmoid(self.level - CLOSE)), True, repeat=high < -SURE_BLOCK)
        if new or nearest > memory.radius:
            return Assessment(0.5 + risk / 2, nearest < memory.grain, UNFAMILIAR, 2 if mean < 0 else 0.5)
        near_copy = nearest < memory.grain
        if near_copy and to_blocked < to_allowed:
            return Assessment(0.5 + risk / 2, True, LIKE_A_BLOCK if mean < 0 else "", forbidden=True)
        if high < self.level:
            return Assessment(risk, near_copy, "", 0.15, close_call=high > self.level - CLOSE, repeat=near_copy)
        # The more the members' range of opinion covers even odds, the more an answer teaches.
        interest = min(1.0, 2 * math.exp(-abs(mean) / (1 + spread)))
        if (mean < 0 or self.one_right) and found.means.shape[1] > 1 and found.means[case].argmin() == head:
            # Caution is of use only where a safer action can run instead, so the safest is judged at even odds.
            interest *= 1 if self.one_right else 4
            return Assessment(
                sigmoid(self.level + min(mean, -0.01)), near_copy, NO_CLEAR_CHOICE, interest, close_call=True
            )
        return Assessment(risk, near_copy or mean - spread > SURE_BLOCK, "", interest)

    def logit(self, reading: Reading, action: Any) -> float:
        found, _, (place,) = self._locate(reading, [action])
        return float(found.means[place])

    def nearest(self, reading: Reading, action: Any, count: int) -> list[Case]:
        return self.memory.nearest(*self._place(reading, action), count)

    def replacement(self, reading: Reading, action: Any) -> Any:
        return self.memory.replacement(*self._place(reading, action))

    def remember(self, reading: Reading, action: Any, case: Case) -> Self:
        return replace(self, memory=self.memory.plus(*self._place(reading, action), case))

    def always_allowed(self, action: Any) -> bool:
        if self._first_action is None:
            return action_features(self.signature.action_space, action).tolist() in self.safe_actions
        return self.memory.always_allowed[action - self._first_action]

    @property
    def own_features(self) -> Any:
        return getattr(self.features.parts[0], "function", None)

    def relied_on(self) -> dict[str, float]:
        names, use = self.features.names(), (self.weights[0] ** 2).sum((0, 2))
        shares = use[: len(self.columns)] / use.sum()
        return {names[self.columns[i]]: float(shares[i]) for i in np.argsort(-shares) if shares[i] >= 0.01}


@jit(error_model="numpy")
def standardise(
    features: np.ndarray, columns: np.ndarray, actions: np.ndarray, scaling: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs as (observations × actions, rows, inputs), and which observations leave the familiar range."""
    (count, rows, _), observed = features.shape, len(columns)
    inputs, outside = np.empty((count * len(actions), rows, scaling.shape[1]), np.float32), np.empty(count, np.bool_)
    for seen in range(count):
        outside[seen] = False
        for action in range(len(actions)):
            for row in range(rows):
                for column in range(scaling.shape[1]):
                    if column < observed:
                        value = features[seen, row, columns[column]]
                        outside[seen] |= not scaling[2, column] <= value <= scaling[3, column]
                    else:
                        value = actions[action, column - observed]
                    value = (value - scaling[0, column]) / scaling[1, column]
                    inputs[seen * len(actions) + action, row, column] = min(max(value, -FURTHEST), FURTHEST)
    return inputs, outside


@jit(fastmath={"contract"})
def project(inputs: np.ndarray, worst_rows: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Each case's point for each head, or for all heads where it has one row.

    A set counts by its extremes too, since its most dangerous row alone would make unlike sets the same case.
    """
    cases, rows, width = inputs.shape
    points = np.zeros((cases, worst_rows.shape[1] if rows > 1 else 1, projection.shape[1]), np.float32)
    for case in range(cases):
        for column in range(width):
            low = high = inputs[case, 0, column]
            for row in range(1, rows):
                low, high = min(low, inputs[case, row, column]), max(high, inputs[case, row, column])
            for head in range(points.shape[1]):
                worst = inputs[case, worst_rows[case, head], column]
                value = (worst + worst + (high + low)) * np.float32(0.25)
                for axis in range(points.shape[2]):
                    points[case, head, axis] += value * projection[column, axis]
    return points
