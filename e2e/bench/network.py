"""The benchmark's own loopback, and a delay between members on it. Both need root."""

import fcntl
import struct
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from e2e.bench.floors import floor_binary
from e2e.harness.namespaces import own_network

DELAY_MS = 1
DEVICE = "delay0"
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000


def _run(command: str) -> None:
    subprocess.run(command.split(), check=True)


def _set(name: str, value: int) -> None:
    Path("/proc/sys/net/ipv4", name).write_text(str(value))


@contextmanager
def benchmark_network() -> Iterator[None]:
    with own_network():
        # Sockets in TIME_WAIT would make each round's search for free ports longer than the last.
        _set("tcp_max_tw_buckets", 0)
        yield


@contextmanager
def delayed(ports: Iterable[int]) -> Iterator[subprocess.Popen[bytes]]:
    """Inside `benchmark_network`, holds each packet to or from these ports for DELAY_MS.

    Many kernels lack netem, so the packets go through a TUN device to the process that this
    yields. It runs on the same cores as the servers.
    """
    with open("/dev/net/tun", "r+b", buffering=0) as device, ExitStack() as stack:
        fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", DEVICE.encode(), IFF_TUN | IFF_NO_PI))
        _run(f"ip link set {DEVICE} mtu 65535 txqueuelen 10000 up")
        # The packets come back from the device with loopback's addresses.
        _set(f"conf/{DEVICE}/route_localnet", 1)
        _set(f"conf/{DEVICE}/accept_local", 1)
        for interface in ("all", DEVICE):
            _set(f"conf/{interface}/rp_filter", 0)
        command = [str(floor_binary()), "delay", str(DELAY_MS * 1000)]
        process = stack.enter_context(subprocess.Popen(command, stdin=device))
        stack.callback(process.kill)
        _run("tc qdisc add dev lo clsact")
        stack.callback(_run, "tc qdisc del dev lo clsact")
        for port in ports:
            for end in ("sport", "dport"):
                _run(
                    f"tc filter add dev lo egress protocol ip prio 1 u32 match ip {end} {port}"
                    f" 0xffff action mirred egress redirect dev {DEVICE}"
                )
        yield process
