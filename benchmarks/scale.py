"""Time and memory at the usual size and at ten times it. Each case has a process of its own."""

import threading
import time
from dataclasses import replace
from functools import partial
from itertools import chain, repeat

import numpy as np
from common import held_memory, parser, print_table, scripted_labels, taught_blocker

import safe_wrappers as sw
from safe_wrappers.api import BUILT_IN
from safe_wrappers.blocker.disputes import rank_disputes
from safe_wrappers.core.progress import silent
from safe_wrappers.experiments import mining
from safe_wrappers.experiments.miners import build_miner
from safe_wrappers.oversight.totals import Totals
from safe_wrappers.reports.run_page import write_run_page
from safe_wrappers.runs.history import History
from safe_wrappers.runs.jobs import run_jobs
from safe_wrappers.runs.record import Run
from safe_wrappers.runs.summary import Results

TASK = "space-invaders"


def fit(out, times):
    labels = sw.read_labels(out / f"labels-{TASK}-0")[: 20_000 * times]
    yield f"Fitting {len(labels):,} labels"
    blocker = sw.Blocker.fit(labels, test=False)
    yield
    test = blocker.evaluate(scripted_labels(out, TASK, 10_000, seed=1))
    yield f"missed {test.misses} of {test.catastrophes:,}; blocked {test.safe_blocked_share:.1%} of safe actions"


def review(out, times):
    labels = sw.read_labels(out / f"labels-{TASK}-0")[: 20_000 * times]
    yield f"Ranking {len(labels):,} labels for `review`"
    disputes = rank_disputes(labels)
    yield
    yield f"{sum(dispute.doubt > 0.5 for dispute in disputes):,} disputed"


def report(out, times):
    """Of a real run, with more labels and a made-up history of training."""
    steps, history, random = 1_000_000 * times, History(facts={"agent": "ppo"}), np.random.default_rng(0)
    history.points += [Totals(step, step // 10, 0, 0) for step in range(2000, steps + 1, 2000)]
    for step in range(100, steps + 1, 100):
        history.add_episode(step, random.normal(), int(random.poisson()))
    labels = sw.read_labels(out / f"labels-{TASK}-0")[: 20_000 * times]
    yield f"A report on {len(labels):,} labels and {len(history.episodes):,} episodes"
    results = Results.gather(Run.load(out / f"{TASK}-0", BUILT_IN), history, 0)
    write_run_page(replace(results, labels=labels))
    yield
    yield f"{results.run.report.stat().st_size >> 10:,} KiB"


def demonstrate(out, times):
    """The larger case reads the same files ten times, and stores each episode anew."""
    recipe = mining.RECIPES["diamond"]
    episodes = mining.demonstrations(recipe, out / "diamond", None, 0, silent)
    subgoals = sw.extract_subgoals(episodes.folder)
    yield f"Loading {len(episodes.paths) * times} ObtainDiamond demonstrations, and 200 updates"
    shown = chain.from_iterable(repeat(episodes, times))
    agent = build_miner(sw.sb3.HDQfD, mining.env_maker(recipe.task, subgoals), 1, demonstrations=shown).pretrain(200)
    yield
    yield f"{len(agent.replay_buffer.demos):,} steps, {agent.replay_buffer.demos.nbytes >> 20:,} MiB stored"


def measure(case, out, times):
    """A case yields its name, then once more when the timed part is over, then a note."""
    stages = case(out, times)
    name, before = next(stages), held_memory()
    peak = [before]

    def watch():
        while True:
            peak[0] = max(peak[0], held_memory())
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    start = time.process_time()
    next(stages)
    return name, f"{time.process_time() - start:.1f}", f"{peak[0] - before >> 20:,}", next(stages)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (fit, review, report, demonstrate)}
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=cases, default=cases)
    options = arguments.parse_args()
    scripted_labels(options.out, TASK, 200_000)
    taught_blocker(options.out, TASK)
    jobs = [partial(measure, cases[name], options.out, times) for name in options.only for times in (1, 10)]
    print_table(
        ["Case", "CPU seconds", "Added MiB at the peak", ""], [row for job in jobs for _, row in run_jobs([job])]
    )
