"""The guides can be followed to the letter, and lead to the screens that they show."""

import pytest

from tests.docs.pictures import DOCS, PATH, SCENES
from tests.support.messages_api import MessagesApi


@pytest.mark.parametrize("scene", SCENES)
async def test_a_page_leads_to_its_pictures(scene, monkeypatch):
    with MessagesApi() as api:
        for name, value in (api.env | {"PATH": PATH}).items():
            monkeypatch.setenv(name, value)
        pictures = await scene(api)
    assert pictures
    assert all((DOCS / name).is_file() for name in pictures)
