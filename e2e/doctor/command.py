"""Runs the doctor."""

import json
import subprocess
from dataclasses import dataclass
from typing import Any

from kazoo.security import make_digest_acl_credential

from e2e.harness import tools
from e2e.harness.waiting import PATIENCE_S

PASSWORD = "root-password"
SUPER_DIGEST = make_digest_acl_credential("root", PASSWORD)
# The operator's choices, which hide sessions and paths from the four-letter words.
SETTINGS = {
    "DigestAuthenticationProvider.superDigest": SUPER_DIGEST,
    "4lw.commands.whitelist": "ruok, srvr, stat, mntr",
    "autopurge.purgeInterval": "1",
}
APACHES_SETTINGS = {**SETTINGS, "4lw.commands.whitelist": "*"}
FOUND = 9


@dataclass
class Report:
    status: int
    json: dict[str, Any]

    @property
    def found(self) -> set[tuple[str, str]]:
        return {(finding["id"], finding["severity"]) for finding in self.json["findings"]}

    def evidence(self, id: str, severity: str) -> str:
        chosen = (f for f in self.json["findings"] if (f["id"], f["severity"]) == (id, severity))
        return "\n".join(line for finding in chosen for line in finding["evidence"])

    def why_not(self, what: str) -> str:
        return "\n".join(gap["why"] for gap in self.json["unexamined"] if what in gap["what"])


def run(
    servers: str, *flags: str, user: str | None = "root", password: str = PASSWORD
) -> subprocess.CompletedProcess[str]:
    binary = tools.built("QUORATE_BINARY", "quorate")
    done = subprocess.run(
        [binary, "doctor", "--server", servers, *flags],
        env={"QUORATE_USER": user, "QUORATE_PASSWORD": password} if user else {},
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    print(done.stdout, done.stderr)
    return done


def examine(servers: str, *flags: str, window_s: int = 1, **login: Any) -> Report:
    done = run(servers, "--json", f"--window={window_s}s", *flags, **login)
    return Report(done.returncode, json.loads(done.stdout))
