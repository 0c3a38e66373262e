"""A client program that a test talks to line by line."""

import os
import queue
import re
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from e2e.harness.waiting import PATIENCE_S


class InteractiveProgram:
    """Everything that the program says is printed too, so a failed test shows it."""

    def __init__(self, command: Sequence[str | Path]) -> None:
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        threading.Thread(target=self._read_output, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def send_line(self, line: str) -> None:
        assert self._process.stdin is not None
        print(f"> {line}")
        print(line, file=self._process.stdin, flush=True)

    def read_until(self, pattern: str) -> list[str]:
        """The lines up to and including the next one in which `pattern` is found."""
        deadline = time.monotonic() + PATIENCE_S
        lines: list[str] = []
        while not lines or not re.search(pattern, lines[-1]):
            try:
                line = self._lines.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                raise TimeoutError(f"the program never said {pattern!r}") from None
            if line is None:
                raise EOFError(f"the program ended before it said {pattern!r}")
            lines.append(line)
        return lines

    def exit_status(self) -> int:
        return self._process.wait(PATIENCE_S)

    def kill(self) -> None:
        """SIGKILLs the program and its children: zkCli.sh, for one, does not exec its JVM."""
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _read_output(self) -> None:
        assert self._process.stdout is not None
        for line in self._process.stdout:
            print(line, end="")
            self._lines.put(line.rstrip("\n"))
        self._lines.put(None)
