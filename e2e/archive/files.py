"""Shows whether a command touched a directory."""

import hashlib
from pathlib import Path


def fingerprint(directory: Path) -> dict[Path, tuple[bytes, int]]:
    """A directory's own time shows a file that came and went."""
    return {
        path: (
            hashlib.sha256(path.read_bytes()).digest() if path.is_file() else b"",
            path.stat().st_mtime_ns,
        )
        for path in [directory, *directory.rglob("*")]
    }
