"""Which account of some rows' labels is likeliest, given a head's logits for their texts: honest, noise or swapped.

Every account is rescaled to the rows' own shares of the labels, so it counts for nothing which labels were collected.
"""

import math
from dataclasses import dataclass
from itertools import product

import torch
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from ctc.heads.targets import Logits, Members, Target

# The honest account may find the head this much less sharp than it claims, as after drift or with few rows,
SHARPNESS = (0.35, 0.6, 1.0)
# its mistakes picked out this many times as often as its other answers,
PICKING = (1.0, 3.0, 10.0, 50.0)
# and this share of the labels careless. In the account of noise, half or more are.
CARELESS, NOISE = (0.01, 0.2), (0.6, 0.8)
_SCALINGS = 8


@dataclass(frozen=True)
class Accounts:
    """Log likelihoods of the labels, each beyond that of drawing them from their shares whatever the text."""

    honest: float
    noise: float
    # The head is right, and some labels have changed places. It is charged for the choice of which.
    swapped: float


def accounts_of(target: Target, logits: Logits, members: Members) -> Accounts:
    """`members` must be 0 or 1."""
    given = target.decide(target.probabilities(logits), torch.tensor(0.5)).float()
    present = members.any(dim=0)
    logits, members, given = logits[:, present], members[:, present], given[:, present]
    chance = _log_likelihoods(target, torch.zeros_like(logits), members)

    def best(trial: Logits, noises: tuple[float, ...]) -> float:
        gain = _log_likelihoods(target, trial, members) - chance
        mixed = (torch.logaddexp(gain + math.log(1 - noise), torch.tensor(math.log(noise))) for noise in noises)
        return max(float(each.sum()) for each in mixed)

    trials = (sharpness * logits - math.log(picking) * given for sharpness, picking in product(SHARPNESS, PICKING))
    honest, noise = max(best(trial, CARELESS) for trial in trials), max(0.0, best(logits, NOISE))
    order = torch.arange(members.shape[1]) if target.overlapping else _likeliest_order(given, members)
    moved = int((order != torch.arange(len(order))).sum())
    swapped = max(best(each * logits[:, order], CARELESS) for each in SHARPNESS) if moved else -math.inf
    return Accounts(honest, noise, swapped - moved * math.log(len(order)))


def _log_likelihoods(target: Target, logits: Logits, members: Members) -> Float[Tensor, " rows"]:
    """Of each row's labels, once the logits are shifted so that each label is expected as often as it comes."""
    link, shares = (torch.logit if target.overlapping else torch.log), members.mean(dim=0).clamp(1e-4, 1 - 1e-4)
    for _ in range(_SCALINGS):
        logits = logits + link(shares) - link(target.probabilities(logits).mean(dim=0).clamp(1e-20, 1 - 1e-6))
    return -target.loss(logits, members)


def _likeliest_order(given: Members, members: Members) -> Tensor:
    """For each label, the head's class that it stands for. In doubt, its own."""
    agreements = members.T @ given + torch.eye(members.shape[1]) / 2
    return torch.from_numpy(linear_sum_assignment(agreements.numpy(), maximize=True)[1])
