from contextlib import closing

import pytest

from porthole.secrets import Secrets
from porthole.store.store import Store
from tests.store.stores import TOKEN


@pytest.fixture
def store(home):
    secrets = Secrets()
    secrets.add("LAB_TOKEN", TOKEN)
    with closing(Store(home / "store.db", secrets)) as opened:
        yield opened
