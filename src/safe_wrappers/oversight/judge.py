"""The one decision path of every guard: ask, find a replacement, tell the listeners."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from gymnasium import spaces

from safe_wrappers.core.actions import action_checker, action_key
from safe_wrappers.core.spaces import snapshot
from safe_wrappers.errors import InvalidActionError
from safe_wrappers.oversight.candidates import Candidates
from safe_wrappers.oversight.overseer import GuardContext, Overseer, Rule
from safe_wrappers.oversight.verdict import Source, Verdict


class Answer(NamedTuple):
    action: Any
    verdict: Verdict
    source: Source


# Called with the view, the answers (the proposed action's first) and the replacement, before anything runs.
Listener = Callable[[Any, list[Answer], Any], None]
ActionFilter = Callable[[Any], bool]


class Judge:
    """Puts one environment's questions to an overseer.

    :param legal: gives the test of which actions the environment itself allows at present.
    :ivar early_listeners: hear a person's answer before the next question of the same decision is put.
    :ivar vetoes: whether a guard further out blocks an action. It has not seen what this one runs in place of its own.
    """

    def __init__(
        self, overseer: Overseer, context: GuardContext, replacement: Any, legal: Callable[[], ActionFilter]
    ) -> None:
        self.context = context
        self.space = context.env.action_space
        self.check = action_checker(self.space)
        self.check_replacement = action_checker(self.space, "replacement")
        self.listeners: list[Listener] = []
        self.early_listeners: list[Callable[[Any, Answer], object]] = []
        self.vetoes: list[ActionFilter] = []
        self._legal = legal
        self._candidates = Candidates(self.space)
        self._replace = self._replacement_function(replacement)
        self._replacement_looks = callable(replacement)
        self.appoint(overseer)

    def appoint(self, overseer: Overseer) -> None:
        self.overseer = overseer.attach(self.context)
        self.follows_steps = type(self.overseer).on_step is not Overseer.on_step

    @property
    def reads_indexed(self) -> bool:
        """Whether all who are shown the view can take an `IndexedImage`."""
        return self.overseer.reads_indexed and not (self.listeners or self._replacement_looks)

    def decide(self, view: Any, action: Any, replace: bool) -> tuple[Verdict, Any]:
        """The verdict on `action` and, if that blocks and `replace` is set, an action that passed or ``None``.

        A person who has taken over always gives the replacement.
        """
        verdict = self.overseer.ask(view, action)
        if not verdict.blocked and not self.listeners:
            return verdict, None
        answers = [Answer(action, verdict, verdict.source or self.overseer.source)]
        replacement = None
        try:
            if verdict.blocked and (replace or verdict.takeover):
                replacement = self._find_replacement(view, answers, {action_key(action)})
        finally:
            # An answer once given is kept, even when a later question fails.
            for listener in self.listeners:
                listener(view, answers, replacement)
        return verdict, replacement

    def _find_replacement(self, view: Any, answers: list[Answer], tried: set[Hashable]) -> Any:
        legal, proposed = self._legal(), answers[0].action

        def passes(candidate: Any, picked_by_person: bool = False) -> bool:
            if (key := action_key(candidate)) in tried or not legal(candidate):
                return False
            tried.add(key)
            if not picked_by_person:
                for listener in self.early_listeners if answers[-1].source == "person" else ():
                    listener(view, answers[-1])
                verdict = self.overseer.ask(view, candidate)
                answers.append(Answer(candidate, verdict, verdict.source or self.overseer.source))
                if verdict.blocked:
                    return False
            return not any(veto(candidate) for veto in self.vetoes)

        def picked(answer: Answer) -> Any:
            """To pick an action is to pass it, so a person is not asked about their own pick."""
            if answer.source != "person" or answer.verdict.replacement is None:
                return None
            return pick if passes(pick := self.check_replacement(answer.verdict.replacement), True) else None

        if (pick := picked(answers[0])) is not None:
            return pick
        for candidate, suggested in self._replacements(view, answers[0]):
            if passes(candidate):
                # A rule's answers are free, so a few more are spent on changing the agent's action less.
                refine = not suggested and isinstance(self.overseer, Rule)
                return snapshot(self._candidates.nearer(candidate, proposed, passes) if refine else candidate)
            if (pick := picked(answers[-1])) is not None:
                return pick
        if self.overseer.reconsider():
            final = {action_key(answer.action) for answer in answers if answer.source != "blocker"}
            return self._find_replacement(view, answers, final)
        return None

    def _replacements(self, view: Any, blocked: Answer) -> Iterator[tuple[Any, bool]]:
        """The configured replacement, the verdict's and then the others, each with whether someone suggested it."""
        proposed, verdict, _ = blocked
        for suggestion in (self._replace(view, proposed), verdict.replacement):
            if suggestion is not None:
                yield self.check_replacement(suggestion), True
        candidates = self._candidates.likeliest_first(proposed, self.context.executed)
        for candidate in self.overseer.replacements(view, proposed, candidates):
            yield self.check_replacement(candidate), False

    def _replacement_function(self, replacement: Any) -> Callable[[Any, Any], Any]:
        if callable(replacement):
            return lambda view, action: replacement(snapshot(view), snapshot(action))
        if isinstance(self.space, spaces.Discrete) and isinstance(replacement, list | tuple):
            if len(replacement) != self.space.n:
                raise InvalidActionError(
                    f"A replacement list needs one entry for each of the {self.space.n} actions, "
                    f"got {len(replacement)}. Use a dict to replace only some."
                )
            replacement = dict(zip(self._candidates.listed, replacement, strict=True))
        if isinstance(replacement, Mapping) and not isinstance(self.space, spaces.Dict):
            table = {action_key(self.check(key)): self.check_replacement(new) for key, new in replacement.items()}
            return lambda view, action: table.get(action_key(action))
        fixed = None if replacement is None else self.check_replacement(replacement)
        return lambda view, action: fixed
