"""The interface of overseers that need more than ``(observation, action)``."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from safe_wrappers.core.signature import Signature
from safe_wrappers.core.spaces import snapshot
from safe_wrappers.oversight.verdict import ALLOW, Source, Verdict, as_verdict


class GuardContext:
    """Where an overseer works: the environment beneath its guard, and how far play has come.

    :param signature: the environment's, or a function that gives it when it is first needed.
    :ivar observation: the environment's own latest one, whatever the overseer is shown.
    :ivar executed: the last action that ran.
    :ivar own_view: gives what the overseer will be shown next, where that is the guard's copy and so cannot change.
    """

    def __init__(self, env: gym.Env[Any, Any], signature: Signature | Callable[[], Signature]) -> None:
        self.env = env
        self._signature = signature
        self.episode, self.step = -1, 0
        self.observation: Any = None
        self.executed: Any = None
        self.own_view: Callable[[], Any] | None = None

    @property
    def signature(self) -> Signature:
        if callable(self._signature):
            self._signature = self._signature()
        return self._signature

    @signature.setter
    def signature(self, signature: Signature) -> None:
        self._signature = signature

    @property
    def moment(self) -> tuple[int, int]:
        return self.episode, self.step


class Transition(NamedTuple):
    """A step that really ran beneath a guard.

    :param view: what the overseer judged `action` on; `next_view` is what it sees now.
    :param reward: the environment's own, before any penalty.
    :param observation: the environment's own before the step, which is `view` unless the guard has another.
    """

    view: Any
    action: Any
    reward: float
    next_view: Any
    terminated: bool
    truncated: bool
    info: dict[str, Any]
    observation: Any = None
    next_observation: Any = None


class Briefing(NamedTuple):
    """What a person is told beside a question.

    :param why: why the Blocker does not decide this itself.
    :param labels: how many labels there are so far.
    :param log: reads those labels, by id.
    :param hand_over: how far the hand-over has come.
    """

    why: str
    labels: int
    blocker: Any
    log: Callable[[], Mapping[str, Any]]
    hand_over: Any = None


class Overseer:
    """The base class of overseers that keep state, rank actions or follow what each step led to.

    A plain function needs no base class.

    >>> import gymnasium as gym, safe_wrappers as sw
    >>> class NoRepeats(sw.Overseer):
    ...     last = None
    ...     def __call__(self, observation, action):
    ...         return action == self.last
    ...     def on_step(self, transition):
    ...         self.last = transition.action
    >>> env = sw.BlockActions(gym.make("CartPole-v1"), NoRepeats())
    >>> _ = env.reset(seed=0)
    >>> [env.step(1)[-1]["executed_action"] for _ in range(3)]
    [1, 0, 1]
    """

    source: Source = "rule"
    # False once a person has handed over for good.
    present = True
    # True while a person has taken over, and must be asked about every step.
    driving = False
    # One that never edits the observation is spared a copy of it for each question.
    reads_only = False
    # One that takes an `IndexedImage` in place of an emulator's RGB frame spares the making of that.
    reads_indexed = False
    # True spares it `on_step` for the steps that had no catastrophe.
    hears_only_costs = False

    def __call__(self, observation: Any, action: Any) -> bool | Verdict:
        raise NotImplementedError

    def ask(self, observation: Any, action: Any) -> Verdict:
        """Put a question in such a way that no edit of its arguments outlasts it, and check the answer."""
        try:
            seen = observation if self.reads_only else snapshot(observation)
            answer = self(seen, action if type(action) is int else snapshot(action))
        except Exception as error:
            error.add_note(f"Raised while the overseer judged the action {action!r}. Nothing was executed.")
            raise
        return ALLOW if answer is False else as_verdict(answer)

    def attach(self, context: GuardContext) -> "Overseer":
        """The overseer for one environment. One that keeps state returns a new object, so it can be shared."""
        return self

    def risks(self, observation: Any, actions: Sequence[Any]) -> np.ndarray | None:
        """The risk of each action, from overseers that can tell without costing a label."""
        return None

    def replacements(self, observation: Any, proposed: Any, candidates: Sequence[Any]) -> Iterable[Any]:
        """The actions to ask about in place of the blocked `proposed`, best first.

        `candidates` come likeliest first. An overseer may reorder them, drop some or offer its own; the guard still
        asks about each before it runs, and reports a dead end when they run out.
        """
        risks = self.risks(observation if self.reads_only else snapshot(observation), candidates)
        return candidates if risks is None else [candidates[index] for index in np.argsort(risks, kind="stable")]

    def on_step(self, transition: Transition) -> None:
        """Hear what a step led to. The context has already moved on to the next step."""

    def on_dead_end(self, observation: Any) -> None:
        """Hear that no action was passed in this state, so that the episode ends."""

    def reconsider(self) -> bool:
        """Every action was blocked. True if a better judge will now answer in place of the Blocker."""
        return False

    def brief(self, briefing: Briefing) -> None:
        """Hear why `ImitateOverseer` asks the next question. Only a person has use for it."""

    def witness(self, observation: Any, action: Any, blocked: bool, briefing: Callable[[], Briefing]) -> None:
        """Hear what the Blocker has decided alone. Only a person has use for it."""

    def notify(self, status: str) -> None:
        """Hear what is going on between questions. Only a person has use for it."""

    def close(self) -> None:
        """Release what `attach` took."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Gymnasium deep-copies constructor arguments whenever `env.spec` is read.
        return self


class Rule(Overseer):
    """A user's callable, which `env.spec` refers to and never copies."""

    def __init__(self, function: Callable[..., Any], reads_only: bool = False) -> None:
        self.function, self.reads_only = function, reads_only

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rule) and other.function == self.function

    def __hash__(self) -> int:
        return hash(self.function)
