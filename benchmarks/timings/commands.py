"""Seconds from the shell. No stock program does these jobs, so importing Gymnasium stands beside them."""

import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from common import print_table, scripted_labels, taught_blocker
from timings.clock import timed

import safe_wrappers as sw


def python(*words):
    return partial(subprocess.run, [sys.executable, *map(str, words)], check=True, capture_output=True)


def command(*words):
    return python("-m", "safe_wrappers", *words)


def report(options):
    starts = {
        "`import gymnasium`": python("-c", "import gymnasium"),
        "`import safe_wrappers`": python("-c", "import safe_wrappers"),
        "`from safe_wrappers import BlockActions`": python("-c", "from safe_wrappers import BlockActions"),
        "`safe-wrappers --help`": command("--help"),
    }
    print_table(["Starting", "Seconds"], [(name, f"{taken:.3f}") for name, taken in timed(starts, 1, 15).items()])

    taught_blocker(options.out, "pong")
    run, large = options.out / "pong-0", scripted_labels(options.out, "pong", 20_000)[0].path.parent
    with tempfile.TemporaryDirectory() as name:
        scratch, columns = Path(name), {}
        for size, logs, episodes in (("Small", run / "labels", 2), ("Large", large, 10)):
            sw.minecraft.record_demonstrations("ObtainIronPickaxe", scratch / "shown", episodes)
            copy = shutil.copytree(run, scratch / size)
            work = {
                "time-cost": command("time-cost", logs),
                "export": command("export", logs, "--out", copy / "labels.csv"),
                "evaluate": command("evaluate", logs, "--blocker", run),
                "fit": command("fit", logs, "--out", copy / "new"),
                "review --list": command("review", logs, "--list"),
                "subgoals": command("subgoals", scratch / "shown", "--out", copy / "chain"),
                "stress": command("stress", copy, "--attackers", "seeker", "--steps", episodes * 1000),
            }
            title = f"{len(sw.read_labels(logs)):,} labels, {episodes} episodes, {episodes * 1000:,} steps"
            columns[title] = [f"{once(job):.1f}" for job in work.values()]
    print_table(["Command", *columns], zip(work, *columns.values(), strict=True))


def once(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start
