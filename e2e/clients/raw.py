"""A client small enough to show what a member does to a connection, which libraries hide."""

import socket
import ssl
import struct
from typing import Self

from e2e.harness.waiting import PATIENCE_S

CREATE = 1
EXISTS = 3
AUTH = 100
SASL = 102


class RawClient:
    def __init__(self, port: int, tls: ssl.SSLContext | None = None, source: str = "") -> None:
        self._socket = socket.socket()
        self._socket.settimeout(PATIENCE_S)
        self._socket.bind((source, 0))
        self._port = port
        self._tls = tls

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def open_session(self, timeout_ms: int = 30_000) -> bool:
        """Whether the member granted one, rather than closing the connection."""
        try:
            self._socket.connect(("127.0.0.1", self._port))
            if self._tls is not None:
                self._socket = self._tls.wrap_socket(self._socket, server_hostname="127.0.0.1")
        except (ssl.SSLError, ConnectionResetError, BrokenPipeError):
            return False
        request = struct.pack(">iqiqi16s?", 0, 0, timeout_ms, 0, 16, b"", False)
        return self._exchange(request) is not None

    def exists(self, path: str, watch: bool = False) -> int | None:
        """The reply's error code, or None if the connection closed."""
        return self._request(1, EXISTS, string(path) + bytes([watch]))

    def create_ephemeral(self, path: str) -> int | None:
        open_acl = struct.pack(">ii", 1, 31) + string("world") + string("anyone")
        return self._request(1, CREATE, string(path) + string("") + open_acl + (1).to_bytes(4))

    def authenticate(self, scheme: str, credential: str) -> int | None:
        return self._request(-4, AUTH, bytes(4) + string(scheme) + string(credential))

    def sasl(self, token: bytes) -> int | None:
        return self._request(1, SASL, len(token).to_bytes(4) + token)

    def _request(self, xid: int, opcode: int, body: bytes) -> int | None:
        reply = self._exchange(struct.pack(">ii", xid, opcode) + body)
        return None if reply is None else int.from_bytes(reply[12:16], signed=True)

    def _exchange(self, frame: bytes) -> bytes | None:
        try:
            self._socket.sendall(len(frame).to_bytes(4) + frame)
            with self._socket.makefile("rb") as stream:
                length = int.from_bytes(stream.read(4))
                reply = stream.read(length)
                return reply if 0 < length == len(reply) else None
        except (ssl.SSLError, ConnectionError):
            return None


def is_admitted(port: int, tls: ssl.SSLContext | None = None, source: str = "") -> bool:
    with RawClient(port, tls, source) as client:
        return client.open_session()


def string(text: str) -> bytes:
    return len(text.encode()).to_bytes(4) + text.encode()
