"""Hierarchical Deep Q-Network from Demonstrations (Skrynnik et al. 2019)."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from gymnasium.spaces import Discrete
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.type_aliases import GymEnv

from safe_wrappers.demos.chain import Chain
from safe_wrappers.errors import ChainError
from safe_wrappers.sb3.dqfd import DQfD
from safe_wrappers.sb3.hierarchy import HierarchicalPolicy, semantic_schedule
from safe_wrappers.sb3.replay.transitions import parts_of
from safe_wrappers.wrappers.segment_subgoals import CLOCK, SUBGOAL


class HDQfD(DQfD):
    """`DQfD` with an item agent for each subgoal, and a semantic agent that gives the chain's commands.

    A frame is expert data for its own subgoal's agent, and extra data, with no reward and no margin loss, for the
    others. The environment needs ``SegmentSubgoals(..., observe=True)``, and each command among its `action_names`.

    :param demonstrations: episodes of the bare environment, or ones that `transcribe` has passed through it.
    :param online: the items whose agents also learn from their own play; by default all.
    :param extra_weight: of a frame's loss as extra data, against 1 as expert data. A large one makes the agents
        tell subgoals apart by the inventory, which in play differs from the demonstrators'.
    :param final_demo_share: is not 0 here, since play seldom reaches the late subgoals, whose agents would forget.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MultiInputPolicy": HierarchicalPolicy}
    policy: HierarchicalPolicy

    def __init__(
        self,
        policy: Any,
        env: GymEnv | str,
        *arguments: Any,
        online: Sequence[str] | None = None,
        extra_weight: float = 0.05,
        final_demo_share: float = 0.5,
        **options: Any,
    ) -> None:
        self.online, self.extra_weight = online, extra_weight
        self.chain: Chain = Chain(())
        self.action_names: list[str] = []
        super().__init__(policy, env, *arguments, final_demo_share=final_demo_share, **options)

    def carry_over(self, agent: DQfD, item: str) -> None:
        """Start the shared trunk and `item`'s agent from a trained `DQfD`, such as one for Treechop.

        Until the next update, that item agent then values its actions as `agent` does. `agent` needs the same
        `policy_kwargs`, some of the same Dict observation, and an environment with `action_names`.
        """
        heads = self._indexes([item])
        ours: Any = self.q_net
        theirs: Any = agent.q_net
        names = agent.env.get_attr("action_names")[0] if agent.env and agent.env.has_attr("action_names") else [""]
        try:
            outputs = [0, *(1 + self.action_names.index(name) for name in names)]
            rows = torch.tensor(heads)[:, None] * (len(self.action_names) + 1) + torch.tensor(outputs)
            our_columns = _columns(ours.features_extractor)
            columns = [column for key in _columns(theirs.features_extractor) for column in our_columns[key]]
            ours.features_extractor.load_state_dict(theirs.features_extractor.state_dict(), strict=False)
            pairs = [
                pair for pair in zip(ours.q_net, theirs.q_net, strict=True) if isinstance(pair[0], torch.nn.Linear)
            ]
            with torch.no_grad():
                for layer, source in pairs:
                    weight = source.weight
                    if layer is pairs[0][0]:
                        weight = weight.new_zeros(len(weight), layer.in_features)
                        weight[:, columns] = source.weight
                    at = rows if layer is pairs[-1][0] else slice(None)
                    layer.weight[at], layer.bias[at] = weight, source.bias
        except (ValueError, KeyError, AttributeError, RuntimeError) as error:
            raise ValueError(
                "The agent to carry over needs the same policy_kwargs, a part of the same Dict observation, and an "
                f"environment whose action_names are among this one's ({error})."
            ) from error
        self.q_net_target.load_state_dict(ours.state_dict())

    def _setup_model(self) -> None:
        if self.env is not None:
            if not (self.env.has_attr("chain") and isinstance(parts_of(self.observation_space).get(CLOCK), Discrete)):
                raise ChainError("HDQfD needs SegmentSubgoals(env, chain, observe=True), outside any StackFrames.")
            chain = self.env.get_attr("chain")[0]
            if len(self.chain) and self.chain.items != chain.items:
                raise ChainError(
                    f"This agent learnt the items {self.chain.items}; the environment's are {chain.items}."
                )
            self.chain = chain
            self.action_names = self.env.get_attr("action_names")[0] if self.env.has_attr("action_names") else []
        given = self.policy_kwargs
        self.policy_kwargs = given | {"schedule": semantic_schedule(self.chain, self.action_names)}
        super()._setup_model()
        self.policy_kwargs, self._allowed = given, self.policy.allowed

    def _indexes(self, items: Sequence[str]) -> list[int]:
        if unknown := set(items) - set(self.chain.items):
            raise ChainError(f"The chain's items are {', '.join(self.chain.items)}; got {sorted(unknown)}.")
        return [index for index, item in enumerate(self.chain.items) if item in items]

    def _buffer_options(self) -> dict[str, Any]:
        return {"task_key": SUBGOAL, "online_tasks": None if self.online is None else self._indexes(self.online)}

    def _values(self, network: Any, observations: Any) -> torch.Tensor:
        return network.every_head(observations)

    def _own_heads(self, observations: Any, count: int) -> torch.Tensor:
        return torch.nn.functional.one_hot(observations[SUBGOAL].long(), len(self.chain)).float()


def _columns(extractor: Any) -> dict[str, range]:
    """Where each key's features lie in a `CombinedExtractor`'s output."""
    columns, start = {}, 0
    for key, part in extractor.extractors.items():
        width = getattr(part, "features_dim", None) or get_flattened_obs_dim(extractor._observation_space[key])
        columns[key], start = range(start, start + width), start + width
    return columns
