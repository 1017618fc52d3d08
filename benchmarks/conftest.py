from collections import Counter
from time import perf_counter

import pytest
import torch

from benchmarks import workload

FINDINGS = pytest.StashKey[list[str]]()


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="cpu or cuda")
    parser.addoption("--batches", type=int, default=24, help="batches in the training benchmark: a multiple of 8")
    parser.addoption("--table", default="build/gpu.md", help="where the GPU's figures are written")
    parser.addoption(
        "--backbone", help="a checkpoint on disk for the GPU's run on real data, in place of random weights"
    )


def pytest_terminal_summary(terminalreporter, config):
    device = config.getoption("--device")
    name = torch.cuda.get_device_name(device) if "cuda" in device else f"CPU, {torch.get_num_threads()} threads"
    terminalreporter.section(f"ratios within this run ({name}, torch {torch.__version__})")
    for line in config.stash.get(FINDINGS, []):
        terminalreporter.line(line)


@pytest.fixture(autouse=True)
def _usual_allocator_for_new_processes(monkeypatch):
    """The noxfile steadies this process's allocator. Those that it starts are measured as users run them."""
    for name in ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session")
def backbone(tmp_path_factory, device):
    return workload.open_backbone(workload.save_checkpoint(tmp_path_factory.mktemp("base")), device)


@pytest.fixture
def report(request, benchmark):
    """Prints a figure at the end of the run. None fails a test, since machines differ."""

    def add(name, value):
        benchmark.extra_info[name] = value
        request.config.stash.setdefault(FINDINGS, []).append(f"{name:<72}{value:>8.2f}")

    return add


@pytest.fixture
def race(benchmark, device):
    """Gives each contender's seconds over the same batches. They take turns, so that noise falls on all alike."""

    def finish():
        if "cuda" in device:
            torch.cuda.synchronize()
        return perf_counter()

    def run(contenders, batches, warm_up=(0,)):
        # A GPU records a graph for each shape, on its first sight of it.
        for batch in range(batches) if "cuda" in device else warm_up:
            for contender in contenders.values():
                contender(batch)
        seconds, numbers = Counter(), iter(range(batches))

        def one_round():
            batch = next(numbers)
            for name, contender in list(contenders.items())[:: -1 if batch % 2 else 1]:
                started = finish()
                result = contender(batch)
                seconds[name] += finish() - started
                assert result.isfinite().all()

        benchmark.pedantic(one_round, rounds=batches)
        return seconds

    return run
