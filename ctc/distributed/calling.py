"""Call one function many times, on a cluster's workers."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ctc.distributed.connecting import RETRIES, Cluster, worker_options
from ctc.errors import CtcError, Unavailable, first_line


def results_of(ray: Any, cluster: Cluster, function: Callable[..., Any], calls: Iterable[Any]) -> Iterator[Any]:
    """For each tuple of arguments, in order. Workers live on between calls, so they may keep what they have loaded."""
    # Otherwise Ray would end a worker with a GPU after each call.
    remote = ray.remote(**worker_options(cluster), max_retries=RETRIES, max_calls=0)(function)
    try:
        yield from map(ray.get, [remote.remote(*arguments) for arguments in calls])
    except ray.exceptions.RayError as error:
        raise failure(error) from None


def failure(error: Exception) -> CtcError:
    """The worker's own error if it was one of ctc's."""
    if isinstance(cause := getattr(error, "cause", None), CtcError):
        return cause.at("On a worker")
    advice = "Check that every node has this version of ctc, and enough memory."
    return Unavailable(f"Ray could not finish the work ({first_line(cause or error)}). {advice}")
