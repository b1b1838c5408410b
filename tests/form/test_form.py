"""Filling in a form by keyboard and mouse."""

from dataclasses import replace

import pytest
from textual.events import Paste

from porthole.models.calls import Problem
from porthole.models.verdicts import Verdict
from porthole.schema.derived import template_schema
from porthole.schema.values import same
from tests.form.harness import judge, keys, locate, opened, screen_text, sees, until
from tests.schema.builders import (
    BOOLEAN,
    INTEGER,
    NULL,
    NUMBER,
    STRING,
    array,
    catalog_tools,
    obj,
    pair_of,
    union,
)


async def choose(pilot, words):
    await keys(pilot, "ctrl+f")
    await until(pilot, lambda: len(pilot.app.screen_stack) == 2 and pilot.app.focused)
    await keys(pilot, *words, "enter")
    await until(pilot, lambda: len(pilot.app.screen_stack) == 1)


async def paste(pilot, text):
    pilot.app.post_message(Paste(text))
    await pilot.pause()


@pytest.mark.parametrize("owner", [union(STRING, NULL), {"type": ["null", "string"]}])
async def test_null_is_a_choice_and_the_word_is_text(owner):
    async with opened(obj(["owner"], owner=owner)) as (form, pilot):
        await keys(pilot, *"null")
        assert form.submit() == {"owner": "null"}
        await choose(pilot, "null")
        assert form.submit() == {"owner": None}
        await keys(pilot, *"me")
        assert form.submit() == {"owner": "me"}


async def test_blank_optional_fields_are_left_out():
    schema = obj(["prefix"], prefix=STRING, limit=INTEGER, note=STRING, tags=array(STRING))
    schema["properties"] |= {"filter": obj(["gene", "kind"], gene=STRING, kind={"const": "g"})}
    async with opened(schema) as (form, pilot):
        await keys(pilot, "tab", "5", "backspace", "tab", "a", "backspace", "tab", "enter", "tab")
        assert form.submit() == {"prefix": ""}
        await keys(pilot, "up")
        await choose(pilot, "empty")
        await keys(pilot, "up")
        await choose(pilot, "empty")
        await keys(pilot, "down", "down", "down", "x")
        filter = {"gene": "x", "kind": "g"}
        assert form.submit() == {"prefix": "", "note": "", "tags": [], "filter": filter}


async def test_defaults_show_and_zero_and_false_are_sent():
    size = INTEGER | {"default": 20, "description": "Page size."}
    schema = obj(size=size, exact=BOOLEAN | {"default": True}, view=STRING | {"default": "rna"})
    async with opened(schema | {"required": ["view"]}) as (form, pilot):
        assert all(text in screen_text(pilot.app) for text in ("default 20", "Page size."))
        assert form.submit() == {"view": "rna"}
        await keys(pilot, "tab", "0", "tab", "f")
        assert same(form.submit(), {"view": "rna", "size": 0, "exact": False})
        await sees(pilot, "default 20 · Page size.")
        await sees(pilot, "default true")
        await keys(pilot, "right")
        assert "exact" not in form.submit()


async def test_digits_stay_exact_and_half_typed_numbers_wait():
    async with opened(obj(id=INTEGER, shift=NUMBER)) as (form, pilot):
        await keys(pilot, *"9223372036854775001", "tab", "-")
        await pilot.app.workers.wait_for_complete()
        assert "✗" not in screen_text(pilot.app)
        assert form.values() == {"id": 9223372036854775001}
        assert form.submit() is None
        await sees(pilot, "✗ must be a number")
        await keys(pilot, *"0.05", "enter")
        await until(pilot, lambda: pilot.app.submitted)
        assert pilot.app.submitted == [{"id": 9223372036854775001, "shift": -0.05}]
        await sees(pilot, "✗", present=False)


async def test_choices_keep_their_type_and_can_be_unset():
    schema = obj(level={"enum": [1, 2, 3]}, sort=union({"$ref": "#/$defs/Sort"}, NULL))
    schema["$defs"] = {"Sort": {"enum": [f"order {n}" for n in range(500)]}}
    async with opened(schema) as (form, pilot):
        await keys(pilot, "right", "right", "down")
        await choose(pilot, "499")
        assert same(form.submit(), {"level": 2, "sort": "order 499"})
        await keys(pilot, "delete", "up", "left", "left")
        assert form.submit() == {}


async def test_json_goes_as_an_object_and_broken_json_is_stopped():
    async with opened(obj(filter=obj(gene=STRING), free={})) as (form, pilot):
        await choose(pilot, "json")
        await keys(pilot, "ctrl+u", *'{"gene":"TP53"}')
        assert form.submit() == {"filter": {"gene": "TP53"}}
        await keys(pilot, *["backspace"] * 7, "tab", *'{"a"', "enter")
        await sees(pilot, "✗ is not valid JSON: expecting value")
        assert screen_text(pilot.app).count("not valid JSON") == 2
        assert (form.submit(), pilot.app.submitted) == (None, [])


async def test_a_template_gets_fields_and_completions():
    asked = []

    async def complete(name, text, others, schema):
        asked.append((name, text, others))
        return [word for word in ("english", "esperanto", "[/x]") if word.startswith(text)]

    schema = template_schema({"uriTemplate": "notes://{name}{?lang}"})
    async with opened(schema, complete=complete) as (form, pilot):
        assert form.submit() is None
        await keys(pilot, *"a/b", "tab", "e")
        await sees(pilot, "english · esperanto")
        await until(pilot, lambda: ("lang", "e", {"name": "a/b"}) in asked)
        await until(pilot, lambda: screen_text(pilot.app).count("english") == 2)
        await keys(pilot, "right")
        assert form.submit() == {"name": "a/b", "lang": "english"}
        await keys(pilot, "ctrl+u")
        await sees(pilot, "[/x]")
        await keys(pilot, "ctrl+space", "down", "enter")
        assert form.submit()["lang"] == "esperanto"


@pytest.mark.parametrize("text", ["[/done]", "[b", "a\rb\x1b[2J\u202e", "my lab 3d.view", "#id"])
async def test_text_from_a_server_stays_text(text):
    field = STRING | {"description": text, "default": text}
    schema = obj(**{text: field, "pick": {"enum": [text, "z" * 50]}, "value": STRING})
    async with opened(schema, {"value": text, text + "2": 1}, size=(100, 24)) as (form, pilot):
        shown = text.replace("\r", r"\x0d").replace("\x1b", r"\x1b").replace("\u202e", r"\u{202e}")
        form.show_problems([Problem("pick", text)])
        await sees(pilot, f"✗ {shown}")
        assert screen_text(pilot.app).count(shown) >= 5
        for key in ("ctrl+f", "escape", "down", "f12", "escape", "f4"):
            await keys(pilot, key)
            assert all(line.isprintable() for line in screen_text(pilot.app).split("\n"))
        assert form.submit() == {"value": text, text + "2": 1}


async def test_lists_tuples_and_maps_by_keyboard():
    labels = {"type": "object", "additionalProperties": INTEGER}
    edits = array(obj(["old"], old=STRING, n=INTEGER))
    schema = obj(genes=array(STRING), size=pair_of(NUMBER), labels=labels, edits=edits)
    async with opened(schema) as (form, pilot):
        await keys(pilot, "a", "enter", "b", "enter", "c", "up", "ctrl+x", "down", "down", "4")
        assert form.submit() is None
        await sees(pilot, "✗ is required")
        await keys(pilot, "3", "down", "k", "enter", "1", "down", "down", "x", "tab", "2")
        assert form.submit() == {
            "genes": ["a", "c"],
            "size": [4, 3],
            "labels": {"k": 1},
            "edits": [{"old": "x", "n": 2}],
        }
        await keys(pilot, "up", "up", "up", "up", "k", "enter", "2")
        assert form.submit() is None
        await sees(pilot, "repeats a key")


async def test_the_mouse_chooses_adds_removes_and_folds():
    schema = obj(
        exact=BOOLEAN, genes=array(STRING), filter=obj(year=INTEGER), n=union(INTEGER, NULL)
    )
    async with opened(schema, {"genes": ["a", "b"]}) as (form, pilot):
        for text in ("false", "×", "+ add item"):
            await pilot.click(offset=locate(pilot.app, text))
        await keys(pilot, "c")
        await pilot.click(offset=locate(pilot.app, "filter"))
        await sees(pilot, "year", present=False)
        x, y = locate(pilot.app, "integer")
        await pilot.click(offset=(x + form.sheet.page.cell + 1, y))
        await sees(pilot, "null")
        await pilot.click(offset=locate(pilot.app, "null"))
        assert form.submit() == {"exact": False, "genes": ["b", "c"], "n": None}
        await pilot.click(offset=locate(pilot.app, "false"))
        assert "exact" not in form.submit()


async def test_a_union_offers_its_branches():
    circle = obj(["kind", "r"], kind={"const": "circle"}, r=NUMBER)
    box = obj(["kind", "w"], kind={"const": "box"}, w=NUMBER)
    schema = obj(
        id=union(INTEGER, STRING), genes=union(STRING, array(STRING)), s=union(circle, box)
    )
    async with opened(schema) as (form, pilot):
        await keys(pilot, "5", "tab", "a")
        assert same(form.submit(), {"id": 5, "genes": "a"})
        await choose(pilot, "list")
        await keys(pilot, "up")
        await choose(pilot, "only")
        await keys(pilot, *["down"] * 4)
        await choose(pilot, "box")
        await keys(pilot, "down", "down", "2")
        assert same(form.submit(), {"id": "5", "genes": ["a"], "s": {"kind": "box", "w": 2}})


async def test_a_union_at_the_root_is_a_choice_of_form():
    schema = {"type": "object", "oneOf": [obj(["id"], id=INTEGER), obj(["name"], name=STRING)]}
    async with opened(schema, {"id": 1}) as (form, pilot):
        await keys(pilot, "up")
        await choose(pilot, "name")
        await keys(pilot, "down", "x")
        assert form.submit() == {"name": "x"}


async def test_pasted_lines_are_never_dropped():
    async with opened(obj(text=STRING, genes=array(STRING), one=STRING)) as (form, pilot):
        await paste(pilot, "one\r\ntwo\n")
        await keys(pilot, "down")
        await paste(pilot, "TP53\rBRCA1 \r\r")
        await keys(pilot, "down")
        await paste(pilot, "word\n")
        await keys(pilot, "s")
        assert form.submit() == {"text": "one\ntwo\n", "genes": ["TP53", "BRCA1"], "one": "words"}


async def test_a_very_long_paste_is_kept_whole():
    async with opened(obj(ids=array(INTEGER)), {"ids": [-1]}) as (form, pilot):
        await paste(pilot, "\n".join(map(str, range(20_000))))
        assert form.submit() == {"ids": list(range(-1, 20_000))}


async def test_several_lines_are_edited_in_a_box():
    async with opened(obj(text=STRING), {"text": "a"}) as (form, pilot):
        await keys(pilot, "f12", "end", "enter", "b", "ctrl+s")
        await sees(pilot, "enter adds a line")
        assert form.submit() == {"text": "a\nb"}


async def test_an_error_out_of_view_is_unfolded_and_scrolled_to():
    schema = obj(**{f"f{n}": STRING for n in range(30)}, ids=array(INTEGER))
    async with opened(schema, {"ids": [1] * 40 + ["x"]}, size=(50, 12)) as (form, pilot):
        assert form.submit() is None
        await sees(pilot, "must be an integer")
        await keys(pilot, "backspace", "7")
        assert form.submit() == {"ids": [1] * 40 + [7]}


async def test_a_removal_can_be_undone_until_the_next_edit():
    async with opened(obj(genes=array(STRING), q=STRING), {"genes": ["a", "b"]}) as (form, pilot):
        await keys(pilot, "ctrl+x")
        assert form.submit() == {}
        await keys(pilot, "ctrl+z")
        assert form.submit() == {"genes": ["a", "b"]}
        await keys(pilot, "ctrl+x", "down", "x", "ctrl+z")
        assert form.submit() == {"q": "x"}


async def test_keys_meant_for_a_menu_never_reach_the_field():
    async with opened(obj(owner=union(STRING, NULL))) as (form, pilot):
        await keys(pilot, "ctrl+f", *"null", "enter")
        await until(pilot, lambda: form.values() == {"owner": None})
        assert not pilot.app.submitted


async def test_tab_leaves_the_form_at_its_end():
    async with opened(obj(a=STRING, b=STRING)) as (form, pilot):
        await keys(pilot, "tab", "tab")
        assert not form.has_focus_within


async def test_a_picked_value_goes_where_it_fits_or_where_the_user_says():
    async with opened(obj(n=INTEGER, genes=array(STRING), note=STRING)) as (form, pilot):
        await form.put(["TP53"])
        for value, choice in (("BRCA1", "genes"), (3, "n"), (4, "note")):
            await form.put(value)
            await until(pilot, lambda: len(pilot.app.screen_stack) == 2 and pilot.app.focused)
            await keys(pilot, *choice, "enter")
            await until(pilot, lambda: len(pilot.app.screen_stack) == 1)
        assert form.submit() == {"n": 3, "genes": ["TP53", "BRCA1"], "note": "4"}


async def test_text_uses_the_width_and_grows_as_it_is_typed():
    query = "select " + "column, " * 14 + "last"
    async with opened(obj(sql=STRING, n=INTEGER), size=(100, 24)) as (form, pilot):
        await paste(pilot, query)
        await sees(pilot, query[:79])
        await sees(pilot, "last")
        await keys(pilot, "ctrl+u")
        assert form.values() == {}
        await paste(pilot, query)
        await keys(pilot, "shift+enter", *"from t", "enter", *"limit", "up", "end", "2")
        await sees(pilot, "limit")
        await keys(pilot, "down", "down", "5")
        assert form.submit() == {"sql": f"{query}\nfrom t2\nlimit", "n": 5}
        assert not pilot.app.submitted


async def test_a_required_field_that_was_never_filled_in_is_not_carried_to_the_next_form():
    schema = obj(["query", "extra", "options"], query=STRING, extra=STRING, options=obj(n=INTEGER))
    async with opened(schema) as (form, pilot):
        await keys(pilot, *"tea")
        assert form.submit() == {"query": "tea", "extra": "", "options": {}}
        assert form.values() == {"query": "tea"}


async def test_limits_and_long_descriptions_are_in_plain_words():
    said = "The page, e.g. the first. " + "More about paging follows here. " * 8 + "The end."
    zod = INTEGER | {"minimum": -9007199254740991, "maximum": 50, "description": said}
    async with opened(obj(page=zod, other=STRING), size=(100, 24)) as (_, pilot):
        await sees(pilot, "end. · at most 50")
        await keys(pilot, "down")
        await sees(pilot, "The page, e.g. the first. More about paging follows here. …")


async def test_large_values_add_no_widgets_and_stay_whole():
    values = {"text": "x" * 1_000_000, "genes": [f"G{n}" for n in range(5_000)]}
    async with opened(obj(text=STRING, genes=array(STRING)), values) as (form, pilot):
        await sees(pilot, "1,000,000 characters")
        await keys(pilot, "down", "right", "down", "end", "!")
        await sees(pilot, "G0!")
        assert len(form.query("*")) == 2
        await keys(pilot, "backspace")
        await keys(pilot, "f4")
        await sees(pilot, "too long to edit here")
        await keys(pilot, "x", "f4")
        assert form.submit() == values


async def test_every_real_tool_can_be_drawn(shared):
    async with opened(obj()) as (form, _):
        for tool in catalog_tools(shared):
            other = type(form)(tool["inputSchema"])
            await form.parent.mount(other)
            for y in range(len(other.sheet.page.lines)):
                other.sheet.render_line(y)
            assert len(other.sheet.rows) >= len(tool["inputSchema"].get("properties", {}))
            await other.remove()


async def test_each_add_row_names_its_list():
    schema = obj(["genes"], genes=array(obj(["notes"], notes=array(STRING))))
    async with opened(schema, {"genes": [{"notes": ["high"]}]}) as (_, pilot):
        await sees(pilot, "+ add item  to notes")
        await sees(pilot, "+ add item  to genes")


async def test_a_default_is_noted_by_its_title_once_the_value_differs():
    colour = {"enum": ["#f00", "#0f0"], "enumNames": ["Red", "Green"], "default": "#f00"}
    async with opened(obj(["colour"], colour=colour)) as (_, pilot):
        assert "default" not in screen_text(pilot.app)
        await keys(pilot, "right")
        await sees(pilot, "default Red")


async def test_a_blank_field_is_not_said_to_leave_because_another_was_seen():
    async def assess(arguments):
        return replace(judge(arguments), verdict=Verdict.LEAVES)

    async with opened(obj(query=STRING, other=STRING), {"query": "a"}, assess=assess) as (_, pilot):
        await sees(pilot, "↗ leaves")
        assert "leave" not in next(x for x in screen_text(pilot.app).split("\n") if "other" in x)


async def test_moving_to_a_field_selects_its_text():
    schema = obj(a=STRING, n=INTEGER, tags=array(STRING))
    async with opened(schema, {"n": 2, "tags": ["x", "y"]}) as (form, pilot):
        await keys(pilot, "tab", "8", "tab", "tab", "ctrl+x", "z")
        assert form.submit() == {"n": 8, "tags": ["yz"]}
