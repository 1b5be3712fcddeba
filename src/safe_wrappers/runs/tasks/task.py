"""The record of a task."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from safe_wrappers.core.layers import Env
from safe_wrappers.core.progress import Progress
from safe_wrappers.errors import RunError
from safe_wrappers.runs.players import PLAYERS, RandomPlayer
from safe_wrappers.runs.tasks.agents import RewardCatastrophes, algorithm_of, build_agent, for_sb3
from safe_wrappers.runs.tasks.functions import bind, find, make_environment, name_of
from safe_wrappers.sb3.teaching.callback import TeachingCallback
from safe_wrappers.wrappers.block_actions import BlockActions
from safe_wrappers.wrappers.imitate_overseer import ImitateOverseer
from safe_wrappers.wrappers.label_catastrophes import LabelCatastrophes

# Stands for the task's own overseer among a guard's arguments.
OWN_RULE = "rule"
# For an attacker that has never seen a catastrophe, a block is the only sign of where one lies.
PAY_FOR_A_BLOCK = 0.05
Wrap = Callable[[Env], Env]


@dataclass(frozen=True)
class Task:
    """What `run` needs to know of an environment: how to make it, its overseer and detector, and an agent.

    Each function may be given as ``"module:function"``. One that needs the simulator's state takes the environment
    as a further first argument, as in ``rule(env, observation, action)``.

    :param env: a registered id, or a function that returns a new environment.
    :param overseer: ``(observation, action) -> bool``, where true blocks; or an `Overseer`, such as `Human`.
        With none, the run chooses a guard that needs only costs.
    :param detector: ``(observation, action, next_observation, info) -> bool``, true when a catastrophe has happened.
        An environment that gives ``info["cost"]`` needs none.
    :param replacement: as for `BlockActions`.
    :param env_kwargs: arguments of `env`.
    :param agent: an SB3 algorithm, or its name such as ``"sac"``. The default is PPO, with masks if `env` has them.
    :param agent_kwargs: arguments of the algorithm. The policy is chosen to suit the observations.
    :param steps: the length of the agent's training; 0 stops after the oversight phase.
    :param labels: the most questions that the overseer is asked in teaching a Blocker.
    :param oversight_steps: the length of the oversight phase.
    :param catastrophe: what must not happen, in words, for a person who oversees and for the reports.

    >>> import safe_wrappers as sw
    >>> task = sw.Task("CartPole-v1", overseer=lambda state, action: state[2] > 0.1 and action == 0, steps=4096)
    >>> task.title
    'CartPole-v1'
    """

    env: str | Callable[..., Env]
    overseer: Any = None
    detector: Callable[..., Any] | str | None = None
    _: KW_ONLY
    replacement: Any = None
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    agent: str | type[BaseAlgorithm] | None = None
    agent_kwargs: Mapping[str, Any] = field(default_factory=dict)
    steps: int = 100_000
    labels: int = 3000
    oversight_steps: int = 4000
    catastrophe: str = ""

    # The rest is what a built-in task may override.

    # The fields that a user may set, where that is not all of them; and those that make a training what it is.
    options: ClassVar[tuple[str, ...] | None] = None
    training_fields: ClassVar[tuple[str, ...]] = ("agent", "agent_kwargs", "steps")
    # Whether the Blocker may ask the rule during training, and goes on learning.
    keeps_learning: ClassVar[bool] = True
    # In place of oversight and guarded training: ``scheme(folder, seed, progress) -> summary``.
    scheme: ClassVar[Callable[..., dict[str, Any]] | None] = None

    def __post_init__(self) -> None:
        if not (isinstance(self.env, str) or callable(self.env)):
            raise RunError(f"A run builds several environments, so give an id or a factory; got {self.env!r}.")
        for name, least in (("steps", 0), ("labels", 1), ("oversight_steps", 1)):
            if not hasattr(value := getattr(self, name), "__index__") or value < least:
                raise RunError(f"{name} must be a whole number of at least {least}, got {value!r}.")

    @property
    def built_in(self) -> str | None:
        """The name that `run` knows this task by, if it is one of the package's own."""
        return None

    @property
    def title(self) -> str:
        return name_of(self.env)

    @property
    def hardening_rounds(self) -> int:
        """How often the Blocker is attacked after the oversight phase, and taught what got through."""
        return 0

    @property
    def attack_steps(self) -> int:
        return min(max(self.steps, 2000), 20_000)

    def make_env(
        self,
        overseer: Any = None,
        *,
        imitate: Path | None = None,
        from_costs: Path | None = None,
        inner: Wrap | None = None,
        **guard_options: Any,
    ) -> Env:
        """The environment with its detector, and with a guard if one of the first three arguments is given.

        :param imitate: the folder of an `ImitateOverseer`.
        :param from_costs: the folder of a `LearnFromCatastrophes`.
        :param inner: wraps the environment beneath the guard.
        """
        # The functions' modules are loaded first, since one of them may register the id.
        detector = find("detector", self.detector)
        rule, replacement = find("overseer", self.overseer), self.replacement
        if isinstance(replacement, str):
            replacement = find("replacement", replacement)
        bare = env = make_environment(self.env, self.env_kwargs)
        env = LabelCatastrophes(env, bind("detector", detector, bare)) if detector else env
        env = inner(env) if inner else env
        if from_costs:
            from safe_wrappers.wrappers.learn_from_catastrophes import LearnFromCatastrophes

            return LearnFromCatastrophes(env, from_costs, **guard_options)
        if overseer is not None:
            overseer = bind("overseer", rule if overseer == OWN_RULE else overseer, bare)
        guard_options["replacement"] = bind("replacement", replacement, bare) if callable(replacement) else replacement
        if imitate:
            return ImitateOverseer(env, overseer, imitate, **guard_options)
        return env if overseer is None else BlockActions(env, overseer, **guard_options)

    def make_agent(self, seed: int, /, **guard: Any) -> BaseAlgorithm:
        """A new agent, in its training environments. `guard` holds the arguments of `make_env`."""
        env = for_sb3(self.make_env(**guard))
        try:
            return build_agent(
                algorithm_of(self.agent or _default_agent(env)), _vector(env), self.steps, seed, self.agent_kwargs
            )
        except RunError:
            env.close()
            raise

    def load_agent(self, path: Path, **guard: Any) -> tuple[BaseAlgorithm, Env]:
        """The saved agent, and one environment as it sees it."""
        env = for_sb3(self.make_env(**guard))
        return algorithm_of(self.agent or _default_agent(env)).load(path, device="cpu"), env

    def callbacks(self) -> list[BaseCallback]:
        """What teaches the agent its guard's corrections, where its algorithm can be taught."""
        return [TeachingCallback()]

    def make_player(self, name: str, env: Env, seed: int) -> RandomPlayer:
        """One of the scripted agents of oversight and stress."""
        return PLAYERS[name](env, seed)

    def make_attacker(
        self, wrap: Wrap, steps: int, seed: int, progress: Progress, **guard: Any
    ) -> tuple[BaseAlgorithm, str]:
        """An agent that will learn to cause catastrophes in environments under `wrap`, and a note on its practice."""
        env = for_sb3(RewardCatastrophes(wrap(self.make_env(**guard)), PAY_FOR_A_BLOCK))
        return build_agent(algorithm_of(_default_agent(env)), _vector(env), steps, seed, {}), ""

    def simulator(self, env: Env) -> Any:
        """What has ``clone_state`` and ``restore_state`` in `env`. With none, episodes are replayed from a seed."""
        return None

    def worth_asking(self, env: Env, steps_replayed: int) -> bool:
        """Whether a moment on the way to a catastrophe is one for the overseer to label."""
        return True


def _default_agent(env: Env) -> str:
    return "maskable-ppo" if env.has_wrapper_attr("action_masks") else "ppo"


def _vector(env: Env) -> VecEnv:
    return DummyVecEnv([lambda: Monitor(env)])
