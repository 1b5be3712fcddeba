"""`safe-wrappers study`: the HIRL paper's studies. Each finished trial is a file, so a stopped study resumes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from safe_wrappers.blocker.blocker import Blocker
from safe_wrappers.core.progress import Progress, silent
from safe_wrappers.errors import SafeWrappersError
from safe_wrappers.experiments.study_report import Table, write_study_report
from safe_wrappers.experiments.tasks import TASKS
from safe_wrappers.experiments.trials import ARMS, EARLY_BLOCKER, SCORE_EXPLOIT, Trial, run_trial
from safe_wrappers.runs.history import History
from safe_wrappers.runs.jobs import run_jobs
from safe_wrappers.runs.oversight import Oversight
from safe_wrappers.runs.record import Run
from safe_wrappers.runs.scheme import teach


def study(
    name: str,
    out: Path,
    *,
    steps: int = 100_000,
    seeds: int = 3,
    games: Sequence[str] | None = None,
    agent: str = "ppo",
    jobs: int = 1,
    ray: str | None = None,
    progress: Progress = silent,
) -> Table:
    """Run what is missing of the study, write its report, and return its table.

    All trials of a game share the Blocker in ``out/blockers/GAME``, which a scripted rule teaches if none is there.
    The Score Exploit study also has one that no attack has hardened, in ``out/blockers/road-runner-early``.

    :param ray: the address of a Ray cluster to run the trials on.
    """
    if name == "forgetting" and agent == "double-dqn":
        raise SafeWrappersError("The forgetting study needs a stochastic policy, which double-dqn does not have.")
    if unknown := set(games or ()) - set(TASKS):
        raise SafeWrappersError(f"The games are {', '.join(TASKS)}; got {', '.join(sorted(unknown))}.")
    if name == SCORE_EXPLOIT and set(games or ()) - {"road-runner"}:
        raise SafeWrappersError("The Score Exploit is Road Runner's; leave out --games.")
    games = games or {"conditions": list(TASKS), SCORE_EXPLOIT: ["road-runner"]}.get(name, ["pong"])
    trials = [
        Trial(name, game, arm, agent, steps, seed) for game in games for arm in ARMS[name] for seed in range(seeds)
    ]
    missing = [trial for trial in trials if not trial.path(out).exists()]
    blockers: dict[Path, Blocker] = {}
    for trial in missing:
        if (folder := trial.blocker_folder(out)) not in blockers:
            task = replace(TASKS[trial.game], rounds=0) if trial.arm == EARLY_BLOCKER else TASKS[trial.game]
            if not _is_taught(run := Run(folder, task)):
                teach(run, None, progress)
            blockers[folder] = Blocker.load(folder)
    work = [partial(run_trial, trial, blockers[trial.blocker_folder(out)]) for trial in missing]
    progress("Trials", done := len(trials) - len(missing), len(trials), "")
    for index, history in run_jobs(work, jobs, ray):
        history.save(missing[index].path(out))
        progress("Trials", done := done + 1, len(trials), f"{done} of {len(trials)}")
    return write_study_report(out / name, {trial: History.load(trial.path(out)) for trial in trials})


def _is_taught(run: Run) -> bool:
    """False for an oversight phase that was stopped; true for a Blocker that the user has put there."""
    if run.oversight.exists() and not Oversight.load(run.oversight).taught:
        return False
    return (run.folder / "blocker").exists()
