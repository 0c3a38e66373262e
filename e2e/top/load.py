"""Clients that keep asking, and members whose system calls are slow."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from e2e.harness import tools
from e2e.harness.member import Host


@contextmanager
def running(*requests: Callable[[], object]) -> Iterator[None]:
    """Repeats each on a thread of its own."""
    stop = threading.Event()

    def repeat(request: Callable[[], object]) -> None:
        while not stop.is_set():
            request()

    threads = [threading.Thread(target=repeat, args=(it,), daemon=True) for it in requests]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def delaying(calls: str, delay_ms: int, trace: Path) -> Host:
    """A host on which each of these system calls takes that much longer."""
    tools.install("strace")
    options = ["-e", f"trace={calls}", "-e", f"inject={calls}:delay_enter={delay_ms}ms"]
    return Host(
        enter=["strace", "--daemonize", "--follow-forks", "--seccomp-bpf", *options, f"-o{trace}"]
    )
