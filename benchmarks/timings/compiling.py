"""Seconds that numba compiles in a new process, from an empty cache and then from a full one."""

import os
import subprocess
import sys
import tempfile

from common import GAMES, print_table, taught_blocker

from safe_wrappers.experiments.tasks import TASKS

PROGRAM = """
import sys
from numba.core.event import install_timer
import safe_wrappers as sw

seconds = []
with install_timer("numba:compile", seconds.append):
    env = sw.atari.make(sys.argv[1], overseer=sys.argv[2])
    env.reset(seed=0)
    # Long enough for a block, whose replacement needs one more kernel.
    assert any([env.step(step // 25 % 6)[4]["blocked"] for step in range(400)])
print(sum(seconds))
"""


def compiling(cache, *arguments):
    command, variables = [sys.executable, "-c", PROGRAM, *arguments], os.environ | {"NUMBA_CACHE_DIR": cache}
    return f"{float(subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE).stdout):.1f}"


def report(options):
    rows = []
    for task in GAMES:
        taught_blocker(options.out, task)
        for title, overseer in (("The rule", "rule"), ("A Blocker", options.out / f"{task}-0")):
            with tempfile.TemporaryDirectory() as cache:
                rows.append(
                    [TASKS[task].title, title, *(compiling(cache, TASKS[task].game.name, overseer) for _ in "12")]
                )
    print_table(["Game", "Overseer", "First start", "Second start"], rows)
