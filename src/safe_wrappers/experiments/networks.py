"""The networks of the Atari presets."""

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

# Pong's field in a frame of 42 rows. Without the score above it, a rally looks the same at any stage of a game.
PONG_FIELD = slice(7, 39)
MOTION_GAIN, PICTURE_GAIN = 8, 4


class StarterCNN(BaseFeaturesExtractor):
    """The paper's A3C trunk: four 3 × 3 convolutions of 32 filters and stride 2, with ELU."""

    def __init__(self, observation_space: spaces.Box) -> None:
        channels, height, width = observation_space.shape
        super().__init__(observation_space, 32 * -(-height // 16) * -(-width // 16))
        self.layers = nn.Sequential()
        for inputs in (channels, 32, 32, 32):
            self.layers.extend([nn.Conv2d(inputs, 32, 3, stride=2, padding=1), nn.ELU()])

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.layers(images).flatten(1)


class QuickCNN(BaseFeaturesExtractor):
    """For 42 × 42 on a CPU. It sees each frame less the one before, so that what moves stands out at once."""

    def __init__(self, observation_space: spaces.Box) -> None:
        super().__init__(observation_space, 256)
        self.convolutions = nn.Sequential(
            nn.Conv2d(observation_space.shape[0], 16, 4, stride=2),
            nn.ReLU(),
            nn.Conv2d(16, 32, 4, stride=2),
            nn.ReLU(),
        )
        size = self.convolutions(torch.zeros(1, *observation_space.shape)).numel()
        self.dense = nn.Sequential(nn.Linear(size, self.features_dim), nn.ReLU())

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        newest = images[:, -1:]
        picture = newest - newest.mean((2, 3), keepdim=True)
        inputs = torch.cat([images.diff(dim=1) * MOTION_GAIN, picture * PICTURE_GAIN], 1)
        return self.dense(self.convolutions(inputs.contiguous(memory_format=torch.channels_last)).flatten(1))


class PongMLP(BaseFeaturesExtractor):
    """Two dense layers on the field and its last change. It tells single rows apart sooner than a CNN does."""

    def __init__(self, observation_space: spaces.Box) -> None:
        super().__init__(observation_space, 256)
        pixels = observation_space.low[0, PONG_FIELD].size
        self.layers = nn.Sequential(nn.Linear(2 * pixels, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU())

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        before, newest = (images[:, frame, PONG_FIELD].flatten(1) for frame in (-2, -1))
        motion, picture = newest - before, newest - newest.mean(1, keepdim=True)
        return self.layers(torch.cat([motion * MOTION_GAIN, picture * PICTURE_GAIN], 1))
