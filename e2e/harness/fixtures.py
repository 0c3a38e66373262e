"""pytest fixtures, loaded for every test by conftest.py."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from e2e.harness.ensemble import Ensemble
from e2e.harness.servers import Server


@pytest.fixture(scope="session")
def server() -> Server:
    """The server under test. E2E_SERVER=apache checks the tests themselves."""
    return Server(os.environ.get("E2E_SERVER", "quorate"))


@pytest.fixture
def cleanup() -> Iterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def make_ensemble(server: Server, tmp_path: Path) -> Iterator[Callable[..., Ensemble]]:
    """Builds ensembles, not yet started, from `Ensemble`'s keyword arguments.

    A member that crashed fails the test, even if the others hid that from its clients.
    """
    made: list[Ensemble] = []
    with ExitStack() as cleanup:

        def make(server: Server = server, **options: Any) -> Ensemble:
            ensemble = Ensemble(server, tmp_path / f"{server}-{len(made)}", **options)
            made.append(cleanup.enter_context(ensemble))
            return ensemble

        yield make
        members = [member for ensemble in made for member in ensemble.members]
        for member in members:
            if member.log.exists():
                print(f"--- {member.log}\n{member.log_tail()}")
        for member in members:
            member.check_alive()


@pytest.fixture
def ensemble(make_ensemble: Callable[..., Ensemble]) -> Ensemble:
    """Three members, serving."""
    return make_ensemble().start()
