"""torch.compile, set up so that lengths, class counts and tasks share their graphs."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

from ctc.errors import CtcError, first_line

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A run needs a graph for each kind of step, such as with and without s-info. This leaves ample room.
_GRAPH_LIMIT = 64


def compiled(function: Callable[Arguments, Result], device: torch.device) -> Callable[Arguments, Result]:
    from torch._dynamo import config as dynamo_config
    from torch._dynamo.exc import BackendCompilerFailed
    from torch.fx.experimental import _config as shape_config

    mode = "reduce-overhead" if device.type == "cuda" else None
    optimised = torch.compile(function, dynamic=True, mode=mode)

    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        torch.compiler.cudagraph_mark_step_begin()
        # Sizes that happen to be equal in the first batch must not be taken for one size.
        distinct_sizes = shape_config.patch(use_duck_shape=False)  # type: ignore[attr-defined]
        with distinct_sizes, dynamo_config.patch(recompile_limit=_GRAPH_LIMIT):
            try:
                return optimised(*args, **kwargs)
            except BackendCompilerFailed as error:
                raise CtcError(f"torch.compile failed ({first_line(error)}). Pass --no-compile.") from error

    return call
