"""Where and how tensors are computed. Nothing here changes what is learned, beyond rounding."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch

from ctc.backbones.adapter import Adapter
from ctc.errors import CtcError
from ctc.events import Listener, Notice
from ctc.spec import Exact, Precision, Settings

_DTYPES: Mapping[Exact, torch.dtype] = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    compile: bool
    cache_bytes: int
    # Whether steps may be recorded as CUDA graphs.
    records: bool = True


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if kind not in counts or not (index or "0").isdecimal():
        raise CtcError(f"Unknown device '{name}'. Choose from: auto, cpu, cuda, cuda:N, mps.")
    if int(index or 0) >= counts[kind]:
        raise CtcError(
            f"Device '{name}' is not available: torch {torch.__version__} sees {counts[kind]} "
            f"{kind.upper()} devices. Use --device cpu, or install a build of torch for your GPU."
        )
    return torch.device(kind, int(index)) if index else torch.device(kind)


def has_native_bf16() -> bool:
    """Whether the CPU multiplies in bf16 itself. Any other emulates that, several times slower than fp32."""
    return torch.cpu._is_avx512_bf16_supported() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return _DTYPES[precision]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and has_native_bf16() else torch.float32


def precision_of(runtime: Runtime) -> Exact:
    return next(name for name, dtype in _DTYPES.items() if dtype == runtime.dtype)


def described_precision(description: str) -> Exact:
    """The precision in a text that `describe` wrote."""
    return next((name for name, dtype in _DTYPES.items() if f", {_name(dtype)}" in description), "fp32")


def choose_runtime(settings: Settings, adapter: Adapter, notify: Listener) -> Runtime:
    device = choose_device(settings.device)
    dtype = choose_dtype(settings.precision, device)
    if dtype != torch.float32 and not adapter.takes_half_precision:
        notify(Notice(f"{adapter.name} overflows in half precision, so it runs in fp32."))
        dtype = torch.float32
    if device.type == "cpu" and dtype not in (torch.float32, choose_dtype("auto", device)):
        notify(Notice(f"This CPU only emulates {settings.precision}. --precision fp32 is quicker, and rounds less."))
    return Runtime(device, dtype, bool(settings.compile), settings.cache_mb * 2**20, settings.compile is None)


def autocast(runtime: Runtime) -> torch.autocast:
    half = runtime.dtype != torch.float32
    return torch.autocast(runtime.device.type, dtype=runtime.dtype if half else None, enabled=half)


def describe(runtime: Runtime) -> str:
    device = runtime.device
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    threads = f", {torch.get_num_threads()} threads" if device.type == "cpu" else ""
    return f"{name}{threads}, {_name(runtime.dtype)}{', compiled' if runtime.compile else ''}"


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
