import pytest

from tests.privacy.study import Study
from tests.privacy.ward import Ward
from tests.support.commands import porthole


@pytest.fixture
def study(tmp_path, monkeypatch):
    with Study(tmp_path, monkeypatch) as study:
        yield study
    if study.is_up:
        porthole("down")


@pytest.fixture
async def ward(study):
    async with Ward(study) as ward:
        yield ward
