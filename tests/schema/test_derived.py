import pytest

from porthole.errors import UsageError
from porthole.schema.derived import expand_template, prompt_schema, template_schema
from porthole.schema.pairs import parse_pairs


@pytest.mark.parametrize(
    ("template", "values", "uri"),
    [
        ("notes://{name}{?lang}", {"name": "a/b c", "lang": ""}, "notes://a%2Fb%20c"),
        ("notes://{name}{?lang}", {"name": "é", "lang": "a&b"}, "notes://%C3%A9?lang=a%26b"),
        ("file:///{+path}", {"path": "a/b c"}, "file:///a/b%20c"),
        ("x://h{/parts*}{?a,b}", {"parts": ["p", "q"], "b": 0}, "x://h/p/q?b=0"),
        ("x://{id:2}{#top}", {"id": "abcd", "top": None}, "x://ab"),
    ],
)
def test_expansion_follows_rfc_6570(template, values, uri):
    assert expand_template(template, values) == uri


def test_every_variable_gets_a_field():
    schema = template_schema({"uriTemplate": "x://{a,b:3}{/parts*}{?lang,a}"})
    assert list(schema["properties"]) == ["a", "b", "parts", "lang"]
    assert schema["required"] == ["a", "b"]
    assert parse_pairs(schema, ["a=01", "parts=p", "parts=q"]) == {"a": "01", "parts": ["p", "q"]}


def test_a_broken_template_is_named_when_it_is_used():
    assert template_schema({"uriTemplate": "x://{a:b}"})["properties"] == {}
    with pytest.raises(UsageError, match="not a valid URI template"):
        expand_template("x://{a:b}", {})


def test_prompt_arguments_are_text():
    schema = prompt_schema({"arguments": [{"name": "n", "required": True}, {"name": "style"}]})
    assert (parse_pairs(schema, ["n=5"]), schema["required"]) == ({"n": "5"}, ["n"])
    assert prompt_schema({"name": "plain"})["properties"] == {}
