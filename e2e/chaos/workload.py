"""Clients that use znodes as registers, and the history of what they saw."""

import itertools
import json
import random
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import TextIO

from kazoo.client import KazooClient
from kazoo.exceptions import BadVersionError, ConnectionLoss, SessionExpiredError, SessionMovedError

# Checking is exponential in a register's unanswered writes, so the clients keep moving on.
REGISTER_LIFETIME_S = 5
THINKING_TIME_S = 0.15
NO_ANSWER = (ConnectionLoss, SessionExpiredError, SessionMovedError)


class History:
    """One JSON line for each operation; checker/src/history.rs describes them."""

    def __init__(self, file: TextIO) -> None:
        self.counts: Counter[str] = Counter()
        self._file = file
        self._lock = threading.Lock()

    def record(self, register: int, called_ns: int, kind: str, **fields: int | None) -> None:
        times = {"called_ns": called_ns, "returned_ns": time.monotonic_ns()}
        with self._lock:
            self.counts[kind] += 1
            line = json.dumps({"register": register, **times, "kind": kind, **fields})
            print(line, file=self._file, flush=True)


class Workload:
    def __init__(self, history: History, client: KazooClient, duration_s: float) -> None:
        self.history = history
        self.registers = range(int(duration_s // REGISTER_LIFETIME_S) + 1)
        self.finished = threading.Event()
        self._values = itertools.count(1)
        for register in self.registers:
            client.create(_path(register), b"0")
        self._started = time.monotonic()

    def drive(self, client: KazooClient, rng: random.Random) -> None:
        versions_seen: dict[int, int] = {}
        while not self.finished.wait(rng.uniform(0, 2 * THINKING_TIME_S)):
            if not client.connected:
                continue
            age = int((time.monotonic() - self._started) // REGISTER_LIFETIME_S)
            register = min(age, self.registers[-1])
            choice = rng.random()
            if choice < 0.45:
                version = self.read(client, register)
            elif choice < 0.7:
                version = self.write(client, register, expected=None)
            else:
                version = self.write(client, register, versions_seen.get(register, 0))
            if version is not None:
                versions_seen[register] = version

    def read(self, client: KazooClient, register: int) -> int | None:
        """A read is linearizable only after a sync in the same session. Returns the version."""
        called_ns, session = time.monotonic_ns(), client.client_id
        with suppress(*NO_ANSWER):
            client.sync(_path(register))
            data, stat = client.get(_path(register))
            if session is not None and session == client.client_id:
                self.history.record(
                    register, called_ns, "read", value=int(data), version=stat.version
                )
                return int(stat.version)
        return None

    def write(self, client: KazooClient, register: int, expected: int | None) -> int | None:
        """Returns the new version."""
        called_ns, value = time.monotonic_ns(), next(self._values)
        try:
            stat = client.set(_path(register), b"%d" % value, -1 if expected is None else expected)
        except BadVersionError:
            self.history.record(register, called_ns, "refused", expected=expected)
            return None
        except NO_ANSWER:
            self.history.record(register, called_ns, "unanswered", value=value, expected=expected)
            return None
        self.history.record(
            register, called_ns, "written", value=value, expected=expected, version=stat.version
        )
        return int(stat.version)


def _path(register: int) -> str:
    return f"/register-{register}"
