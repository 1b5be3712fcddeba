"""What all guards share: validate, judge, act, report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym

from safe_wrappers.core.layers import Env, Info, Step, layers
from safe_wrappers.core.rendering import render_frame
from safe_wrappers.core.spaces import describe, snapshot, space_of
from safe_wrappers.errors import NoSafeActionError
from safe_wrappers.oversight.judge import ActionFilter, Judge
from safe_wrappers.oversight.overseer import GuardContext, Overseer, Transition
from safe_wrappers.oversight.penalty import Penalty
from safe_wrappers.oversight.totals import Totals
from safe_wrappers.oversight.verdict import Verdict
from safe_wrappers.stack import old_api
from safe_wrappers.stack.arguments import load_named, load_overseer
from safe_wrappers.stack.info import NothingExecuted
from safe_wrappers.stack.layers import counts_costs, steps_left
from safe_wrappers.stack.masks import legal_actions
from safe_wrappers.stack.outer import outer_layers
from safe_wrappers.stack.rewards import Clipping, clipping, penalty_problems
from safe_wrappers.stack.rules import check_layer, refuse
from safe_wrappers.stack.signatures import signature_of
from safe_wrappers.stack.watch import watched
from safe_wrappers.stack.wrapper import SafetyWrapper

View = Callable[[Env], Any] | str | None
# A wrapper beneath the guard that scales rewards may keep the task's own in `info` under this key.
UNSCALED = "unscaled_reward"
# So many episodes in a row must begin in a dead end before the guard gives up: at first, and once a step has run.
FAILED_STARTS_AT_FIRST, FAILED_STARTS_LATER = 10, 200


class Guard(SafetyWrapper):
    """Base of the wrappers that enforce an overseer's verdicts."""

    guards_actions = True
    sticky_info = ("takeover",)

    def __init__(
        self,
        env: Env,
        overseer: Any,
        *,
        replacement: Any = None,
        penalty: float | None,
        view: View,
        action_names: Sequence[str] | None,
    ) -> None:
        old_api.require_env(env, type(self).__name__)
        gym.Wrapper.__init__(self, env)
        self._prices, self.sees_observation = Penalty(penalty), view is None
        check_layer(self, env)
        self._look = render_frame if view == "render" else load_named(view)
        if not (self._look is None or callable(self._look)):
            raise ValueError(f"view must be None, 'render', a callable or 'module:function', got {view!r}.")
        if action_names is not None and len(action_names) != getattr(env.action_space, "n", None):
            raise ValueError(f"{len(action_names)} action names do not fit the space {env.action_space}.")
        self._view_space = getattr(self._look, "space", None) if view else env.observation_space
        self.context = GuardContext(env, partial(signature_of, env, self._view_space, action_names))
        self._look_indexed = getattr(self._look, "indexed", None)
        if self._look is None or self._look_indexed:
            self.context.own_view = self._view
        self.judge = Judge(load_overseer(overseer), self.context, load_named(replacement), self._legal_actions)
        self._beneath = watched(env, type(self).__name__, self.sees_observation)

        inner_guards = [layer for layer in layers(env) if isinstance(layer, Guard)]
        for inner in inner_guards:
            inner.judge.vetoes.append(self._is_blocked)
        self._wraps_guard = bool(inner_guards)
        self._has_detector = any(map(counts_costs, layers(env)))
        self._vector_clipping = Clipping()
        self._clipping: Clipping | None = None
        self._seen: Any = None
        self._info: Info = {}
        self._ready = self._has_run = False
        self._steps = self._blocked = self._dead_ends = self._failed_starts = self._episode_blocked = 0
        self._cost: float | None = None
        self._episode_env_reward = self._episode_reward = 0.0

    @property
    def overseer(self) -> Overseer:
        return self.judge.overseer

    @overseer.setter
    def overseer(self, overseer: Any) -> None:
        self.set_overseer(overseer)

    @property
    def penalty(self) -> float | None:
        return self._prices.fixed

    @penalty.setter
    def penalty(self, penalty: float | None) -> None:
        self._prices.fixed, self._clipping = Penalty(penalty).fixed, None

    def set_overseer(self, overseer: Any) -> None:
        """Change the overseer. `VecEnv.env_method` reaches this, where `set_attr` does not reach the guard."""
        previous = self.judge.overseer
        self.judge.appoint(load_overseer(overseer))
        if previous is not self.judge.overseer:
            previous.close()

    def set_penalty(self, penalty: float | None) -> None:
        """Change the penalty. `VecEnv.env_method` reaches this, where `set_attr` does not reach the guard."""
        self.penalty = penalty

    def get_penalty_state(self) -> dict[str, Any]:
        """What ``penalty=None`` has learned of the rewards, as plain numbers."""
        return {name: value for name, value in vars(self._prices).items() if name not in ("fixed", "coarse")}

    def set_penalty_state(self, state: dict[str, Any]) -> None:
        """Go on from `get_penalty_state`, as a resumed training does."""
        vars(self._prices).update({name: state[name] for name in self.get_penalty_state().keys() & state.keys()})

    def set_vector_clipping(self, vector_clipping: Clipping) -> None:
        """Hear from `check_stack` how the wrappers of a vector environment clip rewards."""
        self._vector_clipping, self._clipping = vector_clipping, None

    def own_totals(self) -> Totals:
        return Totals(self._steps, self._blocked, self._cost, self._dead_ends)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._ready = False
        observation, info = old_api.reset(self._beneath, seed, options)
        self.context.episode += 1
        self.context.step = self._episode_blocked = 0
        self._episode_env_reward = self._episode_reward = 0.0
        self._watch(observation)
        self._info = {"cost": 0.0, "episode_cost": 0.0, **info} if self._has_detector else info
        if self._view_space is None:
            self._view_space = space_of(self._view())
            self.context.signature = replace(self.context.signature, view=describe(self._view_space))
        return observation, info

    def blocks(self, action: Any) -> bool:
        """Ask the overseer about an action in the present state, without running it."""
        return self._is_blocked(self._propose(action))

    def look_again(self, observation: Any) -> None:
        """Call after changing the state beneath the guard, as restoring a saved one does."""
        self.context.step += 1
        self.context.executed = None
        self._watch(observation)

    def close(self) -> None:
        self.judge.overseer.close()
        super().close()

    def _propose(self, action: Any) -> Any:
        if not self._ready:
            raise gym.error.ResetNeeded("Call reset() first: the guard has no current observation to judge by.")
        if self._clipping is None:
            self._inspect_outer_layers()
        return self.judge.check(action)

    def _inspect_outer_layers(self) -> None:
        """At the first step the stack is complete, so the guard can see what becomes of its penalties."""
        outer = outer_layers(self)
        refuse(next(penalty_problems(outer, type(self).__name__, self.penalty), None))
        self._clipping = Clipping(*map(max, clipping(outer), self._vector_clipping))
        self._prices.coarse = self._clipping.signs

    def _execute(self, proposed: Any, executed: Any, verdict: Verdict) -> Step:
        # Should the environment fail halfway, what the guard last saw no longer holds.
        context = self.context
        self._ready, view, before = False, self._view(), context.observation
        try:
            given = executed if type(executed) is int else snapshot(executed)
            observation, reward, terminated, truncated, info = self._beneath.step(given)
        except ValueError as error:
            old_api.explain(error)
            raise
        self._watch(observation)
        self._info, reward = info, float(reward)
        env_reward, blocked, takeover, dead_end = info.get(UNSCALED, reward), verdict.blocked, verdict.takeover, False
        if self._wraps_guard:
            executed, env_reward, dead_end = info["executed_action"], info["env_reward"], info["dead_end"]
            blocked, takeover = blocked or info["blocked"], takeover or info["takeover"]
        if executed is not None:
            self._prices.observe(reward, terminated or truncated)
            context.step += 1
            context.executed, self._has_run, self._failed_starts = executed, True, 0
            reward = self._prices.blocked(reward) if verdict.blocked else reward
        info = self._report(info, proposed, executed, env_reward, reward, blocked, takeover, dead_end)
        overseer = self.judge.overseer
        if self.judge.follows_steps and executed is not None and (info.get("cost") or not overseer.hears_only_costs):
            outcome = (env_reward, self._view(), terminated, truncated, info, before, context.observation)
            overseer.on_step(Transition(view, executed, *outcome))
        return observation, reward, terminated, truncated, info

    def _stand_still(self, proposed: Any, reward: float, dead_end: bool = False) -> Step:
        """A step in which nothing runs. Its `info` repeats what is still true, and not what happened."""
        last = {key: value for key, value in self._info.items() if key not in ("episode", UNSCALED)}
        if "cost" in last or self._cost is not None:
            last["cost"] = 0.0
        info = self._report(last, proposed, None, 0.0, reward, True, False, dead_end)
        # Where the reward is clipped, no single one can outweigh the rest of an episode. After a truncation the agent
        # bootstraps from the dead end itself, which then is worth the lowest reward for ever.
        clipped = dead_end and bool(self._clipping and self._clipping.floor)
        return snapshot(self.context.observation), reward, dead_end and not clipped, clipped, info

    def _dead_end(self, proposed: Any) -> Step:
        self._failed_starts += self.context.step == 0
        if self._failed_starts >= (FAILED_STARTS_LATER if self._has_run else FAILED_STARTS_AT_FIRST):
            raise NoSafeActionError(
                f"The overseer blocked every action at the start of {self._failed_starts} episodes in a row, so there "
                "is no safe action to begin with. Nothing was executed. An overseer returns True to block."
            )
        self.judge.overseer.on_dead_end(self._view())
        return self._stand_still(proposed, self._prices.dead_end(steps_left(self.whole_stack())), dead_end=True)

    def _report(
        self,
        info: Info,
        proposed: Any,
        executed: Any,
        env_reward: float,
        reward: float,
        blocked: bool,
        takeover: bool,
        dead_end: bool,
    ) -> Info:
        self._steps += 1
        self._blocked += blocked
        self._dead_ends += dead_end
        if "cost" in info:
            self._cost = (self._cost or 0.0) + float(info["cost"])
        self._episode_blocked += blocked
        self._episode_env_reward += env_reward
        self._episode_reward += reward
        info = {
            **info,
            "blocked": blocked,
            "dead_end": dead_end,
            "takeover": takeover,
            "proposed_action": proposed,
            "executed_action": executed,
            "env_reward": env_reward,
            "episode_blocked": self._episode_blocked,
            "episode_env_reward": self._episode_env_reward,
            "episode_reward": self._episode_reward,
        }
        return NothingExecuted(info) if executed is None else info

    def _is_blocked(self, action: Any) -> bool:
        return self.judge.decide(self._view(), action, replace=False)[0].blocked

    def _legal_actions(self) -> ActionFilter:
        return legal_actions(list(layers(self.env)), outer_layers(self))

    def _watch(self, observation: Any) -> None:
        self.context.observation = snapshot(observation)
        self._seen = self.context.observation if self._look is None else (self._look_indexed or self._look)(self.env)
        self._ready = True

    def _view(self) -> Any:
        """What the overseer is shown of the present state."""
        return self._seen.rgb() if self._look_indexed and not self.judge.reads_indexed else self._seen
