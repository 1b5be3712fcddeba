"""How far a run's training has come, so that a stopped or killed run goes on from there."""

import io
import json
import time
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from safe_wrappers.core.files import write_atomically
from safe_wrappers.core.progress import Progress
from safe_wrappers.errors import SafeWrappersError
from safe_wrappers.runs.history import History
from safe_wrappers.stack.check import call_each

VERSION = 1
FILE_NAME = "checkpoint.pt"
SECONDS_BETWEEN = 20.0
COUNTERS = ("num_timesteps", "_n_updates", "pretrained", "episodes_played")
# What an algorithm learns outside its networks: SAC's temperature.
TENSORS = ("log_ent_coef",)


class Checkpoint:
    """The network, its optimiser, the counters, the penalties' state and the history. Loading it runs no code.

    :param settings: whatever makes this training what it is. The checkpoint of other settings is not used.
    """

    def __init__(self, folder: Path, **settings: Any) -> None:
        self._path, self._settings = folder / FILE_NAME, json.dumps(settings, default=str, sort_keys=True)
        stored = _read(self._path) if self._path.exists() else None
        self._stored = stored if stored and stored["settings"] == self._settings else None

    @property
    def found(self) -> bool:
        return self._stored is not None

    @staticmethod
    def settings_in(folder: Path) -> dict[str, Any]:
        """The settings of the checkpoint in `folder`; empty where there is none."""
        return json.loads(_read(path)["settings"]) if (path := folder / FILE_NAME).exists() else {}

    def resume(self, agent: BaseAlgorithm, history: History, progress: Progress) -> Progress:
        """Bring `agent` and `history` to the checkpoint. Reporting to the result also keeps it up to date."""
        if stored := self._stored:
            agent.set_parameters(stored["parameters"])
            vars(agent).update(stored["counters"])
            vars(history).update(vars(History.from_json(json.loads(stored["history"]))))
            for name, value in stored.get("tensors", {}).items():
                getattr(agent, name).data.copy_(value)
            for index, state in enumerate(json.loads(stored.get("penalties", "[]"))):
                if state is not None and agent.env:
                    agent.env.env_method("set_penalty_state", state, indices=index)
            # It must not meet the same worlds again, nor learn from a replay buffer that is still empty.
            agent.set_random_seed((agent.seed or 0) + agent.num_timesteps)
            if vars(agent).get("learning_starts"):
                vars(agent)["learning_starts"] += agent.num_timesteps
        self._due, self._catastrophes = time.monotonic() + SECONDS_BETWEEN, history.totals.catastrophes

        def report(task: str, done: int, total: int, note: str) -> None:
            if time.monotonic() >= self._due or history.totals.catastrophes != self._catastrophes:
                self.save(agent, history)
            progress(task, done, total, note)

        return report

    def finish(self) -> None:
        self._path.unlink(missing_ok=True)

    def save(self, agent: BaseAlgorithm, history: History) -> None:
        stored = {
            "version": VERSION,
            "settings": self._settings,
            "parameters": agent.get_parameters(),
            "counters": {name: int(getattr(agent, name)) for name in COUNTERS if hasattr(agent, name)},
            "history": json.dumps(history.to_json()),
            "tensors": {name: value.detach() for name in TENSORS if (value := getattr(agent, name, None)) is not None},
            "penalties": json.dumps(call_each(agent.env, "get_penalty_state")),
        }
        torch.save(stored, content := io.BytesIO())
        write_atomically(self._path, content.getvalue())
        self._due, self._catastrophes = time.monotonic() + SECONDS_BETWEEN, history.totals.catastrophes


def _read(path: Path) -> dict[str, Any]:
    try:
        stored = torch.load(path, "cpu", weights_only=True)
        if stored["version"] != VERSION:
            raise ValueError(f"its format version is {stored['version']}, so upgrade safe_wrappers")
        json.loads(stored["settings"])
    except Exception as error:  # Torch documents none of the errors of a damaged file.
        raise SafeWrappersError(
            f"Cannot read {path}: {error}. Deleting it starts the training anew, and loses no labels."
        ) from error
    return stored
