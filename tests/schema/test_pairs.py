import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from porthole.errors import UsageError
from porthole.models.plain import spell
from porthole.schema.keys import split_path
from porthole.schema.pairs import parse_pairs, signature, to_pairs
from porthole.schema.validation import problems
from porthole.schema.values import same
from tests.schema.builders import BOOLEAN, INTEGER, NULL, NUMBER, STRING, array, obj, pair_of, union
from tests.schema.strategies import CASES, KEYS, SCHEMAS


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (STRING, "0042", "0042"),
        (STRING, "true", "true"),
        (STRING, '{"a": 1}', '{"a": 1}'),
        (STRING, "a=b", "a=b"),
        (STRING, "", ""),
        (INTEGER, "5", 5),
        (INTEGER, "+007", 7),
        (INTEGER, "1e3", 1000),
        (INTEGER, "9223372036854775001", 9223372036854775001),
        (NUMBER, "-.05", -0.05),
        (BOOLEAN, "False", False),
        (BOOLEAN, "yes", True),
        ({"enum": [1, 2, 3]}, "2", 2),
        ({"enum": ["1", "2"]}, "2", "2"),
        ({"type": ["string", "null"]}, "null", "null"),
        (union(INTEGER, NULL), "null", None),
        (union(INTEGER, STRING), "5", 5),
        (union(INTEGER, STRING), "0042", "0042"),
        (union(STRING, array(STRING)), "TP53", "TP53"),
        (union(STRING, array(STRING)), '["a", "b"]', ["a", "b"]),
        (array(STRING), "a,b", ["a,b"]),
        (array(STRING), "5", ["5"]),
        (array(STRING), "[]", []),
        (array(INTEGER), "1,2", [1, 2]),
        (pair_of(NUMBER), "4,2.5", [4, 2.5]),
        (array(obj(a=INTEGER)), '{"a": 1}', [{"a": 1}]),
        (obj(gene=STRING), '{"gene": "TP53"}', {"gene": "TP53"}),
        ({"allOf": [{"$ref": "#/$defs/Count"}]}, "5", 5),
        ({}, "5", 5),
        ({}, "five", "five"),
    ],
)
def test_the_schema_decides_the_type(schema, text, value):
    whole = obj(x=schema) | {"$defs": {"Count": INTEGER}}
    assert same(parse_pairs(whole, [f"x={text}"]), {"x": value})


def test_paths_repeats_and_json_lie_over_the_base():
    schema = obj(
        request=obj(key=STRING, n=INTEGER), genes=array(STRING), rows=array(obj(id=STRING))
    )
    schema["properties"] |= {"a.b": INTEGER, "owner": union(STRING, NULL)}
    base = {"request": {"n": 1}}
    words = ["request.key=7", "genes=1", "genes=2", "rows[0].id=3", "a.b=4", "owner:=null"]
    assert parse_pairs(schema, words, base) == {
        "request": {"n": 1, "key": "7"},
        "genes": ["1", "2"],
        "rows": [{"id": "3"}],
        "a.b": 4,
        "owner": None,
    }
    assert base == {"request": {"n": 1}}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["limt=5"], 'no argument "limt". Did you mean "limit"?'),
        (["zzz=5"], "The arguments are: limit, request, genes."),
        (["request.basiss=x"], 'Did you mean "basis"?'),
        (["basis=x"], 'Did you mean "request.basis"?'),
        (["limit"], "not of the form key=value"),
        (["=5"], "not of the form key=value"),
        (['{"limit": 5}'], "--args"),
        (["limit=1", "limit=2"], "more than once"),
        (['request={"basis":'], "request is not valid JSON: expecting value at line 1"),
        (['genes=["a", "b"'], "genes is not valid JSON"),
        (["genes=[TP53,BRCA1]"], "genes is not valid JSON"),
        (["limit:=NaN"], "JSON has no number NaN"),
        (["limit:=1e999"], "JSON has no number"),
        (['request:={"a": 1, "a": 2}'], "appears twice"),
        (["request:=" + "[" * 100_000], "nested too deeply"),
        (["genes[999999999]=x"], "Give genes[0] before"),
        (["limit=1", "limit.a=2"], "does not fit limit"),
        (["limit" + ".a" * 1000 + "=1"], "levels deep"),
    ],
)
def test_a_bad_pair_names_its_cause(words, message):
    schema = obj(limit=INTEGER, request=obj(basis=STRING), genes=array(STRING))
    with pytest.raises(UsageError) as caught:
        parse_pairs(schema, words)
    assert message in str(caught.value)


@pytest.mark.parametrize("text", ["NaN", "inf", "-Infinity", "1e999", "1_000", "٣", "9" * 5000, ""])
def test_what_is_no_json_number_is_stopped_by_validation(text):
    schema = obj(x=NUMBER)
    [problem] = problems(schema, parse_pairs(schema, [f"x={text}"]))
    assert problem.message == "must be a number, not text"


def test_extra_keys_need_an_invitation_or_no_strictness():
    assert parse_pairs({"type": "object"}, ["x=1"]) == {"x": 1}
    assert parse_pairs(obj() | {"additionalProperties": STRING}, ["x=1"]) == {"x": "1"}
    assert parse_pairs(obj(n=INTEGER), ["x=1", "n=one"], strict=False) == {"x": 1, "n": "one"}


def test_pairs_are_written_as_a_person_would():
    schema = obj(genes=array(STRING), one=array(STRING), request=obj(n=INTEGER), id={})
    arguments = {"genes": ["a", "b"], "one": ["c"], "request": {"n": 1}, "id": "5"}
    assert to_pairs(schema, arguments) == ["genes=a", "genes=b", "one=c", "request.n=1", 'id:="5"']
    assert to_pairs(schema, {"undeclared": 1}) is None


@settings(max_examples=200)
@given(CASES)
def test_pairs_round_trip(case):
    schema, arguments = case
    words = to_pairs(schema, arguments)
    assert words is not None
    assert not any(word.startswith("-") or "\0" in word for word in words)
    assert same(parse_pairs(schema, words), arguments)


@given(SCHEMAS, st.lists(st.text('ab.[]0"=:{},\\', max_size=9), max_size=3), st.booleans())
def test_any_words_give_json_or_a_usage_error(schema, words, strict):
    try:
        arguments = parse_pairs(schema, words, strict=strict)
    except UsageError:
        return
    assert json.loads(json.dumps(arguments, allow_nan=False)) == arguments


@given(st.lists(KEYS | st.text(max_size=4) | st.integers(0, 99), max_size=4))
def test_a_spelled_path_splits_back(parts):
    assert split_path(spell(parts)) == tuple(parts)


def test_signature():
    schema = obj(["q"], n=INTEGER | {"default": 10}, q=array(STRING), sort={"enum": ["a", 1]})
    assert signature("find", schema) == 'find(q: list of text, n: integer = 10, sort?: "a" | 1)'


def test_a_signature_opens_objects_one_level_down():
    schema = obj(["request"], request=obj(["file"], file=STRING, more=obj(n=INTEGER)))
    assert signature("read", schema) == "read(request: {file: text, more?: object})"


def test_a_required_object_whose_fields_are_all_optional_is_sent_empty():
    free = {"type": "object", "properties": {"n": {"type": "integer"}}}
    outer = {"type": "object", "properties": {"free": free}, "required": ["free"]}
    fields = {"request": outer, "needy": free | {"required": ["n"]}, "optional": free}
    schema = {"properties": fields, "required": ["request", "needy"]}
    assert parse_pairs(schema, []) == {"request": {"free": {}}}
    assert parse_pairs(schema, [], strict=False) == {}
