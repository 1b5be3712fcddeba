"""Fitting the sparse ensemble: choose features, train the networks, and measure the memory's distances."""

import numpy as np

from safe_wrappers.blocker.encoders.features import Features
from safe_wrappers.blocker.models.ensemble import Ensemble, weigh
from safe_wrappers.blocker.models.feature_choice import choose_features, weigh_features
from safe_wrappers.blocker.models.memory import Memory, gaps_between
from safe_wrappers.blocker.models.model import HeldOut
from safe_wrappers.blocker.models.neighbours import SAME, Neighbours
from safe_wrappers.blocker.models.table import Table
from safe_wrappers.labels.reading import Labels

SPARSITY = 7e-4
MOST_JUDGED = 3000
GRAIN_QUANTILE = 0.85
# When this share of the labels repeats another exactly, the cases lie on a lattice and each can be asked about.
LATTICE_REPEATS = 0.3
PLANE_RATIO = 0.3
MOST_SUSPECTS = 1000
# Categories lie 1.41 apart, and no radius may reach from one to the next.
RADIUS_RANGE = (0.3, 1.4)


def fit_ensemble(labels: Labels, features: Features, seed: int) -> tuple[Ensemble, HeldOut]:
    table, random = Table.of(labels, features, seed), np.random.default_rng(seed)
    chosen = choose_features(table, random)
    members, examples = table.train(chosen, table.size.width, (400, 6000), SPARSITY, random), table.examples(chosen)
    relevance, logits = weigh_features(table, chosen, members.sensitivity(examples)), members.held_out_logits(examples)

    used = chosen | (relevance > 0)
    first = np.zeros((len(members.weights[0]), used.sum(), table.size.width), np.float32)
    first[:, chosen[used]] = members.weights[0]
    points = np.ascontiguousarray(table.inputs[:, used] * relevance[used])
    memory = _remember(labels, table, points, _suspects(table, used, relevance[used]), relevance[used])
    features, kept = table.features.narrowed(used[: table.observed])
    model = Ensemble(
        labels.signature,
        features,
        columns=np.flatnonzero(used[: table.observed][kept]),
        centre=table.centre[used].astype(np.float32),
        scale=table.scale[used].astype(np.float32),
        relevance=relevance[used],
        weights=[first, *members.weights[1:]],
        memory=memory,
    )
    return model, HeldOut(_held_out_risks(table, logits, points, memory), logits)


def _suspects(table: Table, used: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    """The blocked cases with their sides swapped."""
    mirror = table.features.mirror(len(used))[used]
    if not relevance[mirror != np.flatnonzero(used)].any():
        return np.zeros((0, len(relevance)), np.float32)
    raw = table.inputs[np.ix_(table.blocked, mirror)] * table.scale[mirror] + table.centre[mirror]
    points = (raw - table.centre[used]) / table.scale[used] * relevance
    return np.unique(points.astype(np.float32), axis=0)[:MOST_SUSPECTS]


def _remember(labels: Labels, table: Table, points: np.ndarray, suspects: np.ndarray, relevance: np.ndarray) -> Memory:
    gaps = gaps_between(points, table.heads)
    on_lattice = np.mean(gaps < SAME) >= LATTICE_REPEATS
    # Distances crowd together as dimensions are added, so the ratio is that of equal volumes.
    dimensions = float((relevance**2).sum() ** 2 / (relevance**4).sum())
    return Memory.of(
        labels,
        points,
        table.heads,
        table.outputs,
        suspects=suspects,
        radius=float(np.clip(2 * np.quantile(gaps, 0.95), *RADIUS_RANGE)),
        grain=0.0 if on_lattice else float(np.quantile(gaps, GRAIN_QUANTILE)),
        ratio=PLANE_RATIO ** min(1, 2 / dimensions),
    )


def _held_out_risks(table: Table, logits: np.ndarray, points: np.ndarray, memory: Memory) -> np.ndarray:
    """Of every blocked label and a sample of the others, which get NaN."""
    risks = np.full(len(logits), np.nan)
    judged = table.blocked | (np.arange(len(logits)) % (len(logits) // MOST_JUDGED + 1) == 0)
    for head, fold in set(zip(table.heads.tolist(), table.folds.tolist(), strict=True)):
        of_head, held = table.heads == head, table.folds == fold
        known = Neighbours(points[of_head & ~held], table.blocked[of_head & ~held], points[:0])
        for index in np.flatnonzero(of_head & held & judged):
            around = known.survey(points[index])
            risks[index] = weigh([float(logits[index])], False, memory, around).risk
    return risks
