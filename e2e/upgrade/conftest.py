import pytest

from e2e.harness.servers import Server
from e2e.upgrade.releases import install


@pytest.fixture
def ensemble_of(make_ensemble):
    def make(release, **options):
        ensemble = make_ensemble(Server.QUORATE, **options)
        install(release, *ensemble.members)
        return ensemble

    return make
