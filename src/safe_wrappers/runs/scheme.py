"""The whole scheme, for any task: check, oversee, test, harden and train."""

import time
from collections.abc import Callable

from safe_wrappers.core.progress import Progress
from safe_wrappers.errors import RunError
from safe_wrappers.oversight.overseer import Overseer
from safe_wrappers.runs.checkpoint import Checkpoint
from safe_wrappers.runs.guards import NAMES, guard_without_overseer, training_guard
from safe_wrappers.runs.history import History
from safe_wrappers.runs.oversight import Oversight, oversee
from safe_wrappers.runs.record import Run
from safe_wrappers.runs.stress.attacks import stress
from safe_wrappers.runs.summary import Results
from safe_wrappers.runs.tasks.storage import shown, task_to_json
from safe_wrappers.runs.tasks.task import OWN_RULE, Task
from safe_wrappers.runs.training import SampleVerdicts, save_agent, train
from safe_wrappers.sb3.teaching.students import student_for
from safe_wrappers.stack.check import check_stack

Say = Callable[[str], None]
ALREADY_TRAINED = "This run's agent is trained already, and is kept. --retrain trains a new one."


def check_task(task: Task) -> None:
    """Build the environment and the agent once, so that a mistake shows before any work. No action runs."""
    overseer = _blocks_nothing if task.overseer is None else OWN_RULE
    with task.make_env(overseer) as env:
        check_stack(env)
    if task.steps and (vector := task.make_agent(0, overseer=overseer).env):
        vector.close()


def _blocks_nothing(observation: object, action: object) -> bool:
    return False


def conduct(
    run: Run, person: Overseer | None, training: bool, progress: Progress, say: Say, report: Callable[[Results], None]
) -> Results:
    """Do what is left of `run`. Once it has a guard, `report` gets the results, even if the training is stopped.

    :param training: false stops after the oversight phase.
    """
    started, history = time.monotonic(), History.load(run.training) if run.finished else History()
    if person or run.task.overseer is not None:
        say("You oversee." if person else "No person is present: a scripted rule is the overseer.")
        teach(run, person, progress)
    elif run.guard is None:
        run.guard, run.why = guard_without_overseer(run.task)
    run.save()
    if run.why:
        say(run.why)
    try:
        if run.guard is None:
            raise RunError(
                "No agent was trained. Every label is kept: run again, with a larger --labels if they are spent."
            )
        if run.finished:
            say(ALREADY_TRAINED)
        elif training:
            _train(run, history, progress)
    finally:
        report(results := Results.gather(run, history, time.monotonic() - started))
    return results


def teach(run: Run, person: Overseer | None, progress: Progress) -> None:
    """Oversee, then harden, and set the run's guard. What gets through an attack counts as a catastrophe."""
    state, run.why = oversee(run, person, progress)
    run.guard = "blocker" if not run.why else None if person else "rule"
    if run.guard == "rule":
        run.why += " The rule itself stays the guard, and is asked about every action."
    while run.guard == "blocker" and state.rounds < run.task.hardening_rounds:
        seed = run.seed + 1 + state.rounds
        result = stress(run, ["explorer"], run.task.oversight_steps, seed, person or OWN_RULE, progress)
        state.history.points.append(state.history.totals.plus(result.attacks[0].totals))
        state.rounds += 1
        state.save(run.oversight)
    state.taught = run.guard == "blocker"
    state.save(run.oversight)


def _train(run: Run, history: History, progress: Progress) -> None:
    task, fields = run.task, shown(task_to_json(run.task)["fields"])
    settings = {name: fields[name] for name in task.training_fields if fields[name]}
    checkpoint = Checkpoint(run.folder, **settings, seed=run.seed)
    guard = training_guard(run, Oversight.load(run.oversight))
    agent = task.make_agent(run.seed, **guard)
    assert agent.env and run.guard
    progress = checkpoint.resume(agent, history, progress)
    history.facts |= {"agent": fields["agent"] or type(agent).__name__, "guard": run.guard}
    history.facts["on_call"] = "imitate" in guard and guard["overseer"] is not None
    callbacks = task.callbacks() if student_for(agent) else []
    if run.guard in ("look-ahead", "from-costs"):
        callbacks.append(SampleVerdicts(run.moments, task.steps))
    try:
        title = f"Training {history.facts['agent']} behind {NAMES[run.guard]}"
        train(agent, task.steps, title, progress, history, callbacks=callbacks)
        if "imitate" in guard:  # The Blocker that is deployed has learned from the last questions too.
            agent.env.get_attr("imitator")[0].learn()
    except KeyboardInterrupt:
        checkpoint.save(agent, history)
        raise
    finally:
        save_agent(agent, run.agent)
        agent.env.close()
    history.save(run.training)
    run.finished = True
    run.save()
    checkpoint.finish()
