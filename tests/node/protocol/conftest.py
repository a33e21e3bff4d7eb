from functools import partial

import pytest


@pytest.fixture(autouse=True)
def version():
    """The protocol that a test's chains start on. A file can choose, as with `BOTH_VERSIONS`."""
    return 1


@pytest.fixture
def new_chain(new_chain, version):
    return partial(new_chain, version=version)
