"""`safe-wrappers run --seeds`: one run for each seed. Each finished one has a file, so a stopped sweep resumes."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from safe_wrappers.core.files import write_atomically
from safe_wrappers.core.progress import Progress, silent
from safe_wrappers.errors import SafeWrappersError
from safe_wrappers.runs.history import History
from safe_wrappers.runs.jobs import run_jobs
from safe_wrappers.runs.record import exclusive

Summary = dict[str, Any]
Outcome = tuple[Summary, dict[Path, bytes]]


def sweep(
    run: Callable[..., Summary],
    task: str,
    out: Path,
    seeds: Sequence[int],
    *,
    jobs: int = 1,
    ray: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> list[Summary]:
    """Fill ``out/seed-N`` for each seed that is not finished, and return every seed's summary."""
    settings = {"task": task, **{name: str(value) for name, value in options.items() if value is not None}}
    records = {seed: out / f"seed-{seed}.json" for seed in seeds}
    for path in out.glob("seed-*.json"):
        if (stored := History.load(path).facts.get("settings")) != settings:
            raise SafeWrappersError(f"{out} holds a sweep with other options, {stored}. Choose another --out.")
    missing = [seed for seed, path in records.items() if not path.exists()]
    runs = [(partial(run, task, seed=seed, **options), out / f"seed-{seed}") for seed in missing]
    work = [partial(_run_elsewhere, one) if ray else partial(_run_here, one, folder) for one, folder in runs]
    with exclusive(out):
        progress("Seeds", done := len(seeds) - len(missing), len(seeds), "")
        for index, (summary, files) in run_jobs(work, jobs, ray):
            for path, content in files.items():
                write_atomically(runs[index][1] / path, content)
            History(facts={"settings": settings, "summary": summary}).save(records[missing[index]])
            progress("Seeds", done := done + 1, len(seeds), f"{done} of {len(seeds)}")
    return [History.load(path).facts["summary"] for path in records.values()]


def _run_here(run: Callable[[Path], Summary], folder: Path) -> Outcome:
    return run(folder), {}


def _run_elsewhere(run: Callable[[Path], Summary]) -> Outcome:
    """The worker may share no file system with the sweep, so the run's files travel back with its summary."""
    with tempfile.TemporaryDirectory() as name:
        summary = run(folder := Path(name))
        return summary, {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
