"""Members on small machines: capped memory, small volumes that can hang, and a link of 1 Gbit/s.

All of it needs root, and touches only cgroups, mounts and namespaces that it makes.
"""

import os
import re
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from e2e.harness import tools
from e2e.harness.member import Host, Member
from e2e.harness.namespaces import own_network
from e2e.harness.waiting import wait_for

SHAPING = "tc qdisc add dev lo root tbf rate 1gbit burst 1m limit 200m"


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)


@contextmanager
def capped(mib: int) -> Iterator[Host]:
    """A host whose processes are killed beyond this much memory. Needs version 1 of cgroups."""
    own = re.findall(r"^\d+:memory:/(.*)$", Path("/proc/self/cgroup").read_text(), re.MULTILINE)[0]
    group = Path("/sys/fs/cgroup/memory") / own / f"quorate-{uuid.uuid4().hex}"
    group.mkdir()
    try:
        (group / "memory.limit_in_bytes").write_text(str(mib << 20))
        yield Host(enter=("sh", "-c", 'echo $$ >"$0" && exec "$@"', str(group / "cgroup.procs")))
    finally:
        wait_for("the cgroup to empty", lambda: not (group / "cgroup.procs").read_text())
        group.rmdir()


@contextmanager
def gigabit_link() -> Iterator[None]:
    """Puts this thread, and whatever it starts, on a loopback as slow as a real network."""
    with own_network():
        run("ip", "link", "set", "lo", "mtu", "1500")
        run(*SHAPING.split())
        yield


class Volume:
    """An ext4 file system of its own under a member's data directory."""

    def __init__(self, member: Member, megabytes: int, cleanup: ExitStack) -> None:
        tools.install("volumes")
        self.path = member.data_directory
        self.path.mkdir(parents=True)
        image = member.directory / "volume.img"
        with image.open("wb") as file:
            file.truncate(megabytes * 10**6)
        cleanup.callback(image.unlink)
        run("mkfs.ext4", "-q", "-m0", image)
        run("mount", "-o", "loop", image, self.path)
        cleanup.callback(run, "umount", self.path)
        cleanup.callback(member.kill)

    @contextmanager
    def hung(self) -> Iterator[None]:
        run("fsfreeze", "--freeze", self.path)
        try:
            yield
        finally:
            run("fsfreeze", "--unfreeze", self.path)

    def free_bytes(self) -> int:
        stats = os.statvfs(self.path)
        return stats.f_bavail * stats.f_frsize


def peak_mib(member: Member) -> float:
    """Without the pages of the program itself, which the kernel drops before it kills."""
    member.check_alive()
    assert member.process is not None
    status = Path(f"/proc/{member.process.pid}/status").read_text()
    kib = dict(re.findall(r"(\w+):\s*(\d+) kB", status))
    return (int(kib["VmHWM"]) - int(kib["RssFile"])) / 1024
