"""200 kills at random moments, and a full disk. Each run goes on in the folder that the last one left."""

import errno
import json
import random
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from common import parser, print_table

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import victim

STEPS = 4000


def ignore(count):
    pass


def kill_often(job, folder, count, longest, counts, **options):
    kept = {label.id for label in victim.inspect(folder)}
    for seed in range(count):
        acknowledged = victim.kill(job, folder, seed, random.uniform(0, longest), **options)
        ids = {label.id for label in victim.inspect(folder)}
        counts["kills"] += 1
        counts["labels lost"] += len(kept - ids) + (job is victim.label) * max(acknowledged - len(ids), 0)
        kept = ids
    counts["kills in mid-write"] += len([path.unlink() for path in list(folder.rglob(".*"))])


def kills(root):
    counts = {name: Counter() for name in ("Labelling and fitting", "Saving a Blocker", "`run pong`, from its start")}
    labelling, saving, running = counts.values()
    for number in range(4):
        kill_often(victim.label, folder := root / f"ledge-{number}", 20, 1.5, labelling)
        victim.label(folder, 99, ignore, steps=1000)
        kill_often(victim.save, folder, 10, 0.1, saving)
        kill_often(victim.train, folder := root / f"pong-{number}", 10, 4, running, once_at_work=False, steps=STEPS)
        kill_often(victim.train, folder, 10, 0.5, running, steps=STEPS)
        victim.train(folder, 0, ignore, steps=STEPS)
        assert json.loads((folder / "summary.json").read_text())["training_steps"] == STEPS
    columns = ("kills", "kills in mid-write", "labels lost")
    print_table(["During", *columns], [(name, *(found[key] for key in columns)) for name, found in counts.items()])
    print("Every file loaded after every kill, and every run then finished.")


def full_disk(disk):
    """Labels and fits until the room runs out, and then again with the disk emptied."""
    for room in (20_000, 60_000, 150_000, 300_000):
        with tempfile.TemporaryDirectory(dir=disk) as name:
            folder, reports = Path(name) / "run", [0]
            (ballast := Path(name) / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - room))
            try:
                victim.label(folder, 0, reports.append)
            except OSError as error:
                assert error.errno == errno.ENOSPC
            found = len(victim.inspect(folder))
            ballast.unlink()
            victim.label(folder, 1, ignore, steps=300)
            print(f"{room:,} bytes free: {reports[-1]} labels acknowledged, {found} found; it then went on")


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--small-disk", type=Path, help="an empty file system of a few megabytes, to fill")
    options = arguments.parse_args()
    random.seed(0)
    if options.small_disk:
        full_disk(options.small_disk)
    with tempfile.TemporaryDirectory() as root:
        kills(Path(root))
