import pytest

from porthole.schema.simple import is_simply_valid
from tests.schema.builders import INTEGER, STRING, obj

SCHEMA = obj(["n"], n=INTEGER | {"minimum": 1, "maximum": 9}, by=STRING | {"enum": ["a", "b"]})


def test_plain_arguments_need_no_validator():
    assert is_simply_valid(SCHEMA, {"n": 9, "by": "a"})


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        *((SCHEMA, {"n": n}) for n in (0, 10, True, "1", 1.5, None)),
        (SCHEMA, {}),
        (SCHEMA, {"n": 1, "by": "c"}),
        (SCHEMA | {"additionalProperties": False}, {"n": 1, "more": 1}),
        (SCHEMA | {"minProperties": 2}, {"n": 1}),
        (obj(text=STRING | {"pattern": "^a"}), {"text": "b"}),
    ],
)
def test_all_else_is_left_to_the_validator(schema, value):
    assert not is_simply_valid(schema, value)
