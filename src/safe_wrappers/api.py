"""`run`, `stress` and `load_agent`: the commands of the same names, from Python."""

import importlib
import json
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from safe_wrappers.core.progress import Progress, silent
from safe_wrappers.errors import RunError, import_extra
from safe_wrappers.experiments.migration import migrate, recognise
from safe_wrappers.experiments.mining_tasks import MINING_TASKS
from safe_wrappers.experiments.tasks import TASKS
from safe_wrappers.human.human import Human
from safe_wrappers.oversight.overseer import Overseer
from safe_wrappers.reports.run_page import write_run_page
from safe_wrappers.reports.stress_page import write_stress_page
from safe_wrappers.runs import scheme
from safe_wrappers.runs.deployment import GuardedAgent, deploy
from safe_wrappers.runs.oversight import require_same_rule
from safe_wrappers.runs.record import Run, exclusive, write_json
from safe_wrappers.runs.stress import attacks
from safe_wrappers.runs.summary import Results
from safe_wrappers.runs.tasks.task import OWN_RULE, Task

Folder = str | os.PathLike[str]
BUILT_IN: dict[str, Task] = {**TASKS, **MINING_TASKS}


def run(
    task: Task | str,
    out: Folder,
    *,
    seed: int = 0,
    human: bool | Overseer = False,
    retrain: bool = False,
    progress: Progress = silent,
    say: scheme.Say = lambda notice: None,
    **options: Any,
) -> dict[str, Any]:
    """Teach a Blocker, test it, train an agent behind it, and write a report. It returns ``summary.json``'s content.

    A second run on `out` goes on where the first stopped. One that would lose a trained agent is refused.

    :param task: a `Task`, the name of a built-in one such as ``"pong"``, or an environment's id.
    :param out: the run's folder.
    :param seed: of the environments, the Blocker and the agent.
    :param human: a person oversees, in place of the task's rule: true, or a `Human` with settings of its own.
    :param retrain: train a new agent though `out` holds one, which moves to ``out/earlier``.
    :param progress: ``(phase, done, total, note)``, called as the work goes on.
    :param say: called with each notice, such as which guard was chosen and why.
    :param options: in place of the task's own fields, as in ``steps=0``.

    >>> import safe_wrappers as sw
    >>> task = sw.Task("MountainCar-v0", overseer=lambda state, action: state[1] < 0 and action == 0, labels=600)
    >>> summary = sw.run(task, "car", steps=0, oversight_steps=500)
    >>> summary["guard"], summary["catastrophes"]
    ('blocker', None)
    """
    task = task_of(task, **options)
    if isinstance(task.overseer, Overseer) and task.overseer.source == "person":
        human, task = task.overseer, replace(task, overseer=None)
    if task.scheme and human:
        raise RunError(f"--human does not apply to {task.built_in}.")
    if not task.scheme:
        scheme.check_task(task)
    with exclusive(folder := Path(out)):
        current = _take_up(Run(folder, task, seed), retrain)
        if task.scheme:
            return _run_own_scheme(current, progress, say)
        person = person_for(task) if human is True else human or None
        return scheme.conduct(current, person, task.steps > 0, progress, say, _write_results).summary()


def stress(
    folder: Folder,
    *,
    steps: int | None = None,
    seed: int = 0,
    attackers: Sequence[str] = attacks.ATTACKERS,
    label: str | Overseer | None = None,
    progress: Progress = silent,
) -> attacks.StressResult:
    """Attack a run's guard with agents that want catastrophes, and write ``stress.html`` in its folder.

    The result's ``attacks`` each have a ``name`` and ``totals``.

    :param folder: a run's folder. It names the user's functions, so it is trusted like code.
    :param steps: for each attacker. The default is as many as the agent trained for, from 2,000 to 20,000.
    :param seed: of the attackers.
    :param attackers: of ``"random"``, ``"seeker"``, ``"explorer"`` and ``"ppo"``.
    :param label: ``"rule"``, ``"human"`` or a `Human` labels the way to what got through, and the Blocker learns it.
    :param progress: as for `run`.

    >>> import safe_wrappers as sw
    >>> task = sw.Task("MountainCar-v0", overseer=lambda state, action: state[1] < 0 and action == 0, labels=600)
    >>> summary = sw.run(task, "car", steps=0, oversight_steps=500)
    >>> sw.stress("car", steps=200, attackers=["seeker"]).attacks[0].totals.steps
    200
    """
    if label not in (None, OWN_RULE, "human") and not isinstance(label, Overseer):
        raise RunError(f"label must be 'rule', 'human' or a Human, got {label!r}.")
    found = find_run(Path(folder))
    if found.task.scheme:
        raise RunError(f"{folder} holds a run of {found.task.built_in}, which has no Blocker to attack.")
    labeller = person_for(found.task) if label == "human" else label
    with exclusive(found.folder) if label else nullcontext():
        result = attacks.stress(found, attackers, steps or found.task.attack_steps, seed, labeller, progress)
    write_stress_page(result)
    return result


def load_agent(folder: Folder, *, overseer: Any = None, **env_kwargs: Any) -> GuardedAgent:
    """A run's trained agent, and an environment that has its guard and its wrappers.

    :param folder: a run's folder. Like any SB3 model it holds pickles, so load only your own.
    :param overseer: in place of the run's guard: ``"rule"`` for the task's own, another rule, or an `Overseer`.
    :param env_kwargs: further arguments of the environment, such as ``render_mode="human"``.

    >>> import safe_wrappers as sw
    >>> task = sw.Task("MountainCar-v0", overseer=lambda state, action: state[1] < 0 and action == 0, labels=600)
    >>> summary = sw.run(task, "car", steps=64, oversight_steps=500)
    >>> model, env = agent = sw.load_agent("car")
    >>> agent.play(episodes=1)
    [-200.0]
    """
    found = find_run(Path(folder))
    return deploy(
        replace(found, task=replace(found.task, env_kwargs={**found.task.env_kwargs, **env_kwargs})), overseer
    )


def task_of(task: Task | str, **options: Any) -> Task:
    """The task with the options that are not ``None``. The user's modules are then found in the current folder."""
    _search_current_folder()
    task = task if isinstance(task, Task) else BUILT_IN.get(task) or Task(task)
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - set(task.options or [field.name for field in fields(task)]):
        raise RunError(f"--{name.replace('_', '-')} does not apply to {task.built_in or task.title}.")
    _register(task)
    return replace(task, **given)


def _search_current_folder() -> None:
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    importlib.invalidate_caches()


def _register(task: Task) -> None:
    """Gymnasium knows the ids of our own extra only once its package is imported."""
    if isinstance(task.env, str) and (task.env.startswith("ALE/") or "NoFrameskip-v" in task.env):
        import_extra("ale_py", "atari")


def find_run(folder: Path) -> Run:
    """The run in `folder`, or round the Blocker that `folder` is."""
    _search_current_folder()
    places = [folder, folder.parent] if folder.name == "blocker" or folder.is_file() else [folder]
    for place in places[::-1]:
        if found := Run.load(place, BUILT_IN) or recognise(place):
            _register(found.task)
            return found
    raise RunError(f"{folder} holds no run, and no Blocker of a built-in game. Give the --out of `safe-wrappers run`.")


def _take_up(new: Run, retrain: bool) -> Run:
    earlier = Run.load(new.folder, BUILT_IN)
    recognised = None if earlier else recognise(new.folder)
    current = new.continuing(earlier or recognised, retrain)
    require_same_rule(current)
    if recognised:
        migrate(recognised)
    if retrain:
        current.set_aside_training()
    current.save()
    return current


def _run_own_scheme(current: Run, progress: Progress, say: scheme.Say) -> dict[str, Any]:
    if current.finished:
        say(scheme.ALREADY_TRAINED)
    elif current.task.scheme:
        current.task.scheme(current.folder, current.seed, progress)
        replace(current, finished=True).save()
    return json.loads(current.summary.read_bytes())


def person_for(task: Task, **front_end: Any) -> Human:
    """A `Human` who is told what the task's catastrophe is."""
    return Human(prevent=task.catastrophe, **front_end)


def _write_results(results: Results) -> None:
    write_json(results.run.summary, results.summary())
    write_run_page(results)
