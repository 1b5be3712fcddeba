"""The commands for a person's work: `review`, `export`, `repair`, `time-cost` and `record`."""

import argparse
from pathlib import Path
from typing import Any

from safe_wrappers.cli.arguments import Commands, add_command, add_logs, add_seed, number
from safe_wrappers.cli.progress import tracked_bars
from safe_wrappers.errors import SafeWrappersError


def add_commands(commands: Commands) -> None:
    add = add_command(
        commands,
        review,
        "go through labels, the most disputed first, and correct them",
        add_logs,
        add_seed,
        add_front_end,
    )
    add("--list", dest="count", type=number(int, 1), nargs="?", const=20, help="print so many; open no window or page")

    add = add_command(commands, export, "write labels as CSV, without their observations", add_logs)
    add("--out", type=Path, required=True, metavar="FILE", help="must not exist")

    add = add_command(commands, repair, "let a damaged label log be read again; its files stay as they are")
    add("logs", nargs="+", type=Path, metavar="DIR", help="label logs or runs")

    add = add_command(commands, time_cost, "measure or plan C = t_human x rho x N_cat")
    add("logs", nargs="*", type=Path, metavar="DIR", help="label logs to measure; the options override them")
    add("--seconds-per-label", type=number(float, 0), help="t_human (default: measured, or the paper's 0.8)")
    add("--rho", type=number(float, 1, 1e15), help="labels per catastrophe")
    add("--catastrophes", type=number(int, 1), help="N_cat")

    add = add_command(commands, record, "play an environment, and save the episodes as demonstrations", add_front_end)
    add("env", metavar="ENV", help="an id such as SafeWrappers/Treechop-v0, or module:function")
    add("--out", type=Path, required=True, metavar="DIR", help="episodes already in it are kept")
    add("--episodes", type=number(int, 1), help="default: until you quit")
    add("--seed", type=number(int, 0))
    add("--fps", type=number(float, 0.1, 1000), help="steps a second (default: the environment's)")


def add_front_end(parser: argparse.ArgumentParser) -> None:
    """Where a person works: the keywords `ui`, `port` and `host`, as `Human` takes them."""
    add = parser.add_argument
    add("--ui", choices=("window", "browser"), help="default: the window, where one can be opened")
    add("--port", type=number(int, 1, 65535), help="the page's port (default: any free one)")
    add("--host", default="127.0.0.1", help="the address that the page is served on (default: loopback)")


def review(logs: list[Path], skip_damaged: bool, count: int | None, seed: int, **front_end: Any) -> None:
    from safe_wrappers.blocker.disputes import rank_disputes
    from safe_wrappers.blocker.splits import has_enough
    from safe_wrappers.labels.reading import read_labels

    labels = read_labels(*logs, skip_damaged=skip_damaged)
    name = labels.signature.name
    print(f"Looking for disputed labels among {len(labels):,}")
    with tracked_bars():
        disputes = rank_disputes(labels, seed) if count or has_enough(labels.for_training()) else []
    if count:
        for label, doubt in disputes[:count]:
            print(f"{doubt:4.0%} doubt  {label.id}  {'blocked' if label.blocked else 'allowed'}  {name(label.action)}")
        return
    from safe_wrappers.human.front_ends import FrontEnd
    from safe_wrappers.human.launch import open_review

    changed = open_review(labels, disputes, FrontEnd(**front_end))
    print(f"{changed} labels corrected." + (f" To refit: safe-wrappers fit {' '.join(map(str, logs))}" * bool(changed)))


def export(logs: list[Path], skip_damaged: bool, out: Path) -> None:
    from safe_wrappers.labels.csv_export import labels_to_csv
    from safe_wrappers.labels.reading import read_labels

    if out.exists():
        raise SafeWrappersError(f"{out} exists. Remove it, or choose another name.")
    labels_to_csv(labels := read_labels(*logs, skip_damaged=skip_damaged), out)
    print(f"Wrote {len(labels):,} labels to {out}")


def repair(logs: list[Path]) -> None:
    from safe_wrappers.labels.repair import repair_labels

    print(repair_labels(*logs))


def time_cost(logs: list[Path], seconds_per_label: float | None, rho: float | None, catastrophes: int | None) -> None:
    from safe_wrappers.labels.reading import read_labels
    from safe_wrappers.labels.time_cost import PAPER_SECONDS_PER_LABEL, TimeCost

    if not logs and not (rho and catastrophes):
        raise SafeWrappersError("Give a label log to measure, or both --rho and --catastrophes to plan with.")
    base = TimeCost.measure(read_labels(*logs)) if logs else TimeCost(PAPER_SECONDS_PER_LABEL, 1, 1)
    seconds = base.seconds_per_label if seconds_per_label is None else seconds_per_label
    print(TimeCost(seconds, rho or base.labels_per_catastrophe, catastrophes or base.catastrophes))
    if seconds_per_label is None and not base.timed:
        print("No person was timed, so t_human is the paper's figure.")


def record(env: str, out: Path, **options: Any) -> None:
    from safe_wrappers.recording import record_play

    print(f"Episodes saved in {out}: {record_play(env, out, **options)}")
