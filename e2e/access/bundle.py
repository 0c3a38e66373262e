"""A support bundle, unpacked."""

import base64
import json
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any


class Bundle:
    def __init__(self, path: Path) -> None:
        self.files: dict[str, str] = {}
        with tarfile.open(path) as archive:
            for entry in archive:
                content = archive.extractfile(entry)
                assert content is not None
                self.files[entry.name.split("/", 1)[1]] = content.read().decode()

    def json(self, file: str) -> Any:
        return json.loads(self.files[file])

    def missing(self) -> dict[str, str]:
        return {each["what"]: each["why"] for each in self.json("manifest.json")["missing"]}

    def findings(self) -> set[str]:
        return {finding["id"] for finding in self.json("doctor.json")["findings"]}

    def leaks(self, secrets: Iterable[str]) -> list[tuple[str, str]]:
        """Each file that holds one, in the clear, in base64 or in hexadecimal."""
        return [
            (file, secret)
            for secret in secrets
            for form in (secret, base64.b64encode(secret.encode()).decode(), secret.encode().hex())
            for file, text in self.files.items()
            if form in text
        ]
