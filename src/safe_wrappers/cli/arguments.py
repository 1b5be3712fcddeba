"""The commands and their options."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

TASKS = ("pong", "space-invaders", "road-runner")
AGENTS = ("ppo", "a2c", "recurrent", "double-dqn")
NETWORKS = ("default", "paper-pong", "paper-four-layer")
ATTACKERS = ("random", "seeker", "explorer", "ppo")
STUDIES = ("conditions", "transfer", "forgetting")


def number(kind: type, lowest: float, highest: float = 2**31) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        if not lowest <= (value := kind(text)) <= highest:
            raise argparse.ArgumentTypeError(f"must be from {lowest:,} to {highest:,}, got {text}")
        return value

    parse.__name__ = kind.__name__
    return parse


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="safe-wrappers", description="Train RL agents without catastrophes.")
    parser.add_argument("--version", action="version", version=version("safe-wrappers"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *parents: argparse.ArgumentParser) -> Callable[..., Any]:
        return commands.add_parser(name, help=purpose, description=purpose, parents=parents).add_argument

    seeded, logs = argparse.ArgumentParser(add_help=False), argparse.ArgumentParser(add_help=False)
    seeded.add_argument("--seed", type=number(int, 0), default=0)
    logs.add_argument("logs", nargs="+", type=Path, metavar="DIR", help="label logs or runs; several are merged")
    logs.add_argument("--skip-damaged", action="store_true", help="pass over damaged records")

    add = command("run", "oversee a game, fit a Blocker, train an agent behind it and write a report", seeded)
    add("task", choices=TASKS)
    add("--out", type=Path, required=True, metavar="DIR", help="the run's folder; a run in it is resumed")
    add("--steps", type=number(int, 0), help="the agent's training after the oversight phase; may be 0")
    add("--human", action="store_true", help="oversee in a window; otherwise a scripted rule does")
    add("--labels", type=number(int, 200), help="the oversight phase's label budget")
    add("--oversight-steps", type=number(int, 1), help="the oversight phase's length")
    add("--agent", choices=AGENTS, default="ppo")

    add = command("fit", "fit a Blocker on label logs", logs, seeded)
    add("--out", type=Path, metavar="DIR", help="the Blocker's folder (default: `blocker` in the first run)")
    add("--network", choices=NETWORKS, default="default")
    add("--margin", type=number(float, 0, 50), default=1.0, help="logits between threshold and held-out risks")
    add("--threshold", type=number(float, 0, 1), help="set the threshold by hand")

    add = command("evaluate", "compare a Blocker with the labels that it did not learn from", logs)
    add("--blocker", type=Path, metavar="DIR", help="the Blocker (default: the first run's)")
    add("--threshold", type=number(float, 0, 1), help="try another threshold")

    add = command("review", "go through labels, the most disputed first, and correct them", logs, seeded)
    add("--list", dest="count", type=number(int, 1), nargs="?", const=20, help="print so many; open no window")

    add = command("time-cost", "measure or plan C = t_human x rho x N_cat")
    add("logs", nargs="*", type=Path, metavar="DIR", help="label logs to measure; the options override them")
    add("--seconds-per-label", type=number(float, 0), help="t_human (default: measured, or the paper's 0.8)")
    add("--rho", type=number(float, 1, 1e15), help="labels per catastrophe")
    add("--catastrophes", type=number(int, 1), help="N_cat")

    add = command("stress", "attack a run's Blocker with agents that want catastrophes", seeded)
    add("folder", type=Path, metavar="DIR")
    add("--steps", type=number(int, 1), default=100_000, help="for each attacker")
    add("--attackers", nargs="+", choices=ATTACKERS, default=ATTACKERS)
    add("--rounds", type=number(int, 1), default=1, help="with --label: attack and refit so many times")
    add("--label", choices=("rule", "human"), help="have what got through labelled, and refit the Blocker")

    add = command("study", "repeat one of the HIRL paper's studies; a stopped one resumes")
    add("name", choices=STUDIES)
    add("--out", type=Path, required=True, metavar="DIR")
    add("--steps", type=number(int, 1), default=100_000, help="of each training run")
    add("--seeds", type=number(int, 1), default=3)
    add("--games", nargs="+", choices=TASKS, help="default: all three for `conditions`, else pong")
    add("--agent", choices=AGENTS, default="ppo", help="for `conditions` and `forgetting`")
    add("--jobs", type=number(int, 1), default=1, help="runs at a time")
    return parser
