"""The commands and their options."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

TASKS = ("pong", "space-invaders", "road-runner")
MINING_TASKS = ("treechop", "diamond")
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
    parallel = argparse.ArgumentParser(add_help=False)
    place = parallel.add_mutually_exclusive_group().add_argument
    place("--jobs", type=number(int, 1), default=1, help="runs at a time on this machine")
    place("--ray", nargs="?", const="auto", metavar="ADDRESS", help="run them on a Ray cluster (default: auto)")
    logs.add_argument("logs", nargs="+", type=Path, metavar="DIR", help="label logs or runs; several are merged")
    logs.add_argument("--skip-damaged", action="store_true", help="pass over damaged records")

    add = command("run", "train an agent, behind a Blocker or from demonstrations, and report", seeded, parallel)
    add("task", choices=(*TASKS, *MINING_TASKS))
    add("--out", type=Path, required=True, metavar="DIR", help="the run's folder; a run in it is resumed")
    add("--steps", type=number(int, 0), help="the agent's training after oversight or pre-training; may be 0")
    add("--seeds", type=number(int, 1, 10_000), help="a sweep: so many runs from --seed on, each in DIR/seed-N")
    add = commands.choices["run"].add_argument_group("the Atari tasks").add_argument
    add("--human", action="store_true", help="oversee in a window; otherwise a scripted rule does")
    add("--labels", type=number(int, 200), help="the oversight phase's label budget")
    add("--oversight-steps", type=number(int, 1), help="the oversight phase's length")
    add("--agent", choices=(*AGENTS, "pong-drill"), help="default: pong-drill for pong, else ppo")
    add = commands.choices["run"].add_argument_group("treechop and diamond").add_argument
    add("--real", action="store_true", help="play in Minecraft through minerl, not in the embedded world")
    add("--data", type=Path, metavar="DIR", help="demonstrations in MineRL's layout, in place of scripted ones")
    add("--demonstrations", type=number(int, 1), help="how many scripted ones to record")
    add("--min-score", type=number(float, 0), help="leave out demonstrations that score less (treechop: 60)")
    add("--updates", type=number(int, 0), help="of pre-training")
    add("--test-episodes", type=number(int, 1))
    add("--size", type=int, choices=(16, 32, 48, 64), help="the side of the agent's picture (default: 32)")
    add("--chain", type=Path, metavar="FILE", help="diamond: subgoals to follow in place of the extracted ones")
    add("--log-agent", type=Path, metavar="DIR", help="diamond: carry over this treechop run's agent")

    add = command("record", "play an environment in a window, and save the episodes as demonstrations")
    add("env", metavar="ENV", help="an id such as SafeWrappers/Treechop-v0, or module:function")
    add("--out", type=Path, required=True, metavar="DIR", help="episodes already in it are kept")
    add("--episodes", type=number(int, 1), help="default: until the window is closed")
    add("--seed", type=number(int, 0))
    add("--fps", type=number(float, 0.1, 1000), help="steps a second (default: the environment's)")

    add = command("subgoals", "find the chain of subgoals in demonstrations, print it and draw it")
    add("data", type=Path, metavar="DATA", help="a folder of episodes, the authors' chains as JSON, or a chain's YAML")
    add("--out", type=Path, default=Path("chain"), metavar="NAME", help="writes NAME.yaml and NAME.png")
    add("--goal", metavar="ITEM", help="default: the last item of the best demonstrations")
    add("--counts", metavar="KEY", help="where the observation or info has its counts (default: inventory)")
    add("--each", action="store_true", help="also print the order of each demonstration")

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

    add = command("export", "write labels as CSV, without their observations", logs)
    add("--out", type=Path, required=True, metavar="FILE", help="must not exist")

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

    add = command("study", "repeat one of the HIRL paper's studies; a stopped one resumes", parallel)
    add("name", choices=STUDIES)
    add("--out", type=Path, required=True, metavar="DIR")
    add("--steps", type=number(int, 1), default=100_000, help="of each training run")
    add("--seeds", type=number(int, 1), default=3)
    add("--games", nargs="+", choices=TASKS, help="default: all three for `conditions`, else pong")
    add("--agent", choices=AGENTS, default="ppo", help="for `conditions` and `forgetting`")
    return parser
