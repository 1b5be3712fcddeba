"""Fitting a Blocker on 20,000 labels, in CPU seconds, and its errors on 10,000 from other seeds."""

import time

from common import GAMES, print_table, scripted_labels

import safe_wrappers as sw


def report(options):
    rows = []
    for task in GAMES:
        labels, fresh = scripted_labels(options.out, task, 20_000), scripted_labels(options.out, task, 10_000, seed=1)
        for network in ("default", "paper-four-layer"):
            start = time.process_time()
            blocker = sw.Blocker.fit(labels, network=network, test=False)
            seconds, test = time.process_time() - start, blocker.evaluate(fresh)
            errors = f"{test.misses} of {test.catastrophes:,}", f"{test.safe_blocked_share:.1%}"
            rows.append((task, network, f"{seconds:.0f}", *errors))
    print_table(["Game", "Network", "Seconds", "Missed", "Safe actions blocked"], rows)
