"""Progress bars."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from safe_wrappers.core.progress import Progress, tracking


@contextmanager
def tracked_bars() -> Iterator[None]:
    """Bars for the loops of a fit. They go to the error stream and vanish, so a command's output can be piped."""
    with progress_bars(passing=True) as progress, tracking(progress):
        yield


@contextmanager
def progress_bars(passing: bool = False) -> Iterator[Progress]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
    )
    note = bars.TextColumn("{task.fields[note]}", markup=False)
    tasks: dict[str, bars.TaskID] = {}
    console = Console(stderr=True)
    options: dict[str, Any] = (
        {"console": console, "transient": True, "disable": not console.is_terminal} if passing else {}
    )
    display = bars.Progress(*columns, bars.TimeRemainingColumn(elapsed_when_finished=True), note, **options)
    with ExitStack() as shown:

        def show(task: str, done: int, total: int, note: str) -> None:
            if not tasks:  # A command that fails at once prints nothing but its message.
                shown.enter_context(display)
            if task not in tasks:
                tasks[task] = display.add_task(task, note=note)
            if not done:  # A fit goes through the same stage more than once.
                display.reset(tasks[task])
            display.update(tasks[task], completed=done, total=total, note=note)

        yield show
