"""Random keys, clicks and pastes never crash a form, and its values stay JSON."""

import json
import random

import pytest
from textual.events import Paste

from tests.form.harness import assess, keys, opened
from tests.schema.builders import BOOLEAN, INTEGER, NULL, NUMBER, STRING, array, obj, pair_of, union

SCHEMA = obj(
    ["rows"],
    rows=array(obj(["id"], id=INTEGER, tags=array({"enum": ["a", "b"]}))),
    any={},
    labels={"type": "object", "additionalProperties": union(STRING, array(NUMBER), NULL)},
    size=union(pair_of(NUMBER), array(pair_of(INTEGER)), NULL),
    shape=union(obj(["kind"], kind={"const": 1}, on=BOOLEAN), obj(), NULL),
    again={"$ref": "#"},
    nothing=NULL,
)
KEYS = "a 1 [ space enter enter up down down down left right backspace delete ctrl+x ctrl+z ctrl+f"
KEYS += " ctrl+f escape f4 pageup f12"


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 12))]
)
async def test_random_use(seed):
    dice = random.Random(seed)
    async with opened(SCHEMA, size=(50, 20), assess=assess) as (form, pilot):
        for _ in range(20):
            await keys(pilot, *dice.choices(KEYS.split(), k=6))
            if dice.random() < 0.3:
                await pilot.click(offset=(dice.randrange(48), dice.randrange(14)))
            if dice.random() < 0.2:
                pilot.app.post_message(Paste(dice.choice(["", "\n", "1\n2", "\x1b\t"])))
                await form.put(dice.choice([1, "a", [1], {"id": 1}, None]))
            if len(pilot.app.screen_stack) > 1:
                await keys(pilot, "escape")
            if not form.sheet.page.shows_rows:
                form.query_one("TextBox").whole = json.dumps(form.values())
                form.toggle_raw()
            form.focus()
            values = form.values()
            assert json.loads(json.dumps(values, allow_nan=False)) == values
