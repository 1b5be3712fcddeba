"""What a Blocker needs from the model inside it."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from safe_wrappers.core.signature import Signature

UNFAMILIAR = "unfamiliar"


class Assessment(NamedTuple):
    """A model's view of one action.

    :param risk: from 0 to 1; at least 0.5 when the case is unfamiliar or is a blocked label's.
    :param settled: one more label would change nothing, so the case is not worth a question.
    :param doubt: why the network's word is not enough here, or an empty text.
    :param interest: how much an answer would teach, where 1 is a case at the boundary.
    :param close_call: the case is worth a question even though it passes.
    :param forbidden: a label blocks this very case.
    :param repeat: labels have allowed this very case or a near copy, and the networks are sure of it too.
    :param plain_risk: in a familiar case, the networks' mean risk with nothing added for caution.
    """

    risk: float
    settled: bool = False
    doubt: str = ""
    interest: float = 1.0
    close_call: bool = False
    forbidden: bool = False
    repeat: bool = False
    plain_risk: float = 1.0


class Case(NamedTuple):
    """A label that resembles the case in hand."""

    label_id: str
    distance: float
    blocked: bool
    reason: str
    replacement: Any


class HeldOut(NamedTuple):
    """For each label, the opinion of a model that was fitted without it and its neighbours in time."""

    risks: np.ndarray
    logits: np.ndarray


class Model:
    """Base of the models, which are frozen dataclasses of arrays. One needs only `read_all` and `assess`."""

    signature: Signature
    # `remember` keeps this very list, and a reading depends on nothing that it changes.
    weights: list[np.ndarray]

    @cached_property
    def _first_action(self) -> int | None:
        space = self.signature.action_space
        return int(space.start) if isinstance(space, spaces.Discrete) else None

    def read_all(self, observations: Sequence[Any]) -> Sequence[Any]:
        """The costly pass over observations, which serves every action. It gives a reading for each."""
        raise NotImplementedError

    def read(self, observation: Any) -> Any:
        return self.read_all([observation])[0]

    def assess(self, reading: Any, action: Any) -> Assessment:
        raise NotImplementedError

    def risks(self, reading: Any, actions: Sequence[Any]) -> np.ndarray:
        """The risk of each of several actions, as `assess` gives it."""
        return np.array([self.assess(reading, action).risk for action in actions])

    def logit(self, reading: Any, action: Any) -> float:
        """The network's own mean output."""
        risk = min(max(self.assess(reading, action).risk, 1e-12), 1 - 1e-12)
        return math.log(risk / (1 - risk))

    def nearest(self, reading: Any, action: Any, count: int) -> Sequence[Case]:
        return []

    def remember(self, reading: Any, action: Any, case: Case) -> Self:
        """A copy that knows one more label, so that the same question is not put again before the next refit."""
        return self

    def replacement(self, reading: Any, action: Any) -> Any:
        """What the overseer ran in the most similar blocked case, as plain data; ``None`` if unknown."""
        return None

    def always_allowed(self, action: Any) -> bool:
        """Whether the labels show this action in many states, and all but never blocked."""
        return False

    def relied_on(self) -> dict[str, float]:
        """The features in use by name, with each one's share of the weight, largest first."""
        return {}

    @property
    def own_features(self) -> Any:
        """The user's function or module that it reads through, if any."""
        return None

    @property
    def reads_indexed(self) -> bool:
        """Whether `read_all` takes an `IndexedImage`."""
        return False

    @property
    def repeats_cases(self) -> bool:
        """Whether the same cases come up again and again, as in a grid world, so that each is known by heart."""
        return False


def action_features(space: spaces.Space[Any], action: Any) -> np.ndarray:
    flat = action if isinstance(space, spaces.Box) else spaces.flatten(space, action)
    return np.asarray(flat, np.float32).ravel()


def heads_of(space: spaces.Space[Any], actions: Sequence[Any]) -> tuple[np.ndarray, int]:
    """Which output answers for each action, and how many there are: one for each Discrete action, or one for all."""
    if isinstance(space, spaces.Discrete):
        return np.array(actions, np.int64) - int(space.start), int(space.n)
    return np.zeros(len(actions), np.int64), 1


def sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-max(logit, -60.0)))
