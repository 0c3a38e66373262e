from contextlib import ExitStack, closing

import pytest

from e2e.migration.balancer import Balancer


@pytest.fixture
def balance():
    with ExitStack() as stack:
        yield lambda members: stack.enter_context(closing(Balancer(members)))
