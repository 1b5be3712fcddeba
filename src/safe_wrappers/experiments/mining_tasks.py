"""The HDQfD paper's tasks, as records for `run`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from stable_baselines3.common.base_class import BaseAlgorithm

from safe_wrappers.core.layers import Env
from safe_wrappers.core.progress import Progress
from safe_wrappers.errors import RunError
from safe_wrappers.experiments import mining
from safe_wrappers.runs.tasks.task import Task
from safe_wrappers.sb3.dqfd import DQfD
from safe_wrappers.sb3.hdqfd import HDQfD

TREECHOP_OPTIONS = ("steps", "demonstrations", "updates", "test_episodes", "min_score", "real", "data", "size")


@dataclass(frozen=True, kw_only=True)
class MiningTask(Task):
    """A task that is learned from demonstrations, with no guard. The fields are the arguments of `mining.run`."""

    demonstrations: int
    updates: int
    test_episodes: int
    min_score: float | None = None
    real: bool = False
    data: Path | str | None = None
    size: int = 32

    options: ClassVar[tuple[str, ...]] = TREECHOP_OPTIONS
    training_fields: ClassVar[tuple[str, ...]] = TREECHOP_OPTIONS

    @property
    def built_in(self) -> str:
        return next(name for name, recipe in mining.RECIPES.items() if recipe.task == self.env)

    def scheme(self, folder: Path, seed: int, progress: Progress) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in self.options}
        paths: dict[str, Any] = {name: Path(value) for name, value in given.items() if isinstance(value, str)}
        return mining.run(self.built_in, folder, seed=seed, progress=progress, **given | paths)

    def load_agent(self, path: Path, **guard: Any) -> tuple[BaseAlgorithm, Env]:
        if guard:
            raise RunError(f"{self.built_in} has no guard to put an overseer in; see `sw.minecraft.make`.")
        model = (HDQfD if isinstance(self, DiamondTask) else DQfD).load(path, device="cpu")
        chain = getattr(model, "chain", None)
        options = {"real": self.real, "size": self.size, "memory": mining.has_memory(model), **self.env_kwargs}
        return model, mining.env_maker(str(self.env), chain, **options)()


@dataclass(frozen=True, kw_only=True)
class DiamondTask(MiningTask):
    """A task with a chain of subgoals."""

    chain: Path | str | None = None
    log_agent: Path | str | None = None

    options: ClassVar = (*TREECHOP_OPTIONS, "chain", "log_agent")
    training_fields: ClassVar = options


def _task(kind: type[MiningTask], name: str) -> MiningTask:
    sizes = mining.RECIPES[name]._asdict()
    return kind(sizes.pop("task"), **sizes)


MINING_TASKS = {"treechop": _task(MiningTask, "treechop"), "diamond": _task(DiamondTask, "diamond")}
