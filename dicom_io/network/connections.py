"""Accepts TCP connections, and gives each a thread in which to take its time."""

import socket
import socketserver
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dicom_io import limits

POLL_S = 0.1


class Server(socketserver.ThreadingTCPServer):
    """A connection is waiting until it is admitted.

    When too many are waiting the oldest is closed, so silent ones cannot keep a real sender out.
    """

    allow_reuse_address = True
    request_queue_size = socket.SOMAXCONN

    def __init__(
        self,
        address: tuple[str, int],
        tls: ssl.SSLContext | None,
        most_admitted: int,
        converse: Callable[["Server", socket.socket, str], None],
    ) -> None:
        self._tls, self._most_admitted, self._converse = tls, most_admitted, converse
        self._waiting: list[socket.socket] = []
        self._admitted: set[socket.socket] = set()
        self._lock = threading.Lock()
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, socketserver.BaseRequestHandler, bind_and_activate=False)

    @contextmanager
    def running(self) -> Iterator[None]:
        """At the end every connection is cut, and work that is under way is waited for."""
        with self:
            self.server_bind()
            self.server_activate()
            threading.Thread(target=self.serve_forever, args=[POLL_S], daemon=True).start()
            try:
                yield
            finally:
                self.shutdown()
                with self._lock:
                    for connection in (*self._waiting, *self._admitted):
                        _cut(connection)

    def admit(self, connection: socket.socket) -> bool:
        with self._lock:
            if connection not in self._waiting or len(self._admitted) >= self._most_admitted:
                return False
            self._waiting.remove(connection)
            self._admitted.add(connection)
            return True

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        if self._tls:  # the handshake is left to the connection's own thread
            connection = self._tls.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        with self._lock:
            self._waiting.append(connection)
            if len(self._waiting) > limits.WAITING_CONNECTIONS:
                _cut(self._waiting.pop(0))
        return connection, address

    def finish_request(self, request: Any, client_address: Any) -> None:
        self._converse(self, request, client_address[0].removeprefix("::ffff:"))

    def shutdown_request(self, request: Any) -> None:
        with self._lock:
            self._admitted.discard(request)
            with suppress(ValueError):
                self._waiting.remove(request)
        super().shutdown_request(request)


def _cut(connection: socket.socket) -> None:
    """Wake the thread that reads it. An SSLSocket's own method is not safe from another thread."""
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)
