"""Clients that go on doing something while the doctor watches."""

import struct
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from e2e.clients.raw import RawClient

CLOSE_SESSION = -11
PING = 11
ADD_WATCH = 106


class BareClient(RawClient):
    """It has no threads, so a test can afford many."""

    def close_session(self) -> None:
        self._request(1, CLOSE_SESSION, b"")

    def add_persistent_watch(self, path: str) -> None:
        assert self._request(1, ADD_WATCH, len(path).to_bytes(4) + path.encode() + bytes(4)) == 0

    def stay_alive(self) -> None:
        """Sends a ping, and throws away whatever has arrived."""
        self._socket.sendall(struct.pack(">iii", 8, -2, PING))
        self._socket.recv(1 << 20)


@contextmanager
def repeating(*steps: tuple[float, Callable[[], object]]) -> Iterator[None]:
    """Repeats each step, with its pause in seconds, on a thread of its own."""
    stop = threading.Event()

    def repeat(pause_s: float, step: Callable[[], object]) -> None:
        while not stop.wait(pause_s):
            step()

    with ThreadPoolExecutor(len(steps)) as pool:
        running = [pool.submit(repeat, pause_s, step) for pause_s, step in steps]
        try:
            yield
        finally:
            stop.set()
        for step in running:
            step.result()
