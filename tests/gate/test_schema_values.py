"""A held schema tells no value, and still takes all that the real one does."""

import json

from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from porthole.gate.schema_values import without_values

VALUE = "PT-40417"
plain = st.sampled_from(
    [
        {"type": "string"},
        {"enum": [VALUE, "other"]},
        {"const": VALUE, "title": VALUE},
        {"type": "string", "default": VALUE, "examples": [VALUE]},
    ]
)
schemas = st.recursive(
    plain,
    lambda inner: st.one_of(
        st.dictionaries(
            st.sampled_from(["oneOf", "anyOf", "allOf"]),
            st.lists(inner, min_size=1, max_size=3),
            max_size=1,
        ),
        st.dictionaries(
            st.sampled_from(["items", "not", "if", "then", "else", "additionalProperties"]),
            inner,
            max_size=3,
        ),
        st.fixed_dictionaries(
            {"properties": st.dictionaries(st.sampled_from(["default", "enum"]), inner)}
        ),
    ),
    max_leaves=6,
)


@given(schemas, st.sampled_from([VALUE, "other", 3, [VALUE], {"default": VALUE, "enum": 3}]))
def test_no_value_is_left_and_nothing_valid_is_refused(schema, instance):
    tool, values = without_values({"name": "a", "outputSchema": schema})
    assert VALUE not in json.dumps(tool)
    assert (VALUE in json.dumps(values)) == (VALUE in json.dumps(schema))
    if Draft202012Validator(schema).is_valid(instance):
        assert Draft202012Validator(tool["outputSchema"]).is_valid(instance)


def test_an_argument_may_be_called_default():
    schema = {"properties": {"default": {"type": "string", "default": VALUE}}}
    held = without_values({"inputSchema": schema})[0]["inputSchema"]
    assert held == {"properties": {"default": {"type": "string"}}}
