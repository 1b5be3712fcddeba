"""`safe-wrappers study`: the HIRL paper's studies. Each finished trial is a file, so a stopped study resumes."""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import torch

from safe_wrappers.errors import SafeWrappersError
from safe_wrappers.experiments.history import History, Progress, silent
from safe_wrappers.experiments.oversight import FILE_NAME, teach
from safe_wrappers.experiments.study_report import Table, write_study_report
from safe_wrappers.experiments.tasks import TASKS
from safe_wrappers.experiments.trials import ARMS, Trial, blocker_folder, run_trial


def study(
    name: str,
    out: Path,
    *,
    steps: int = 100_000,
    seeds: int = 3,
    games: Sequence[str] | None = None,
    agent: str = "ppo",
    jobs: int = 1,
    progress: Progress = silent,
) -> Table:
    """Run what is missing of the study, write its report, and return its table.

    All trials of a game share the Blocker in ``out/blockers/GAME``, which a scripted rule teaches if none is there.
    """
    if name == "forgetting" and agent == "double-dqn":
        raise SafeWrappersError("The forgetting study needs a stochastic policy, which double-dqn does not have.")
    games = games or (list(TASKS) if name == "conditions" else ["pong"])
    for game in games:
        if not _is_taught(blocker_folder(out, game)):
            teach(TASKS[game], blocker_folder(out, game), False, 0, progress)
    trials = [
        Trial(name, game, arm, agent, steps, seed) for game in games for arm in ARMS[name] for seed in range(seeds)
    ]
    missing = [trial for trial in trials if not trial.path(out).exists()]
    progress("Trials", len(trials) - len(missing), len(trials), "")
    threads = max(torch.get_num_threads() // jobs, 1)
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), torch.set_num_threads, (threads,))
    try:
        pending = [pool.submit(run_trial, trial, out) for trial in missing]
        for done, finished in enumerate(as_completed(pending), len(trials) - len(missing) + 1):
            finished.result()
            progress("Trials", done, len(trials), f"{done} of {len(trials)}")
    finally:
        pool.shutdown(cancel_futures=True)
    return write_study_report(out / name, {trial: History.load(trial.path(out)) for trial in trials})


def _is_taught(folder: Path) -> bool:
    """False for an oversight phase that was stopped; true for a Blocker that the user has put there."""
    if (folder / FILE_NAME).exists() and not History.load(folder / FILE_NAME).facts.get("taught"):
        return False
    return (folder / "blocker").exists()
