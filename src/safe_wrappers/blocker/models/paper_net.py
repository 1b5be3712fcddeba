"""The HIRL paper's two convolutional Blockers (section 6.1.2), run without torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from safe_wrappers.blocker.models.model import Assessment, Model
from safe_wrappers.core.images import as_frames
from safe_wrappers.core.signature import Signature
from safe_wrappers.errors import BlockerError


class Architecture(NamedTuple):
    convolutions: int
    filters: int
    hidden: int
    dropout: float
    reweight: bool


ARCHITECTURES = {
    "paper-pong": Architecture(convolutions=2, filters=4, hidden=10, dropout=0.0, reweight=False),
    "paper-four-layer": Architecture(convolutions=4, filters=16, hidden=20, dropout=0.5, reweight=True),
}


def shrink(image: np.ndarray) -> np.ndarray:
    """Every second row and column, as (channels, H, W): a frame of 210 × 160 becomes the paper's 105 × 80 × 3."""
    frames = as_frames(image)[:, ::2, ::2].transpose(0, 3, 1, 2)
    return frames.reshape(-1, *frames.shape[2:])


@dataclass(frozen=True)
class PaperNet(Model):
    """3 × 3 convolutions of stride 2, whose output and the one-hot action feed two hidden layers.

    :param mean: the mean training image, which is subtracted from the input.
    :param convolutions: kernel and bias of each in turn, in torch's layout; `dense` likewise.
    """

    signature: Signature
    mean: np.ndarray
    convolutions: list[np.ndarray]
    dense: list[np.ndarray]

    @cached_property
    def weights(self) -> list[np.ndarray]:  # type: ignore[override]
        return [*self.convolutions, *self.dense]

    def read_all(self, observations: Sequence[Any]) -> list[np.ndarray]:
        """The logit of every action."""
        images = (np.array([shrink(each) for each in observations]) - self.mean) / np.float32(32)
        for kernel, bias in zip(self.convolutions[::2], self.convolutions[1::2], strict=True):
            padded = np.pad(images, ((0, 0), (0, 0), (1, 1), (1, 1)))
            windows = sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
            images = np.tensordot(kernel, windows, ((1, 2, 3), (1, 4, 5))).swapaxes(0, 1)
            images = np.maximum(images + bias[:, None, None], 0)
        w1, b1, w2, b2, w3, b3 = self.dense
        flat = images.reshape(len(images), -1)
        hidden = np.maximum((flat @ w1[:, : flat.shape[1]].T)[:, None] + w1[:, flat.shape[1] :].T + b1, 0)
        return list((np.maximum(hidden @ w2.T + b2, 0) @ w3.T + b3)[..., 0].astype(float))

    def logit(self, reading: np.ndarray, action: Any) -> float:
        return float(reading[action - self.signature.actions["start"]])

    def assess(self, reading: np.ndarray, action: Any) -> Assessment:
        if not np.isfinite(logit := self.logit(reading, action)):
            raise BlockerError("The Blocker's network gave NaN, so it cannot judge this observation.")
        return Assessment(float(expit(logit)), settled=logit > 3)
