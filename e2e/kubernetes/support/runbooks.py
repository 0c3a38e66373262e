"""Follows a page of the manual: runs its commands as they stand, and compares what they print."""

import json
import os
import re
import subprocess
import textwrap
from collections import Counter, deque
from dataclasses import dataclass
from pathlib import Path

from e2e.harness import tools
from e2e.kubernetes.support.kubectl import Kubectl
from e2e.kubernetes.support.polling import PATIENCE_S, eventually

NAMESPACE = "shop"
OMISSION = "..."
TIME = r"\d{4}-\d\d-\d\dT[\d:.]+Z"
APPROVAL = r"\b[0-9a-f]{16}\b"
GENERATED_NAME = r"\borders-(?:archiver-\w+-)?[b-df-hj-np-tv-z2-9]{5}\b"
# What differs from run to run. Counts such as "2 of 3" and "4 changes" do not.
VARYING = re.compile(
    "|".join(
        [
            TIME,
            APPROVAL,
            GENERATED_NAME,
            r"\d{8}T[\d.]+Z(?:-[0-9a-f]+)?",
            r"0x[0-9a-f]+",
            r"\bzone-[a-c]\b",
            r"\b(?:leading|following|leader|follower)\b",
            r"(?<!\d of )(?<!\d)\d+(?:\.\d+)*(?:m\d+s|m\b| ?m?s\b)?"
            r"(?!\d| of \d\b| to change| changes)",
        ]
    )
)


@dataclass(frozen=True)
class Step:
    command: str
    shown: str


def steps(page: str) -> list[Step]:
    text = (tools.REPOSITORY / "docs" / page).read_text()
    blocks = map(textwrap.dedent, re.findall(r"```console\n(.*?) *```", text, re.DOTALL))
    step = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
    return [Step(*found) for block in blocks for found in step.findall(block)]


def shapes(output: str) -> Counter[str]:
    """Its lines in no order, since that of a table depends on which member is where."""
    lines = (" ".join(VARYING.sub("#", line).split()) for line in output.splitlines())
    return Counter(line for line in lines if line)


def is_shown(printed: str, shown: str) -> bool:
    real, expected = shapes(printed), shapes(shown)
    omits_lines = expected.pop(OMISSION, 0)
    for cut in [line for line in expected if line.endswith(OMISSION)]:
        start = cut.removesuffix(OMISSION)
        real = Counter(cut if line.startswith(start) else line for line in real.elements())
    return expected <= real if omits_lines else expected == real


class Runbook:
    """Its reader has the repairer's Role, and nothing but a kubeconfig."""

    def __init__(self, page: str, kubectl: Kubectl, directory: Path) -> None:
        self._steps, self._kubectl, self._directory = deque(steps(page)), kubectl, directory
        self._differences: list[str] = []
        kubectl("create", "rolebinding", "on-call", "--role=orders-repairer", "--user=on-call")
        config = json.loads(kubectl("config", "view", "--minify", "--flatten", "--output=json"))
        config["contexts"][0]["context"]["namespace"] = kubectl.namespace
        (directory / "deployer").write_text(json.dumps(config))
        config["users"][0]["user"]["as"] = "on-call"
        (directory / "on-call").write_text(json.dumps(config))

    def run(
        self, word: str, code: int = 0, until: str = "", copied: str = "", deployer: bool = False
    ) -> str:
        """Runs the next command, which has `word` in it, and returns what it printed.

        It is repeated `until` its output has that pattern. `copied` is a value that the reader
        takes from earlier output, and replaces the one of its kind in the command.
        """
        step = self._steps.popleft()
        assert word in step.command
        command = step.command
        for kind in (TIME, APPROVAL, GENERATED_NAME):
            if re.fullmatch(kind, copied):
                command = re.sub(kind, copied, command)

        def attempt() -> tuple[int, str] | None:
            status, printed = self.shell(command, deployer)
            return (status, printed) if re.search(until, printed) else None

        status, printed = eventually(f"`{command}` to print {until}", attempt)
        if status != code or not is_shown(printed, step.shown):
            self._differences.append(f"$ {command}\n{printed}(exit code {status})\n")
        return printed

    def shell(self, command: str, deployer: bool = False) -> tuple[int, str]:
        plugins = tools.built("QUORATE_PLUGIN", "kubectl-quorate").parent
        environment = {
            "PATH": f"{plugins}:{os.environ['PATH']}",
            "HOME": str(self._directory),
            "KUBECONFIG": str(self._directory / ("deployer" if deployer else "on-call")),
        }
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=self._directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE_S,
        )
        printed = done.stdout.replace(self._kubectl.namespace, NAMESPACE)
        # To bring a page up to date, copy from here.
        with (self._directory / "transcript").open("a") as transcript:
            transcript.write(f"$ {command}\n{printed}(exit code {done.returncode})\n")
        return done.returncode, printed

    def finish(self) -> None:
        """Differences wait until now, so that one run of a slow scenario shows them all."""
        assert not self._differences, "the page differs from:\n" + "\n".join(self._differences)
        assert not self._steps, f"never run: {self._steps}"
