"""DQfD's losses (the HDQfD paper, equations 2 to 4), for one agent or for one head per subgoal."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Losses(NamedTuple):
    """For each of B transitions.

    :param td: (H, B) Huber losses, one row for each horizon.
    :param error: the absolute one-step TD error, which sets the priority.
    """

    td: Tensor
    margin: Tensor
    error: Tensor


def double_q_targets(online: Tensor, target: Tensor, returns: Tensor, discounts: Tensor, own: Tensor) -> Tensor:
    """(H, B, K) targets. The online network picks each next action, and the target network values it.

    :param online: (H, B, K, A) values at each horizon's end, for K heads and A actions; `target` likewise.
    :param own: (B, K), 1 for the head whose subgoal the transition belongs to. The others get no reward.
    """
    following = target.gather(3, online.argmax(3, keepdim=True))[..., 0]
    return returns[..., None] * own + discounts[..., None] * following


def losses(
    values: Tensor,
    targets: Tensor,
    actions: Tensor,
    own: Tensor,
    expert: Tensor,
    allowed: Tensor,
    margin: float,
    huber_delta: float,
    extra_weight: float = 1.0,
) -> Losses:
    """The other heads together weigh `extra_weight` times as much as a transition's own, and get no margin loss.

    :param values: (B, K, A).
    :param expert: (B,), true for a demonstration.
    :param allowed: (A,), true for the actions that the heads choose among.
    """
    _, heads, choices = values.shape
    chosen = functional.one_hot(actions, choices).to(values.dtype)
    taken = (values * chosen[:, None]).sum(2)
    td = functional.huber_loss(taken.expand_as(targets), targets, reduction="none", delta=huber_delta)
    own_values, own_taken = (values * own[..., None]).sum(1), (taken * own).sum(1)
    rival = (own_values + torch.where(allowed, margin * (1 - chosen), -torch.inf)).amax(1)
    return Losses(
        (td * (own + (1 - own) * extra_weight / max(heads - 1, 1))).sum(2),
        (rival - own_taken) * (expert & allowed[actions]),
        ((targets[0] * own).sum(1) - own_taken.detach()).abs(),
    )
