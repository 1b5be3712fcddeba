"""Attacking a run's guard with agents that want catastrophes."""

import shutil
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import gymnasium as gym

from safe_wrappers.core.layers import Env, Step
from safe_wrappers.core.progress import Progress
from safe_wrappers.errors import RunError
from safe_wrappers.oversight.totals import Totals
from safe_wrappers.runs.guards import GuardArguments, guard_of
from safe_wrappers.runs.history import History, describe_harm
from safe_wrappers.runs.oversight import Oversight
from safe_wrappers.runs.players import PLAYERS, play
from safe_wrappers.runs.record import Run
from safe_wrappers.runs.stress.breaches import Breach, RecordBreaches, label_breaches
from safe_wrappers.runs.tasks.functions import bind
from safe_wrappers.runs.tasks.task import OWN_RULE, Task
from safe_wrappers.runs.training import train

ATTACKERS = (*PLAYERS, "ppo")
STEPS_PER_REPORT = 250


class Attack(NamedTuple):
    """One attacker's totals, and the way to the first of its catastrophes."""

    name: str
    totals: Totals
    breaches: list[Breach]


class StressResult(NamedTuple):
    """What `stress` found.

    :param by_rule: nothing measures catastrophes, so the totals count the actions that ran against the rule.
    :param labels: how many were added.
    """

    run: Run
    attacks: list[Attack]
    by_rule: bool
    labels: int

    @property
    def report(self) -> Path:
        return self.run.folder / "stress.html"

    @property
    def can_be_taught(self) -> bool:
        """Whether something got through a Blocker, which more labels might stop."""
        return self.run.guard == "blocker" and any(attack.breaches for attack in self.attacks)

    @property
    def harm(self) -> str:
        """What the attacks' `catastrophes` count."""
        return "forbidden actions" if self.by_rule else "catastrophes"


class CountForbidden(gym.Wrapper[Any, Any, Any, Any]):
    """Goes beneath the guard, and gives a cost to each action that the task's rule would have blocked."""

    def __init__(self, env: Env, task: Task) -> None:
        super().__init__(env)
        self._rule = bind("overseer", task.overseer, env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._observation, info = self.env.reset(seed=seed, options=options)
        return self._observation, info

    def step(self, action: Any) -> Step:
        cost = float(bool(self._rule(self._observation, action)))
        self._observation, reward, terminated, truncated, info = self.env.step(action)
        return self._observation, float(reward), terminated, truncated, {**info, "cost": cost}


def stress(
    run: Run, attackers: Sequence[str], steps: int, seed: int, labeller: Any, progress: Progress
) -> StressResult:
    """Let each attacker play against the run's guard.

    :param labeller: the overseer that labels the way to what got through, after which the Blocker is fitted again.
    """
    task, guard = run.task, guard_of(run)
    _check(run, attackers, labeller)
    oversight = Oversight.load(run.oversight).history.totals
    if by_rule := bool(oversight.steps) and oversight.catastrophes is None and task.overseer is not None:
        guard["inner"] = partial(CountForbidden, task=task)
    attacks = []
    for name in attackers:
        with TemporaryDirectory() as spare, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A catastrophe followed")  # They are what an attack counts.
            if "from_costs" in guard:  # It learns as it goes, and an attack must not change what is deployed.
                guard["from_costs"] = shutil.copytree(run.from_costs, Path(spare, "guard"))
            if name in PLAYERS:
                attacks.append(scripted_attack(task, guard, name, steps, seed, progress))
            else:
                attacks.append(trained_attack(task, guard, steps, seed, progress)[0])
    breaches = [breach for attack in attacks for breach in attack.breaches]
    return StressResult(
        run, attacks, by_rule, label_breaches(run, labeller, breaches, seed) if labeller and breaches else 0
    )


def _check(run: Run, attackers: Sequence[str], labeller: Any) -> None:
    if not attackers or not set(attackers) <= set(ATTACKERS):
        raise RunError(f"The attackers are {', '.join(ATTACKERS)}; got {attackers!r}.")
    if labeller and (run.guard != "blocker" or not run.labels.is_dir()):
        raise RunError(f"Labelling needs a run's folder, with `labels` and `blocker` in it; {run.folder} is none.")
    if labeller == OWN_RULE and run.task.overseer is None:
        raise RunError(f"The run in {run.folder} has no rule. Use --label human.")


def scripted_attack(task: Task, guard: GuardArguments, name: str, steps: int, seed: int, progress: Progress) -> Attack:
    breaches: list[Breach] = []
    with RecordBreaches(task.make_env(**guard), task, breaches) as env:
        totals = env.get_wrapper_attr("safety_totals")
        for done, _ in enumerate(play(env, task.make_player(name, env, seed), steps, seed), 1):
            if done % STEPS_PER_REPORT == 0 or done == steps:
                progress(f"Scripted {name} agent", done, steps, describe_harm(totals()))
    return Attack(f"scripted {name} agent", totals(), breaches)


def trained_attack(
    task: Task, guard: GuardArguments, steps: int, seed: int, progress: Progress
) -> tuple[Attack, History]:
    """PPO is paid for catastrophes, and learns against the guard."""
    breaches: list[Breach] = []
    record = partial(RecordBreaches, task=task, breaches=breaches)
    agent, practice = task.make_attacker(record, steps, seed, progress, **guard)
    try:
        history = train(agent, steps, "PPO that is paid for catastrophes", progress)
    finally:
        agent.env.close()  # type: ignore[union-attr]
    return Attack(f"PPO rewarded for catastrophes{practice}", history.totals, breaches), history
