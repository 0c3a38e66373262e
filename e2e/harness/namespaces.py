"""Running a program where it can reach nothing and leave nothing behind."""

import ctypes
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from e2e.harness import tools

CLONE_NEWNET = 0x40000000


def isolated() -> list[str]:
    """A command prefix: a new network with only loopback, whose processes end with the command."""
    tools.install("network")
    return [
        *("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"),
        *("sh", "-c", 'ip link set lo up && "$@"', "isolated"),
    ]


@contextmanager
def own_network() -> Iterator[None]:
    """Puts this thread, and whatever it starts, in a new network with only loopback. Needs root."""
    tools.install("network")
    libc = ctypes.CDLL(None, use_errno=True)

    def check(result: int) -> None:
        if result != 0:
            raise OSError(ctypes.get_errno(), "cannot change the network namespace")

    with open("/proc/thread-self/ns/net") as original:
        check(libc.unshare(CLONE_NEWNET))
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            check(libc.setns(original.fileno(), CLONE_NEWNET))
