"""How the form and the dialogs look."""

import pytest

from tests.form.harness import FormApp, QuestionApp, assess, dialog_for, held, sees, until
from tests.schema.builders import BOOLEAN, INTEGER, NULL, NUMBER, STRING, array, obj, pair_of, union

SCHEMA = obj(
    ["query", "genes"],
    query=STRING | {"description": "What to search for, such as BRCA1 AND breast cancer[MeSH]."},
    genes=array(STRING),
    limit=INTEGER | {"default": 10, "minimum": 1, "description": "How many articles."},
    exact=BOOLEAN,
    sort={"enum": ["relevance", "date", "journal"]},
    owner=union(STRING, NULL),
    filter=obj(["year"], year=INTEGER, size=pair_of(NUMBER)),
)
VALUES = {"query": "AGR3 in TCGA-A1-A0SB", "genes": ["a\u200bb", "ENSG01.5"], "limit": 0}


@pytest.mark.parametrize(
    ("theme", "size"), [("textual-dark", (50, 24)), ("textual-light", (122, 22))], ids=str
)
def test_form(snap_compare, theme, size):
    async def prepare(pilot):
        pilot.app.theme = theme
        pilot.app.form.submit()
        await sees(pilot, "rule:barcode")
        await sees(pilot, "default 10 · How many articles.")

    app = FormApp(SCHEMA, VALUES | {"exact": False, "owner": None}, assess=assess)
    assert snap_compare(app, terminal_size=size, run_before=prepare)


def test_approval(snap_compare, short_quiet):
    async def prepare(pilot):
        await until(pilot, lambda: pilot.app.question.armed)
        await sees(pilot, "rewritten")

    app = QuestionApp(dialog_for(held(VALUES), assess, SCHEMA))
    assert snap_compare(app, terminal_size=(80, 24), run_before=prepare)
