import itertools
from contextlib import ExitStack

import pytest

from e2e.clickhouse.server import ClickHouse
from e2e.harness.ensemble import SLOW_TO_ELECT, Ensemble
from e2e.harness.servers import Server
from e2e.tenants.service import Service


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Three members, each in a zone of its own, for all of a module's tests."""
    directory = tmp_path_factory.mktemp("service")
    with Ensemble(Server.QUORATE, directory, settings=SLOW_TO_ELECT) as ensemble:
        for member in ensemble.members:
            member.settings["quorate.zone"] = f"zone-{member.id}"
        yield Service(ensemble, directory).start()
        for member in ensemble.members:
            member.check_alive()


@pytest.fixture
def start_clickhouse(tmp_path):
    numbers = itertools.count()
    with ExitStack() as cleanup:
        yield lambda config_xml: cleanup.enter_context(
            ClickHouse(tmp_path / f"clickhouse-{next(numbers)}", config_xml)
        )
