import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from porthole.schema import validator
from porthole.schema.pairs import parse_pairs, signature
from porthole.schema.shapes import MAX_STEPS, Shape
from porthole.schema.validation import problems
from tests.schema.builders import INTEGER, NULL, NUMBER, STRING, array, obj, pair_of, union
from tests.schema.strategies import ANY_VALUE, CASES, SCHEMAS

CIRCLE = obj(["kind", "r"], kind={"const": "circle"}, r=NUMBER)
BOX = obj(["kind", "w", "h", "d"], kind={"const": "box"}, w=NUMBER, h=NUMBER, d=NUMBER)


def said(schema, value):
    return [f"{problem.path} {problem.message}" for problem in problems(schema, value)]


@pytest.mark.parametrize(
    ("schema", "value", "messages"),
    [
        (INTEGER, "5", ["x must be an integer, not text"]),
        (INTEGER, True, ["x must be an integer"]),
        (INTEGER | {"minimum": 1}, 0, ["x must be at least 1"]),
        (NUMBER | {"exclusiveMaximum": 1}, 1, ["x must be less than 1"]),
        (NUMBER | {"multipleOf": 0.01}, 0.07, []),
        (NUMBER | {"multipleOf": 0.01}, 0.075, ["x must be a multiple of 0.01"]),
        (STRING | {"minLength": 1}, "", ["x must not be empty"]),
        (STRING | {"maxLength": 2}, "abc", ["x must have at most 2 characters"]),
        (STRING | {"pattern": r"^\p{Lu}+$"}, "a", [r"x must match ^\p{Lu}+$"]),
        ({"enum": ["date", "rank"]}, "Date", ['x must be "date" or "rank". Did you mean "date"?']),
        (obj(["a", "b"]), {}, ["x.a is required", "x.b is required"]),
        (array(obj(["id"])), [{"id": 1}, {}], ["x[1].id is required"]),
        (
            array({}, uniqueItems=True),
            [{"a": 1}, 1, True, {"a": 1}],
            ["x[3] repeats an earlier item"],
        ),
        (pair_of(NUMBER), [1, "a"], ["x[1] must be a number, not text"]),
        (array([STRING, INTEGER]), ["a", "b"], ["x[1] must be an integer, not text"]),
        (union(STRING, NULL), 5, ["x must be text or null"]),
        (union(union(INTEGER, NUMBER), NULL), "", ["x must be an integer, a number or null"]),
        (union({"enum": ["a"], "type": "string"}, NULL), "b", ['x must be "a" or null']),
        (union(INTEGER | {"maximum": 9}, NULL), 10, ["x must be at most 9"]),
        (union(STRING, array(STRING), NULL), ["a", 1], ["x[1] must be text"]),
        (
            {"oneOf": [CIRCLE, BOX]},
            {"kind": "box", "r": 1},
            ["x.w is required", "x.h is required", "x.d is required"],
        ),
        ({"oneOf": [INTEGER, NUMBER]}, 1, ["x fits more than one of the allowed forms"]),
        (
            obj(gene=STRING) | {"additionalProperties": False},
            {"gen": 1},
            ['x.gen is not a known key. Did you mean "gene"?'],
        ),
        ({"patternProperties": {"^n": INTEGER}}, {"n1": 0.5}, ["x.n1 must be an integer"]),
        ({"unevaluatedItems": False}, ["Okafor"], ["x has too many items"]),
        ({"unevaluatedProperties": False}, {"Okafor": 1}, ["x has a key that is not known"]),
        ({"contains": STRING, "minContains": 2}, ["a"], ['x breaks the rule "minContains"']),
        ({}, [float("nan"), 1], ["x[0] must be a finite number"]),
        (NUMBER, float("-inf"), ["x must be a finite number"]),
    ],
)
def test_messages_are_short_and_at_the_leaf(schema, value, messages):
    assert said(obj(x=schema), {"x": value}) == messages


def test_a_declared_dialect_is_used():
    old = {"$schema": "http://json-schema.org/draft-04/schema#"}
    schema = obj(x={"minimum": 5, "exclusiveMinimum": True}) | old
    assert said(schema, {"x": 5}) == ["x must be more than 5"]
    assert said(schema, {"x": 6}) == []


@pytest.mark.parametrize(
    "broken",
    [
        {"$ref": "#/$defs/Absent"},
        {"$ref": "#/properties/x"},
        {"$ref": 5},
        {"type": "str"},
        {"allOf": {"a": 1}},
        {"pattern": "("},
        {"required": True, "minLength": "2", "enum": 7},
        {"$id": 5},
        union({"$ref": "#/properties/x"}, {"$ref": "#/properties/x"}),
        7,
    ],
)
def test_a_broken_part_leaves_the_rest_checked(broken):
    schema = obj(x=broken, n=INTEGER)
    assert said(schema, {"x": "a", "n": 0.5}) == ["n must be an integer"]
    assert signature("t", schema).endswith("n?: integer)")


def test_a_reference_is_never_opened(tmp_path):
    file = tmp_path / "schema.json"
    file.write_text(json.dumps(INTEGER))
    assert said(obj(x={"$ref": file.as_uri()}), {"x": "text"}) == []


@pytest.mark.parametrize("nested", [False, True])
def test_an_endless_pattern_is_a_mismatch(nested):
    endless, text = "^(a|aa)+$", "a" * 80 + "!"
    schema = obj(
        x={"pattern": endless}, y={"patternProperties": {endless: INTEGER}}, z={"$ref": "#"}
    )
    schema["properties"]["y"] |= {"additionalProperties": False, "unevaluatedProperties": False}
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema"
    value = {"x": text, "y": {text: 1}}
    assert len(problems(schema, {"z": value} if nested else value)) == 2


def test_a_long_or_deep_value_ends_with_few_problems():
    assert len(problems(array(STRING), [1] * 50_000)) == 100
    deep = []
    for _ in range(5_000):
        deep = [deep]
    assert problems(array({"$ref": "#"}), deep) == []


@pytest.mark.parametrize(
    "rule", [NUMBER, {"enum": ["a"], "type": "string"}, union(NUMBER, array(STRING)), CIRCLE]
)
def test_nullable_lets_null_in_and_nothing_else(rule):
    schema = obj(x=rule | {"nullable": True})
    assert said(schema, parse_pairs(schema, ["x:=null"])) == []
    assert said(schema, {"x": True})
    assert said(obj(x=rule | {"nullable": False}), {"x": None})
    assert "null" in signature("t", schema)


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf", "allOf"])
@pytest.mark.parametrize("top", [{}, {"unevaluatedProperties": False}])
def test_shared_references_that_multiply_are_given_up_on(monkeypatch, keyword, top):
    monkeypatch.setattr(validator, "MAX_SECONDS", 0.5)
    levels = {f"L{n}": {keyword: [{"$ref": f"#/$defs/L{n + 1}"}] * 2} for n in range(30)}
    schema = top | {"$ref": "#/$defs/L0", "$defs": levels | {"L30": obj(["a"], a=STRING)}}
    assert ("a must be text" in said(schema, {"a": 1})) == (keyword == "allOf")
    assert signature("t", schema).startswith("t(")


def test_two_wide_unions_in_one_schema_are_not_multiplied():
    options = [{"const": n} for n in range(20_000)]
    assert len(Shape({"anyOf": options, "oneOf": options}).branches) <= 2 * MAX_STEPS


@settings(max_examples=200)
@given(CASES | st.tuples(SCHEMAS, ANY_VALUE) | st.tuples(SCHEMAS, CASES.map(lambda case: case[1])))
def test_problems_agree_with_jsonschema(case):
    schema, value = case
    assert bool(problems(schema, value)) != Draft202012Validator(schema).is_valid(value)


KEYWORDS = "type enum const properties required items prefixItems anyOf oneOf allOf not $ref $id "
KEYWORDS += "$schema additionalProperties patternProperties pattern minimum maxItems default a"
NONSENSE = st.recursive(
    st.sampled_from([None, True, False, 1, "#", "object", "array", "a", "#/properties/a"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(KEYWORDS.split()), inner, max_size=4)
    ),
    max_leaves=10,
)


@settings(max_examples=300)
@given(NONSENSE, ANY_VALUE)
def test_no_schema_crashes(schema, value):
    assert all(problem.message for problem in problems(obj(a=schema), {"a": value}))
    assert all(problem.message for problem in problems(schema, value))
    assert signature("t", obj(a=schema)).startswith("t(a")
