"""A running archiver, and moments that it can restore to."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from e2e.archive.command import Quorate
from e2e.harness.waiting import wait_for


@contextmanager
def archiving(quorate: Quorate, store: str, *flags: str) -> Iterator[None]:
    with quorate.start("backup", "follow", "--to", store, *flags) as archiver:
        try:
            await_archived(quorate, store, datetime.min.replace(tzinfo=UTC))
            yield
        finally:
            archiver.terminate()
            print(archiver.communicate()[0])
    assert archiver.returncode == 0


def listing(quorate: Quorate, store: str) -> Any:
    return json.loads(quorate.run("backup", "list", "--from", store, "--json"))


def await_archived(quorate: Quorate, store: str, moment: datetime) -> None:
    def is_archived() -> bool:
        windows = listing(quorate, store)["windows"]
        return any(datetime.fromisoformat(window["to"]["time"]) >= moment for window in windows)

    wait_for("the log to be archived", is_archived)


def a_moment_between_writes() -> datetime:
    moment = datetime.now(UTC)
    wait_for("the next millisecond", lambda: time.time() > moment.timestamp() + 0.002)
    return moment
