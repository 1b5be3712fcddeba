"""Which encoders could suit an observation. The fit chooses among them on held-out labels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from safe_wrappers.blocker.encoders.cells import Cells
from safe_wrappers.blocker.encoders.features import Category, Features, Numbers, Part
from safe_wrappers.blocker.encoders.objects import Objects
from safe_wrappers.blocker.encoders.rows import Rows
from safe_wrappers.blocker.encoders.sprites import Sprites
from safe_wrappers.blocker.encoders.values import Observations, spread_out
from safe_wrappers.core.images import is_image
from safe_wrappers.core.spaces import leaves
from safe_wrappers.labels.reading import Labels

LARGEST_GRID_WORLD = 3
MOST_ROWS = 64
MOST_STEPS = 200


def flat_features(space: spaces.Space[Any], observations: Labels | Sequence[Any]) -> Features:
    """An encoder that gives one vector for any observation, fitted with no need of answers."""
    parts = [_flat_part(leaf, Observations(observations, path)) for path, leaf in leaves(space)]
    return Features(_paths(space), parts)


def exact_features(labels: Labels) -> Features | None:
    """For the sparse ensemble: sprites with whatever is beside them, or categories and whole numbers alone."""
    space, parts = labels.signature.view_space, list[Part]()
    for path, leaf in leaves(space):
        values = Observations(labels, path)
        part = Sprites.fit(values) if is_image(leaf.shape, leaf.dtype) else _flat_part(leaf, values)
        if not isinstance(part, Sprites | Category | Numbers):
            return None
        parts.append(part)
    features = Features(_paths(space), parts)
    if features.mask(Sprites).any():
        return features
    whole = all((features(label.observation)[0] % 1 == 0).all() for label in spread_out(labels, 100))
    return features if whole and not isinstance(labels.signature.action_space, spaces.Box) else None


def smooth_features(labels: Labels, exact: Features | None) -> list[Features]:
    """For the dense ensemble: the flat features, and then each way to see one part as a set."""
    space = labels.signature.view_space
    smooth = [flat := flat_features(space, labels)]
    for index, (path, leaf) in enumerate(leaves(space)):
        part: Part | None = None
        if exact and isinstance(sprites := exact.parts[index], Sprites):
            part = Objects.fit(Observations(labels, path), _steps(labels), sprites.palette)
        elif isinstance(flat.parts[index], Numbers) and leaf.shape and len(leaf.shape) == 2:
            part = Rows(leaf.shape[1], ordered=True) if 1 < leaf.shape[0] <= MOST_ROWS else None
        if part and not flat.mask(Rows).any():
            smooth.append(Features(flat.paths, [*flat.parts[:index], part, *flat.parts[index + 1 :]]))
    return smooth


def _paths(space: spaces.Space[Any]) -> list[list[str | int]]:
    return [list(path) for path, _ in leaves(space)]


def _flat_part(space: spaces.Space[Any], values: Sequence[Any]) -> Part:
    if is_image(space.shape, space.dtype):
        return Cells.fit(values)
    if isinstance(space, spaces.Box) and is_image(space.shape, np.uint8) and space.is_bounded() and not space.low.any():
        return Cells.fit(values, white=float(space.high.max()))
    if space.shape is None:
        # A Sequence has no flat form. Anything else without a shape, such as Text, is a category.
        items = next(
            (np.asarray(value[0]) for value in values if isinstance(value, tuple | np.ndarray) and len(value)), None
        )
        return (
            Rows(items.size, ordered=False)
            if items is not None and items.dtype.kind in "biuf"
            else Category.fit(values)
        )
    # A few whole numbers are a place on a grid, where a hole can lie between two safe squares.
    on_grid = math.prod(space.shape) <= LARGEST_GRID_WORLD and _repeat_often(values)
    return Category.fit(values) if on_grid or isinstance(space, spaces.Discrete) else Numbers.fit(values)


def _repeat_often(values: Sequence[Any]) -> bool:
    array = np.array(list(values), float).reshape(len(values), -1)
    if (array % 1).any():
        # The questions about one step's replacements repeat its observation, however continuous that is.
        array = array[np.diff(array, axis=0, prepend=np.inf).any(axis=1)]
    return len(np.unique(array, axis=0)) <= min(len(array) / 2, 400)


def _steps(labels: Labels) -> Sequence[tuple[int, int, np.ndarray]]:
    """Pairs of labels one step apart, with the action that ran between them."""
    space = labels.signature.action_space
    ran = {
        (label.episode, label.step): (index, action)
        for index, label in enumerate(labels)
        if (action := label.replacement if label.blocked else label.action) is not None
    }
    steps = [
        (index, ran[episode, step + 1][0], np.asarray(spaces.flatten(space, action), float))
        for (episode, step), (index, action) in ran.items()
        if (episode, step + 1) in ran
    ]
    return steps and spread_out(steps, MOST_STEPS)
