"""A client that never reconnects, and notices a lost, repeated or reordered request or event."""

import socket
import ssl
import struct
import threading
import time
from collections import Counter
from collections.abc import Sequence

from e2e.clients.raw import string
from e2e.harness.waiting import PATIENCE_S
from e2e.overload.clients import AUTH_XID, EVENT_XID, create, frame, handshake, sync

SET_DATA, ADD_WATCH, PERSISTENT = 5, 106, 0
PIPELINED = 8


class Witness:
    """It writes one counter, and counts the events of all of them."""

    def __init__(
        self, port: int, own: str, tls: ssl.SSLContext | None = None, timeout_ms: int = 30_000
    ) -> None:
        self.own, self.version, self.longest_pause_s = own, 0, 0.0
        self.events: Counter[str] = Counter()
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self._stream = self.socket.makefile("rb")
        self._zxid = 0
        self.socket.sendall(handshake(timeout_ms))
        self.session, self.password = struct.unpack_from(">qxxxx16s", self._frame(), 8)
        self.call(create(own, ephemeral=True))

    def close(self) -> None:
        self._stream.close()
        self.socket.close()

    def watch(self, paths: Sequence[str]) -> None:
        for path in paths:
            self.call(frame(ADD_WATCH, string(path) + PERSISTENT.to_bytes(4)))

    def call(self, request: bytes) -> None:
        self.socket.sendall(request)
        self.reply(1)

    def increment(self) -> bytes:
        """A request that fails unless every earlier one has been applied, once."""
        self.version += 1
        body = string(self.own) + string("") + (self.version - 1).to_bytes(4)
        return frame(SET_DATA, body, xid=self.version)

    def write_until(self, finished: threading.Event) -> None:
        """Each batch ends within a request, so a restart is likely to find one half read."""
        answered, rest = self.version, b""
        while not finished.wait(0.002):
            began = time.monotonic()
            batch = rest + b"".join(self.increment() for _ in range(PIPELINED))
            self.socket.sendall(batch[:-5])
            rest = batch[-5:]
            while answered < self.version - 1:
                answered += 1
                self.reply(answered)
            self.longest_pause_s = max(self.longest_pause_s, time.monotonic() - began)
        self.socket.sendall(rest)
        self.reply(self.version)

    def catch_up(self) -> None:
        self.call(sync())

    def reply(self, expected_xid: int) -> None:
        while True:
            reply = self._frame()
            xid, zxid, error = struct.unpack_from(">iqi", reply)
            if xid != AUTH_XID:
                assert zxid >= self._zxid, f"the zxid went back from {self._zxid:#x} to {zxid:#x}"
                self._zxid = zxid
            if xid != EVENT_XID:
                assert (xid, error) == (expected_xid, 0)
                return
            self.events[reply[28:].decode()] += 1

    def is_closed(self) -> bool:
        """Waits for the next byte, or for the end."""
        try:
            return not self._stream.read(1)
        except ConnectionResetError:
            return True

    def _frame(self) -> bytes:
        length = self._stream.read(4)
        assert length, "the member closed the connection"
        return self._stream.read(int.from_bytes(length))
