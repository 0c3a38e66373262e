"""Measures a live move: the catch-up and the lag with a large tree, and the cut-over's pause."""

import argparse
import random
import socket
import statistics
import struct
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count, pairwise
from pathlib import Path
from typing import Any

from e2e.archive.benchmark import CHILDREN, VALUE_BYTES, fill
from e2e.harness.ensemble import Ensemble
from e2e.harness.member import Member
from e2e.harness.servers import Server
from e2e.harness.waiting import wait_for
from e2e.migration.move import Move
from e2e.overload.machines import peak_mib

BATCH_S = 0.02
SET_DATA = 5


@contextmanager
def ensembles() -> Iterator[Callable[..., Ensemble]]:
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:

        def make(server: Server, **options: Any) -> Ensemble:
            return stack.enter_context(Ensemble(server, Path(directory, server), **options))

        yield make


@contextmanager
def in_background(step: Callable[[], object]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.is_set():
            step()

    with ThreadPoolExecutor() as threads:
        running = threads.submit(repeat)
        try:
            yield
        finally:
            done.set()
        running.result()


def framed(body: bytes) -> bytes:
    return struct.pack("!i", len(body)) + body


class SteadyWriter:
    """Sets random nodes at a fixed rate. kazoo would take a whole core for that."""

    def __init__(self, member: Member, nodes: int, per_second: int) -> None:
        self.stream = socket.create_connection((member.host.address, member.client_port))
        self.replies = self.stream.makefile("rb")
        self.stream.sendall(framed(struct.pack("!iqiq", 0, 0, 40_000, 0) + framed(bytes(16))))
        self.read()
        self.parents, self.batch = nodes // CHILDREN, int(per_second * BATCH_S)
        self.xids, self.written, self.due = count(1), 0, time.monotonic()

    def read(self) -> bytes:
        return self.replies.read(struct.unpack("!i", self.replies.read(4))[0])

    def request(self) -> bytes:
        path = f"/{random.randrange(self.parents)}/{random.randrange(1, CHILDREN)}".encode()
        header, version = struct.pack("!ii", next(self.xids), SET_DATA), struct.pack("!i", -1)
        return framed(header + framed(path) + framed(random.randbytes(VALUE_BYTES)) + version)

    def write_batch(self) -> None:
        """After a stall it catches up, so that the rate holds on average."""
        time.sleep(max(0, self.due - time.monotonic()))
        batches = min(20, 1 + int((time.monotonic() - self.due) / BATCH_S))
        self.due += batches * BATCH_S
        self.stream.sendall(b"".join(self.request() for _ in range(batches * self.batch)))
        for _ in range(batches * self.batch):
            assert self.read()[12:16] == bytes(4), "a write was refused"
        self.written += batches * self.batch


def follow_large_tree(nodes: int, per_second: int, seconds: int) -> None:
    with ensembles() as make:
        move = Move(make)
        for member in move.apache.members:
            member.server = Server.APACHE
            member.settings |= {"preAllocSize": "65536", "snapCount": "1000000"}
        for member in move.ours.members:
            member.settings["quorate.memoryLimitMb"] = "600"
        theirs = move.apache.start().client(move.apache.leader(), timeout_s=40)
        fill(theirs, nodes)
        writer = SteadyWriter(move.apache.leader(), nodes, per_second)
        with in_background(writer.write_batch):
            wait_for("Apache to warm up", lambda: writer.written > 15 * per_second)
            began = time.monotonic()
            ours = move.ours.start().client(move.ours.followers()[0])
            serving = time.monotonic()
            print(f"| From the first start until every member serves | {serving - began:.1f} s |")
            written, delays = writer.written, []
            while time.monotonic() < serving + seconds:
                zxid, acknowledged = theirs.set("/0", b"").mzxid, time.monotonic()
                while ours.exists("/0").mzxid < zxid:
                    time.sleep(0.002)
                delays.append((time.monotonic() - acknowledged) * 1e3)
                time.sleep(0.1)
            rate = (writer.written - written) / (time.monotonic() - serving)
        typical, worst = statistics.median(delays), max(delays)
        print(f"| Writes on Apache meanwhile | {rate:,.0f}/s |")
        print(f"| Lag: median, and longest of {len(delays)} | {typical:.0f} ms, {worst:.0f} ms |")
        print(f"| Peak memory of a member | {max(map(peak_mib, move.ours.members)):.0f} MiB |")
        assert move.status()["digestMismatches"] == 0


def pause_ms() -> float:
    with ensembles() as make:
        move = Move(make).start()
        client, states = move.ours.client(move.ours.followers()[0], timeout_s=4), list[str]()
        client.add_listener(states.append)
        acknowledged: list[float] = []

        def write() -> None:
            client.set("/", b"")
            acknowledged.append(time.monotonic())

        with in_background(write):
            wait_for("Apache to warm up", lambda: len(acknowledged) > 300)
            acknowledged.clear()
            move.cut_over()
            after = len(acknowledged)
            wait_for("more writes", lambda: len(acknowledged) > after)
        assert not states, states
        return max(later - earlier for earlier, later in pairwise(acknowledged)) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--writes", type=int, default=5_000, help="a second")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=5, help="of the cut-over")
    given = parser.parse_args()
    follow_large_tree(given.nodes, given.writes, given.seconds)
    pauses = [pause_ms() for _ in range(given.rounds)]
    typical, worst = statistics.median(pauses), max(pauses)
    print(f"| The cut-over's pause: median, and longest | {typical:.0f} ms, {worst:.0f} ms |")


if __name__ == "__main__":
    main()
