from contextlib import closing

import pytest

from e2e.harness.ensemble import SLOW_TO_ELECT
from e2e.restarts.site import Site
from e2e.restarts.witness import Witness


@pytest.fixture
def make_site(cleanup, make_ensemble):
    def make(voters=3, **settings):
        return Site(make_ensemble(voters=voters, settings=SLOW_TO_ELECT | settings), cleanup)

    return make


@pytest.fixture
def witness(cleanup):
    return lambda *arguments, **options: cleanup.enter_context(
        closing(Witness(*arguments, **options))
    )
