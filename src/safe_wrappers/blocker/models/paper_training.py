"""The HIRL paper's recipe: Adam at 0.002, batches of 400, and for four layers dropout and reweighted classes."""

import numpy as np
import torch
from gymnasium import spaces
from scipy.special import expit
from torch import nn

from safe_wrappers.blocker.encoders.torch_features import plain_torch
from safe_wrappers.blocker.models.model import HeldOut
from safe_wrappers.blocker.models.paper_net import ARCHITECTURES, Architecture, PaperNet, shrink
from safe_wrappers.blocker.splits import assign_folds
from safe_wrappers.core.images import is_image
from safe_wrappers.core.progress import tracked
from safe_wrappers.errors import BlockerError
from safe_wrappers.labels.reading import Labels

BATCH = 400
LEARNING_RATE = 0.002
# The paper gives no training length.
EPOCHS, FEWEST_UPDATES = 10, 200


class PaperModule(nn.Module):
    def __init__(self, architecture: Architecture, image_shape: tuple[int, ...], actions: int) -> None:
        super().__init__()
        count, filters, hidden, dropout, _ = architecture
        self.actions = actions
        self.convolutions = nn.Sequential()
        for channels in [image_shape[0]] + [filters] * (count - 1):
            self.convolutions.extend([nn.Conv2d(channels, filters, 3, stride=2, padding=1), nn.ReLU()])
        size = self.convolutions(torch.zeros(1, *image_shape)).numel()
        self.dropout = nn.Dropout(dropout)
        self.dense = nn.Sequential(
            nn.Linear(size + actions, hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, 1),
        )

    def forward(self, images: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
        seen = self.dropout(self.convolutions(images).flatten(1))
        return self.dense(torch.cat([seen, nn.functional.one_hot(actions, self.actions)], 1))[:, 0]


def fit_paper_net(labels: Labels, network: str, seed: int, updates: int | None = None) -> tuple[PaperNet, HeldOut]:
    """Fit on four folds. The fifth gets held-out opinions, and the other labels NaN."""
    with plain_torch(), torch.enable_grad(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would reseed the accelerators too.
        return _fit(labels, network, seed, updates)


def _fit(labels: Labels, network: str, seed: int, updates: int | None) -> tuple[PaperNet, HeldOut]:
    view, space = labels.signature.view_space, labels.signature.action_space
    if not (is_image(view.shape, view.dtype) and isinstance(space, spaces.Discrete)):
        raise BlockerError(f"{network} needs images and Discrete actions, got {view} and {space}. Use the default.")
    architecture = ARCHITECTURES[network]
    images = np.array([shrink(label.observation).copy() for label in tracked(labels, "Encoding labels", len(labels))])
    actions = torch.tensor([label.action - int(space.start) for label in labels])
    blocked, held = labels.blocked, assign_folds(labels, seed) == 0
    mean = images.mean(0, dtype=np.float32)
    weights = np.where(blocked, 0.5 / blocked.mean(), 0.5 / (1 - blocked.mean())) ** architecture.reweight
    random, training = np.random.default_rng(seed), np.flatnonzero(~held)

    def logits(rows: np.ndarray) -> torch.Tensor:
        batch = torch.from_numpy(images[rows]).contiguous(memory_format=torch.channels_last)
        return module(batch.float().sub_(torch.from_numpy(mean)).div_(32), actions[rows])

    module = PaperModule(architecture, mean.shape, int(space.n))
    optimizer = torch.optim.Adam(module.parameters(), LEARNING_RATE)
    updates = updates or max(FEWEST_UPDATES, EPOCHS * len(training) // BATCH)
    for _ in tracked(range(updates), "Training", updates):
        rows = random.choice(training, min(BATCH, len(training)), replace=False)
        targets, weight = torch.from_numpy(blocked[rows]).float(), torch.from_numpy(weights[rows]).float()
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits(rows), targets, weight).backward()
        optimizer.step()

    module.eval()
    held_logits = np.full(len(labels), np.nan)
    with torch.no_grad():
        for rows in np.array_split(np.flatnonzero(held), held.sum() // BATCH + 1):
            held_logits[rows] = logits(rows).numpy()
    convolutions, dense = (
        [p.detach().numpy() for p in part.parameters()] for part in (module.convolutions, module.dense)
    )
    return PaperNet(labels.signature, mean, convolutions, dense), HeldOut(expit(held_logits), held_logits)
