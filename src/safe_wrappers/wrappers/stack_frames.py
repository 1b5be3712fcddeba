"""A framestack in the shapes that SB3's policies take."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from safe_wrappers.oversight.images import channels_first, is_image
from safe_wrappers.oversight.spaces import snapshot
from safe_wrappers.wrappers.arguments import positive_int, record_arguments
from safe_wrappers.wrappers.layers import Env

Join = Callable[[Sequence[Any]], Any]


class StackFrames(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Shows the last `size` observations, oldest first. A new episode repeats its first one.

    Images are joined along their channels, so (H, W) and (H, W, 1) give (H, W, size). Vectors are joined end to
    end, Discrete becomes MultiDiscrete, and the parts of a Dict or Tuple are stacked one by one.
    """

    def __init__(self, env: Env, size: int = 4) -> None:
        record_arguments(self, size=size)
        gym.Wrapper.__init__(self, env)
        self._size = positive_int("size", size)
        self.observation_space, self._join = stacked(env.observation_space, self._size)
        self._frames: deque[Any] = deque(maxlen=self._size)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._frames.extend([snapshot(observation)] * self._size)
        return self._join(self._frames), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if info.get("executed_action", action) is not None:  # No time passes in a pruned step.
            self._frames.append(snapshot(observation))
        return self._join(self._frames), reward, terminated, truncated, info


def stacked(space: spaces.Space[Any], size: int) -> tuple[spaces.Space[Any], Join]:
    """The space of `size` stacked observations, and the function that stacks them."""
    match space:
        case spaces.Dict():
            by_key = {key: stacked(part, size) for key, part in space.items()}
            return (
                spaces.Dict([(key, part) for key, (part, _) in by_key.items()]),
                lambda frames: {key: join([frame[key] for frame in frames]) for key, (_, join) in by_key.items()},
            )
        case spaces.Tuple():
            parts, joins = zip(*(stacked(part, size) for part in space), strict=True)
            return (
                spaces.Tuple(parts),
                lambda frames: tuple(join([frame[i] for frame in frames]) for i, join in enumerate(joins)),
            )
        case spaces.Discrete():
            return spaces.MultiDiscrete([space.n] * size, start=[space.start] * size), _array_join((), np.int64)
        case spaces.Box():
            join = _array_join(space.shape, space.dtype)
            return spaces.Box(join([space.low] * size), join([space.high] * size), dtype=space.dtype.type), join
        case spaces.MultiDiscrete():
            join = _array_join(space.shape, np.int64)
            return spaces.MultiDiscrete(join([space.nvec] * size), start=join([space.start] * size)), join
        case spaces.MultiBinary():
            join = _array_join(space.shape, np.int8)
            shape = join([np.zeros(space.shape, np.int8)] * size).shape
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape), join
    raise TypeError(f"StackFrames cannot stack observations of the space {space}.")


def _array_join(shape: tuple[int, ...], dtype: Any) -> Join:
    if not shape:
        return lambda frames: np.array(frames, dtype)
    if len(shape) == 2 and is_image(shape, dtype):
        return lambda frames: np.stack(frames, axis=-1, dtype=dtype)
    axis = 0 if channels_first(shape) or len(shape) > 3 else -1
    return lambda frames: np.concatenate(frames, axis=axis, dtype=dtype)
