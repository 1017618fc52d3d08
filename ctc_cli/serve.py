"""`ctc serve`."""

import os
import signal
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctc.core.extras import require_extra
from ctc_cli import flags
from ctc_cli.flags import switch
from ctc_cli.progress import show_progress

if TYPE_CHECKING:
    from ctc.events import Listener
    from ctc.serving.routes import Served


def serve(
    model: flags.Answering,
    host: Annotated[str, typer.Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8000,
    no_token: Annotated[bool, switch("--no-token", "Answer whoever can reach the port, under any host name.")] = False,
    *,
    cascade: flags.Cascade,
    loading: flags.Loading,
) -> None:
    """Answer over HTTP, and pick up tasks as they are learned. Set CTC_TOKEN to require a bearer token."""
    require_extra("ctc serve", "serve", "fastapi", "uvicorn", "prometheus_client")
    from ctc.prediction.answers import options_of
    from ctc.serving import server
    from ctc.serving.local import TOKEN_VARIABLE

    # uvicorn finishes its requests and then passes the signal on. That is an orderly end.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(0))
    token, loss = os.environ.get(TOKEN_VARIABLE), options_of(**vars(cascade)).max_loss
    with show_progress(bars_wanted=False) as listener:
        served = partial(_served, model, loading, listener)
        server.serve(
            lambda: replace(served(), max_loss=loss), host, port, token=token, no_token=no_token, notify=listener
        )


def _served(model: str, loading: flags.Loading, listener: "Listener") -> "Served":
    from ctc.api.predictors import export_in
    from ctc.serving.routes import Served
    from ctc.store.exports import stamp_of
    from ctc.store.hub import model_folder

    if loading.is_export(model):
        stamp, load = partial(stamp_of, Path(model)), partial(export_in, Path(model))
        return Served(loaded_at=stamp(), predictor=load(), stamp=stamp, reload=load)
    from ctc.api.following import follow

    return follow(model_folder(model, listener), partial(loading.to_answer, listener=listener))
