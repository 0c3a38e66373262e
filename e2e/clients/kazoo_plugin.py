"""A pytest plugin for kazoo's own suite: aims it at the server under test, and runs one shard."""

import os
import subprocess
import types
from pathlib import Path
from typing import Any

import kazoo.testing.common
import pytest
from kazoo.protocol.connection import ConnectionHandler

from e2e.harness.servers import Server
from e2e.harness.waiting import wait_for


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--server", type=Server, required=True)
    parser.addoption("--shard", type=int, required=True)
    parser.addoption("--shards", type=int, required=True)


def pytest_configure(config: pytest.Config) -> None:
    def launch(args: list[str]) -> subprocess.Popen[bytes]:
        """Replaces kazoo's `java -cp ... -Dproperty=value ... QuorumPeerMain zoo.cfg`."""
        zoo_cfg = Path(args[-1])
        flags = [argument for argument in args if argument.startswith("-D")]
        with (zoo_cfg.parent / "zookeeper.log").open("ab") as log:
            return subprocess.Popen(
                [*config.getoption("server").command(flags), zoo_cfg],
                env={**os.environ, "SERVER_JVMFLAGS": " ".join(flags)},
                stdout=log,
                stderr=log,
            )

    kazoo.testing.common.subprocess = types.SimpleNamespace(Popen=launch)
    # Without CI, the test of the server's version skips itself.
    os.environ.update(ZOOKEEPER_VERSION="3.9.5", ZOOKEEPER_CLASSPATH="unused", CI="true")


@pytest.fixture(autouse=True)
def late_refusal(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    """kazoo's `start` reports a timeout if a login is refused before its thread has woken."""
    authenticate = ConnectionHandler._authenticate_with_sasl

    def after_first_request(handler: Any, *arguments: Any) -> None:
        if handler.sasl_options.get("username") == "baduser":
            wait_for("start to ask for its chroot", lambda: handler.client._queue)
        authenticate(handler, *arguments)

    if request.node.name == "test_invalid_sasl_auth":
        monkeypatch.setattr(ConnectionHandler, "_authenticate_with_sasl", after_first_request)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    items[:] = items[config.getoption("shard") :: config.getoption("shards")]
