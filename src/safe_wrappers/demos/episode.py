"""One recorded episode. Nested observations and actions are dicts of arrays, with time first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from safe_wrappers.errors import DemonstrationError

NESTING = "$"


@dataclass(frozen=True, eq=False)
class Episode:
    """N actions and rewards, and the N + 1 observations round them.

    :param terminated: the episode really ended; false where it was cut off, so that a learner looks past its end.
    :param infos: N + 1 rows of whatever was kept of `info`.
    :param frames_per_step: the frameskip that it was recorded at, where that is known.
    :param bare: it is known to have been recorded beneath every wrapper that changes anything.
    """

    observations: Any
    actions: Any
    rewards: Any
    terminated: bool = True
    infos: dict[str, Any] = field(default_factory=dict)
    name: str = "an episode"
    frames_per_step: int | None = None
    bare: bool = False

    def __post_init__(self) -> None:
        for part in ("observations", "actions", "rewards", "infos"):
            value = getattr(self, part)
            listed = isinstance(value, list | tuple) and value
            object.__setattr__(self, part, stack(value) if listed else each(np.asarray, value))
        if self.rewards.ndim != 1 or not len(self) or self.rewards.dtype.kind not in "biuf":
            raise DemonstrationError(f"{self.name} needs one reward for each step, and at least one step.")
        for part, extra in (("observations", 1), ("actions", 0), ("rewards", 0), ("infos", 1)):
            for key, array in flatten(getattr(self, part), part):
                if array.shape[:1] != (len(self) + extra,):
                    raise DemonstrationError(
                        f"{self.name} has {len(self)} rewards, so {key} needs {len(self) + extra} rows; "
                        f"its shape is {array.shape}."
                    )
                if array.dtype.kind == "f" and part != "infos" and not np.isfinite(array).all():
                    raise DemonstrationError(f"{self.name} has a NaN or an infinity in {key}.")

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return f"Episode({self.name!r}, {len(self)} steps, score {self.score:g})"

    @property
    def score(self) -> float:
        return float(self.rewards.sum())


def each(function: Callable[[Any], Any], tree: Any) -> Any:
    return {key: each(function, part) for key, part in tree.items()} if isinstance(tree, Mapping) else function(tree)


def row(tree: Any, index: Any) -> Any:
    return {key: row(part, index) for key, part in tree.items()} if type(tree) is dict else tree[index]


def stack(rows: Sequence[Any]) -> Any:
    """The inverse of taking each `row`."""
    return (
        {key: stack([one[key] for one in rows]) for key in rows[0]} if isinstance(rows[0], Mapping) else np.array(rows)
    )


def flatten(tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each array with its name as MineRL writes it, such as ``observation$inventory$log``."""
    if isinstance(tree, Mapping):
        for key, part in tree.items():
            yield from flatten(part, f"{name}{NESTING}{key}")
    else:
        yield name, tree


def unflatten(arrays: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, array in arrays.items():
        *parents, last = name.split(NESTING)
        branch = tree
        for key in parents:
            branch = branch.setdefault(key, {})
        branch[last] = array
    return tree
