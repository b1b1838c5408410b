"""Each result opens in the view that suits it."""

import json

import pytest
from PIL import Image

from porthole.results.files import pictures_named
from porthole.results.plots import intervals_of
from porthole.results.result import ParsedResult
from porthole.results.tables import Table
from porthole.ui.viewer import markdown, syntax
from porthole.ui.viewer.chart_view import interval
from porthole.ui.viewer.kinds import fits_of
from porthole.ui.viewer.text_view import WORD
from tests.servers.samples import records
from tests.viewer.harness import HOSTILE, SPELLED, data, done, has_controls, showing, text

ROWS = [{"region": "north", "amount": 3.5}, {"region": "south", "amount": 12}]
GRID = json.dumps({"success": True, "columns": ["a", "b"], "rows": [[1, "x"], [2, "y"]]})
CSV = "region,amount\nnorth,3.5\nsouth,12\n"
DIFF = "Changes:\n--- a/x.py\n+++ b/x.py\n@@ -1,2 +1,2 @@\n # Title\n-old\n+new\n"
CODE = '# Title\n\ndef f(**k):\n    """Use `f`:\n```\nf()\n```"""\n'
PAGE = "# Trial\n\nThe **primary** endpoint.\n\n* drug\n\n| arm | n |\n|---|---|\n| drug | 42 |\n"
HAZARDS = [
    {"factor": "F1", "hazard_ratio": 2.0, "low": 1.0, "high": 4.0, "p": 0.04},
    {"factor": "F2", "hazard_ratio": 0.5, "low": 0.25, "high": 1.0, "p": 0.6},
    {"factor": "F3", "hazard_ratio": None, "low": None, "high": None, "p": None},
]
LINK = {"type": "resource_link", "uri": "demo://a", "name": "a"}
RESULTS = {
    "JSON in a string": (text(GRID, structuredContent={"result": GRID}), {}, "Table"),
    "a Python literal": (text(repr(ROWS)), {}, "Table"),
    "a count": (text("[{'count(*)': 60}]"), {}, "Table"),
    "a CSV file": (text(CSV, structuredContent={"content": CSV}), {"path": "a.csv"}, "Table"),
    "5,000 rows": (data(records(5000)), {}, "Table"),
    "a Markdown table": (text("| a | b |\n|---|---|\n| x | 1 |\n| y | 2 |"), {}, "Table"),
    "nested data": (data({"a": {"b": [1, {"c": "d" * 80}]}, "e": None}), {}, "Tree"),
    "prose with data": (text("Two sales.", structuredContent={"rows": ROWS}), {}, "Text"),
    "a document": (text(PAGE), {}, "Markdown"),
    "a converted page": (text(PAGE), {"uri": "file:///a/page.html"}, "Markdown"),
    "code like Markdown": (text(CODE), {"path": "/a/f.py"}, "Text"),
    "a diff in a fence": (text(f"```diff\n{DIFF}```"), {"path": "/a/x.md"}, "Text"),
    "output in a field": (data({"status": 1, "stdout": CODE, "stderr": ""}), {}, "Fields"),
    "estimates": (data({"factors": HAZARDS, "notes": ["Few events."]}), {}, "Intervals"),
    "links": ({"content": [*text("One link:")["content"], LINK]}, {}, "Links"),
}


@pytest.mark.parametrize("case", RESULTS)
def test_the_first_view(case):
    result, arguments, view = RESULTS[case]
    fits = fits_of(ParsedResult(result, arguments))
    assert max(fits, key=fits.get) == view


async def test_a_long_text_in_a_field_is_read_as_text_beside_the_other_fields():
    async with showing(data({"status": 1, "stdout": "first line\nsecond line"})) as user:
        assert [line.strip() for line in user.lines[2:6]] == [
            "status: 1",
            "── stdout",
            "first line",
            "second line",
        ]


def style_at(user, word):
    strips = user.app.screen._compositor.render_full_update().strips
    return next(part.style for (strip,) in strips for part in strip if word in part.text)


async def test_a_diff_of_any_size_is_coloured_where_it_is_in_view(monkeypatch):
    read, code = [], syntax.code
    monkeypatch.setattr(syntax, "code", lambda part, *rest: read.append(part) or code(part, *rest))
    async with showing(text(DIFF + "+more\n" * 2_000_000 + "-LAST\n"), (60, 14)) as user:
        await user.until(lambda: style_at(user, "-old").bgcolor != style_at(user, "+new").bgcolor)
        removed = style_at(user, "-old").bgcolor
        await user.press("end")
        await user.sees("-LAST")
        assert style_at(user, "-LAST").bgcolor == removed
    assert sum(map(len, read)) < 4 * syntax.BLOCK


async def test_code_is_coloured_by_the_name_of_its_file():
    async with showing(done(text(CODE), arguments={"path": "/a/f.py"})) as user:
        await user.until(lambda: style_at(user, "def").color != style_at(user, "k").color)


async def test_markdown_of_any_size_is_rendered_where_it_is_in_view(monkeypatch):
    read, render = [], markdown.markdown
    monkeypatch.setattr(markdown, "markdown", lambda t, w: read.append(t) or render(t, w))
    rows = "".join(f"| row{n} | {n} |\n" for n in range(300))
    async with showing(text(PAGE + f"\n{HOSTILE}\n\n" + PAGE * 50_000 + rows), (60, 16)) as user:
        await user.sees("The primary endpoint.", "• drug", SPELLED)
        assert "# Trial" not in user.text and not has_controls(user.text)
        await user.press("end")
        await user.sees("row299")
        # A table that is cut between blocks keeps its heading, so it is still a table.
        assert "|" not in user.text
        await user.press("home", "/", *"row17", "enter")
        await user.sees("1 of 11", "row17")
        await user.press("N")
        await user.sees("11 of 11", "row179")
    assert sum(map(len, read)) < 50_000


@pytest.mark.parametrize("key", ["0", "3", "4"])
async def test_every_note_is_in_view_in_a_small_pane(key):
    notes = ["The method, at length. " * 20 + "END", "19 events are few."]
    async with showing(data({"events": 19, "factors": HAZARDS, "notes": notes}), (76, 9)) as user:
        await user.press(key)
        await user.sees("The method", "19 events are few.", "F1")
        await user.press("f3", "end")
        await user.sees("END")


@pytest.mark.parametrize(("rows", "shown"), [(60, 8), (3, 17)])
async def test_many_notes_leave_the_rows_their_room(rows, shown):
    notes = [f"Remark {at}." for at in range(17)]
    async with showing(data({"rows": (ROWS * 30)[:rows], "notes": notes}), (200, 50)) as user:
        await user.sees("Remark 0.")
        assert user.text.count("Remark") == shown
        assert ("9 more notes" in user.text) == (shown == 8)


def test_an_estimate_is_drawn_between_its_bounds_and_gets_no_bar():
    result = ParsedResult(data(HAZARDS))
    (found,) = result.intervals
    assert [interval(row, found, 9).plain for row in found.rows] == [
        "    ┼─●──",
        "──●─┼    ",
        "    │    ",
    ]
    assert [chart.columns for chart in result.charts] == [["factor", "p"]]


@pytest.mark.parametrize(
    ("columns", "row", "expected"),
    [
        (["conf.low", "conf.high", "estimate", "n"], [-1, 3, 1, 40], (0, 2, 1)),
        (["log_ratio", "ci_lower", "ci_upper"], [2, 1, 3], (1, 0, 2)),
        (["low", "high", "open", "close"], [1, 9, 4, 5], None),
        (["n", "low", "high"], [40, 1, 9], None),
    ],
)
def test_only_a_column_between_the_bounds_is_taken_for_the_estimate(columns, row, expected):
    found = intervals_of(Table(columns, [row]))
    assert (found and found.bounds) == expected
    assert not (found and found.is_ratio)


@pytest.mark.parametrize(
    "said", ["Saved to {}.", '{{"file": "{}"}}', "![plot]({})", "see my plots/a.png", "file://{}"]
)
def test_a_picture_that_a_text_names_is_found(said, tmp_path):
    (path := tmp_path / "my plots" / "a.png").parent.mkdir()
    Image.new("RGB", (1, 1)).save(path)
    odd = f"missing.png \0.png {'x' * 299}.png\n"
    assert pictures_named(odd + said.format(path), tmp_path) == [path]
    assert ParsedResult(text(said.format(path))).picture_files == []


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("/srv/data/sales.csv", "/srv/data/sales.csv"),
        ("Wrote /srv/a.csv, and more.", "/srv/a.csv"),
        ("/srv/my data/sales 2.csv", "/srv/my data/sales 2.csv"),
        ('{"in": "/srv/my data/a.csv"}', "/srv/my data/a.csv"),
        ("/srv/a.csv and b.csv", "/srv/a.csv"),
        ("in ~/.config/app/ now", "~/.config/app/"),
        ("see ../../a.txt or", "../../a.txt"),
        ("[FILE] .gitignore", ".gitignore"),
    ],
)
def test_a_path_is_one_word(line, word):
    assert word in WORD.findall(line)
