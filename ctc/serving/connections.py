"""No client can hold on to the server: not by silence, not by leaving an answer unread, and not by numbers."""

import asyncio
import os
import socket
import sys
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ctc.serving import limits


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


class Connection(HttpToolsProtocol):
    """uvicorn's protocol, which by itself times only the silence after an answer, and waits for ever to send one."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._make_room()
        super().connection_made(transport)
        self._opened = self.loop.time()
        self._watch(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        super().shutdown()
        self.loop.call_later(limits.SHUTDOWN_SECONDS, self._drop)

    def _in_request(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _watch(self, before: object) -> None:
        """Drop the connection if it is the client's turn, and nothing has moved since the last look."""
        unsent = self.transport.get_write_buffer_size()
        # Single bytes are no progress, or headers could trickle in for ever.
        now = (self.cycle, self._in_request(), unsent)
        if now == before and (unsent or not self._in_request()):
            self._drop()
        else:
            self._timer = self.loop.call_later(limits.IDLE_SECONDS, self._watch, now)

    def _make_room(self) -> None:
        if len(self.connections) >= min(limits.CONNECTIONS, file_limit() * 3 // 4):
            others = (each for each in self.connections if isinstance(each, Connection))
            idle = [each for each in others if not (each._in_request() or each.transport.get_write_buffer_size())]
            if idle:
                min(idle, key=lambda each: each._opened)._drop()

    def _drop(self) -> None:
        if self in self.connections:
            # At once, so that a burst of newcomers does not pick the same one again.
            self.connections.discard(self)
            self.transport.abort()
