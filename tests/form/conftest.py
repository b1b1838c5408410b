import pytest

from porthole.ui.dialogs.question import QuestionDialog


@pytest.fixture
def short_quiet(monkeypatch):
    monkeypatch.setattr(QuestionDialog, "QUIET_SECONDS", 0.01)
