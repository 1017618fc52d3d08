"""No client can hold on to the server: not by silence, not by leaving an answer unread, and not by numbers.

uvicorn has no option for these. It times only the silence after an answer, and waits for ever to send one. So its
protocol is wrapped, and watched from outside: through asyncio's transport below it, and ASGI above.
"""

import asyncio
import os
import socket
import sys
from typing import Any, cast

from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from ctc.serving import limits

# The key under which a request's ASGI state has its connection.
_CONNECTION = "ctc.connection"


def file_limit() -> int:
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return limit if limit > 0 else sys.maxsize


class ListeningSocket(socket.socket):
    """Turns away a connection that would take one of the process's last files.

    With none left, a new model could not be read, and asyncio would log thousands of tracebacks a second.
    """

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        if connection.fileno() >= file_limit() - limits.SPARE_FILES:
            connection.close()
            raise ConnectionAbortedError
        return connection, address


class Connection(asyncio.Protocol):
    """One client's connection. `crowd` has all that are open, the oldest first, and the rest is for uvicorn."""

    def __init__(self, crowd: dict["Connection", None], app_state: dict[str, Any], **arguments: Any) -> None:
        self._crowd = crowd
        # Not httptools, which drops the body of a request that offers an upgrade.
        self._http: asyncio.Protocol = H11Protocol(app_state={**app_state, _CONNECTION: self}, **arguments)
        self.requests_begun = self.requests_ended = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._make_room()
        self._crowd[self] = None
        self._http.connection_made(transport)
        self._watch(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._crowd.pop(self, None)
        self._http.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._http.data_received(data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def drop(self) -> None:
        # At once, so that a burst of newcomers does not pick the same one again.
        if self in self._crowd:
            del self._crowd[self]
            self._transport.abort()

    def _in_request(self) -> bool:
        return self.requests_begun > self.requests_ended

    def _watch(self, before: object) -> None:
        """Drop the connection if it is the client's turn, and nothing has moved since the last look."""
        unsent = self._transport.get_write_buffer_size()
        # Single bytes are no progress, or headers could trickle in for ever.
        now = (self.requests_begun, self.requests_ended, unsent)
        if now == before and (unsent or not self._in_request()):
            self.drop()
        else:
            self._timer = asyncio.get_running_loop().call_later(limits.IDLE_SECONDS, self._watch, now)

    def _make_room(self) -> None:
        if len(self._crowd) >= min(limits.CONNECTIONS, file_limit() * 3 // 4):
            idle = (each for each in self._crowd if not (each._in_request() or each._transport.get_write_buffer_size()))
            if oldest := next(idle, None):
                oldest.drop()


def telling_connections(app: ASGIApp) -> ASGIApp:
    """The app, which tells each `Connection` when a request on it begins and ends."""

    async def told(scope: Scope, receive: Receive, send: Send) -> None:
        if not (connection := scope.get("state", {}).get(_CONNECTION)):
            return await app(scope, receive, send)
        connection.requests_begun += 1
        try:
            return await app(scope, receive, send)
        finally:
            connection.requests_ended += 1

    return told
