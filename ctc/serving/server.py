"""Bind a socket, load the model, and serve it until told to stop."""

import socket
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from ctc.errors import CtcError
from ctc.events import Listener, Notice
from ctc.serving.api import build_app
from ctc.serving.served import stamp
from ctc.state import task_names
from ctc.store.folder import load

TOKEN_VARIABLE = "CTC_TOKEN"


def serve(
    folder: Path, host: str, port: int, *, token: str | None, backbone: str | None, device: str, notify: Listener
) -> None:
    """Serve the model in `folder` until SIGTERM or Ctrl-C. The requests in flight are answered first."""
    with _bind(host, port) as listening:
        address, port = listening.getsockname()[:2]
        if warning := exposure(address, token):
            notify(warning)
        loaded_at = stamp(folder)
        model = load(folder, backbone=backbone, device=device, on_event=notify)
        app = build_app(folder, model, loaded_at, token, notify)
        listening.listen(1024)
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        notify(Notice(f"Serving {', '.join(task_names(model.state)) or 'no tasks'} at {url} (documentation at /docs)."))
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listening])


def exposure(address: str, token: str | None) -> Notice | None:
    if token or ip_address(address).is_loopback:
        return None
    return Notice(f"{address} is open to other machines, and no token is set. Set {TOKEN_VARIABLE}.", warning=True)


def _bind(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listening = socket.socket(family, kind, protocol)
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listening.bind(address)
    except OSError as error:
        raise CtcError(
            f"Cannot listen on {host}, port {port} ({error.strerror}). Choose another --host or --port."
        ) from None
    return listening
