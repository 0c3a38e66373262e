"""Fails if a crate's dependencies point the wrong way. Those of its tests do not count."""

import json
import os
import subprocess
import sys

from e2e.layers.rules import violations

output = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"])
workspace = json.loads(output)


def folder(path: str) -> str:
    return os.path.relpath(path, workspace["workspace_root"])


found = [
    violation
    for crate in workspace["packages"]
    for violation in violations(
        folder(os.path.dirname(crate["manifest_path"])),
        {
            used["name"]: folder(used["path"]) if "path" in used else None
            for used in crate["dependencies"]
            if used["kind"] != "dev"
        },
    )
]
sys.exit("\n".join(found) or None)
