import pytest


@pytest.fixture(autouse=True)
def no_system_clipboard(monkeypatch):
    """A copy must not reach the clipboard of whoever runs the tests."""
    monkeypatch.setattr("porthole.ui.desktop.PROGRAMS", [])
