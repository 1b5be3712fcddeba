"""The user's own features. Their code is never stored: a Blocker keeps an example, to know them again."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self
from weakref import WeakSet

import numpy as np

from safe_wrappers.blocker.encoders.features import stack_sets
from safe_wrappers.blocker.encoders.values import finite_numbers
from safe_wrappers.core.spaces import snapshot
from safe_wrappers.errors import BlockerError
from safe_wrappers.labels.records import pack_value, unpack_value

FeatureFunction = Callable[[Any], Any]
_UNBATCHED: WeakSet[Any] = WeakSet()


@dataclass(frozen=True)
class OwnFeatures:
    """:param example: one packed observation, and `expected` its features."""

    name: str
    example: np.ndarray
    expected: np.ndarray
    function: FeatureFunction | None = field(default=None, metadata={"stored": False})

    @classmethod
    def fit(cls, function: FeatureFunction, observation: Any) -> Self:
        name = getattr(function, "__name__", type(function).__name__)
        return cls(name, np.frombuffer(pack_value(observation), np.uint8), _compute(function, observation), function)

    def bound(self, function: FeatureFunction | None) -> Self:
        """A copy that computes with `function`, which must be the one that it was fitted with."""
        if function is None:
            raise BlockerError(f"The Blocker learned on features of your own ({self.name}). Pass them as `features`.")
        found = _compute(function, unpack_value(self.example.tobytes()))
        if found.shape != self.expected.shape or not np.allclose(found, self.expected, 1e-2, 1e-3):
            raise BlockerError(f"These `features` differ from those that the Blocker learned on ({self.name}).")
        return replace(self, function=function)

    @property
    def size(self) -> int:
        return int(self.expected.shape[-1])

    def __call__(self, observation: Any) -> tuple[np.ndarray, bool]:
        assert self.function is not None
        return self._sized(_compute(self.function, observation)), False

    def _sized(self, features: np.ndarray) -> np.ndarray:
        if features.shape[-1] != self.size:
            raise BlockerError(f"`features` gave {features.shape[-1]} numbers here, and {self.size} before.")
        return features

    def of_all(self, observations: Sequence[Any]) -> tuple[np.ndarray, list[bool]]:
        new = [False] * len(observations)
        if len(observations) > 1 and _is_module(self.function) and self.function not in _UNBATCHED:
            try:
                return self._sized(_run(self.function, observations)), new
            except Exception as error:
                # `torch.vmap` refuses a module that branches on values. A fault of an observation comes up again below.
                if not isinstance(error, BlockerError):
                    _UNBATCHED.add(self.function)
        return stack_sets([self(observation)[0] for observation in observations]), new

    def names(self) -> list[str]:
        return [f"{self.name} {index}" for index in range(self.size)]


def _is_module(function: Any) -> bool:
    return "torch" in sys.modules and isinstance(function, sys.modules["torch"].nn.Module)


def _run(module: Any, observations: Sequence[Any]) -> np.ndarray:
    from safe_wrappers.blocker.encoders.torch_features import run_module

    return finite_numbers(run_module(module, observations))


def _compute(function: FeatureFunction, observation: Any) -> np.ndarray:
    if _is_module(function):
        return _run(function, [observation])[0]
    result = function(snapshot(observation))
    try:
        features = np.atleast_1d(finite_numbers(result))
    except (TypeError, ValueError) as error:
        raise BlockerError(f"`features` must return finite numbers, got {result!r}.") from error
    if features.ndim > 2 or not features.size:
        raise BlockerError(f"`features` must return a vector, or one for each object; got the shape {features.shape}.")
    return features
