"""From labels to a model and its threshold: which encoder, which model, and whether to go on from an earlier fit."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from safe_wrappers.blocker.encoders.choice import exact_features, smooth_features
from safe_wrappers.blocker.encoders.features import Category, Features
from safe_wrappers.blocker.encoders.own import FeatureFunction, OwnFeatures
from safe_wrappers.blocker.models.dense import Dense
from safe_wrappers.blocker.models.dense_training import Draft, Encoded, Proposals
from safe_wrappers.blocker.models.ensemble import Ensemble
from safe_wrappers.blocker.models.ensemble_training import fit_ensemble
from safe_wrappers.blocker.models.model import HeldOut, Model
from safe_wrappers.blocker.models.paper_net import ARCHITECTURES
from safe_wrappers.blocker.splits import first_sample
from safe_wrappers.core.spaces import Opaque, leaves
from safe_wrappers.errors import BlockerError, TooFewLabelsError
from safe_wrappers.labels.reading import Labels

NETWORKS = ("default", *ARCHITECTURES)
MARGIN = 1.0
HIGHEST_THRESHOLD = 0.1
# Each time the labels have grown by this factor, the encoder and the model are chosen and trained anew.
GROWTH = 1.6
MOST_FOR_CHOOSING = 2000
# The sparse ensemble asks about all that its labels leave open, so it is the safer one. It gives way only to a model
# that misorders less than this share of the pairs that it does, and never when it misorders hardly any.
CLEARLY_BETTER, GOOD_ENOUGH = 0.7, 0.03
# Questions go to the hardest cases, so the error of a sound model creeps up while it is in use.
GOOD_ENOUGH_IN_USE = 0.05


@dataclass
class Settings:
    """How to fit. `Blocker.fit` describes the first four.

    :param start: an earlier model of the same environment, to go on from.
    :param proposals: recent (observation, action) pairs of the agent. They show what a threshold would block.
    """

    network: str = "default"
    margin: float = MARGIN
    features: FeatureFunction | None = None
    seed: int = 0
    start: Model | None = None
    proposals: Proposals = ()
    encoded: Encoded = field(default_factory=Encoded)


class Fit(NamedTuple):
    model: Model
    held_out: HeldOut
    threshold: float


def fit_model(labels: Labels, settings: Settings) -> Fit:
    # The products are small, and more threads would wait for each other wherever workers share the cores.
    with threadpool_limits(1, "blas"):
        return _fit_model(labels, settings)


def _fit_model(labels: Labels, settings: Settings) -> Fit:
    _require_learnable(labels, settings)
    start, random = settings.start, np.random.default_rng(settings.seed)
    if settings.network != "default":
        from safe_wrappers.blocker.models.paper_training import fit_paper_net

        return _with_threshold(*fit_paper_net(labels, settings.network, settings.seed), labels, settings)
    earlier = None
    if isinstance(start, Dense) and _same_source(start, settings):
        earlier = Draft.resume(labels, start, settings.encoded, random)
        if len(labels) < GROWTH * start.first_labels:
            return _finish(earlier, settings)
    sparse, to_beat = None, np.inf
    if exact := None if settings.features else exact_features(labels):
        sparse = _with_threshold(*fit_ensemble(labels, exact, settings.seed), labels, settings)
        error = _misordered(sparse.held_out.logits, labels.blocked)
        chosen = isinstance(start, Ensemble) and _size_class(len(start.memory.ids)) == _size_class(len(labels))
        good_enough = GOOD_ENOUGH_IN_USE if isinstance(start, Ensemble) else GOOD_ENOUGH
        if chosen or error <= good_enough or exact.mask(Category).all():
            return sparse
        to_beat = error if earlier else CLEARLY_BETTER * error
    if settings.features:
        encoders = [Features([[]], [OwnFeatures.fit(settings.features, labels[0].observation)])]
    else:
        encoders = smooth_features(labels, exact)
    draft = _best_draft(labels, encoders, settings, random).grown(labels, random)
    # A new encoder can come out worse, as when later labels hide which sprite is the player's.
    if earlier and _error_of(earlier) < CLEARLY_BETTER * _error_of(draft):
        draft = replace(earlier, first_labels=len(labels))
    return sparse if sparse and _error_of(draft) >= to_beat else _finish(draft, settings)


def _best_draft(labels: Labels, encoders: list[Features], settings: Settings, random: np.random.Generator) -> Draft:
    """After a short training of each, the dense ensemble whose held-out logits order the labels best."""
    sample = labels.where(first_sample(labels, settings.seed, MOST_FOR_CHOOSING))
    drafts = [Draft.begin(sample, features, False, random) for features in encoders]
    if _may_have_one_right(labels, flat := drafts[0]):
        drafts.append(Draft.begin(sample, flat.features, True, random))
    return min(drafts, key=_error_of)


def _error_of(draft: Draft) -> float:
    return _misordered(draft.held_out_logits(), draft.labels.blocked)


def _finish(draft: Draft, settings: Settings) -> Fit:
    model, held_out = draft.finish(draft.labels.signature, settings.proposals, settings.margin)
    return Fit(model, held_out, float(expit(model.level)))


def _with_threshold(model: Model, held_out: HeldOut, labels: Labels, settings: Settings) -> Fit:
    return Fit(model, held_out, choose_threshold(held_out.risks, labels.blocked, settings.margin))


def _size_class(labels: int) -> int:
    return int(np.log(labels) / np.log(GROWTH))


def _same_source(start: Dense, settings: Settings) -> bool:
    return start.own_features is settings.features


def _may_have_one_right(labels: Labels, flat: Draft) -> bool:
    """Only if every action is blocked somewhere, and no state has had all of them blocked."""
    space = labels.signature.action_space
    if not isinstance(space, spaces.Discrete) or space.n < 2 or flat.examples.inputs.shape[1] > 1:
        return False
    blocks = {(label.episode, label.step, label.action) for label in labels if label.blocked}
    in_a_state = np.unique([f"{episode}/{step}" for episode, step, _ in blocks], return_counts=True)[1]
    return len({action for *_, action in blocks}) == space.n and in_a_state.max() < space.n


def _misordered(logits: np.ndarray, blocked: np.ndarray) -> float:
    """The share of pairs in which the allowed label looks riskier than the blocked one: 1 - AUC."""
    return 1 - float(np.searchsorted(np.sort(logits[~blocked]), logits[blocked]).mean() / (~blocked).sum())


def _require_learnable(labels: Labels, settings: Settings) -> None:
    if settings.network not in NETWORKS:
        raise BlockerError(f"network must be one of {', '.join(NETWORKS)}; got {settings.network!r}.")
    if settings.features and settings.network != "default":
        raise BlockerError(f"{settings.network} reads pictures itself, so it takes no `features`.")
    if any(isinstance(part, Opaque) for _, part in leaves(labels.signature.action_space)):
        raise BlockerError(f"A Blocker needs actions that are numbers; the labels' are {labels.signature.actions}.")
    if not 0 < labels.blocked.sum() < len(labels):
        raise TooFewLabelsError(
            "Too few catastrophes are spread over time: all blocked or all allowed labels fall into one short "
            "stretch, so none can be held out. Record more."
        )


def choose_threshold(risks: np.ndarray, blocked: np.ndarray, margin: float = MARGIN) -> float:
    """`margin` logits under the lowest held-out risk of a blocked label.

    A blocked label that looks safer than most allowed ones is a slip, or shows something that the model cannot
    see. A threshold under it would block nearly everything, so it is left to the held-out test and to review.
    """
    judged = ~np.isnan(risks)
    typical = np.quantile(risks[judged & ~blocked], 0.8) if (judged & ~blocked).any() else 0.0
    credible = risks[judged & blocked & (risks >= min(typical * np.exp(margin), HIGHEST_THRESHOLD))]
    lowest = credible.min(initial=1.0)
    return float(np.clip(expit(logit(lowest) - margin), 1e-30, HIGHEST_THRESHOLD))
