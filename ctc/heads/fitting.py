"""A head fitted on frozen features."""

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import one_hot

from ctc.heads.linear import Head, calibration, scaled


def fit_head(
    features: Float[Tensor, "rows width"], labels: Int[Tensor, " rows"], prior: Float[Tensor, "classes width"]
) -> Head:
    targets = one_hot(labels, len(prior)).float()
    bias = targets.mean(dim=0)
    left, singular, right = torch.linalg.svd(features, full_matrices=False)
    guess = features @ prior.T
    best = None
    for penalty in (3.0, 1.0, 0.3, 0.1) if len(labels) > 300 else (1.5,):
        shrink = singular**2 / (singular**2 + penalty * features.shape[1])
        leverage = left**2 @ shrink + 1 / len(labels)

        def missed(values):
            return (values - left @ (shrink[:, None] * (left.T @ values))) / (1 - leverage[:, None])

        errors, guess_errors = missed(targets - bias), missed(guess)
        trust = ((errors * guess_errors).sum() / guess_errors.square().sum().clamp(min=1e-12)).clamp(min=0)
        factor, loss = calibration(targets - errors + trust * guess_errors, labels)
        gain = singular / (singular**2 + penalty * features.shape[1])
        weight = ((targets - bias - trust * guess).T @ left * gain) @ right + trust * prior
        if best is None or loss < best[0]:
            best = loss, scaled(Head(weight, bias), factor)
    return best[1]
