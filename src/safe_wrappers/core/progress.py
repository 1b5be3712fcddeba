"""Telling how far long work has come."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
# Called with what is going on, how much of it is done, the total, and a short note.
Progress = Callable[[str, int, int, str], None]
REPORTS = 100


def silent(task: str, done: int, total: int, note: str) -> None:
    """A `Progress` that shows nothing."""


_PROGRESS: ContextVar[Progress] = ContextVar("progress", default=silent)


@contextmanager
def tracking(progress: Progress) -> Iterator[None]:
    """Inside, `progress` hears of every loop that is `tracked`."""
    token = _PROGRESS.set(progress)
    try:
        yield
    finally:
        _PROGRESS.reset(token)


def tracked(items: Iterable[T], task: str, total: int) -> Iterator[T]:
    """The `total` items, for a long loop deep in a fit, whose callers need not pass a `Progress` down."""
    progress, stride = _PROGRESS.get(), total // REPORTS + 1
    for done, item in enumerate(items):
        if done % stride == 0:
            progress(task, done, total, "")
        yield item
    progress(task, total, total, "")
