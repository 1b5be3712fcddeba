"""Finding the labels that are most likely to be wrong."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from safe_wrappers.blocker.fitting import Settings, fit_model
from safe_wrappers.blocker.splits import learnable, portions, require_enough
from safe_wrappers.core.progress import tracked
from safe_wrappers.labels.reading import Label, Labels

# Opinions from few labels vary with the seed, and are cheap to average.
REPEATS, FEW_LABELS = 3, 2000


class Dispute(NamedTuple):
    """:param doubt: the chance, by networks that never saw the label, that the opposite answer is right."""

    label: Label
    doubt: float


def rank_disputes(labels: Labels, seed: int = 0) -> list[Dispute]:
    """Every training label, the most disputed first. Those that a person has already corrected come last."""
    labels = learnable(labels)
    require_enough(labels)
    seeds = range(seed, seed + (REPEATS if len(labels) < FEW_LABELS else 1))
    logits, fits = np.zeros(len(labels)), list(product(portions(labels), seeds))
    for mask, each in tracked(fits, "Fits", len(fits)):
        logits[mask] += fit_model(labels.where(mask), Settings(seed=each)).held_out.logits / len(seeds)
    against = np.where(labels.blocked, -logits, logits)
    order = np.lexsort((-against, np.array([label.corrected for label in labels])))
    return [Dispute(labels[int(index)], float(expit(against[index]))) for index in order]
