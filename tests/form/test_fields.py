"""The form's model, without a screen."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from porthole.schema.shapes import Shape, Type
from porthole.schema.values import same
from porthole.ui.form.draft import Draft
from porthole.ui.form.fields import Field
from porthole.ui.form.input_modes import InputKind, input_modes_of
from tests.schema.builders import INTEGER, STRING, array, catalog_tools, obj, union
from tests.schema.strategies import ANY_VALUE, CASES, KEYS, SCHEMAS


def filled(schema, values):
    root = Field(Shape(schema), required=True)
    root.load(values)
    root.unfold()
    return root


def open_all(field):
    for child in field.open():
        open_all(child)


@settings(max_examples=200)
@given(CASES)
def test_valid_values_come_back_unchanged(case):
    root = filled(*case)
    assert same(Draft(root).value, case[1])
    open_all(root)
    assert same(Draft(root).value, case[1])


@given(SCHEMAS, st.dictionaries(KEYS, ANY_VALUE, max_size=4))
def test_wrong_and_unknown_values_are_not_lost(schema, values):
    def within(given, kept):
        if isinstance(given, dict):
            return all(within(item, kept[key]) for key, item in given.items())
        if isinstance(given, list):
            return all(within(item, kept[index]) for index, item in enumerate(given))
        return same(given, kept)

    root = filled(schema, values)
    open_all(root)
    assert within(values, Draft(root).value)


def test_references_and_all_of_give_the_real_fields():
    schema = obj(
        start=INTEGER,
        end={"$ref": "#/properties/start", "description": "The last one."},
        filter={"allOf": [{"$ref": "#/$defs/a~1b"}, obj(["year"], year=INTEGER)]},
        old={"$ref": "#/definitions/Old%20name"},
    )
    schema |= {"$defs": {"a/b": obj(gene=STRING)}, "definitions": {"Old name": STRING}}
    fields = list(filled(schema, {}).walk())[1:]
    assert [(field.key, field.mode.label) for field in fields if not field.mode.is_group] == [
        ("start", "integer"),
        ("end", "integer"),
        ("year", "integer"),
        ("gene", "text"),
        ("old", "text"),
    ]
    assert fields[1].shape.description == "The last one."


NODE = obj(["children"], name=STRING, children=array({"$ref": "#/$defs/Node"}))
DOUBLING = {
    f"D{n}": obj("ab", **{key: {"$ref": f"#/$defs/D{n + 1}"} for key in "ab"}) for n in range(40)
}
FORKING = {f"F{n}": union(*[{"$ref": f"#/$defs/F{n + 1}"}] * 2) for n in range(40)}


@pytest.mark.parametrize("target", ["#", "#/properties/x", "#/$defs/Node", "#/$defs/Absent"])
def test_a_recursive_or_absent_definition_is_edited_as_json(target):
    root = filled(obj(x={"$ref": target}, n=INTEGER) | {"$defs": {"Node": NODE}}, {})
    key = "children" if "Node" in target else "x"
    [field] = [field for field in root.walk() if field.key == key]
    assert field.mode.kind is InputKind.JSON
    field.write('[{"name": "a"}]')
    assert '{"name": "a"}' in str(Draft(root).value).replace("'", '"')


@pytest.mark.parametrize("target", ["D0", "F0"])
def test_references_that_multiply_stay_small(target):
    schema = obj("x", x={"$ref": f"#/$defs/{target}"}) | {"$defs": DOUBLING | FORKING}
    assert len(list(filled(schema, {}).walk())) < 300


def count_fields(shape, counts):
    counts["all"] += 1
    counts["json"] += input_modes_of(shape)[0].kind is InputKind.JSON
    for branch in shape.branches:
        counts["free"] += branch.type is Type.ANY
        children = [*branch.properties.values(), *branch.positions]
        if branch.type is Type.ARRAY and not branch.positions:
            children.append(branch.items)
        if branch.type is Type.OBJECT and branch.invites_keys:
            children.append(branch.extra)
        for child in children:
            count_fields(child, counts)


def test_no_field_of_a_real_tool_falls_back_to_json(shared):
    counts = {"all": 0, "json": 0, "free": 0}
    tools = catalog_tools(shared)
    for tool in tools:
        for shape in Shape(tool["inputSchema"]).branches[0].properties.values():
            count_fields(shape, counts)
        assert not Draft(filled(tool["inputSchema"], {})).unreadable
    print(counts)
    assert (len(tools), counts["json"]) == (162, 0)
    assert counts["free"] < counts["all"] / 100
