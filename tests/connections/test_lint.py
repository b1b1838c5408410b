"""What `lint` tells an author."""

import json
from itertools import product

import pytest
from jsonschema import Draft202012Validator

from porthole.connections.lint import _flat_metaschema, lint
from porthole.models.servers import Catalog, is_read_only
from porthole.workspace.lint import flaws
from porthole.workspace.workspace import Workspace
from tests.connections.harness import unruly
from tests.support.workspaces import make_config

SOUND = {"name": "find", "description": "Find.\r\nIt is quick.", "inputSchema": {"type": "object"}}


def schema(**members):
    return {"inputSchema": {"type": "object", **members}}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"name": "genes.find"}, "refuses this name"),
        ({"name": "x" * 65}, "refuses this name"),
        ({"description": " "}, "no description"),
        (schema(properties={"a b": {}}), 'property name "a b"'),
        (schema(anyOf=[{}]), "anyOf at the top"),
        ({"annotations": {"readOnlyHint": "true"}}, "readOnlyHint is neither true nor false"),
        ({"_meta": {"ui/resourceUri": "ui://a"}}, "old key"),
    ],
)
def test_what_a_tool_could_do_better_is_advice(change, said):
    [flaw] = lint(Catalog(tools=[SOUND | change]))
    assert (flaw.level, said in flaw.message) == ("advice", True)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (
            schema(properties={"n": {"type": "integer", "default": "five"}}),
            "The default at properties.n must be an integer, not text.",
        ),
        (
            schema(
                properties={"a": {"items": {"$ref": "#/$defs/A", "default": {"k": 9}}}},
                **{"$defs": {"A": {"properties": {"k": {"maximum": 3}}}}},
            ),
            "The default.k at properties.a.items must be at most 3.",
        ),
        (schema(properties={"a": {"type": "array"}}), 'array at properties.a has no "items"'),
        (schema(properties={"a": {"anyOf": [{"type": ["array"]}]}}), "properties.a.anyOf[0] has"),
        ({"_meta": {"ui": {"resourceUri": "https://a"}}}, "does not start with ui://"),
        ({"_meta": {"ui": {"visibility": ["user"]}}}, "visibility is not"),
        ({"execution": {"taskSupport": "required"}}, "does not declare tasks"),
        ({"description": "Find.\U000e0041"}, "hidden characters in description"),
        (schema(properties={"a": {"title": "\u202e"}}), "in inputSchema.properties.a.title"),
        (schema(properties={"a": {"type": "text"}}), "invalid at properties.a.type"),
        (schema(properties={}, required=["a"]), 'requires "a"'),
        (schema(properties={"a": {"$ref": "#/$defs/A"}}), "refers to #/$defs/A"),
        (schema(properties={"a": {"$ref": "file:///a.json"}}), "refers to file:///a.json"),
        ({"outputSchema": {"required": "a"}}, "outputSchema is invalid"),
    ],
)
def test_what_is_wrong_with_a_tool_is_an_error(change, said):
    [problem] = lint(Catalog(tools=[SOUND | change]))
    assert problem.path == f"tool {(SOUND | change)['name']}"
    assert (problem.level, said in problem.message) == ("error", True)


def test_sound_definitions_pass():
    old_draft = {"$schema": "http://json-schema.org/draft-07/schema#"}
    fields = {"a": {"items": [{}], "pattern": r"\p{L}"}, "b": {"$ref": "#/properties/a"}}
    fields |= {"default": {"type": "string", "default": None, "examples": [{"type": "array"}]}}
    assert lint(Catalog(tools=[SOUND | schema(**old_draft, properties=fields)])) == []


def test_the_rest_of_a_catalog_is_checked():
    catalog = Catalog(
        resources=[{"uri": "notes.txt", "name": "n"}],
        templates=[{"uriTemplate": "note://{a", "name": "n"}],
        prompts=[{"name": "p"}],
        problems={"t": "Bad.", "prompt q": "Bad."},
        instructions="\x1b[2J",
    )
    assert [problem.path for problem in lint(catalog)] == [
        *("tool t", "prompt q", "instructions"),
        *("resource notes.txt", "template note://{a", "prompt p"),
    ]


def test_real_schemas_are_not_called_invalid(shared):
    files = list((shared / "catalogs").glob("*.json"))
    assert files
    for file in files:
        tools = json.loads(file.read_text())["tools/list"]["tools"]
        assert not [each for each in lint(Catalog(tools=tools)) if "Schema " in each.message]


@pytest.mark.parametrize("hint", ["true", 1, "false", [True], None])
def test_only_a_real_true_makes_a_tool_read_only(hint):
    assert not is_read_only({"annotations": {"readOnlyHint": hint}})
    assert not is_read_only({"annotations": hint})
    assert is_read_only({"annotations": {"readOnlyHint": True}})


def test_the_quick_check_of_a_schema_agrees_with_the_real_metaschema():
    real, quick = Draft202012Validator(Draft202012Validator.META_SCHEMA), _flat_metaschema()
    values = [1, -1, "x", "string", [], ["a", "a"], {"a": 1}, {"a": {}}, [{"type": 3}], True, None]
    verdicts = set()
    for keyword, value in product(quick.schema["properties"], values):
        schema = {"properties": {"p": {keyword: value}}}
        verdicts.add((real.is_valid(schema), quick.is_valid(schema)))
    assert verdicts == {(True, True), (False, False)}


@pytest.mark.parametrize(
    ("page", "said"),
    [
        ({"contents": [{"mimeType": "text/html;profile=mcp-app", "text": "<p>"}]}, ""),
        ({"contents": [{"mimeType": "text/html", "text": "<p>"}]}, "does not have the mimeType"),
        ({"contents": []}, "is empty"),
        ({"error": {"code": -32602, "message": "No such page"}}, "cannot be read: No such page"),
    ],
)
async def test_an_apps_page_is_read_to_check_it(page, said):
    tool = SOUND | {"_meta": {"ui": {"resourceUri": "ui://chart"}}}
    server = unruly(answers={"tools/list": {"tools": [tool]}, "resources/read": page})
    async with Workspace(make_config(server)) as workspace:
        await workspace.servers.ready("odd")
        found = await flaws(workspace, "odd")
    assert [(flaw.level, said in flaw.message) for flaw in found] == [("error", True)] * bool(said)
