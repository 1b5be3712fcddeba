"""What stands in for the Minecraft process when the real minerl package runs its Python side."""

import json
import struct
import warnings
from collections import deque
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from safe_wrappers.demos.archive import write_arrays

REAL_DATA = Path(__file__).parents[2] / "shared" / "data" / "minerl"
needs_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the MineRL samples are absent")
needs_minerl = pytest.mark.skipif(not find_spec("minerl"), reason="run scripts/install-minerl and set PYTHONPATH")


def import_minerl():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import minerl
    return minerl


class StandInGame:
    """Answers MineRL's protocol. Its frame counts the ticks in the top row; each attack yields a log."""

    running = False

    def __init__(self, done_at=None, crash_at=None):
        self.done_at, self.crash_at = done_at, crash_at
        self.replies, self.steps, self.tokens = deque(), [], []
        self.tick = self.logs = 0

    def has_client_socket(self):
        return False

    def create_multiagent_instance_socket(self, socktime):
        pass

    def client_socket_shutdown(self, how):
        pass

    def client_socket_close(self):
        pass

    def client_socket_recv_message(self):
        return self.replies.popleft()

    def client_socket_send_message(self, message):
        text = message.decode()
        if text == "<Quit/>":
            self.replies.append(struct.pack("!I", 1))
        elif ":0:0:1:true" in text:
            self.tokens.append(text)
            self.tick = self.logs = 0
            self.replies.append(struct.pack("!I", 1))
        elif text == "<Peek/>":
            self.replies += [self.frame(), self.state(), b"\0"]
        elif text.startswith("<StepClient0>"):
            self.steps.append(text.removeprefix("<StepClient0>").removesuffix("</StepClient0 >").splitlines())
            if len(self.steps) == self.crash_at:
                raise TimeoutError("the game hangs")
            self.tick += 1
            self.logs += (chopped := "attack 1" in self.steps[-1])
            self.replies += [self.frame(), struct.pack("!dbb", chopped, self.tick == self.done_at, 0), self.state()]

    def frame(self):
        picture = np.zeros((64, 64, 3), np.uint8)
        picture[0, :, 0] = self.tick % 256
        return picture[::-1].tobytes()

    def state(self):
        hand = {"type": "wooden_axe", "metadata": 0, "damage": 2, "maxDamage": 59}
        inventory = [{"type": "log", "metadata": 0, "quantity": self.logs}]
        return json.dumps({"inventory": inventory, "equipped_items": {"mainhand": hand}}).encode()


def stream_on_video(folder, video, frames, steps, seed=0):
    """An episode in the dataset's layout round a given recording, with made-up Treechop actions."""
    random = np.random.default_rng(seed)
    buttons = ("attack", "back", "forward", "jump", "left", "right", "sneak", "sprint")
    arrays = {f"action${button}": random.integers(2, size=steps) for button in buttons}
    arrays["action$camera"] = random.normal(size=(steps, 2)).astype(np.float32)
    write_arrays(folder / "rendered.npz", {**arrays, "reward": (random.random(steps) < 0.06).astype(np.float32)})
    (folder / "recording.mp4").write_bytes(video.read_bytes())
    (folder / "metadata.json").write_text(json.dumps({"success": True, "true_video_frame_count": frames}))
