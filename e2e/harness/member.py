"""One server process and its files."""

import os
import re
import signal
import socket
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from e2e.harness.servers import Apache, Server
from e2e.harness.waiting import PATIENCE_S


@dataclass(frozen=True)
class Host:
    """Where a member runs: its address, and the command prefix that gets a program there."""

    address: str = "127.0.0.1"
    enter: Sequence[str] = ()


@dataclass(eq=False)
class Member:
    id: int
    server: Server | Apache
    directory: Path
    host: Host
    client_port: int
    # Both are read at each start, so a test may change them for one member.
    settings: dict[str, str] = field(default_factory=dict, repr=False)
    jvm_flags: list[str] = field(default_factory=list, repr=False)
    # A quorate to run in place of the one under test.
    binary: Path | None = field(default=None, repr=False)
    process: subprocess.Popen[bytes] | None = field(default=None, repr=False)
    frozen: bool = False

    @property
    def address(self) -> str:
        return f"{self.host.address}:{self.client_port}"

    @property
    def data_directory(self) -> Path:
        return self.directory / "data"

    @property
    def log(self) -> Path:
        return self.directory / "server.log"

    def start(self) -> None:
        assert self.process is None, f"member {self.id} is already running"
        self.data_directory.mkdir(parents=True, exist_ok=True)
        (self.data_directory / "myid").write_text(f"{self.id}\n")
        settings = {"dataDir": str(self.data_directory), **self.settings}
        zoo_cfg = self.directory / "zoo.cfg"
        zoo_cfg.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        command = (
            [str(self.binary), "serve"] if self.binary else self.server.command(self.jvm_flags)
        )
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.host.enter, *command, zoo_cfg],
                env={**os.environ, "SERVER_JVMFLAGS": " ".join(self.jvm_flags)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def kill(self) -> None:
        """SIGKILL, if it is running."""
        if self.process is not None:
            self._end(signal.SIGKILL)

    def terminate(self) -> int:
        """SIGTERM; returns the exit status."""
        return self._end(signal.SIGTERM)

    def restart(self) -> None:
        self.kill()
        self.start()

    def freeze(self) -> None:
        """Returns once every thread has stopped; they run on until one has taken the signal."""
        process = self._running()
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.frozen = True

    def thaw(self) -> None:
        self._running().send_signal(signal.SIGCONT)
        self.frozen = False

    def word(self, word: str, timeout_s: float = 10) -> str:
        """The answer to a four-letter word."""
        endpoint = (self.host.address.strip("[]"), self.client_port)
        with socket.create_connection(endpoint, timeout_s) as stream:
            stream.sendall(word.encode())
            return stream.makefile(encoding="utf-8").read()

    def mode(self) -> str | None:
        """`leader`, `follower` and so on, or None while it does not serve."""
        if self.process is None or self.frozen:
            return None
        self.check_alive()
        try:
            found = re.search(r"^Mode: (\S+)$", self.word("srvr", timeout_s=2), re.MULTILINE)
        except OSError:
            return None
        return found[1] if found else None

    def check_alive(self) -> None:
        """Raises if the process ended without being told to."""
        if self.process is not None and (status := self.process.poll()) is not None:
            raise RuntimeError(f"member {self.id} exited with {status}:\n{self.log_tail()}")

    def log_tail(self, lines: int = 40) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-lines:])

    def _running(self) -> subprocess.Popen[bytes]:
        assert self.process is not None, f"member {self.id} is not running"
        return self.process

    def _end(self, number: signal.Signals) -> int:
        process = self._running()
        process.send_signal(number)
        status = process.wait(PATIENCE_S)
        self.process, self.frozen = None, False
        return status
