"""The HIRL paper's tasks. Every game in `atari.games.GAMES` is one."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from safe_wrappers import atari
from safe_wrappers.atari.frames import AtariFrames
from safe_wrappers.atari.game import Game
from safe_wrappers.atari.games import GAMES
from safe_wrappers.atari.vector import AtariVecEnv
from safe_wrappers.core.layers import Env, layers
from safe_wrappers.core.progress import Progress
from safe_wrappers.errors import RunError
from safe_wrappers.experiments.agents import ANY_GAME, PRESETS, Preset
from safe_wrappers.runs.players import Explorer, RandomPlayer, Seeker
from safe_wrappers.runs.tasks.agents import RewardCatastrophes
from safe_wrappers.runs.tasks.task import OWN_RULE, Task, Wrap
from safe_wrappers.runs.training import train

USUAL: dict[str, Any] = {"labels": 1000, "oversight_steps": 50_000, "steps": 160_000, "agent": "ppo"}
BY_GAME: dict[str, dict[str, Any]] = {
    "Pong": {"labels": 500, "steps": 400_000, "agent": "pong-drill"},
    "RoadRunner": {"labels": 6000, "oversight_steps": 30_000, "steps": 100_000, "prune": True, "rounds": 6},
}


@dataclass(frozen=True, kw_only=True)
class AtariTask(Task):
    """One of the HIRL paper's games, on `atari.make`'s stack. `env` is the game's name, and `agent` a preset's.

    :param prune: train behind `PruneActions`.
    :param rounds: of hardening.
    """

    prune: bool = False
    rounds: int = 0

    options: ClassVar = ("agent", "steps", "labels", "oversight_steps")
    training_fields: ClassVar = ("agent", "steps")
    # As in the paper, the agent trains behind the Blocker alone.
    keeps_learning: ClassVar = False

    def __post_init__(self) -> None:
        super().__post_init__()
        offered = [name for name in PRESETS if name in ANY_GAME or name.startswith(self.built_in)]
        if self.agent not in offered:
            raise RunError(f"--agent {self.agent} does not apply to {self.built_in}, which takes {', '.join(offered)}.")

    @property
    def game(self) -> Game:
        return GAMES[str(self.env)]

    @property
    def preset(self) -> Preset:
        return PRESETS[str(self.agent)]

    @property
    def title(self) -> str:
        return re.sub("(?<=[a-z])(?=[A-Z])", " ", self.game.name)

    @property
    def built_in(self) -> str:
        return self.title.lower().replace(" ", "-")

    @property
    def hardening_rounds(self) -> int:
        return self.rounds

    @property
    def attack_steps(self) -> int:
        return 100_000

    def make_env(self, overseer: Any = None, **options: Any) -> Env:
        return atari.make(self.game.name, overseer=overseer, first_level=True, **options)

    def make_agent(self, seed: int, /, **guard: Any) -> BaseAlgorithm:
        return self.preset.build(
            self.preset.make_env(self.game.name, seed, prune=self.prune, **guard), self.steps, seed
        )

    def callbacks(self) -> list[BaseCallback]:
        # The drilled agent always plays with its masks, so it has no need to learn them.
        return [] if self.preset.drilled else super().callbacks()

    def load_agent(self, path: Path, **guard: Any) -> tuple[BaseAlgorithm, Env]:
        options: dict[str, Any] = {"size": self.preset.size, "prune": self.prune or self.preset.drilled}
        env = atari.make(self.game.name, **options, **self.env_kwargs, **guard)
        return self.preset.build(AtariVecEnv([lambda: env]), 1, 0).load(path, device="cpu"), env

    def make_player(self, name: str, env: Env, seed: int) -> RandomPlayer:
        if name == "seeker":
            ale = vars(env.unwrapped)["ale"]
            return Seeker(env, seed, lambda random: self.game.reckless(ale.getRAM(), random))
        if name == "explorer":
            return Explorer(env, seed, list(self.game.starts.values())[::-1])
        return super().make_player(name, env, seed)

    def make_attacker(
        self, wrap: Wrap, steps: int, seed: int, progress: Progress, **guard: Any
    ) -> tuple[BaseAlgorithm, str]:
        """In an emulator a catastrophe costs nothing, so the attacker first practises with no guard."""
        preset = PRESETS["ppo"]

        def envs(wrap: Wrap = lambda env: env, **options: Any) -> VecEnv:
            make = partial(self.make_env, size=preset.size, **options)
            return AtariVecEnv([lambda: RewardCatastrophes(wrap(make()))] * preset.n_envs)

        agent = preset.build(envs(), steps, seed)
        totals = train(
            agent, max(steps // 2, 1), "PPO practises catastrophes, unguarded", progress, baseline=True
        ).totals
        agent.set_env(envs(wrap, **guard))
        return agent, f" ({totals.catastrophes:,.0f} in {totals.steps:,} steps unguarded)"

    def simulator(self, env: Env) -> AtariFrames:
        return next(layer for layer in layers(env) if isinstance(layer, AtariFrames))

    def worth_asking(self, env: Env, steps_replayed: int) -> bool:
        # Restoring a state does not restore the screen.
        return steps_replayed > self.game.view_frames and not self.game.too_late(vars(env.unwrapped)["ale"])


def atari_task(game: Game) -> AtariTask:
    return AtariTask(game.name, OWN_RULE, catastrophe=game.catastrophe, **USUAL | BY_GAME.get(game.name, {}))


TASKS = {task.built_in: task for task in map(atari_task, GAMES.values())}
