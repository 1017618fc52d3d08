"""`ctc.sweep`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from ctc.api.loggers import require_logger
from ctc.core.escaping import printable
from ctc.core.extras import require_extra
from ctc.distributed.connecting import CLIENT, Cluster
from ctc.errors import BadInput, arg, setting
from ctc.events import Listener, warn
from ctc.experiments.sweep.cluster import on_ray
from ctc.experiments.sweep.freshness import require_fresh
from ctc.experiments.sweep.grid import Values, axis, expand, read_axes
from ctc.experiments.sweep.preflight import check
from ctc.experiments.sweep.scheduling import Executor, Extras, Failure, describe_result, in_turn, run_missing
from ctc.spec import ContinualRun
from ctc.store.results import RunResult


@dataclass(frozen=True, repr=False)
class SweepResult:
    """What became of each run of a sweep. It prints as a line for each.

    Attributes:
        results: The finished runs' results by their names, in the grid's order.
        failures: Why each of the other runs failed, by its name.
    """

    results: Mapping[str, RunResult]
    failures: Mapping[str, str]

    def __repr__(self) -> str:
        lines = [f"{name}: {describe_result(result)}" for name, result in self.results.items()]
        return "\n".join(map(printable, lines + [f"{name} failed: {why}" for name, why in self.failures.items()]))


def sweep(
    grid: str | PathLike[str] | Mapping[str, Any],
    out: str | PathLike[str],
    *,
    settings: Mapping[str, Any] | None = None,
    methods: Sequence[str] = (),
    orders: Sequence[int | str] = (),
    seeds: Sequence[int] = (),
    ray: str | None = None,
    cpus: int | None = None,
    gpus: float | None = None,
    keep_models: bool = False,
    save_predictions: bool = False,
    log: str | None = None,
    on_event: Listener = warn,
) -> SweepResult:
    """Make every run of a grid that `out` does not hold yet.

    The whole grid is checked before any run starts. A run that fails raises nothing, and the next call tries it again.

    Args:
        grid: A TOML file, its content as a mapping, or a grid that ctc ships: `standard`, `long`, `ablations`,
            `study`, `uneven`, `o-lora`, `banking77` or `clinc150`.
        out: The folder for the results. The same call resumes from it.
        settings: Settings that override the grid's in every run.
        methods: Run only these of the grid's methods.
        orders: Task orders to use in place of the grid's.
        seeds: Seeds to use in place of the grid's.
        ray: Run on Ray: `local`, `ray://HOST:PORT`, or on a node of the cluster `HOST:PORT`. By default the runs take
            turns in this process.
        cpus: Threads for each run. By default all of them, or 1 on Ray.
        gpus: On Ray, the share of a GPU for each run, such as 0.25.
        keep_models: Keep each finished run's model under `out`.
        save_predictions: Write each run's answers to its test rows under `out`, as it is made.
        log: As in `ctc.run`.
        on_event: Takes progress events and notices.

    Returns:
        Each run's result, or why it failed.

    Raises:
        BadInput: The grid has a run that cannot work, or a finished run's data has changed.
        Busy: Another process is writing to `out`.
        Unavailable: Ray cannot be reached, a device is missing, or `out` cannot be written.

    Examples:
        >>> grid = {"method": "probe", "tasks": ["reviews"], "shots": 2, "test_size": 4, "grid": {"seed": [0, 1]}}
        >>> swept = ctc.sweep(grid, "runs")
        >>> [result.spec.seed for result in swept.results.values()], swept.failures
        ([0, 1], {})
    """
    execute, runs = executor(ray, cpus, gpus), chosen_runs(grid, settings or {}, methods, orders, seeds)
    require_logger(log)
    check(runs, here=ray is None)
    require_fresh(runs, Path(out))
    outcomes = run_missing(runs, Path(out), execute, extras=Extras(keep_models, save_predictions, log), notify=on_event)
    return SweepResult(
        {name: each for name, each in outcomes.items() if isinstance(each, RunResult)},
        {name: each.reason for name, each in outcomes.items() if isinstance(each, Failure)},
    )


def chosen_runs(
    grid: str | PathLike[str] | Values,
    settings: Values,
    methods: Sequence[str],
    orders: Sequence[int | str],
    seeds: Sequence[int],
) -> dict[str, ContinualRun]:
    replaced = [axis(name, values) for name, values in (("order", orders), ("seed", seeds)) if values]
    return expand([*read_axes(grid), *replaced, [settings]], [methods] if isinstance(methods, str) else methods)


def executor(ray: str | None, cpus: int | None, gpus: float | None) -> Executor:
    if cpus is not None and cpus < 1:
        raise BadInput(f"Give {arg('cpus')} a value of 1 or more.")
    if gpus is not None and not 0 <= gpus <= 1:
        raise BadInput(f"A run uses one GPU at most, so give {arg('gpus')} a value between 0 and 1.")
    if ray is None:
        if gpus is not None:
            raise BadInput(f"Only Ray shares out GPUs. Add {arg('ray')}, or use {setting('device', 'cuda')}.")
        return partial(in_turn, cpus)
    require_extra("A sweep on Ray", "ray", "ray", *["grpc"] * ray.startswith(CLIENT))
    return partial(on_ray, Cluster(ray, cpus or 1, gpus or 0.0))
