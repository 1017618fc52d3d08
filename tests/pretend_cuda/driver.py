"""What all threads of a process share: the cards, the capture under way, and a log of what happened."""

import threading
from dataclasses import dataclass, field

import torch

from tests.pretend_cuda.placement import HOST


@dataclass(frozen=True)
class Card:
    name: str
    has_bf16: bool
    total_memory: int = 16 * 2**30


# What each graph is said to take of its card's memory. Nothing else takes any.
GRAPH_BYTES = 2**20
NEW_CARD = Card("Pretend H100", has_bf16=True)
OLD_CARD = Card("Pretend T4", has_bf16=False)


@dataclass
class Capture:
    # CUDA's default is "global", under which a wait in any thread ruins the capture.
    error_mode: str
    thread: int = field(default_factory=threading.get_ident)
    kernels: list = field(default_factory=list)
    # Pairs of a tensor that a kernel wrote to and its values before that.
    overwritten: list = field(default_factory=list)
    ruined: bool = False


@dataclass
class Driver:
    cards: tuple[Card, ...]
    current: int = 0
    capture: Capture | None = None
    # As `torch.cuda.set_sync_debug_mode` left it.
    sync_debug_mode: str = "default"

    # The log.
    recorded: int = 0
    replayed: int = 0
    operators: set[str] = field(default_factory=set)
    # For each attention in half precision, whether torch was free to choose cuDNN's.
    cudnn_allowed: list[bool] = field(default_factory=list)

    def resolve(self, name):
        """The device as a tensor would report it: a card with its index, or the host."""
        device = torch.device(name)
        if device.type != "cuda":
            return HOST
        return torch.device("cuda", self.current if device.index is None else device.index)

    def card(self, name=None):
        return self.cards[self.resolve(name or "cuda").index]

    def own_capture(self):
        """The capture that this thread has begun, if any."""
        return self.capture if self.capture and self.capture.thread == threading.get_ident() else None

    def wait(self, reason):
        """The host waits for a card. Raises where CUDA or torch would forbid that."""
        if self.sync_debug_mode == "error":
            raise RuntimeError(f"called a synchronizing CUDA operation ({reason})")
        if self.own_capture() or (self.capture and self.capture.error_mode == "global"):
            self.capture.ruined = True
            raise RuntimeError(f"CUDA error: operation not permitted when stream is capturing ({reason})")
