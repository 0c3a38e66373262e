import pytest

from e2e.harness.tools import REPOSITORY
from e2e.mutations.table import MUTATIONS


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda mutation: mutation.fault)
def test_each_edit_still_has_exactly_one_place(mutation):
    assert (REPOSITORY / "server/core" / mutation.file).read_text().count(mutation.old) == 1
