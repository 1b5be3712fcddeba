"""The commands on Blockers: `fit` and `evaluate`."""

from pathlib import Path
from typing import Any

from safe_wrappers.cli.arguments import Commands, add_command, add_logs, add_seed, number
from safe_wrappers.cli.progress import tracked_bars
from safe_wrappers.errors import SafeWrappersError

NETWORKS = ("default", "paper-pong", "paper-four-layer")


def add_commands(commands: Commands) -> None:
    add = add_command(commands, fit, "fit a Blocker on label logs", add_logs, add_seed)
    add("--out", type=Path, metavar="DIR", help="the Blocker's folder (default: `blocker` in the first run)")
    add("--network", choices=NETWORKS, default="default")
    add("--margin", type=number(float, 0, 50), default=1.0, help="logits of caution in the threshold")
    add("--threshold", type=number(float, 0, 1), help="set the threshold by hand")
    add("--features", metavar="MODULE:FUNCTION", help="your own features, in place of the encoders")
    add("--force", action="store_true", help="install the Blocker even if it fails its test")

    add = add_command(commands, evaluate, "compare a Blocker with the labels that it did not learn from", add_logs)
    add("--blocker", type=Path, metavar="DIR", help="the Blocker (default: the first run's)")
    add("--threshold", type=number(float, 0, 1), help="try another threshold")
    add("--features", metavar="MODULE:FUNCTION", help="the features of your own that it was fitted with")


def fit(
    logs: list[Path], skip_damaged: bool, out: Path | None, features: str | None, force: bool, **options: Any
) -> None:
    from safe_wrappers.blocker.blocker import Blocker
    from safe_wrappers.labels.reading import read_labels

    labels = read_labels(*logs, skip_damaged=skip_damaged)
    with tracked_bars():
        blocker = Blocker.fit(labels, features=_own(features), **options)
    print(f"Learned from {len(blocker.learned_from):,} labels; threshold {blocker.threshold:.3g}")
    print(f"Test: {blocker.held_out}")
    if not force and blocker.held_out and (failure := blocker.held_out.failure()):
        raise SafeWrappersError(
            f"The Blocker failed its test: {failure}. Nothing was saved. Record more labels, look for wrong ones with "
            "`safe-wrappers review`, or save it all the same with --force."
        )
    blocker.save(out := out or _blocker_folder(logs[0]))
    print(f"Saved in {out}")


def evaluate(
    logs: list[Path], skip_damaged: bool, blocker: Path | None, threshold: float | None, features: str | None
) -> None:
    from safe_wrappers.blocker.blocker import Blocker
    from safe_wrappers.labels.reading import read_labels

    labels = read_labels(*logs, skip_damaged=skip_damaged).for_training()
    judge = Blocker.load(blocker or _blocker_folder(logs[0]), threshold=threshold, features=_own(features))
    if not labels:
        raise SafeWrappersError("The logs hold no labels from a person or a rule to compare with.")
    for learned, method in (
        (False, "labels that it did not learn from"),
        (True, "its own training labels (no test)"),
    ):
        if part := labels.where((label.id in judge.learned_from) == learned for label in labels):
            with tracked_bars():
                evaluation = judge.evaluate(part, method)
            print(evaluation)


def _own(features: str | None) -> Any:
    from safe_wrappers.stack.arguments import load_named

    if features is not None and not callable(features := load_named(features)):
        raise SafeWrappersError(f"--features takes module:function, got {features!r}.")
    return features


def _blocker_folder(log: Path) -> Path:
    return (log.parent if log.name == "labels" else log) / "blocker"
