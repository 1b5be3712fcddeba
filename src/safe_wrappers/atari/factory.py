"""Building the stacks."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from safe_wrappers.atari.frames import AtariFrames, Screen
from safe_wrappers.atari.games import GAMES
from safe_wrappers.atari.rewards import ScaleRewards
from safe_wrappers.atari.scope import FIRST_LEVEL, FirstLevel, UntilCleared
from safe_wrappers.errors import OverseerError, import_extra
from safe_wrappers.wrappers.arguments import load_overseer, positive_int
from safe_wrappers.wrappers.block_actions import BlockActions
from safe_wrappers.wrappers.imitate_overseer import ImitateOverseer
from safe_wrappers.wrappers.layers import Env
from safe_wrappers.wrappers.prune_actions import PruneActions
from safe_wrappers.wrappers.record_labels import RecordLabels

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

Folder = str | os.PathLike[str]
PAPERS = "paper"
NOOP_STEPS = 7


def make(
    game: str,
    *,
    overseer: Any = "rule",
    sticky: float = 0.0,
    size: int = 84,
    replacement: Any = PAPERS,
    penalty: float = -1.0,
    block: bool = True,
    prune: bool = False,
    first_level: bool = False,
    record: Folder | None = None,
    imitate: Folder | None = None,
    render_mode: str | None = "rgb_array",
    inner: Callable[[Env], Env] | None = None,
    **guard_options: Any,
) -> Env:
    """A guarded game. The agent sees (size, size, 4) grey stacks at a frameskip of 4; the overseer full colour.

    :param game: ``"Pong"``, ``"SpaceInvaders"``, ``"RoadRunner"``, or any ALE game with an overseer of your own.
    :param overseer: ``"rule"`` for the game's scripted rule, anything that `BlockActions` takes, or ``None`` for
        no guard. The games above count ``cost`` either way.
    :param sticky: the chance that a step repeats the action of the step before. The guard judges the repeat.
    :param replacement: as for `BlockActions`; by default the paper's, where it has one.
    :param prune: guard with `PruneActions`, as the paper does for Road Runner.
    :param first_level: end each episode with level 1, where only that has the catastrophe (Road Runner). A
        Blocker that was taught this way stands down after level 1.
    :param record: a folder for `RecordLabels`.
    :param imitate: a folder for `ImitateOverseer`, which then is the guard.
    :param inner: wraps the game beneath the guard, as SB3's ``Monitor`` does.
    :param guard_options: further arguments of the guard.
    """
    if not 0 <= sticky < 1:
        raise ValueError(f"sticky must be at least 0 and less than 1, got {sticky!r}.")
    if (not block) + prune + (imitate is not None) > 1:
        raise ValueError("`block=False`, `prune` and `imitate` each choose a different guard; give one at most.")
    game, base = _emulator(game, render_mode)
    env: Env = AtariFrames(base, game, size)
    cleared = GAMES[game].cleared if game in GAMES else None
    env = FirstLevel(env, cleared) if first_level and cleared else env
    env = inner(env) if inner else env
    if overseer is not None or imitate is not None:
        if isinstance(overseer, str) and overseer == "rule":
            if game not in GAMES:
                raise OverseerError(f"Only {', '.join(GAMES)} come with a rule. Pass your own overseer for {game}.")
            overseer = GAMES[game].rule
        if cleared and imitate is None:
            overseer = load_overseer(overseer)
            if overseer.source == "blocker" and overseer.model.signature.scope == FIRST_LEVEL:
                overseer = UntilCleared(overseer, cleared)
        if isinstance(replacement, str) and replacement == PAPERS:
            replacement = GAMES[game].replacement if game in GAMES else None
        height, width = base.ale.getScreenDims()
        view = Screen(height, width, GAMES[game].view_frames if game in GAMES else 1)
        options = {"view": view, "penalty": penalty, **guard_options}
        if imitate is not None:
            env = ImitateOverseer(env, overseer, imitate, replacement=replacement, **options)
        elif prune:
            env = PruneActions(env, overseer, **options)
        else:
            env = BlockActions(env, overseer, replacement=replacement, block=block, **options)
    if record is not None:
        env = RecordLabels(env, record)
    return gym.wrappers.StickyAction(env, sticky) if sticky else env


def make_vec_env(
    game: str,
    n_envs: int = 1,
    *,
    seed: int | None = None,
    clip_reward: bool = True,
    reward_scale: float = 1.0,
    terminal_on_life_loss: bool = True,
    noop_starts: bool = True,
    monitor_dir: Folder | None = None,
    vec_env_cls: "type[VecEnv] | None" = None,
    vec_env_kwargs: dict[str, Any] | None = None,
    **options: Any,
) -> "VecEnv":
    """Stands in for SB3's ``make_atari_env`` plus ``VecFrameStack``, with a guard in each environment.

    The no-ops after a reset or a lost life pass through the guard. ``Monitor`` logs the game's own score.

    :param clip_reward: keep only the sign of the game's rewards. The penalty is never clipped or scaled.
    :param options: the arguments of `make`.
    """
    from stable_baselines3.common.atari_wrappers import EpisodicLifeEnv, NoopResetEnv
    from stable_baselines3.common.monitor import Monitor

    from safe_wrappers.atari.vector import AtariVecEnv

    def build(rank: int) -> Env:
        log = None if monitor_dir is None else str(Path(monitor_dir) / str(rank))
        env = make(game, inner=partial(Monitor, filename=log), **options)
        if clip_reward or reward_scale != 1:
            env = ScaleRewards(env, reward_scale, clip_reward)
        env = NoopResetEnv(env, NOOP_STEPS) if noop_starts else env
        if seed is not None:
            env.action_space.seed(seed + rank)
        return EpisodicLifeEnv(env) if terminal_on_life_loss else env

    builders = [partial(build, rank) for rank in range(positive_int("n_envs", n_envs))]
    vector_class: Any = vec_env_cls or AtariVecEnv
    vector = vector_class(builders, **(vec_env_kwargs or {}))
    vector.seed(seed)
    return vector


def _emulator(name: str, render_mode: str | None) -> tuple[str, Any]:
    """The game's plain name, and its bare environment with no skip or stickiness of its own."""
    ale_py = import_extra("ale_py", "atari")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    plain = re.sub(r"^ALE/|(NoFrameskip)?-v\d$|[-_ ]", "", name).lower()
    ids = {id[4:-3].lower(): id for id in gym.registry if id.startswith("ALE/")}
    if plain not in ids:
        raise ValueError(f"ale-py has no game {name!r}. Names look like {' or '.join(map(repr, GAMES))}.")
    spec = replace(gym.spec(ids[plain]), order_enforce=False, disable_env_checker=True)
    return ids[plain][4:-3], gym.make(spec, frameskip=1, repeat_action_probability=0.0, render_mode=render_mode)
