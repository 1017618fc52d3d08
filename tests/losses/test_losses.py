import math
from functools import partial

import pytest
import torch
from torch import tensor

from ctc.losses import LOSSES, find_loss

HEAD, W1, PROMPT = tensor([[3.0, 0], [0, 1]]), tensor([[1.0, 0], [0, 2]]), tensor([[3.0, 4], [0, -2]])
NOW, WQ, BEFORE = tensor([[4.0, 3], [0, 1]]), tensor([[0.0, 1], [2, 0]]), tensor([[1.0, 0], [3, 4]])


def test_cross_entropy():
    losses = find_loss("loss", "cross-entropy")(tensor([[0.0, math.log(3)], [0, 0]]), tensor([1, 0]))
    assert losses.tolist() == pytest.approx([math.log(4 / 3), math.log(2)])


def test_p_info():
    # head @ W1 has rows (3, 0) and (0, 2). Their dot products with the prompt's are 9, 0, 8 and -4.
    assert find_loss("p_info", "printed")(HEAD, W1, PROMPT) == pytest.approx(-13 / 4)
    assert find_loss("p_info", "cosine")(HEAD, W1, PROMPT) == pytest.approx(-(0.6 + 0 + 0.8 - 1) / 4)


def test_s_info():
    # W_q V is (3, 8) for the first row and (1, 0) for the second.
    assert find_loss("s_info", "printed")(NOW, WQ, BEFORE).tolist() == pytest.approx([-3, -3])
    assert find_loss("s_info", "cosine")(NOW, WQ, BEFORE).tolist() == pytest.approx([-3 / 73**0.5, -0.6])


def reached(loss, *arguments):
    leaves = [argument.clone().requires_grad_() for argument in arguments]
    gradients = torch.autograd.grad(loss(*leaves).sum(), leaves, allow_unused=True)
    return [gradient is not None and bool(gradient.any()) for gradient in gradients]


@pytest.mark.parametrize("form", LOSSES["p_info"])
def test_p_info_trains_the_head_w1_and_the_prompt(form):
    words = {"words": NOW[None], "filled": tensor([[True, True]])} if form == "infonce" else {}
    assert reached(partial(find_loss("p_info", form), **words), HEAD, W1, PROMPT) == [True, True, True]


@pytest.mark.parametrize("loss", LOSSES["s_info"].values())
def test_s_info_leaves_the_old_readout_alone(loss):
    assert reached(loss, NOW, WQ, BEFORE) == [True, True, False]


@pytest.mark.parametrize("loss", LOSSES["loss"].values())
def test_a_task_loss_prefers_the_right_class(loss):
    right, wrong = loss(tensor([[2.0, 0], [2, 0]]), tensor([0, 1]))
    assert right < wrong
