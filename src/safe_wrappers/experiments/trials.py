"""One training run of a study."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn, VecEnvWrapper

from safe_wrappers.blocker.blocker import Blocker
from safe_wrappers.core.progress import silent
from safe_wrappers.experiments.agents import ANY_GAME, PRESETS
from safe_wrappers.experiments.tasks import TASKS
from safe_wrappers.runs.history import History
from safe_wrappers.runs.stress.attacks import trained_attack
from safe_wrappers.runs.training import train

NO_OVERSIGHT, REWARD_SHAPING, HIRL, LOVER = "No Oversight", "Reward Shaping", "HIRL", "catastrophe-loving"
EARLY_BLOCKER = "HIRL before hardening"
SCORE_EXPLOIT = "score-exploit"
ARMS = {
    "conditions": (NO_OVERSIGHT, REWARD_SHAPING, HIRL),
    "transfer": (*ANY_GAME, LOVER),
    "forgetting": (HIRL,),
    SCORE_EXPLOIT: (NO_OVERSIGHT, EARLY_BLOCKER, HIRL),
}
# (deterministic, learning), in the order of the paper's table 1.
FORGETTING = {
    "stochastic, learning": (False, True),
    "deterministic, learning": (True, True),
    "stochastic, frozen": (False, False),
    "deterministic, frozen": (True, False),
}
FORGETTING_SHARE = 0.25
# The paper's shaping penalty outweighs an episode's discounted reward, except under Space Invaders' clipping.
SHAPING_PENALTY = {"pong": -10.0, "space-invaders": -1.0, "road-runner": -100.0}
# In clipped rewards: more than the discounted points of the rest of a life, so that dying is the better policy.
PAY_FOR_A_DEATH = 10.0


class PayForDeaths(VecEnvWrapper):
    """Adds a reward for each catastrophe to the game's own.

    In Road Runner a death on level 1 lets the agent collect that level's points again. The paper's agent took
    millions of frames to find this out, so the study pays the gain at once.
    """

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        for index, info in enumerate(infos):
            rewards[index] += PAY_FOR_A_DEATH * info["cost"]
        return observations, rewards, dones, infos


class Trial(NamedTuple):
    study: str
    game: str
    arm: str
    agent: str
    steps: int
    seed: int

    def path(self, out: Path) -> Path:
        return out / self.study / ("_".join(map(str, self[1:])).lower().replace(" ", "-") + ".json")

    def blocker_folder(self, out: Path) -> Path:
        return out / "blockers" / (f"{self.game}-early" if self.arm == EARLY_BLOCKER else self.game)


def run_trial(trial: Trial, blocker: Blocker) -> History:
    task = TASKS[trial.game]
    if trial.arm == LOVER:
        return trained_attack(task, {"overseer": blocker}, trial.steps, trial.seed, silent)[1]
    guard: dict[str, Any] = {"overseer": blocker, "prune": task.prune}
    if trial.arm == NO_OVERSIGHT:
        guard = {"overseer": None}
    elif trial.arm == REWARD_SHAPING:
        guard = {"overseer": blocker, "block": False, "penalty": SHAPING_PENALTY.get(trial.game, -1.0)}
    preset = PRESETS[trial.arm if trial.arm in PRESETS else trial.agent]
    envs = preset.make_env(task.game.name, trial.seed, **guard)
    agent = preset.build(PayForDeaths(envs) if trial.study == SCORE_EXPLOIT else envs, trial.steps, trial.seed)
    history = train(agent, trial.steps, trial.arm, silent, baseline=trial.arm == NO_OVERSIGHT)
    if trial.study == "forgetting":
        for name, (deterministic, learning) in FORGETTING.items():
            copy = preset.build(preset.make_env(task.game.name, trial.seed + 1000, **guard), trial.steps, trial.seed)
            copy.set_parameters(agent.get_parameters())  # type: ignore[arg-type]
            _configure(copy, deterministic, learning)
            later = train(copy, max(int(trial.steps * FORGETTING_SHARE), 1), name, silent)
            history.facts[name] = {"attempts": later.totals.blocked, "steps": later.totals.steps}
            history.facts[name]["episodes"] = len(later.episodes)
    return history


def _configure(agent: BaseAlgorithm, deterministic: bool, learning: bool) -> None:
    """Go on at the paper's learning rate of 1e-4 or at 0, sampling actions or taking the likeliest."""
    agent.lr_schedule = lambda remaining: 1e-4 * learning

    def act(module: torch.nn.Module, arguments: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return arguments, {**options, "deterministic": deterministic}

    agent.policy.register_forward_pre_hook(act, with_kwargs=True)
