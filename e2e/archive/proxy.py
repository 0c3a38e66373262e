"""A proxy in front of an S3 server, which can make it slow, unreliable or strict."""

import http.client
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from e2e.harness.waiting import PATIENCE_S

PIECE_BYTES = 16 << 10


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: dict[str, str]


@dataclass(frozen=True)
class Refusal:
    status: int
    code: str
    headers: dict[str, str] = field(default_factory=dict)


class Proxy(ThreadingHTTPServer):
    """Its attributes may be changed at any time."""

    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = upstream.removeprefix("http://")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self.bytes_per_second = float("inf")
        self.refuse: Callable[[Request], Refusal | None] = lambda _: None
        # A matching request is read, and never answered.
        self.swallow: Callable[[Request], bool] = lambda _: False
        # Downloads of snapshots break off, or hang, once they have sent these totals of bytes.
        self.breaks: list[int] = []
        self.hangs: list[int] = []
        self.downloaded = 0
        self.closed = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05]).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Proxy

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers)
        self.server.requests.append(request)
        self.close_connection = True
        with suppress(ConnectionError):
            body = self._read(int(headers.get("content-length", 0)))
            if self.server.swallow(request):
                self.server.closed.wait()
            elif refusal := self.server.refuse(request):
                error = f"<Error><Code>{refusal.code}</Code></Error>".encode()
                self._answer(refusal.status, refusal.headers, error)
            else:
                upstream = http.client.HTTPConnection(self.server.upstream, timeout=PATIENCE_S)
                with closing(upstream):
                    upstream.request(self.command, self.path, body, headers)
                    response = upstream.getresponse()
                    self._answer(response.status, dict(response.getheaders()), response.read())

    do_GET = do_PUT = do_POST = do_DELETE = do_CONNECT = _serve

    def _read(self, length: int) -> bytes:
        body = bytearray()
        while len(body) < length:
            if not (piece := self.rfile.read(min(PIECE_BYTES, length - len(body)))):
                raise ConnectionError
            body += piece
            time.sleep(len(piece) / self.server.bytes_per_second)
        return bytes(body)

    def _answer(self, status: int, headers: dict[str, str], body: bytes) -> None:
        proxy = self.server
        self.send_response_only(status)
        kept = {name.lower(): value for name, value in headers.items()}
        kept.pop("transfer-encoding", None)
        for header in (kept | {"content-length": str(len(body)), "connection": "close"}).items():
            self.send_header(*header)
        self.end_headers()
        for start in range(0, len(body), PIECE_BYTES):
            piece = body[start : start + PIECE_BYTES]
            if self.command == "GET" and self.path.endswith("/tree"):
                if proxy.hangs and proxy.hangs[0] <= proxy.downloaded:
                    proxy.hangs.pop(0)
                    proxy.closed.wait()
                    return
                if proxy.breaks and proxy.breaks[0] <= proxy.downloaded:
                    proxy.breaks.pop(0)
                    return
                proxy.downloaded += len(piece)
            self.wfile.write(piece)
            time.sleep(len(piece) / proxy.bytes_per_second)
