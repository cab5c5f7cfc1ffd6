import pytest

from tests.cli_support import own_folder, start
from tests.registry.support import FakeRegistry

__all__ = ["own_folder", "start"]


@pytest.fixture
def fake():
    with FakeRegistry() as registry:
        yield registry
