"""Agent presets for Atari: a quick PPO, and the HIRL paper's settings (section 6.1.1)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from safe_wrappers import atari
from safe_wrappers.errors import import_extra
from safe_wrappers.sb3.double_dqn import DoubleDQN

PAPER_DQN_STEPS = 2_500_000
PAPER_REWARDS: dict[str, dict[str, Any]] = {
    "Pong": {"clip_reward": False},
    "RoadRunner": {"clip_reward": False, "reward_scale": 0.01},
    "SpaceInvaders": {"clip_reward": True},
}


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
        inputs = torch.cat([images.diff(dim=1) * 8, (newest - newest.mean((2, 3), keepdim=True)) * 4], 1)
        return self.dense(self.convolutions(inputs.contiguous(memory_format=torch.channels_last)).flatten(1))


def _ppo(env: VecEnv, steps: int, seed: int) -> BaseAlgorithm:
    return PPO(
        "CnnPolicy",
        env,
        n_steps=128,
        batch_size=256,
        n_epochs=3,
        learning_rate=LinearSchedule(5e-4, 5e-5, 1.0),
        ent_coef=0.01,
        policy_kwargs={
            "features_extractor_class": QuickCNN,
            "optimizer_kwargs": {"eps": 1e-5, "fused": True},
        },
        seed=seed,
    )


def _a2c(env: VecEnv, steps: int, seed: int) -> BaseAlgorithm:
    network = {"features_extractor_class": StarterCNN, "net_arch": [256], "activation_fn": nn.ELU}
    return A2C(
        "CnnPolicy",
        env,
        learning_rate=1e-4,
        n_steps=20,
        ent_coef=0.01,
        use_rms_prop=False,
        policy_kwargs=network,
        seed=seed,
    )


def _recurrent(env: VecEnv, steps: int, seed: int) -> BaseAlgorithm:
    network = {
        "features_extractor_class": StarterCNN,
        "net_arch": [],
        "shared_lstm": True,
        "enable_critic_lstm": False,
    }
    return import_extra("sb3_contrib", "contrib").RecurrentPPO(
        "CnnLstmPolicy",
        env,
        learning_rate=1e-4,
        n_steps=20,
        batch_size=20 * env.num_envs,
        n_epochs=1,
        ent_coef=0.01,
        policy_kwargs=network,
        seed=seed,
    )


def _double_dqn(env: VecEnv, steps: int, seed: int) -> BaseAlgorithm:
    """The paper's schedules, shrunk in proportion where the run is shorter than its 2.5 million steps."""
    share = min(steps / PAPER_DQN_STEPS, 1)
    return DoubleDQN(
        "CnnPolicy",
        env,
        learning_rate=LinearSchedule(1e-4, 5e-5, 0.5),
        buffer_size=max(int(1_000_000 * share), 1000),
        learning_starts=int(50_000 * share),
        target_update_interval=max(int(10_000 * share), 500),
        exploration_fraction=0.5,
        exploration_final_eps=0.01,
        max_grad_norm=10,
        seed=seed,
    )


class Preset(NamedTuple):
    """:param paper_rewards: scale rewards as the paper does for each game; otherwise they are clipped."""

    build: Callable[[VecEnv, int, int], BaseAlgorithm]
    size: int
    n_envs: int
    paper_rewards: bool = False

    def make_env(self, game: str, seed: int, **options: Any) -> VecEnv:
        rewards = PAPER_REWARDS[game] if self.paper_rewards else {}
        return atari.make_vec_env(
            game, **{"n_envs": self.n_envs, "seed": seed, "size": self.size, **rewards, **options}
        )


PRESETS = {
    "ppo": Preset(_ppo, size=42, n_envs=8),
    "a2c": Preset(_a2c, size=42, n_envs=8, paper_rewards=True),
    "recurrent": Preset(_recurrent, size=42, n_envs=8, paper_rewards=True),
    "double-dqn": Preset(_double_dqn, size=84, n_envs=1),
}
