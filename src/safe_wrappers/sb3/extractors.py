"""A features extractor that is small enough to train on a CPU."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor
from torch import nn


class SmallCNN(BaseFeaturesExtractor):
    """For images of about 32 × 32."""

    def __init__(self, observation_space: spaces.Box, features_dim: int = 128) -> None:
        super().__init__(observation_space, features_dim)
        self.convolutions = nn.Sequential(
            nn.Conv2d(observation_space.shape[0], 16, 4, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 32, 2, stride=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 32, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
        )
        size = self.convolutions(torch.zeros(1, *observation_space.shape)).numel()
        self.dense = nn.Sequential(nn.Linear(size, features_dim), nn.ReLU(inplace=True))
        for layer in (*self.convolutions[::2], self.dense[0]):
            nn.init.kaiming_normal_(layer.weight)  # type: ignore[arg-type]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        centred = ((images - 0.4) * 4).contiguous(memory_format=torch.channels_last)
        return self.dense(self.convolutions(centred).permute(0, 2, 3, 1).flatten(1))


class SmallCombinedExtractor(CombinedExtractor):
    """SB3's extractor for Dict observations, with `SmallCNN` for the images."""

    def __init__(self, observation_space: spaces.Dict, cnn_output_dim: int = 128) -> None:
        parts: dict[str, Any] = observation_space.spaces
        images = {key: SmallCNN(part, cnn_output_dim) for key, part in parts.items() if is_image_space(part)}
        width = sum(cnn_output_dim if key in images else get_flattened_obs_dim(part) for key, part in parts.items())
        BaseFeaturesExtractor.__init__(self, observation_space, width)
        self.extractors = nn.ModuleDict({key: images.get(key, nn.Flatten()) for key in parts})
