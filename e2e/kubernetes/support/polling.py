"""Waiting at a pace that suits probes which each start a kubectl."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE_S = 300
PAUSE_S = 1


def eventually(what: str, probe: Callable[[], T | None]) -> T:
    """Calls `probe` until its result is true, and returns that result."""
    deadline = time.monotonic() + PATIENCE_S
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE_S} s for {what}")
        time.sleep(PAUSE_S)
    return result


def throughout(duration_s: float, what: str, probe: Callable[[], object]) -> None:
    """Fails unless `probe` is true at every call during that time."""
    deadline = time.monotonic() + duration_s
    while time.monotonic() < deadline:
        assert probe(), f"no longer true: {what}"
        time.sleep(PAUSE_S)
