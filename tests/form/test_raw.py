"""The JSON view, and the user's own editor."""

import contextlib
import shlex
import sys
from pathlib import Path

import pytest

from porthole.schema.values import same
from tests.form.harness import assess, keys, opened, sees, underlined, until
from tests.schema.builders import INTEGER, STRING, obj

SCHEMA = obj(query=STRING, n=INTEGER)


async def show_json(pilot, text):
    await keys(pilot, "f4")
    await until(pilot, lambda: pilot.app.query("TextBox"))
    pilot.app.query_one("TextBox").load_text(text)
    await pilot.pause()


async def test_a_round_trip_loses_nothing():
    async with opened(SCHEMA) as (form, pilot):
        await show_json(pilot, '{"query": "", "n": "5", "odd": {"a": [1.0, null, {}, "\\u202e"]}}')
        values = {"query": "", "n": "5", "odd": {"a": [1.0, None, {}, "\u202e"]}}
        await keys(pilot, "f4")
        await sees(pilot, "not in the schema")
        await keys(pilot, "f4")
        await sees(pilot, '"n": "5"')
        assert same(form.values(), values)
        assert form.submit() is None
        await sees(pilot, "✗ n must be an integer, not text")


@pytest.mark.parametrize(
    ("text", "reason"),
    [('{"n":', "line 1, column 6"), ('{"n": NaN}', "no number NaN"), ("[]", "must be an object")],
)
async def test_broken_json_is_neither_sent_nor_thrown_away(text, reason):
    async with opened(SCHEMA, size=(90, 24), assess=assess) as (form, pilot):
        await show_json(pilot, text)
        await keys(pilot, "f4")
        await sees(pilot, reason)
        await sees(pilot, "may-leave", present=False)
        assert (form.submit(), form.sheet.page.shows_rows) == (None, False)


async def test_the_json_view_has_verdicts_too():
    async with opened(SCHEMA, size=(90, 24), assess=assess) as (_, pilot):
        await show_json(pilot, '{"query": "TCGA-A1-A0SB", "n": 1}')
        await sees(pilot, "↗ leaves to eutils.example.org")
        await sees(pilot, "n 1  ? may-leave")
        assert underlined(pilot.app) == "TCGA-A1-A0SB"


@pytest.mark.parametrize(("status", "query"), [(0, "new"), (1, "old")])
async def test_the_editor_changes_a_private_file_that_is_then_removed(monkeypatch, status, query):
    script = (
        "import sys, pathlib; file = pathlib.Path(sys.argv[1])\n"
        "file.write_text(file.read_text().replace('old', 'new') + '\\n')\n"
        "pathlib.Path('seen').write_text(f'{file.parent.stat().st_mode & 0o777:o} {file}')\n"
        f"sys.exit({status})"
    )
    monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-c", script]))
    async with opened(SCHEMA, {"query": "old"}) as (form, pilot):
        # A headless app has no terminal to give up.
        monkeypatch.setattr(pilot.app, "suspend", contextlib.nullcontext)
        await keys(pilot, "f4", "ctrl+e")
        assert form.submit() == {"query": query}
    mode, file = Path("seen").read_text().split(" ", 1)
    assert (mode, Path(file).suffix, Path(file).exists()) == ("700", ".json", False)


async def test_without_an_editor_it_says_what_to_set(monkeypatch):
    for name in ("VISUAL", "EDITOR"):
        monkeypatch.delenv(name, raising=False)
    async with opened(SCHEMA) as (_, pilot):
        await keys(pilot, "f4", "ctrl+e")
        await until(pilot, lambda: pilot.app._notifications)
        assert "Set EDITOR" in next(iter(pilot.app._notifications)).message
