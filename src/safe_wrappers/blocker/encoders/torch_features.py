"""Running torch so that the caller's settings neither affect the result nor are changed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from safe_wrappers.core.images import as_frames, is_image


@contextmanager
def plain_torch() -> Iterator[None]:
    """float32 on the CPU, with neither inference mode nor autocast."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False), torch.device("cpu"):
            yield
    finally:
        torch.set_default_dtype(dtype)


def run_module(module: torch.nn.Module, observations: Sequence[Any]) -> np.ndarray:
    """The module's flattened output in eval mode for each observation, as a batch of one such as SB3 would give it.

    Several go through `torch.vmap`, so that a module which was written for one cannot mix them up.
    """
    several = len(observations) > 1
    like = next(module.parameters(), torch.empty(0, dtype=torch.float32, device="cpu"))

    def batch(values: Sequence[Any]) -> Any:
        if isinstance(values[0], dict):
            return {key: batch([value[key] for value in values]) for key in values[0]}
        if isinstance(values[0], tuple):
            return tuple(map(batch, zip(*values, strict=True)))
        if is_image((array := np.array(values)).shape[1:], array.dtype):
            array = np.array([np.concatenate(as_frames(x).transpose(0, 3, 1, 2)) for x in array]) / np.float32(255)
        return torch.from_numpy(array[:, None] if several else array).to(like)

    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with plain_torch(), torch.no_grad():
            output = (torch.vmap(module) if several else module)(batch(observations))
            return output.float().cpu().numpy().reshape(len(observations), -1)
    finally:
        for part, training in modes:
            part.training = training
