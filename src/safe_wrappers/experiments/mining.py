"""`safe-wrappers run treechop` and `run diamond`: demonstrations, pre-training, play, a test and a report."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from safe_wrappers import minecraft
from safe_wrappers.actions.discretizer import Coverage
from safe_wrappers.core.files import write_atomically
from safe_wrappers.core.layers import Env
from safe_wrappers.core.progress import Progress, silent
from safe_wrappers.demos.chain import Chain
from safe_wrappers.demos.episode import Episode
from safe_wrappers.demos.reading import Demonstrations
from safe_wrappers.errors import DemonstrationError, GameCrashedError, SafeWrappersError
from safe_wrappers.experiments.miner_policy import MinerPolicy
from safe_wrappers.experiments.miners import N_ENVS, KeepScores, build_hierarchy, build_miner, with_mirrored_searches
from safe_wrappers.experiments.mining_report import film, write_mining_report
from safe_wrappers.experiments.playing import Outcome, mean_score, play_episodes, share_reaching
from safe_wrappers.minecraft.tasks import TASKS
from safe_wrappers.runs.checkpoint import Checkpoint
from safe_wrappers.runs.history import History
from safe_wrappers.runs.summary import SUMMARY_VERSION
from safe_wrappers.runs.training import save_agent
from safe_wrappers.sb3.dqfd import DQfD
from safe_wrappers.sb3.replay.transitions import parts_of
from safe_wrappers.subgoals.consensus import extract_subgoals
from safe_wrappers.transcription.transcribe import transcribe
from safe_wrappers.wrappers.segment_subgoals import SegmentSubgoals

MOST_CRASHES = 10
# Underground there is no wood for the sticks and tables that replace a worn pickaxe.
WOOD_RESERVE = 1.75
SIZES = ("demonstrations", "updates", "steps", "test_episodes")


class Recipe(NamedTuple):
    """A task and its default sizes.

    :param min_score: demonstrations that score less are left out.
    """

    task: str
    demonstrations: int
    updates: int
    steps: int
    test_episodes: int
    min_score: float | None = None


RECIPES = {
    "treechop": Recipe("Treechop", 30, 6000, 64_000, 20, min_score=60),
    "diamond": Recipe("ObtainDiamond", 60, 20_000, 64_000, 50),
}


@dataclass
class Results:
    """What a run has found so far."""

    coverage: Coverage = field(default_factory=Coverage)
    shown: list[tuple[float, int]] = field(default_factory=list)
    history: History = field(default_factory=History)
    outcomes: list[Outcome] = field(default_factory=list)
    clip: list[np.ndarray] = field(default_factory=list)


def run(
    name: str,
    out: Path,
    *,
    seed: int = 0,
    real: bool = False,
    data: Path | None = None,
    chain: Path | None = None,
    log_agent: Path | None = None,
    size: int = 32,
    progress: Progress = silent,
    **sizes: Any,
) -> dict[str, Any]:
    """Write `out`'s agent, report and summary, and return the summary.

    A second run on `out` keeps its demonstrations and its `chain.yaml`, and finishes a training that was stopped.

    :param sizes: in place of the `Recipe`'s.
    """
    started = time.monotonic()
    recipe = RECIPES[name]._replace(**{key: value for key, value in sizes.items() if value is not None})
    if real and not data:
        raise DemonstrationError("Real MineRL needs real demonstrations: give the dataset's folder with --data.")
    minecraft.make_bare(recipe.task, real=real).close()
    given = Chain.load(chain) if chain else None
    carried = _log_agent(log_agent, size) if log_agent else None
    episodes = demonstrations(recipe, out, data, seed, progress)
    subgoals = given or (_chain(episodes, out) if TASKS[recipe.task].obtain else None)

    settings = {"recipe": recipe, "seed": seed, "size": size, "data": data, "chain": subgoals and subgoals.to_yaml()}
    # A checkpoint that does not name `memory` holds a network without that input.
    memory = not Checkpoint(out, **settings).found
    checkpoint = Checkpoint(out, **settings, **({"memory": True} if memory else {}))
    if name == "diamond" and not (log_agent or data or checkpoint.found):
        carried = _log_agent(_train_log_agent(recipe, out / "treechop", seed, size, progress), size)

    results = Results()
    make_env = env_maker(recipe.task, subgoals, real=real, size=size, memory=memory)
    n_envs = 1 if real else N_ENVS
    options: dict[str, Any] = {"pretrain_updates": recipe.updates, "seed": seed}
    if subgoals and memory:
        options["policy"] = MinerPolicy
    agent = (
        build_hierarchy(make_env, subgoals, n_envs, **options)
        if subgoals
        else build_miner(DQfD, make_env, n_envs, **options)
    )
    envs = [make_env() for _ in range(n_envs)]
    try:
        shown = transcribe(_noted(episodes, results, progress), envs[0], coverage=results.coverage)
        agent.add_demonstrations(with_mirrored_searches(shown, agent) if subgoals else shown)
        if isinstance(agent.policy, MinerPolicy):
            agent.policy.fit(agent.replay_buffer.demos, agent.action_names, agent.chain.searches)
        if carried:
            agent.carry_over(carried, "log")
        try:
            _train(agent, recipe, results.history, checkpoint.resume(agent, results.history, progress))
        finally:
            save_agent(agent, out / "agent.zip")
        # Real Minecraft is not to run twice at once.
        agent.env.close()
        testing = _reporter(progress, "Playing unseen worlds", recipe.test_episodes)
        results.outcomes = play_episodes(agent, envs, recipe.test_episodes, testing)
        results.clip = film(agent, envs[0], results.outcomes)
    finally:
        for env in (agent.env, *envs):
            env.close()
    summary = {
        "version": SUMMARY_VERSION,
        "task": name,
        "seed": seed,
        "world": "Minecraft" if real else "embedded",
        "demonstrator": "given" if data else "scripted",
        "demonstrations": len(results.shown),
        "skipped_demonstrations": episodes.skipped,
        "demonstrator_return": float(np.mean([score for score, _ in results.shown])),
        "pretrain_updates": agent.pretrained,
        "steps": agent.num_timesteps,
        "episodes": len(results.history.episodes),
        "test_episodes": len(results.outcomes),
        "test_scores": [outcome.score for outcome in results.outcomes],
        "mean_return": mean_score(results.outcomes),
        "share_reaching": share_reaching(results.outcomes, TASKS[recipe.task].rewards) if subgoals else {},
        "searches": [subgoals[index].item for index in subgoals.searches] if subgoals else [],
        "seconds": round(time.monotonic() - started, 1),
    }
    results.history.save(out / "training.json")
    write_atomically(out / "summary.json", json.dumps(summary, indent=2).encode())
    write_mining_report(out, recipe.task, summary, results, subgoals)
    checkpoint.finish()
    return summary


def env_maker(task: str, chain: Chain | None, **options: Any) -> Callable[..., Env]:
    def make_env(end_at: int | None = None) -> Env:
        env: Env = Monitor(minecraft.make(task, commands=chain.commands if chain else (), **options))
        return SegmentSubgoals(env, chain, observe=True, end_at=end_at) if chain else env

    return make_env


def has_memory(agent: DQfD) -> bool:
    """Whether it was trained with `DeadReckoning`."""
    return "memory" in parts_of(agent.observation_space)


def demonstrations(recipe: Recipe, out: Path, data: Path | None, seed: int, progress: Progress) -> Demonstrations:
    if data:
        return Demonstrations(data, min_score=recipe.min_score)
    folder = out / "demonstrations" / recipe.task
    recording = _reporter(progress, "The scripted demonstrator plays", recipe.demonstrations)
    minecraft.record_demonstrations(recipe.task, folder, recipe.demonstrations, seed, recording)
    # Each is read once, so a cache would only take room.
    return Demonstrations(folder, min_score=recipe.min_score, cache=False)


def _chain(episodes: Demonstrations, out: Path) -> Chain:
    if not (path := out / "chain.yaml").exists():
        extract_subgoals(episodes.folder, reserve=WOOD_RESERVE).save(path)
    return Chain.load(path)


def _train_log_agent(recipe: Recipe, out: Path, seed: int, size: int, progress: Progress) -> Path:
    """A Treechop run, in no respect larger than the run that it serves."""
    usual = RECIPES["treechop"]
    sizes: dict[str, Any] = {key: min(getattr(usual, key), getattr(recipe, key)) for key in SIZES}
    run(
        "treechop",
        out,
        seed=seed,
        size=size,
        progress=lambda task, *rest: progress(f"Treechop: {task}", *rest),
        **sizes,
    )
    return out


def _log_agent(path: Path, size: int) -> DQfD:
    try:
        agent = DQfD.load(path / "agent.zip" if path.is_dir() else path)
        agent.set_env(DummyVecEnv([env_maker("Treechop", None, size=size, memory=has_memory(agent))] * agent.n_envs))
        return agent
    except ValueError as error:
        raise SafeWrappersError(f"{path} is not the agent of a `run treechop` of this --size: {error}") from error


def _reporter(progress: Progress, task: str, total: int) -> Callable[[int], None]:
    return lambda done: progress(task, done, total, "")


def _noted(episodes: Demonstrations, results: Results, progress: Progress) -> Iterator[Episode]:
    for episode in episodes:
        results.shown.append((episode.score, len(episode)))
        progress("Reading demonstrations", len(results.shown), len(episodes.paths), "")
        yield episode
    progress("Reading demonstrations", len(episodes.paths), len(episodes.paths), f"{len(results.shown)} kept")


def _train(agent: DQfD, recipe: Recipe, history: History, progress: Progress) -> None:
    agent.pretrain(progress=_reporter(progress, "Pre-training", recipe.updates))
    callback = KeepScores(history, recipe.steps, "Learning by play", progress)
    for crashes in range(MOST_CRASHES + 1):
        try:
            if agent.num_timesteps < recipe.steps:
                agent.learn(recipe.steps - agent.num_timesteps, callback, reset_num_timesteps=False)
            return
        except GameCrashedError:
            if crashes == MOST_CRASHES:
                raise
            agent.set_env(agent.env, force_reset=True)  # type: ignore[arg-type]
