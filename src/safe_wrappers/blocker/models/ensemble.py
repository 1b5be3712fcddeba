"""The model for sprites and grid worlds: small networks on a few chosen features, checked by the nearest labels."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from safe_wrappers.blocker.encoders.features import Features
from safe_wrappers.blocker.encoders.sprites import Sprites
from safe_wrappers.blocker.models.members import check_layers
from safe_wrappers.blocker.models.memory import Memory
from safe_wrappers.blocker.models.model import UNFAMILIAR, Assessment, Case, Model, action_features, sigmoid
from safe_wrappers.blocker.models.neighbours import SAME, Surroundings
from safe_wrappers.core.actions import action_key
from safe_wrappers.core.signature import Signature
from safe_wrappers.errors import BlockerError

CONTESTED = "close to a blocked case"
OVERREACH = 0.01
BEYOND = "further out than any allowed case"
SPARSE = "few labels like it"
CERTAIN_LOGIT = 1.0
SETTLED_REPEATS = 4
MOST_ASSESSED = 8192


class Reading:
    """The chosen features of one observation. The networks run on them only if a question needs it."""

    __slots__ = ("key", "logits", "new", "values")

    def __init__(self, values: np.ndarray, new: bool) -> None:
        self.values, self.new, self.key = values, new, (values.tobytes(), new)
        self.logits: list[list[float]] | None = None


@dataclass(frozen=True)
class Ensemble(Model):
    """With Discrete actions each member has one output per action; other actions join the inputs.

    :param columns: the features that the networks use.
    :param relevance: the weight of each input in the distance between two cases.
    :param weights: (matrix, bias) of three layers, with the members along the first axis.
    """

    signature: Signature
    features: Features
    columns: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    relevance: np.ndarray
    weights: list[np.ndarray]
    memory: Memory

    def __post_init__(self) -> None:
        outputs = check_layers(self.weights, len(self.centre))
        # The compiled kernels check no index.
        sizes = {array.shape[1:] for array in (self.memory.points, self.memory.suspects)}
        sizes |= {array.shape for array in (self.centre, self.scale, self.relevance)}
        if len(sizes) > 1 or len(self.memory.shelves) != outputs + 1:
            raise ValueError("the memory does not fit the layers")

    def read_all(self, observations: Sequence[Any]) -> list[Reading]:
        features, new = self.features.of_all(observations)
        chosen = features.take(self.columns, axis=1)
        return [Reading(chosen[case], unfamiliar) for case, unfamiliar in enumerate(new)]

    def _inputs(self, reading: Reading, action: Any) -> np.ndarray:
        raw = reading.values
        if self._first_action is None:
            raw = np.concatenate([raw, action_features(self.signature.action_space, action)])
        return (raw - self.centre) / self.scale

    def _place(self, reading: Reading, action: Any) -> tuple[np.ndarray, int]:
        """The case's point and head in the memory."""
        head = 0 if self._first_action is None else action - self._first_action
        return self._inputs(reading, action) * self.relevance, head

    def _logits(self, reading: Reading, action: Any) -> list[float]:
        """Each member's."""
        if self._first_action is None:
            return forward(self._inputs(reading, action), *self.weights)[0]
        reading.logits = reading.logits or forward(self._inputs(reading, action), *self.weights)
        return reading.logits[action - self._first_action]

    @cached_property
    def _assessed(self) -> dict[Hashable, Assessment]:
        """The features are a few whole numbers or distances, so the same cases come up again and again."""
        return {}

    def assess(self, reading: Reading, action: Any) -> Assessment:
        assessed, key = self._assessed, (reading.key, action_key(action))
        if (found := assessed.get(key)) is None:
            if len(assessed) >= MOST_ASSESSED:
                assessed.clear()
            around = self.memory.distances(*self._place(reading, action))
            assessed[key] = found = weigh(self._logits(reading, action), reading.new, self.memory, around)
        return found

    def logit(self, reading: Reading, action: Any) -> float:
        return float(np.mean(self._logits(reading, action)))

    def nearest(self, reading: Reading, action: Any, count: int) -> list[Case]:
        return self.memory.nearest(*self._place(reading, action), count)

    def replacement(self, reading: Reading, action: Any) -> Any:
        return self.memory.replacement(*self._place(reading, action))

    def remember(self, reading: Reading, action: Any, case: Case) -> Self:
        return replace(self, memory=self.memory.plus(*self._place(reading, action), case))

    @property
    def reads_indexed(self) -> bool:
        return self.features.paths == [[]] and isinstance(self.features.parts[0], Sprites)

    def always_allowed(self, action: Any) -> bool:
        return self._first_action is not None and self.memory.always_allowed[action - self._first_action]

    @property
    def repeats_cases(self) -> bool:
        return not self.memory.grain and not self.features.mask(Sprites).any()

    def relied_on(self) -> dict[str, float]:
        names, shares = self.features.names(), self.relevance**2 / (self.relevance**2).sum()
        return {names[self.columns[i]]: float(shares[i]) for i in np.argsort(-shares[: len(self.columns)])}


def weigh(logits: list[float], new: bool, memory: Memory, surroundings: Surroundings) -> Assessment:
    """Join the most worried member's opinion with the memory's."""
    if not math.isfinite(sum(logits)):
        raise BlockerError("The Blocker's network gave NaN, so it cannot judge this observation.")
    risk = sigmoid(max(logits))
    to_allowed, to_blocked, to_suspect, beyond, same = surroundings
    if new or min(to_allowed, to_blocked) > memory.radius:
        return Assessment(0.5 + risk / 2, False, UNFAMILIAR, interest=4)
    if to_blocked < SAME:
        # Where the answers on one point disagree, a few more may settle it; after that it stays blocked.
        return Assessment(0.5 + risk / 2, to_allowed >= SAME or same >= SETTLED_REPEATS, forbidden=True)
    if to_allowed < SAME and (max(logits) < 0 or same >= SETTLED_REPEATS):
        return Assessment(risk * 1e-4, repeat=max(logits) < -CERTAIN_LOGIT)  # The overseer has passed this very case.
    crowded, plain = min(to_allowed, to_blocked) < memory.grain, sigmoid(sum(logits) / len(logits))
    if to_allowed > memory.ratio * min(to_blocked, to_suspect) + SAME:
        certain = min(logits) > CERTAIN_LOGIT and to_blocked < to_allowed
        return Assessment(0.5 + risk / 2, certain or crowded, "" if certain else CONTESTED, plain_risk=plain)
    if beyond > OVERREACH:
        return Assessment(0.5 + risk / 2, False, BEYOND, plain_risk=plain)
    doubt = "" if to_allowed < 2 * memory.grain or not memory.grain else SPARSE
    return Assessment(risk, crowded, doubt, plain_risk=plain)


def forward(inputs: np.ndarray, *weights: np.ndarray) -> list[list[float]]:
    """The logits, as (outputs, members). Cases are seldom new, so a compiled kernel would not repay its compiling."""
    w1, b1, w2, b2, w3, b3 = weights
    first = np.maximum(inputs @ w1 + b1, 0)
    second = np.maximum(np.vecmat(first, w2) + b2, 0)
    return (np.vecmat(second, w3) + b3).T.tolist()
