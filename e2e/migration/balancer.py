"""One address whose clients can be sent elsewhere, as by DNS or a Service."""

import itertools
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress

from e2e.harness.member import Member


class Balancer:
    def __init__(self, members: Sequence[Member]) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._lock = threading.Lock()
        self._open: list[socket.socket] = []
        self.point_at(members)
        threading.Thread(target=self._accept, daemon=True).start()

    def point_at(self, members: Sequence[Member]) -> None:
        """Also cuts the open connections."""
        with self._lock:
            self._targets = itertools.cycle(members)
            for stream in self._open:
                _cut(stream)
                stream.close()
            self._open.clear()

    def close(self) -> None:
        _cut(self._listener)
        self._listener.close()
        self.point_at([])

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                self._join(self._listener.accept()[0])

    def _join(self, client: socket.socket) -> None:
        with self._lock:
            try:
                target = next(self._targets)
                server = socket.create_connection((target.host.address, target.client_port))
            except (OSError, StopIteration):
                client.close()
                return
            self._open += [client, server]
            for source, sink in (client, server), (server, client):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=_copy, args=(source, sink), daemon=True).start()


def _cut(stream: socket.socket) -> None:
    with suppress(OSError):
        stream.shutdown(socket.SHUT_RDWR)


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    _cut(sink)
