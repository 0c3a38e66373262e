"""An HTTP proxy on loopback, which tunnels to one address and to no other."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def tunnelling_proxy(host: str, port: int) -> Iterator[tuple[str, list[str]]]:
    """Yields its URL, and a list that gains the target of each CONNECT."""
    tunnels: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self) -> None:
            tunnels.append(self.path)
            with socket.create_connection((host, port)) as upstream, suppress(OSError):
                self.send_response(200)
                self.end_headers()
                _relay(self.connection, upstream)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", tunnels
        finally:
            server.shutdown()


def _relay(one: socket.socket, other: socket.socket) -> None:
    while True:
        for source in select.select([one, other], [], [])[0]:
            if not (data := source.recv(1 << 16)):
                return
            (other if source is one else one).sendall(data)
