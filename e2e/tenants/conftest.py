from contextlib import ExitStack

import pytest

from e2e.harness.ensemble import SLOW_TO_ELECT, Ensemble
from e2e.harness.servers import Server
from e2e.tenants.service import Service
from e2e.tenants.wire import WireClient


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Three members for all of a module's tests, each of which declares tenants of its own."""
    directory = tmp_path_factory.mktemp("service")
    with Ensemble(Server.QUORATE, directory, settings=SLOW_TO_ELECT) as ensemble:
        yield Service(ensemble, directory).start()
        for member in ensemble.members:
            member.check_alive()


@pytest.fixture
def member(service):
    """A follower, so that writes are judged elsewhere than reads."""
    return service.ensemble.followers()[0]


@pytest.fixture
def dial(member):
    with ExitStack() as cleanup:

        def dial(credential=None, source=""):
            return cleanup.enter_context(WireClient(member.client_port, source)).log_in(credential)

        yield dial


@pytest.fixture
def make_service(make_ensemble, tmp_path):
    """For a test that needs an ensemble to itself. It is not yet started."""
    return lambda **options: Service(make_ensemble(Server.QUORATE, **options), tmp_path)
