import pytest

from tests.privacy.study import Study
from tests.support.commands import porthole


@pytest.fixture
def study(tmp_path, monkeypatch):
    with Study(tmp_path, monkeypatch) as study:
        yield study
    if study.is_up:
        porthole("down")
