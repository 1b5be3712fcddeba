"""From a real key press to the next frame on an X server's screen, and the same during a refit. Run safety.py first."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import parser, print_table
from filelock import FileLock, Timeout

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from screen import virtual_screen, wait_for

PLACE, PACE = (596, 14, 900, 34), (596, 100, 1030, 240)
SCRIPT = """
import sys, safe_wrappers as sw
env = sw.atari.make("Pong", overseer=sw.Human(), imitate=sys.argv[1], spot_checks=1)
env.reset()
while True:
    env.step(2)
"""


def latency(screen, key, box):
    """An upper bound: it includes starting xdotool and grabbing the screen."""
    before, start = screen.grab(box).tobytes(), time.perf_counter()
    screen.xdotool("key", "--delay", "0", key)
    while screen.grab(box).tobytes() == before:
        pass
    return 1000 * (time.perf_counter() - start)


def refitting(folder):
    lock = FileLock(Path(folder, "fitting.lock"), timeout=0)
    try:
        with lock:
            return False
    except Timeout:
        return True


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    times = {"Key press to the next question": [], "Key press to its effect, during a refit": []}
    answers, during_refit = times.values()
    with virtual_screen() as screen, tempfile.TemporaryDirectory() as folder:
        shutil.copytree(options.out / "pong-0", folder, dirs_exist_ok=True)
        with subprocess.Popen([sys.executable, "-c", SCRIPT, folder], env=screen.environ, stderr=subprocess.DEVNULL):
            screen.focus()
            while len(answers) < 100:
                wait_for(screen.asking)
                time.sleep(0.2)
                before, start = screen.grab(PLACE).tobytes(), time.perf_counter()
                screen.xdotool("key", "--delay", "0", "space")
                while screen.grab(PLACE).tobytes() == before:
                    if time.perf_counter() - start > 0.2 and refitting(folder):
                        during_refit += [latency(screen, key, PACE) for key in ("plus", "minus")]
                        break
                else:
                    answers.append(1000 * (time.perf_counter() - start))
            screen.xdotool("key", "q")
    rows = [[name, len(ms), *(f"{np.quantile(ms, q):.0f}" for q in (0.5, 0.95, 1))] for name, ms in times.items()]
    print_table(["Milliseconds", "Presses", "Median", "95%", "Longest"], rows)
