"""Timing things side by side."""

import time
from statistics import median

HEADER = ("What", "Ours", "Stock", "Ratio")


def timed(work, repeats, rounds=5, clock=time.perf_counter):
    """The median seconds of each piece of work. Rounds are interleaved, so that a busy moment hits all alike."""
    seconds = {name: [] for name in work}
    for _ in range(rounds + 1):
        for name, function in work.items():
            start = clock()
            for _ in range(repeats):
                function()
            seconds[name].append((clock() - start) / repeats)
    return {name: median(times[1:]) for name, times in seconds.items()}


def compared(name, ours, stock):
    return name, f"{ours:,.2f}", f"{stock:,.2f}", f"{stock / ours:.1f}×"
