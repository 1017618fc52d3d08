"""Put the pretend cards in torch's place, for the length of a `with` block."""

from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from unittest.mock import patch

import torch
from torch.optim import optimizer

from tests.pretend_cuda.calls import Calls
from tests.pretend_cuda.driver import GRAPH_BYTES, NEW_CARD, Driver
from tests.pretend_cuda.graphs import Graph
from tests.pretend_cuda.operators import Operators
from tests.pretend_cuda.placement import device_of


@contextmanager
def pretend_cuda(*cards):
    """A machine with these cards, or with one new one. Gives its `Driver`."""
    # On import it keeps parts of `torch.cuda` for good, so those must be the real ones.
    import_module("torch._dynamo")
    driver = Driver(cards or (NEW_CARD,))
    is_autocast_enabled, fork_rng = torch.is_autocast_enabled, torch.random.fork_rng
    with (
        patch.multiple(torch.cuda, **_cards(driver), **_streams_and_graphs(driver)),
        patch.multiple(torch, autocast=_CpuAutocast, is_autocast_enabled=lambda kind=None: is_autocast_enabled("cpu")),
        # The CPU's generator serves the cards too.
        patch.object(torch.random, "fork_rng", lambda devices=None, **options: fork_rng([])),
        patch.object(
            optimizer,
            "_group_tensors_by_device_and_dtype",
            partial(_grouped_by_card, optimizer._group_tensors_by_device_and_dtype),
        ),
        in_this_thread(driver),
    ):
        yield driver


@contextmanager
def in_this_thread(driver):
    """torch keeps its modes by thread, so any other thread that is to use the cards must enter this."""
    with Operators(driver) as operators, Calls(driver, operators):
        yield


def _cards(driver):
    @contextmanager
    def device(index):
        before, driver.current = driver.current, driver.current if index < 0 else index
        try:
            yield
        finally:
            driver.current = before

    return {
        "is_available": lambda: True,
        "device_count": lambda: len(driver.cards),
        "current_device": lambda: driver.current,
        "device": device,
        "get_device_name": lambda name=None: driver.card(name).name,
        "get_device_properties": driver.card,
        "is_bf16_supported": lambda including_emulation=True: including_emulation or driver.card().has_bf16,
        "memory_reserved": lambda name=None: driver.recorded * GRAPH_BYTES,
        "empty_cache": lambda: None,
    }


def _streams_and_graphs(driver):
    # A class, since libraries use it in annotations.
    class CUDAGraph(Graph):
        def __init__(self):
            super().__init__(driver)

    return {
        "Stream": _Stream,
        "current_stream": _Stream,
        "stream": nullcontext,
        "synchronize": lambda name=None: driver.wait("synchronize"),
        "get_sync_debug_mode": lambda: driver.sync_debug_mode,
        "set_sync_debug_mode": partial(setattr, driver, "sync_debug_mode"),
        "CUDAGraph": CUDAGraph,
        "graph_pool_handle": object,
        "is_current_stream_capturing": lambda: driver.own_capture() is not None,
    }


@dataclass(frozen=True)
class _Stream:
    """All work is done at once, so there is nothing to order."""

    device: object = None

    def wait_stream(self, other):
        pass


class _CpuAutocast(torch.autocast):
    def __init__(self, device_type, *args, **kwargs):
        super().__init__("cpu", *args, **kwargs)


def _grouped_by_card(group, lists, with_indices=False):
    """An optimiser sends its rate and the loss scale to each group's device, which torch finds out in C++."""
    groups = group(lists, with_indices)
    return {(device_of(members[0][0]), dtype): (members, places) for (_, dtype), (members, places) in groups.items()}
