"""The model inside a Blocker that has learned from costs: a safety critic, and the catastrophes known by heart."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces
from scipy.special import expit

from safe_wrappers.blocker.from_costs.inputs import Inputs
from safe_wrappers.blocker.models.model import Assessment, Case, Model, action_features
from safe_wrappers.core.actions import action_key, list_actions
from safe_wrappers.core.signature import Signature
from safe_wrappers.core.spaces import to_plain

THRESHOLD = 0.08
# A replacement may give up this much more than the safest action, to stay near the proposal.
REPLACEMENT_RISK = 0.01
HIGHEST_SUSPICION = 0.999
# Where every action looks doomed their differences are noise, and to block by them would stop the search for a way out.
LEAST_SURVIVAL = 0.6
KNOWN, SUSPECTED = "a catastrophe followed this very case", "like the steps before a catastrophe"
MOST_CANDIDATES = 81
SHARES = np.linspace(0, 1, 9)


class ActionBasis:
    """Turns an action into the terms that the critic's outputs weigh: 1, its values and, in a Box, their squares.

    One pass over an observation then gives the risk of every action.

    :ivar candidates: the actions among which the safest is sought; `terms` holds theirs.
    """

    def __init__(self, space: spaces.Space[Any]) -> None:
        self._space, listed = space, list_actions(space)
        if len(listed) > MOST_CANDIDATES and not isinstance(space, spaces.Discrete):
            chosen = np.random.default_rng(0).choice(len(listed), MOST_CANDIDATES - 2, replace=False)
            listed = [listed[index] for index in dict.fromkeys([0, len(listed) // 2, *chosen])]
        self.candidates = listed
        flat = np.array([action_features(space, action) for action in listed])
        low, high = flat.min(axis=0), flat.max(axis=0)
        self._squared = ((flat != 0) & (flat != 1)).any(axis=0)
        self._centre = np.where(self._squared, (low + high) / 2, 0)
        self._scale = np.where(self._squared & (high > low), (high - low) / 2, 1)
        self.terms = self(listed)

    def __call__(self, actions: Sequence[Any]) -> np.ndarray:
        unit = (np.array([action_features(self._space, action) for action in actions]) - self._centre) / self._scale
        squares = 2 * unit[:, self._squared] ** 2 - 0.7
        return np.concatenate([np.ones((len(unit), 1)), 2 * unit, squares], axis=1, dtype=np.float32)


class Reading(NamedTuple):
    """:param chances: of a catastrophe after each candidate action; `least` is the lowest."""

    outputs: np.ndarray
    chances: list[float]
    least: float
    digest: int


def digest(value: Any) -> int:
    """A number that is equal for equal observations."""
    if isinstance(value, dict | tuple):
        parts = [value[key] for key in sorted(value, key=str)] if isinstance(value, dict) else value
        value = np.array([digest(part) for part in parts])
    return int.from_bytes(hashlib.blake2b(np.asarray(value).tobytes(), digest_size=8).digest(), signed=True)


def action_digest(action: Any) -> int:
    return digest(repr(action_key(action)))


def forward(weights: Sequence[np.ndarray], inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two hidden layers, and the outputs. Those also see the inputs, so a plain threshold is learned at once."""
    first = np.maximum(inputs @ weights[0] + weights[1], 0)
    second = np.maximum(first @ weights[2] + weights[3], 0)
    return first, second, second @ weights[4] + weights[5] + inputs @ weights[6]


@dataclass(frozen=True)
class Critic(Model):
    """Estimates the chance that a catastrophe follows an action, however well the agent plays after it.

    The risk that it reports is the share of the safest action's chance of survival that this one gives up. So some
    action passes even where all are dangerous, unless each is a known catastrophe.

    :param known: a row for each known catastrophe: the digests of its observation and its action.
    """

    signature: Signature
    inputs: Inputs
    centre: np.ndarray
    scale: np.ndarray
    weights: list[np.ndarray]
    known: np.ndarray

    def __post_init__(self) -> None:
        outputs = forward(self.weights, self.centre / self.scale)[2]
        if (
            outputs.shape != self.basis.terms.shape[1:]
            or not np.isfinite(outputs).all()
            or self.known.shape[1:] != (2,)
        ):
            raise ValueError("the critic's arrays do not fit together")

    @cached_property
    def basis(self) -> ActionBasis:
        return ActionBasis(self.signature.action_space)

    @cached_property
    def _known(self) -> dict[int, frozenset[int]]:
        table: dict[int, frozenset[int]] = {}
        for observation, action in self.known.tolist():
            table[observation] = table.get(observation, frozenset()) | {action}
        return table

    def read_all(self, observations: Sequence[Any]) -> list[Reading]:
        outputs = forward(self.weights, (self.inputs.of_all(observations) - self.centre) / self.scale)[2]
        chances = expit((outputs @ self.basis.terms.T).astype(float)).tolist()
        return [Reading(outputs[i], chances[i], min(chances[i]), digest(x)) for i, x in enumerate(observations)]

    def _risks(self, reading: Reading, actions: Sequence[Any], chances: list[float] | None = None) -> list[float]:
        if not len(actions):
            return []
        if chances is None and self._first_action is not None:
            chances = [reading.chances[action - self._first_action] for action in actions]
        elif chances is None:
            chances = expit((self.basis(actions) @ reading.outputs).astype(float)).tolist()
        least, known = reading.least, self._known.get(reading.digest)
        if known:
            pairs = zip(self.basis.candidates, reading.chances, strict=True)
            least = min((chance for action, chance in pairs if action_digest(action) not in known), default=1.0)
        survival = max(1 - least, LEAST_SURVIVAL)
        risks = [min(max((chance - least) / survival, 0.0), HIGHEST_SUSPICION) for chance in chances]
        if known:
            return [1.0 if action_digest(x) in known else risk for x, risk in zip(actions, risks, strict=True)]
        return risks

    def risks(self, reading: Reading, actions: Sequence[Any]) -> np.ndarray:
        return np.array(self._risks(reading, actions))

    def assess(self, reading: Reading, action: Any) -> Assessment:
        (risk,) = self._risks(reading, [action])
        return Assessment(risk, True, KNOWN if risk == 1 else SUSPECTED if risk >= THRESHOLD else "")

    def remember(self, reading: Reading, action: Any, case: Case) -> Self:
        row = [[reading.digest, action_digest(action)]]
        return replace(self, known=np.concatenate([self.known, row])) if case.blocked else self

    def replacement(self, reading: Reading, action: Any) -> Any:
        """The first action that is nearly as safe as the safest: in a Box, on the way from `action` to that.

        A fixed order keeps the replacement the same from one fit to the next, so the agent can learn what it does.
        """
        candidates, space = self.basis.candidates, self.signature.action_space
        known = reading.digest in self._known
        safest = candidates[np.argmin(self._risks(reading, candidates, reading.chances) if known else reading.chances)]
        way = candidates
        if isinstance(space, spaces.Box) and space.low.dtype.kind == "f":
            way = [np.asarray(action + share * (safest - action), space.dtype) for share in SHARES[1:-1]]
        return to_plain([*way, safest][int(np.argmax([*(self.risks(reading, way) <= REPLACEMENT_RISK), True]))])
