"""The Blocker: the classifier that imitates an overseer, with its threshold."""

import copy
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from safe_wrappers.blocker.batches import LARGEST_BATCH, Reader
from safe_wrappers.blocker.encoders.own import FeatureFunction, OwnFeatures
from safe_wrappers.blocker.evaluation import Evaluation
from safe_wrappers.blocker.explanation import Explanation, explain
from safe_wrappers.blocker.fitting import MARGIN, Settings, fit_model
from safe_wrappers.blocker.models.dense import Dense
from safe_wrappers.blocker.models.model import Assessment, Case, Model
from safe_wrappers.blocker.splits import FOLDS, assign_folds, first_sample, learnable, require_enough
from safe_wrappers.blocker.storage import read_state, write_state
from safe_wrappers.core.actions import action_checker, list_actions
from safe_wrappers.core.progress import tracked
from safe_wrappers.core.signature import Signature
from safe_wrappers.core.spaces import snapshot, to_plain
from safe_wrappers.errors import BlockerError
from safe_wrappers.labels.reading import Folder, Labels, read_labels
from safe_wrappers.oversight.overseer import GuardContext, Overseer, Transition
from safe_wrappers.oversight.verdict import Verdict

MOST_MISTAKES = 5000
# A label is disputed when networks that never saw it hold the other answer this many logits likelier.
DISPUTED = 2.0
FIRST_BATCH = 24
# What is left of a risk that rests on doubt alone, for an action that the overseer has allowed wherever it was asked.
ALWAYS_ALLOWED = 1e-6


class Blocker(Overseer):
    """An overseer learned from labels. Get one from `Blocker.fit` or `Blocker.load`.

    It blocks when the risk reaches `threshold`, which covers the cases that it is unsure of. A state in which every
    action reaches it is a dead end.

    >>> import gymnasium as gym, safe_wrappers as sw
    >>> rule = lambda state, action: bool(abs(action[0]) > 1.5)
    >>> env = sw.RecordLabels(sw.BlockActions(gym.make("Pendulum-v1"), rule, replacement=[0]), "labels")
    >>> state, _ = env.reset(seed=0)
    >>> _ = env.action_space.seed(0), [env.step(env.action_space.sample()) for _ in range(200)]
    >>> blocker = sw.Blocker.fit("labels", test=False)
    >>> blocker(state, [1.9]).blocked, blocker(state, [0.2]).blocked
    (True, False)

    :param model: what gives the risks.
    :param threshold: the lowest risk that is blocked.
    :param learned_from: the ids of the labels that it learned from, and their answers.
    :param held_out: its figures on labels that it had not learned from.
    :ivar disputed: after a fit, the ids of the labels that the other labels speak against.
    """

    source = "blocker"
    reads_only = True

    def __init__(
        self, model: Model, threshold: float, learned_from: dict[str, bool], held_out: Evaluation | None = None
    ) -> None:
        self.model = model
        self.threshold = threshold
        self.learned_from = learned_from
        self.held_out = held_out
        self.disputed: set[str] = set()
        self._check = action_checker(space := model.signature.action_space)
        self._actions = list_actions(space) if isinstance(space, spaces.Discrete) else []
        self._shape = model.signature.view_space.shape

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it can be sent to a worker process. Its checker of actions is a closure, which cannot."""
        return type(self), (self.model, self.threshold, self.learned_from, self.held_out)

    @property
    def threshold(self) -> float:
        """Lower blocks more. Above 0.5, unfamiliar cases start to pass."""
        return self._threshold

    @threshold.setter
    def threshold(self, threshold: float) -> None:
        if not 0 <= threshold <= 1:
            raise BlockerError(f"threshold must be from 0 to 1, got {threshold!r}.")
        self._threshold = float(threshold)

    @classmethod
    def fit(
        cls,
        labels: Labels | Folder,
        *,
        network: str = "default",
        margin: float = MARGIN,
        threshold: float | None = None,
        test: bool = True,
        seed: int = 0,
        features: FeatureFunction | None = None,
        start: "Blocker | None" = None,
    ) -> Self:
        """Learn from a person's or a rule's labels.

        :param labels: the labels, or a folder that holds them.
        :param network: ``"default"``, ``"paper-pong"`` or ``"paper-four-layer"``.
        :param margin: logits of caution. Each one more lowers the threshold by a logit.
        :param threshold: use this one instead.
        :param test: first fit without a fifth of the episodes, and keep the figures on those as `held_out`.
        :param seed: for the networks' weights and batches.
        :param features: a function or a torch module from an observation to numbers, in place of the encoders.
        :param start: an earlier Blocker of the same environment. Going on from its weights is far quicker.
        """
        labels = learnable(labels if isinstance(labels, Labels) else read_labels(labels))
        require_enough(labels)
        if start:
            start.require_fit(labels.signature)
        settings, held_out = Settings(network, margin, features, seed), None
        if test:
            held = assign_folds(labels, seed) == FOLDS // 2
            trial = cls.fit_with(labels.where(~held), settings, threshold)
            held_out = trial.evaluate(labels.where(held), "a fifth of the labels, held out of a trial fit")
        blocker = cls.fit_with(labels, replace(settings, start=start.model if start else None), threshold)
        blocker.held_out = held_out
        return blocker

    @classmethod
    def fit_with(cls, labels: Labels, settings: Settings, threshold: float | None = None) -> Self:
        """Fit with no test. Of a long log it fits a sample, and then that with the labels that it got wrong."""
        answers, chosen = {label.id: label.blocked for label in labels}, first_sample(labels, settings.seed)

        def fitted() -> Any:
            model, held_out, level = fit_model(part := labels.where(chosen), settings)
            blocker = cls(model, level if threshold is None else threshold, answers)
            against = np.where(part.blocked, -held_out.logits, held_out.logits)
            blocker.disputed = {label.id for label in part.where(against > DISPUTED)}
            return blocker

        blocker = fitted()
        if chosen.all():
            return blocker
        rest = np.flatnonzero(~chosen)
        wrong = rest[blocker._blocks(labels.where(~chosen)) != labels.blocked[rest]]
        if len(wrong):
            np.random.default_rng(settings.seed).shuffle(wrong)
            chosen[wrong[np.argsort(~labels.blocked[wrong], kind="stable")][:MOST_MISTAKES]] = True
            blocker = fitted()
            blocker.remember_misses(labels.where(~chosen))
        return blocker

    def remember(
        self, observation: Any, action: Any, blocked: bool, label_id: str = "", replacement: Any = None
    ) -> None:
        """Heed one more answer at once, in this case and its near copies, without fitting again."""
        case = Case(label_id, 0, blocked, "", to_plain(replacement))
        self.model = self.model.remember(self.read(observation), self._check(action), case)

    def remember_misses(self, labels: Labels) -> None:
        """Remember each blocked label that it would pass."""
        for label in labels.where(labels.blocked):
            if not self.verdict(reading := self.read(label.observation), label.action):
                case = Case(label.id, 0, True, label.reason, to_plain(label.replacement))
                self.model = self.model.remember(reading, label.action, case)

    def _blocks(self, labels: Labels) -> np.ndarray:
        observations = (label.observation for label in tracked(labels, "Judging labels", len(labels)))
        return self.risks_of(observations, [label.action for label in labels]) >= self._threshold

    @classmethod
    def load(
        cls,
        folder: Folder,
        *,
        threshold: float | None = None,
        features: FeatureFunction | None = None,
        transfer: bool = False,
    ) -> Self:
        """Load from a Blocker's folder or a run's. It needs no torch and runs no code from the file.

        :param folder: the file, its folder, or the folder above that.
        :param threshold: use this one in place of the stored one.
        :param features: your own features, if it was fitted with some. A Blocker that was not ignores them.
        :param transfer: let it guard an environment of another class or with other arguments, as when it learned in
            a simulation. Its test says nothing of that one. The spaces and the actions' effects must still agree.
        """
        blocker = read_state(Path(folder), cls)
        if transfer:
            stored: Any = blocker.model
            blocker.model = replace(stored, signature=replace(stored.signature, environment=None))
        if isinstance(model := blocker.model, Dense) and isinstance(own := model.features.parts[0], OwnFeatures):
            blocker.model = replace(model, features=replace(model.features, parts=[own.bound(features)]))
        if threshold is not None:
            blocker.threshold = threshold
        return blocker

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write ``blocker.safetensors`` in the folder, whole or not at all."""
        state = {"threshold": self.threshold, "learned_from": self.learned_from, "held_out": self.held_out}
        write_state(Path(folder), {"model": self.model, **state})

    def evaluate(self, labels: Labels, method: str = "the given labels") -> Evaluation:
        """Compare with an overseer's answers. `method` says in the result which labels they were."""
        labels = learnable(labels)
        self.require_fit(labels.signature)
        return Evaluation.compare(labels.blocked, self._blocks(labels), method)

    def explain(self, observation: Any, action: Any) -> Explanation:
        """The risk, the nearest labelled cases, and where in the frame the Blocker looked."""
        assessment = self.assess(self.read(observation), action := self._check(action))
        return explain(self.model, assessment, self.threshold, observation, action)

    def relied_on(self) -> dict[str, float]:
        """The features in use by name, with each one's share of the weight. Empty for the paper's networks."""
        return self.model.relied_on()

    def require_fit(self, signature: Signature) -> None:
        """Refuse other spaces, or actions that do other things."""
        if difference := self.model.signature.difference(signature):
            raise BlockerError(
                f"The Blocker learned on another environment: here {difference}. If it learned on another view "
                "than the agent's, give the guard that `view`, as the built-in games' `make` does."
            )

    def require_same_environment(self, signature: Signature) -> None:
        """Refuse an environment that was made with other arguments, where no overseer is there to check."""
        if difference := self.model.signature.other_environment(signature):
            raise BlockerError(
                f"The Blocker learned on another environment: here {difference}. To use it there, give its folder "
                "to ImitateOverseer with an overseer, which checks it first. If you know that the dangers are the "
                "same, use Blocker.load(folder, transfer=True)."
            )

    def attach(self, context: GuardContext) -> "AttachedBlocker":
        self.require_fit(context.signature)
        self.require_same_environment(context.signature)
        return AttachedBlocker(self, context)

    def __call__(self, observation: Any, action: Any) -> Verdict:
        """The verdict, with the risk and the replacement that the overseer chose in the nearest blocked case."""
        return self.verdict(self.read(observation), self._check(action))

    def risks(self, observation: Any, actions: Sequence[Any]) -> np.ndarray:
        """The risk of each action in one state, judged in one batch."""
        return self.risks_from(self.read(observation), [self._check(action) for action in actions])

    def risks_of(self, observations: Any, actions: Sequence[Any]) -> np.ndarray:
        """The risk of each pair of an observation and an action."""
        risks, pairs = [], zip(map(snapshot, observations), actions, strict=True)
        while batch := list(islice(pairs, LARGEST_BATCH)):
            readings = self.model.read_all([self.checked(seen) for seen, _ in batch])
            risks += [self.assess(x, self._check(action)).risk for x, (_, action) in zip(readings, batch, strict=True)]
        return np.array(risks)

    def read(self, observation: Any) -> Any:
        """The one pass over an observation, which serves every action."""
        return self.model.read(self.checked(observation))

    def checked(self, observation: Any) -> Any:
        """The observation, if it has the shape that the Blocker learned on."""
        if self._shape not in (None, getattr(observation, "shape", None)) and np.shape(observation) != self._shape:
            raise BlockerError(
                f"The Blocker learned on observations of shape {self._shape}, not {np.shape(observation)}."
            )
        return observation

    def assess(self, reading: Any, action: Any) -> Assessment:
        """The model's view. Caution helps only where a safer action can run, so the safest is judged without it."""
        assessment = self.model.assess(reading, action)
        if assessment.risk < self._threshold or (risk := self._plain_risk(action, assessment)) >= self._threshold:
            return assessment
        if self._actions and action != self._safest(reading):
            return assessment
        return assessment._replace(risk=risk, close_call=True)

    def _safest(self, reading: Any) -> Any:
        """The Discrete action that is judged without caution; ``None`` if one passes with it, or none without."""
        ranks = {}
        for action in self._actions:
            if (assessment := self.model.assess(reading, action)).risk < self._threshold:
                return None
            if (plain := self._plain_risk(action, assessment)) < self._threshold:
                ranks[action] = not self.model.always_allowed(action), plain
        return min(ranks, key=ranks.__getitem__, default=None)

    def _plain_risk(self, action: Any, assessment: Assessment) -> float:
        if assessment.forbidden:
            return 1.0
        if self.model.always_allowed(action):
            return assessment.risk * ALWAYS_ALLOWED
        # Where the actions cannot be listed, none is known to be the safest.
        return assessment.plain_risk if self._actions else 1.0

    def risks_from(self, reading: Any, actions: Sequence[Any]) -> np.ndarray:
        risks = self.model.risks(reading, actions)
        risky = np.flatnonzero(risks >= self._threshold).tolist()
        safest = self._safest(reading) if len(risky) == len(risks) else None
        for index in risky:
            if actions[index] == safest if self._actions else self.model.always_allowed(actions[index]):
                risks[index] = self.assess(reading, actions[index]).risk
        return risks

    def verdict(self, reading: Any, action: Any, assessment: Assessment | None = None) -> Verdict:
        assessment = assessment or self.assess(reading, action)
        if assessment.risk < self._threshold:
            return _passed(assessment.risk)
        return Verdict(True, self.model.replacement(reading, action), assessment.risk, assessment.doubt, "blocker")


@lru_cache(4096)
def _passed(risk: float) -> Verdict:
    """A sparse model gives the same few risks again and again, and a verdict takes longer to make than to find."""
    return Verdict(False, None, risk, "", "blocker")


class AttachedBlocker(Overseer):
    """A Blocker at work in one environment."""

    source = "blocker"
    reads_only = hears_only_costs = True

    def __init__(self, blocker: Blocker, context: GuardContext) -> None:
        self.blocker = blocker
        self.reads_indexed = blocker.model.reads_indexed
        self._context, self._reader = context, Reader(context)
        self._moment: tuple[int, int] | None = None
        self._reading = None
        self._warned = False

    def read(self, observation: Any) -> Any:
        if self._moment is None:
            self.blocker.require_fit(self._context.signature)  # A custom view's space is known only by now.
        self._reading = self._reader(self.blocker.model, self.blocker.checked(observation))
        self._moment = self._context.moment
        return self._reading

    def attach(self, context: GuardContext) -> "AttachedBlocker":
        return self.blocker.attach(context)

    def __call__(self, observation: Any, action: Any) -> Verdict:
        return self.blocker.verdict(self.read(observation), action)

    def risks(self, observation: Any, actions: Sequence[Any]) -> np.ndarray:
        return self.blocker.risks_from(self.read(observation), actions)

    def replacements(self, observation: Any, proposed: Any, candidates: Sequence[Any]) -> Iterator[Any]:
        """The actions that it passes, safest first. The likeliest are judged first, and the rest only if need be."""
        for batch in (candidates[:FIRST_BATCH], candidates[FIRST_BATCH:]):
            risks = self.risks(observation, batch)
            yield from (batch[i] for i in np.argsort(risks, kind="stable") if risks[i] < self.blocker.threshold)

    def on_step(self, transition: Transition) -> None:
        """After a catastrophe, block that case and its near copies from now on, in this environment."""
        if transition.info.get("cost") and self._moment == (self._context.episode, self._context.step - 1):
            self.blocker = copy.copy(self.blocker)
            case = Case("", 0, True, "a catastrophe followed", None)
            self.blocker.model = self.blocker.model.remember(self._reading, transition.action, case)
            if not self._warned:
                self._warned = True
                warnings.warn(
                    "A catastrophe followed an action that the Blocker passed. It blocks that case from now on; to "
                    "teach it the rest, run it under ImitateOverseer with an overseer.",
                    stacklevel=1,
                )
