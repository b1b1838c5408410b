"""Which changes of a catalog can break a client."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from porthole.models.servers import Catalog
from porthole.schema.compatibility import catalog_changes
from porthole.schema.validation import problems

TEXT, WHOLE, NUMBER = ({"type": kind} for kind in ("string", "integer", "number"))


def having(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def changes(old, new, member="inputSchema"):
    catalogs = (Catalog(tools=[{"name": "t", member: schema}]) for schema in (old, new))
    return catalog_changes(*catalogs)


def breaks(old, new, member="inputSchema"):
    found = changes(old, new, member)
    assert found or old == new
    return any(change.breaking for change in found)


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        (WHOLE, NUMBER),
        (TEXT, {"anyOf": [TEXT, {"type": "null"}]}),
        (TEXT, {}),
        ({"enum": ["a"]}, {"enum": ["a", "b"]}),
        ({"enum": ["a"]}, TEXT),
        (WHOLE | {"minimum": 2}, WHOLE | {"minimum": 1}),
        (TEXT | {"maxLength": 2}, TEXT),
        (TEXT | {"pattern": "a"}, TEXT),
        ({"type": "array", "items": WHOLE}, {"type": "array", "items": NUMBER}),
        ({"type": "array", "items": WHOLE}, {"type": "array"}),
        (having("k", k=TEXT), having(k=TEXT)),
        ({"type": "object", "additionalProperties": TEXT}, {"type": "object"}),
    ],
)
def test_arguments_break_when_they_narrow_and_results_when_they_widen(narrow, wide):
    narrow, wide = having(x=narrow), having(x=wide)
    assert (breaks(wide, narrow), breaks(narrow, wide)) == (True, False)
    assert breaks(narrow, wide, "outputSchema")
    assert not breaks(wide, narrow, "outputSchema")


def test_keys_that_come_and_go():
    assert not breaks(having(a=TEXT), having(a=TEXT, b=TEXT))
    assert breaks(having(a=TEXT), having("b", a=TEXT, b=TEXT))
    assert not breaks(having(a=TEXT), having("b", a=TEXT, b=TEXT), "outputSchema")
    for member in ("inputSchema", "outputSchema"):
        assert breaks(having(a=TEXT, b=TEXT), having(a=TEXT), member)


def test_rewording_and_moving_to_a_reference_are_harmless():
    moved = having(a={"$ref": "#/$defs/a"}) | {"$defs": {"a": TEXT | {"description": "New."}}}
    assert not breaks(having(a=TEXT), moved)


def test_the_lists_of_a_reworded_union_are_not_taken_for_each_other():
    lists = [{"type": "array", "items": items} for items in (TEXT, NUMBER)]
    old = having(a={"anyOf": lists, "description": "Old."})
    assert not breaks(old, having(a={"anyOf": lists[::-1], "description": "New."}))


def test_items_that_come_and_go_and_a_tool_that_starts_to_write():
    reads = {"name": "t", "annotations": {"readOnlyHint": True}}
    asks = {"name": "p", "arguments": [{"name": "who", "required": True}]}
    old = Catalog(tools=[reads, {"name": "gone"}], prompts=[{"name": "p"}])
    new = Catalog(tools=[{"name": "t"}], prompts=[asks], resources=[{"uri": "a://b"}])
    assert list(map(str, catalog_changes(old, new))) == [
        "breaking: tool t: is no longer read-only",
        "breaking: tool gone: removed",
        "breaking: prompt p: argument who is new, and required",
        "harmless: resource a://b: added",
    ]


def test_a_shared_or_recursive_definition_is_compared_once():
    def nested(leaf):
        steps = [{"$ref": f"#/$defs/d{n + 1}"} for n in range(30)]
        levels = {f"d{n}": having(a=step, b=step) for n, step in enumerate(steps)}
        last = having(leaf=leaf, again={"$ref": "#/$defs/d0"})
        return {"$ref": "#/$defs/d0", "$defs": levels | {"d30": last}}

    [change] = changes(nested(TEXT), nested(WHOLE))
    assert change.text.endswith("leaf was text, and is integer")


_LEAVES = [TEXT, WHOLE, NUMBER, {}, {"enum": ["a", 1]}, {"const": 1}, WHOLE | {"minimum": 2}]
_LEAVES += [TEXT | {"enum": ["a", "bb"]}, TEXT | {"maxLength": 1}, {"type": ["string", "null"]}]
SCHEMAS = st.recursive(
    st.sampled_from(_LEAVES),
    lambda inner: (
        st.builds(lambda items: {"type": "array", "items": items}, inner)
        | st.builds(lambda key, part: having(key, k=part), st.sampled_from(["", "k"]), inner)
        | st.builds(lambda *parts: {"anyOf": list(parts)}, inner, inner)
    ),
    max_leaves=3,
)
_SCALARS = ["a", "bb", "c", 1, 2, 1.5, None]
VALUES = [*_SCALARS, [], {}, *([each] for each in _SCALARS), *({"k": each} for each in _SCALARS)]


@settings(max_examples=500)
@given(SCHEMAS, SCHEMAS)
def test_after_a_harmless_change_what_was_valid_still_is(old, new):
    old, new = having(x=old), having(x=new)
    if not breaks(old, new):
        for value in VALUES:
            assert problems(old, {"x": value}) or not problems(new, {"x": value}), value
