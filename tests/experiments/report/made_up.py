"""Results of runs that never took place."""

import ctc
from ctc.data.catalogue import ORDERS
from ctc.data.run_tasks import with_benchmark_sizes
from ctc.model.options import with_options
from ctc.store.results import TaskReport


def result_of(score, rows="same", validation=(50.0,), answered_by=(), versions=(), sources=(), **settings):
    """A run in which every score is `score`. The first tasks are `answered_by` these, and the others by the last."""
    where = {} if "tasks" in settings else {"order": 1}
    spec = with_benchmark_sizes(with_options(ctc.ContinualRun(**where | settings)))
    names = spec.tasks or ORDERS[spec.order]
    answerers = [*answered_by, *(answered_by[-1:] or [None]) * len(names)]
    reports = tuple(
        TaskReport(name, "accuracy", 9, 9, 9, f"{rows}{spec.seed}", 9, 2.0, 5000, (2.0, 1.0), validation, (), answerer)
        for name, answerer in zip(names, answerers, strict=False)
    )
    scores = tuple((float(score),) * (stage + 1) for stage in range(len(names)))
    return ctc.RunResult(spec, scores, reports, dict(versions), "cpu", sources=dict(sources))
