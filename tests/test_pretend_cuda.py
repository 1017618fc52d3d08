"""The pretend device refuses what CUDA refuses, and its graphs go stale as real ones do. Each fault is planted here."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import torch

from tests.pretend_cuda import NEW_CARD, OLD_CARD, in_this_thread, pretend_cuda


@pytest.fixture
def driver():
    with pretend_cuda(NEW_CARD, OLD_CARD) as driver:
        yield driver


@pytest.fixture
def ones(driver):
    return torch.ones(3, device="cuda")


@contextmanager
def recorded(**options):
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(**options)
    try:
        yield graph
    finally:
        graph.capture_end()


def test_results_views_and_gradients_stay_on_their_card(driver):
    weight = torch.arange(3.0).to("cuda:1").requires_grad_()
    loss = (weight[1:] * torch.tensor(2.0)).sum()
    loss.backward()
    assert {str(each.device) for each in (weight[1:], loss, weight.grad, weight.new_zeros(1))} == {"cuda:1"}
    assert (weight.grad.cpu().numpy().tolist(), torch.zeros(1).is_cuda) == ([0, 2, 2], False)


def test_a_gradient_comes_back_to_the_host(driver):
    weight = torch.ones(2, requires_grad=True)
    weight.cuda().sum().backward()
    assert weight.grad.device == torch.device("cpu")


MIXED = {
    "a sum": lambda ones: ones + torch.ones(3),
    "another card": lambda ones: ones * torch.ones(3, device="cuda:1"),
    "a layer left behind": lambda ones: torch.nn.Linear(3, 2)(ones),
    "a stacked number": lambda ones: torch.stack([ones[0], torch.tensor(1.0)]),
    "a total on the host": lambda ones: torch.zeros(()).add_(ones[0]),
    "a table on the host": lambda ones: torch.ones(3)[ones.long()],
    "a generator": lambda ones: torch.randn(3, device="cuda", generator=torch.Generator()),
}


@pytest.mark.parametrize("fault", MIXED)
def test_mixed_devices_are_refused(ones, fault):
    with pytest.raises(RuntimeError, match=r"same device|for generator"):
        MIXED[fault](ones)


def test_mixed_devices_are_refused_in_a_backward_pass(ones):
    weight, table = ones.requires_grad_(), torch.ones(3)
    weight.register_hook(lambda gradient: gradient * table)
    with pytest.raises(RuntimeError, match="same device"):
        weight.sum().backward()


@pytest.mark.parametrize("convert", [lambda ones: ones.numpy(), np.asarray])
def test_numpy_is_refused(ones, convert):
    with pytest.raises(TypeError, match=r"Use Tensor.cpu\(\) first"):
        convert(ones)


WAITS = {
    "item": lambda ones: ones.sum().item(),
    "a branch": lambda ones: bool(ones[0] > 0),
    "tolist": lambda ones: ones.tolist(),
    "cpu": lambda ones: ones.cpu(),
    "a mask": lambda ones: ones[ones > 0],
    "unique": lambda ones: ones.unique(),
    "indices from the host": lambda ones: ones[[0, 1]],
    "numbers from the host": lambda ones: torch.tensor([1.0], device="cuda"),
}


@pytest.mark.parametrize("fault", WAITS)
def test_involving_the_host_ruins_a_capture_and_is_fine_outside_one(ones, fault):
    WAITS[fault](ones)
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    with pytest.raises(RuntimeError, match="not permitted when stream is capturing"):
        WAITS[fault](ones)
    with pytest.raises(RuntimeError, match="previous error during capture"):
        graph.capture_end()


def test_a_capture_does_no_work_and_each_replay_does(ones, driver):
    with recorded() as graph:
        ones[1:].add_(1)
    assert ones.tolist() == [1, 1, 1]
    graph.replay()
    graph.replay()
    assert (ones.tolist(), driver.recorded, driver.replayed) == ([1, 3, 3], 1, 2)


@pytest.mark.parametrize("make", [float, torch.tensor])
def test_a_replay_reads_the_card_anew_and_bakes_in_the_hosts_numbers(ones, make):
    factor = make(2.0)
    with recorded() as graph:
        result = (ones * factor + 1).sum()
    factor *= 100
    ones.fill_(5)
    graph.replay()
    assert result.item() == 3 * (5 * 2 + 1)


def test_another_threads_read_ruins_only_a_global_capture(ones, driver):
    def read():
        with in_this_thread(driver):
            return ones.tolist()

    with ThreadPoolExecutor(1) as thread:
        with recorded(capture_error_mode="thread_local"):
            assert thread.submit(read).result() == [1, 1, 1]
        with pytest.raises(RuntimeError, match="previous error during capture"), recorded():
            thread.submit(read).exception()


def test_torch_is_as_it_was_afterwards():
    before = (torch.cuda.device_count(), torch.autocast, torch.cuda.CUDAGraph)
    with pretend_cuda(*[NEW_CARD] * 9):
        assert torch.cuda.device_count() == 9
    assert (torch.cuda.device_count(), torch.autocast, torch.cuda.CUDAGraph) == before
