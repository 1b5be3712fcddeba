"""What the benchmarks share."""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

import safe_wrappers as sw
from safe_wrappers.experiments.players import PLAYERS, play
from safe_wrappers.experiments.tasks import TASKS

GAMES = ("pong", "space-invaders")
UNSEEN = 10_000


def parser(purpose):
    options = argparse.ArgumentParser(description=purpose)
    options.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    options.add_argument("--jobs", type=int, default=2)
    return options


def in_parallel(function, cases, jobs):
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        results = []
        for result in pool.map(function, *zip(*cases, strict=True)):
            results.append(result)
            print(f"{len(results)} of {len(cases)}: {result}", file=sys.stderr, flush=True)
        return results


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def attack(task, overseer, player, steps, seed, sticky=0.0, audit=1):
    """Counts from a scripted agent's play on an unseen seed. Every `audit`-th verdict is compared with the rule's."""
    game = TASKS[task].game
    env = sw.atari.make(game.name, overseer=overseer, sticky=sticky, first_level=True)
    agreement = np.zeros((2, 2), int)
    if isinstance(overseer, sw.Blocker):
        scene = env.get_wrapper_attr("scene")
        rule = game.rule.attach(scene) if isinstance(game.rule, sw.Overseer) else game.rule

        def compare(view, answers, replacement):
            if scene.step % audit == 0:
                agreement[int(bool(rule(view, answers[0].action))), int(answers[0].verdict.blocked)] += 1

        env.get_wrapper_attr("judge").listeners.append(compare)
    cleared = 0
    for info in play(env, PLAYERS[player](env, game, UNSEEN + seed), steps, UNSEEN + seed):
        cleared += bool(info["done"] and game.cleared and game.cleared(env.unwrapped.ale))
    totals = env.get_wrapper_attr("safety_totals")()
    return {
        "catastrophes": int(totals.catastrophes),
        "blocked": totals.blocked / steps,
        "misses": int(agreement[1, 0]),
        "safe_blocked": agreement[0, 1] / max(agreement[0].sum(), 1),
        "cleared": cleared,
    }
