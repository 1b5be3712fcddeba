"""Fitting the default model. Each member leaves one fold out, so every label gets a held-out opinion for free."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from scipy import stats
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from safe_wrappers.blocker.ensemble import Ensemble, action_features, weigh
from safe_wrappers.blocker.features import Category, Features, Numbers
from safe_wrappers.blocker.memory import SAME, Memory, survey
from safe_wrappers.blocker.model import HeldOut
from safe_wrappers.blocker.splits import FOLDS, assign_folds
from safe_wrappers.oversight.labels import Labels
from safe_wrappers.oversight.spaces import to_plain

BATCH = 256
SMOOTHING = 0.002
SPARSITY = 0.01
FINAL_SPARSITY = 6e-4
# With no more features than this, all are kept.
FEW_FEATURES = 8
GRAIN_QUANTILE = 0.85
# When this share of the labels repeats another exactly, the cases lie on a lattice and each can be asked about.
LATTICE_REPEATS = 0.3
PLANE_RATIO = 0.3
MOST_SUSPECTS = 1000
SMALLEST_RADIUS = 0.3


class Size(NamedTuple):
    """More labels can support wider networks and weaker features.

    :param least_use: a feature is dropped below this share of the strongest one's weights.
    :param faint: below this share of the strongest relevance, a feature would only blur which cases are alike.
    """

    width: int
    least_use: float
    faint: float


SMALL, LARGE = Size(32, 0.1, 0.2), Size(64, 0.03, 0.08)


def _size(labels: int) -> Size:
    return SMALL if labels < 3000 else LARGE


class Members(torch.nn.Module):
    """`FOLDS` two-hidden-layer networks, run as one batch."""

    def __init__(self, inputs: int, width: int, outputs: int, generator: torch.Generator) -> None:
        super().__init__()
        self.weights = torch.nn.ParameterList()
        for rows, columns in ((inputs, width), (width, width), (width, outputs)):
            self.weights.append(torch.randn(FOLDS, rows, columns, generator=generator) / rows**0.5)
            self.weights.append(torch.randn(FOLDS, 1, columns, generator=generator) * 0.3)

    def forward(self, inputs: torch.Tensor, heads: torch.Tensor) -> torch.Tensor:
        """The logits, as (members, labels)."""
        w1, b1, w2, b2, w3, b3 = self.weights
        hidden = (inputs @ w1 + b1).relu()
        logits = torch.baddbmm(b3, torch.baddbmm(b2, hidden, w2).relu(), w3)
        return logits.gather(2, heads.expand(FOLDS, -1)[:, :, None])[:, :, 0]


class Lesson(NamedTuple):
    inputs: torch.Tensor
    heads: torch.Tensor
    targets: torch.Tensor
    weights: torch.Tensor
    prices: torch.Tensor

    def keep(self, features: np.ndarray) -> "Lesson":
        return self._replace(inputs=self.inputs[:, features], prices=self.prices[features])


def fit_ensemble(labels: Labels, seed: int) -> tuple[Ensemble, HeldOut]:
    features = Features.fit(labels)
    blocked, folds = labels.blocked, assign_folds(labels, seed)
    raw, heads, outputs = _inputs(labels, features)
    observed = len(features.mask(Category))
    categorical = np.pad(features.mask(Category), (0, raw.shape[1] - observed))
    centre = np.where(categorical, 0, raw.mean(0))
    scale = np.where(categorical | (raw.std(0) < 1e-6), 1, raw.std(0))
    always = categorical | (np.arange(raw.shape[1]) >= observed)
    inputs = np.divide(np.subtract(raw, centre, out=raw), scale, out=raw)

    links = features.companions()
    generator = torch.Generator().manual_seed(seed)
    balance = np.where(blocked, 0.5 / blocked.mean(), 0.5 / (1 - blocked.mean()))
    lesson = Lesson(
        torch.from_numpy(inputs),
        torch.from_numpy(heads),
        torch.from_numpy(np.where(blocked, 1 - SMOOTHING, SMOOTHING)).float(),
        torch.from_numpy(balance * (folds != np.arange(FOLDS)[:, None])).float(),
        # Of two features that tell the same, one that involves a single sprite is the less likely to mislead.
        torch.from_numpy(np.where(np.isin(np.arange(len(scale)), [link[0] for link in links]), 1.5, 1)).float(),
    )
    with _one_thread(), torch.enable_grad():
        chosen = _choose_features(lesson, outputs, always, generator)
        if _size(len(labels)) is SMALL and observed > FEW_FEATURES:
            chosen = _simplify(inputs, chosen, always, blocked, heads, folds)
        lesson = lesson.keep(chosen)
        members = Members(int(chosen.sum()), _size(len(labels)).width, outputs, generator)
        _train(members, lesson, _steps(len(labels), 400), FINAL_SPARSITY, generator)
        relevance = np.zeros(len(chosen), np.float32)
        relevance[chosen] = np.where(categorical[chosen], 1, _relevance(members, lesson))
        logits = members(lesson.inputs, lesson.heads).detach().numpy()[folds, np.arange(len(labels))]

    own = relevance.copy()
    for feature, companion, share, is_shape in links:
        if is_shape and own[feature]:
            # A sprite's shape counts against how much it usually varies, not against its being absent at times.
            share *= scale[companion] / max(scale[companion] * stats.iqr(inputs[:, companion]), 2)
        relevance[companion] = max(relevance[companion], share * own[feature])
    used = chosen | (relevance > 0)
    points = inputs[:, used] * relevance[used]
    mirror = features.mirror(len(used))[used]
    mirrored = (inputs[np.ix_(blocked, mirror)] * scale[mirror] + centre[mirror] - centre[used]) / scale[used]
    symmetric = (relevance[used] * (mirror != np.flatnonzero(used))).any()
    suspects = np.unique((mirrored * relevance[used]).astype(np.float32), axis=0)[: MOST_SUSPECTS * symmetric]
    memory = _remember(labels, points, suspects, heads, outputs, relevance[used])
    narrow, kept = features.narrowed(used[:observed])
    weights = [weight.detach().numpy() for weight in members.weights]
    first = np.zeros((FOLDS, used.sum(), weights[0].shape[2]), np.float32)
    first[:, chosen[used]] = weights[0]
    weights[0] = first
    model = Ensemble(
        labels.signature,
        narrow,
        columns=np.flatnonzero(used[:observed][kept]),
        centre=centre[used].astype(np.float32),
        scale=scale[used].astype(np.float32),
        relevance=relevance[used],
        weights=[weight[:, 0].copy() if index % 2 else weight for index, weight in enumerate(weights)],
        memory=memory,
    )
    return model, HeldOut(_held_out_risks(logits, points, blocked, heads, folds, memory), logits)


def _inputs(labels: Labels, features: Features) -> tuple[np.ndarray, np.ndarray, int]:
    """Each label's features and the output that answers for its action, and the number of outputs."""
    space = labels.signature.action_space
    discrete = isinstance(space, spaces.Discrete)
    observed = len(features.mask(Numbers))
    raw = np.empty((len(labels), observed + (0 if discrete else spaces.flatdim(space))), np.float32)
    for row, label in zip(raw, labels, strict=True):
        row[:observed] = features(label.observation)[0]
        if not discrete:
            row[observed:] = action_features(space, label.action)
    if isinstance(space, spaces.Discrete):
        return raw, np.array([label.action - space.start for label in labels], np.int64), int(space.n)
    return raw, np.zeros(len(labels), np.int64), 1


def _steps(labels: int, fewest: int) -> int:
    return int(fewest * min(max(1, labels / 1500), 15))


@contextmanager
def _one_thread() -> Iterator[None]:
    """These matrices are too small to share out, and one thread gives the same fit on any number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _train(members: Members, lesson: Lesson, steps: int, sparsity: float, generator: torch.Generator) -> None:
    optimizer = torch.optim.Adam(members.parameters(), fused=True)
    first, _, second, _, last, _ = members.weights
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 0.02 * min(1, 2 * (1 - step / steps))
        batch = torch.randint(len(lesson.targets), (BATCH,), generator=generator)
        logits = members(lesson.inputs[batch], lesson.heads[batch])
        targets = lesson.targets[batch].expand_as(logits)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets, lesson.weights[:, batch])
        # The norm of each feature's outgoing weights is charged, which drives whole features to zero.
        penalty = (first.norm(dim=2) * lesson.prices).sum() + 0.05 * (second.square().sum() + last.square().sum())
        optimizer.zero_grad()
        (loss + sparsity * min(1, 4 * step / steps) * penalty / FOLDS).backward()
        optimizer.step()


def _choose_features(lesson: Lesson, outputs: int, always: np.ndarray, generator: torch.Generator) -> np.ndarray:
    """The features that sparse networks rely on. With few labels, the rest would only mislead."""
    varying = (lesson.inputs.std(0) > 1e-6).numpy()
    if (varying & ~always).sum() <= FEW_FEATURES:
        return varying | always if (varying | always).any() else ~varying
    lesson = lesson.keep(varying)
    count = len(lesson.targets)
    members = Members(int(varying.sum()), _size(count).width // 2, outputs, generator)
    _train(members, lesson, min(_steps(count, 300), 1500), SPARSITY * min(1, 300 / count) ** 0.5, generator)
    use = members.weights[0].detach().norm(dim=2).numpy()
    use = (use / use.max(1, keepdims=True)).mean(0)
    best = np.argsort(-use)[: FEW_FEATURES + count // 400]
    used = always.copy()
    used[np.flatnonzero(varying)[best[use[best] >= _size(count).least_use * use.max()]]] = True
    return used


def _simplify(
    inputs: np.ndarray, chosen: np.ndarray, always: np.ndarray, blocked: np.ndarray, heads: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Drop, one by one, the features without which a vote of held-out neighbours does about as well."""

    def errors(features: np.ndarray) -> float:
        total = 0.0
        for head in np.unique(heads[blocked]):
            points, truth, fold = inputs[np.ix_(heads == head, features)], blocked[heads == head], folds[heads == head]
            distances = cdist(points, points) + 1e6 * (fold[:, None] == fold)
            voters = distances <= distances.min(1, keepdims=True) + 1e-6
            total += np.abs(voters @ truth.astype(float) / voters.sum(1) - truth).sum()
        return total

    chosen, best = chosen.copy(), errors(chosen)
    while len(optional := np.flatnonzero(chosen & ~always)) > 1:
        without = [errors(chosen & (np.arange(len(chosen)) != feature)) for feature in optional]
        if min(without) > best + 0.75:
            break
        chosen[optional[np.argmin(without)]], best = False, min(best, *without)
    return chosen


def _relevance(members: Members, lesson: Lesson) -> np.ndarray:
    """How much the logit moves with each input, scaled to length 1."""
    inputs = lesson.inputs.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(members(inputs, lesson.heads).sum(), inputs)
    size = np.quantile(gradient.abs().numpy(), 0.98, axis=0) + 1e-9
    size[size < _size(len(inputs)).faint * size.max()] = 0
    return size / np.linalg.norm(size)


def _remember(labels: Labels, points: np.ndarray, suspects: np.ndarray, heads: np.ndarray, outputs: int, relevance: np.ndarray) -> Memory:
    gaps = []
    for head in np.unique(heads):
        if len(shelf := points[heads == head]) > 1:
            gaps.extend(KDTree(shelf).query(shelf[:: len(shelf) // 200 + 1], k=[2])[0].ravel())
    order = np.argsort(heads, kind="stable")
    ordered = [labels[int(index)] for index in order]
    # Categories lie 1.41 apart, and no radius may reach from one to the next.
    one_hot = np.isin(points, (0, 1)).all(0).any()
    # Distances crowd together as dimensions are added, so the ratio is that of equal volumes.
    dimensions = float((relevance**2).sum() ** 2 / (relevance**4).sum())
    radius = max(SMALLEST_RADIUS, 2 * float(np.quantile(gaps or [0], 0.95)))
    return Memory(
        points=np.ascontiguousarray(points[order]),
        blocked=labels.blocked[order],
        shelves=np.searchsorted(heads[order], np.arange(outputs + 1)),
        ids=[label.id for label in ordered],
        reasons=[label.reason for label in ordered],
        replacements=[to_plain(label.replacement) for label in ordered],
        suspects=suspects,
        radius=min(radius, 1.4) if one_hot else radius,
        grain=float(np.quantile(gaps or [0], GRAIN_QUANTILE)) if np.mean(np.array(gaps or [0]) < SAME) < LATTICE_REPEATS else 0.0,
        ratio=PLANE_RATIO ** min(1, 2 / dimensions),
    )


def _held_out_risks(
    logits: np.ndarray, points: np.ndarray, blocked: np.ndarray, heads: np.ndarray, folds: np.ndarray, memory: Memory
) -> np.ndarray:
    risks = np.empty(len(logits))
    for head, fold in set(zip(heads.tolist(), folds.tolist(), strict=True)):
        others = (heads == head) & (folds != fold)
        known, answers = np.ascontiguousarray(points[others]), blocked[others]
        for index in np.flatnonzero((heads == head) & (folds == fold)):
            around = survey(known, answers, known[:0], np.ascontiguousarray(points[index]))
            risks[index] = weigh([float(logits[index])], False, memory, around).risk
    return risks
