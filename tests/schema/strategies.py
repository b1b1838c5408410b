"""Generated schemas, and values that suit them."""

from hypothesis import strategies as st

KEYS = st.sampled_from(["a", "b", "gene", "odd.key", "x=y", "-v", "k:", "", "0", "é", 'q"[', "a b"])
TEXTS = st.sampled_from(["", "null", "5", "0042", "true", "[1]", '"x"', "a,b", "{", " ", "NaN"])
SCALARS = {
    "string": TEXTS | st.text(max_size=5),
    "integer": st.integers(),
    "number": st.integers(-3, 3) | st.floats(allow_nan=False, allow_infinity=False),
    "boolean": st.booleans(),
    "null": st.none(),
}
ANY_VALUE = st.recursive(
    st.one_of(*SCALARS.values()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


def objects(inner):
    def build(properties, count):
        return {"type": "object", "properties": properties, "required": list(properties)[:count]}

    return st.builds(build, st.dictionaries(KEYS, inner, max_size=4), st.integers(0, 2))


def _containers(inner):
    several = st.lists(inner, min_size=1, max_size=3)
    return st.one_of(
        objects(inner),
        inner.map(lambda items: {"type": "array", "items": items}),
        inner.map(lambda extra: {"type": "object", "additionalProperties": extra}),
        several.map(lambda items: {"type": "array", "prefixItems": items}),
        several.map(lambda options: {"anyOf": options}),
    )


_SIMPLE = [{"type": name} for name in SCALARS]
_SIMPLE += [{}, {"enum": [1, "1", True, None, "x"]}, {"const": "k"}]
_SIMPLE += [{"type": "string", "enum": ["x", "5"]}, {"type": "number", "minimum": 0, "maximum": 2}]
SCHEMAS = objects(st.recursive(st.sampled_from(_SIMPLE), _containers, max_leaves=6))


def values_for(schema):
    if "anyOf" in schema:
        return st.one_of(*map(values_for, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return st.sampled_from(schema.get("enum") or [schema["const"]])
    if "prefixItems" in schema:
        return st.tuples(*map(values_for, schema["prefixItems"])).map(list)
    if "items" in schema:
        return st.lists(values_for(schema["items"]), max_size=3)
    if "properties" in schema:
        parts = {key: values_for(part) for key, part in schema["properties"].items()}
        return st.fixed_dictionaries({k: parts.pop(k) for k in schema["required"]}, optional=parts)
    if "additionalProperties" in schema:
        return st.dictionaries(KEYS, values_for(schema["additionalProperties"]), max_size=3)
    return SCALARS.get(schema.get("type"), ANY_VALUE)


CASES = SCHEMAS.flatmap(lambda schema: st.tuples(st.just(schema), values_for(schema)))
