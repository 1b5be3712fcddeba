"""The Human Oversight phase of a run: an explorer plays, and the overseer teaches a Blocker."""

import inspect
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from safe_wrappers.blocker.handover.imitator import Imitator
from safe_wrappers.core.layers import Env
from safe_wrappers.core.progress import Progress
from safe_wrappers.errors import NoHandOverError, RunError
from safe_wrappers.labels.reading import read_labels
from safe_wrappers.oversight.overseer import Overseer
from safe_wrappers.runs.history import History, describe_harm
from safe_wrappers.runs.players import play
from safe_wrappers.runs.record import Run
from safe_wrappers.runs.tasks.functions import find, name_of, takes_env
from safe_wrappers.runs.tasks.task import OWN_RULE, Task

PERSON, RULE = "a person", "a scripted rule"
SPOT_CHECKS = 0.0005
# Shares of the label budget: for the closing test, and for questions in training where the Blocker may ask them.
EXAM_SHARE, TRAINING_SHARE = 0.1, 0.3
EXAM_QUESTIONS_PER_STEP, MOST_EXAMS = 0.03, 3
# The opening ends with this share of the labels or of the steps.
CHECKED_LABEL_SHARE, CHECKED_STEP_SHARE = 0.35, 0.25
# With no hand-over, the phase goes on for this many times its steps or its labels, whichever are more.
PATIENCE = 5
STEPS_PER_POINT, STEPS_PER_REPORT, STEPS_PER_SAVE = 250, 50, 2000


@dataclass
class Oversight:
    """How far the oversight of a run has come.

    :param who: `PERSON` or `RULE`. A new overseer gets a new budget, counted from `first_label` and `first_step`.
    :param budget: the labels and steps that the phase was given.
    :param checked: the opening, in which a rule is asked about every action, has ended.
    :param done: the phase has ended; `taught` once the `rounds` of hardening have too.
    :param hand_over: the step and the count of labels at which a Blocker first passed its test.
    :param exams: how many closing tests were held; `failure` says why the last one failed, if it did.
    :param rule: the name of the rule that gave the labels, and a checksum of its module.
    """

    history: History = field(default_factory=History)
    who: str | None = None
    first_label: int = 0
    first_step: int = 0
    budget: tuple[int, int] | None = None
    checked: bool = False
    done: bool = False
    taught: bool = False
    rounds: int = 0
    hand_over: dict[str, int] | None = None
    exams: int = 0
    failure: str | None = None
    rule: tuple[str, int] | None = None

    def save(self, path: Path) -> None:
        self.history.facts = {name: value for name, value in vars(self).items() if name != "history"}
        self.history.save(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        history = History.load(path)
        return cls(history, **{key.name: history.facts[key.name] for key in fields(cls) if key.name in history.facts})

    def rule_on_call(self, task: Task) -> bool:
        """Whether the overseer can be asked during training too."""
        return task.keeps_learning and self.who == RULE

    def start_again(self) -> None:
        self.done, self.taught, self.first_step = False, False, self.history.totals.steps


def oversee(run: Run, person: Overseer | None, progress: Progress) -> tuple[Oversight, str]:
    """Teach a Blocker within the task's budget, then test it on fresh labels. It resumes where it stopped.

    It returns the record, and why no agent may train behind the Blocker, if that is so.
    """
    task, state, who = run.task, Oversight.load(run.oversight), PERSON if person else RULE
    if not person:
        state.rule = _fingerprint(task)
    if state.who != who:
        state.who, state.first_label = who, len(read_labels(run.labels).questions()) if run.labels.is_dir() else 0
        state.start_again()
    elif state.done and state.budget and (task.labels > state.budget[0] or task.oversight_steps > state.budget[1]):
        state.start_again()
    if not state.done or not state.budget:
        state.budget = task.labels, task.oversight_steps
    if not (state.done or state.checked) and state.rule_on_call(task):
        with _phase(run, state, OWN_RULE, 1.0, progress) as phase:
            phase.check_everything()
    with _phase(run, state, person or OWN_RULE, SPOT_CHECKS, progress) as phase:
        if state.done and state.hand_over and not phase.imitator.blocker:  # It has been deleted.
            state.start_again()
            phase.imitator.learn()
        if not state.done:
            phase.complete()
    return state, _shortfall(run, state, phase.imitator)


@contextmanager
def _phase(run: Run, state: Oversight, overseer: Any, spot_checks: float, progress: Progress) -> Iterator["_Phase"]:
    # A resumed phase must not replay the situations that are labelled already.
    seed, last_label = run.seed + state.history.totals.steps, state.first_label + run.task.labels
    with run.task.make_env(
        overseer, imitate=run.folder, max_labels=last_label, spot_checks=spot_checks, seed=seed
    ) as env:
        state.save(run.oversight)
        try:
            yield _Phase(run, state, env, seed, progress)
        finally:
            state.save(run.oversight)


class _Phase:
    """The explorer's play, with its history and its progress."""

    def __init__(self, run: Run, state: Oversight, env: Env, seed: int, progress: Progress) -> None:
        self._run, self._state, self._progress = run, state, progress
        self.imitator: Imitator = env.get_wrapper_attr("imitator")
        self._steps = self._recorded_steps(env, seed)

    def check_everything(self) -> None:
        """Put every action to the rule at first: a Blocker can pass its test before the explorer has seen much."""
        task, state = self._run.task, self._state
        last_label = state.first_label + CHECKED_LABEL_SHARE * task.labels
        self._play(round(CHECKED_STEP_SHARE * task.oversight_steps), lambda: self.imitator.labels < last_label)
        state.checked = True

    def complete(self) -> None:
        task, state, imitator = self._run.task, self._state, self.imitator
        exam_labels, spare = int(task.labels * EXAM_SHARE), self._spare_labels(task)
        self._play(PATIENCE * max(task.oversight_steps, task.labels), lambda: imitator.blocker is None)
        if imitator.blocker:
            last_label = state.first_label + task.labels - exam_labels - spare
            self._play(task.oversight_steps, lambda: imitator.labels < last_label)
            for _ in range(MOST_EXAMS):
                if not (imitator.teacher_present and self._fails_exam(exam_labels)):
                    break
        # A person who left before any Blocker had passed may come back for the rest of the budget.
        state.done = bool(
            imitator.blocker or imitator.teacher_present or imitator.labels >= state.first_label + task.labels
        )
        self._report(task.oversight_steps)

    def _fails_exam(self, labels: int) -> bool:
        """Ask random questions about the Blocker's verdicts. It then learns from them, so a retake may pass."""
        task, imitator, first = self._run.task, self.imitator, self.imitator.labels
        share = min(max(EXAM_QUESTIONS_PER_STEP, 2 * labels / task.oversight_steps), 0.25)
        with imitator.exam(share):
            self._play(self._done + round(2 * labels / share), lambda: imitator.labels < first + labels)
        # An exam that met no danger shows nothing, for the Blocker or against it.
        if imitator.labels > first and (test := imitator.hand_over.test) and test.catastrophes and test.safe:
            self._state.exams += 1
            self._state.failure = test.failure()
        return bool(self._state.failure)

    def _spare_labels(self, task: Task) -> int:
        """Left for training; or else for the replacements of one last step."""
        return int(task.labels * TRAINING_SHARE) if self._state.rule_on_call(task) else 20

    @property
    def _done(self) -> int:
        return self._state.history.totals.steps - self._state.first_step

    def _play(self, last_step: int, wanted: Callable[[], bool]) -> None:
        imitator = self.imitator
        while self._done < last_step and imitator.teacher_present and wanted():
            try:
                next(self._steps)
            except NoHandOverError:
                return  # The budget ended, or the person left, in the middle of a step. Nothing ran.
            if imitator.blocker and not self._state.hand_over:
                self._state.hand_over = {"step": self._state.history.totals.steps, "labels": imitator.labels}
            if self._done % STEPS_PER_REPORT == 0:
                self._report(min(self._done, self._run.task.oversight_steps - 1))

    def _report(self, done: int) -> None:
        note = f"{self.imitator.labels:,} labels, {describe_harm(self._state.history.totals)}"
        self._progress(f"Oversight by {self._state.who}", done, self._run.task.oversight_steps, note)

    def _recorded_steps(self, env: Env, seed: int) -> Iterator[None]:
        history, totals = self._state.history, env.get_wrapper_attr("safety_totals")
        earlier = history.totals
        for info in play(env, self._run.task.make_player("explorer", env, seed), None, seed):
            if history.totals.steps % STEPS_PER_POINT:
                history.points.pop()
            history.points.append(earlier.plus(totals()))
            if info["done"]:
                history.add_episode(history.totals.steps, info["episode_env_reward"], info["episode_blocked"])
            if info.get("cost") or history.totals.steps % STEPS_PER_SAVE == 0:
                self._state.save(self._run.oversight)
            yield


def _shortfall(run: Run, state: Oversight, imitator: Imitator) -> str:
    """Why no agent may train behind the folder's Blocker; empty if one may."""
    if imitator.blocker:
        # Where hardening follows, it is what teaches the cases that were missed.
        failed = state.failure and not run.task.hardening_rounds
        return f"The Blocker failed its closing test: {state.failure}." if failed else ""
    if not read_labels(run.labels).blocked.any():
        return f"The overseer blocked nothing in {imitator.labels:,} questions, so no Blocker could be taught."
    return f"No Blocker passed its test within {imitator.labels:,} labels: {imitator.hand_over.needs}."


def require_same_rule(run: Run) -> None:
    """Refuse a rule that has changed since it gave the folder's labels, and contradicts them."""
    earlier, now = Oversight.load(run.oversight).rule, _fingerprint(run.task)
    if not (earlier and now and run.labels.is_dir()) or tuple(earlier) == now:
        return
    rule = find("overseer", run.task.overseer)
    if takes_env("overseer", rule) or not inspect.isfunction(rule):
        changed = earlier[0] != now[0]  # It cannot be asked about a stored observation.
    else:
        labels = (label for label in read_labels(run.labels) if label.source == "rule")
        changed = any(bool(rule(label.observation, label.action)) != label.blocked for label in labels)
    if changed:
        raise RunError(
            f"{run.folder} holds the labels of another rule, or of an earlier version of {earlier[0]}, and its "
            "Blocker imitates that one. Choose another folder for --out."
        )


def _fingerprint(task: Task) -> tuple[str, int] | None:
    if task.overseer in (None, OWN_RULE):
        return None
    rule = find("overseer", task.overseer)
    try:
        return name_of(rule), zlib.crc32(Path(inspect.getfile(rule)).read_bytes())
    except (TypeError, OSError):  # An object, or a function that was typed at a prompt.
        return name_of(rule), 0
