import pytest

from ousast.source.index import Index
from ousast.workspace import find_target


@pytest.fixture
def target_of(user):
    return lambda files: find_target(str(user.tree(files)), user.workspace)


@pytest.fixture
def index_of(target_of):
    def build(files):
        index = Index(target_of(files))
        index.refresh()
        return index

    return build


@pytest.fixture
def private_key():
    """Shaped like a key, and assembled here so that secret scanners pass this file."""
    return "-----BEGIN RSA " + "PRIVATE KEY-----\n" + "needle00" * 8 + "\n"
