"""A server's own questions."""

import webbrowser

import pytest

from porthole.models.calls import Call, Kind
from porthole.ui.dialogs.elicitation import ElicitationScreen
from tests.form.harness import QuestionApp, asked, assess, keys, screen_text, sees, until
from tests.schema.builders import BOOLEAN, INTEGER, STRING, array, obj

pytestmark = pytest.mark.usefixtures("short_quiet")
TITLED = [{"const": "#f00", "title": "Red"}, {"const": "#0f0", "title": "Green"}]
FORM = obj(
    ["query"],
    query=STRING | {"minLength": 1},
    age=INTEGER | {"default": 30},
    sure=BOOLEAN | {"default": False},
    colour={"type": "string", "oneOf": TITLED},
    more=array({"anyOf": TITLED}),
)


def question(**params):
    params = {"message": "Who [/are] you?", **params}
    return ElicitationScreen(Call("lab", "", params, Kind.ELICITATION), assess)


async def test_the_answer_has_defaults_verdicts_and_valid_values():
    async with asked(question(requestedSchema=FORM)) as pilot:
        await sees(pilot, "Who [/are] you?")
        await sees(pilot, "○ Red  ○ Green")
        await keys(pilot, "ctrl+y")
        await sees(pilot, "must not be empty")
        await keys(pilot, *"TCGA-A1-A0SB", "down", "down", "down", "g", "down", "r")
        await sees(pilot, "rule:barcode")
        await pilot.click("#accept")
        content = {"query": "TCGA-A1-A0SB", "age": 30, "sure": False}
        content |= {"colour": "#0f0", "more": ["#f00"]}
        assert pilot.app.answers == [{"action": "accept", "content": content}]


@pytest.mark.parametrize(("key", "action"), [("alt+d", "decline"), ("escape", "cancel")])
async def test_a_refusal_carries_nothing_that_was_typed(key, action):
    async with asked(question(requestedSchema=FORM)) as pilot:
        await keys(pilot, "a", key)
        assert pilot.app.answers == [{"action": action}]


async def test_keys_meant_for_something_else_do_not_fill_it_in(monkeypatch):
    monkeypatch.setattr(ElicitationScreen, "QUIET_SECONDS", 3600)
    app = QuestionApp(question(requestedSchema=obj(query=STRING)))
    async with app.run_test() as pilot:
        await sees(pilot, "query")
        await keys(pilot, "tab", *"zzz", "enter", "ctrl+j")
        assert not app.answers and "zzz" not in screen_text(app)


@pytest.fixture
def visited(monkeypatch):
    urls = []
    monkeypatch.setenv("DISPLAY", ":unused")
    monkeypatch.setattr(webbrowser, "open", lambda url: not urls.append(url))
    return urls


async def test_an_address_shows_whole_and_opens_only_on_request(visited):
    url = f"https://bank.example@pаy.example/{'a' * 200}?end=1"
    async with asked(question(mode="url", url=url)) as pilot:
        await sees(pilot, "It leads to xn--py-7kc.example")
        assert url in "".join(line.strip(" │") for line in screen_text(pilot.app).split("\n"))
        await keys(pilot, "enter")
        assert not visited
        await pilot.click("#open")
        await until(pilot, lambda: visited == [url])
        await keys(pilot, "ctrl+y")
        assert pilot.app.answers == [{"action": "accept"}]


@pytest.mark.parametrize(
    "url", ["file:///tmp/x", "javascript:1", "http://[", "http://a\\@b.example"]
)
async def test_only_a_plain_web_address_can_be_opened(visited, url):
    async with asked(question(mode="url", url=url)) as pilot:
        await sees(pilot, "cannot be opened")
        await keys(pilot, "ctrl+b")
        assert not visited
