"""The tools that Claude is offered: names, schemas, switches, deferral and changes."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.agent import events
from porthole.agent.events import Ending
from porthole.agent.messages.input_schema import UnfitSchema, adapt
from porthole.agent.tool_names import tool_names
from porthole.events import CatalogChanged
from tests.support.messages_api import Reply, search, think, use
from tests.support.workspaces import python_server

OBJECT = {"type": "object"}
TEXT = {"type": "string"}
CATALOGS = ("biomcp", "everything", "filesystem", "git", "memory", "scmcp", "time")
NAMES = st.text("ab_-. é", max_size=4) | st.text("ab", min_size=55, max_size=70)


@given(st.sets(st.tuples(NAMES, NAMES), max_size=12))
def test_names_are_legal_unique_and_end_with_the_tools_own(pairs):
    names = tool_names(pairs)
    assert len(set(names.values())) == len(pairs)
    for (server, tool), name in names.items():
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)
        if len(tool) <= 55:
            assert name == tool_names([(server, tool)])[server, tool]
            assert name.endswith(tool) or not re.fullmatch(r"[A-Za-z0-9_-]*", tool)


async def test_each_name_routes_back_to_its_own_tool(lab, api):
    odd = ["genes.find", "genes_find", "x" * 140, "search"]
    lab.store("tools", [{"name": name, "inputSchema": OBJECT} for name in odd])
    conversation = await lab.open(lab.server(), lab.server("lab-two"))
    offers = [offer for offer in await conversation.tools.offers() if offer.tool in odd]
    api.script(Reply(*(use(offer.name) for offer in offers)), "Done.")
    await conversation.ask("Go.")
    called = [(e.call.server, e.call.name, e.call.state) for e in lab.seen(events.CallProposed)]
    assert called == [(server, name, "done") for server in ("lab", "lab-two") for name in odd]


async def test_a_schema_is_adapted_or_its_tool_alone_is_withheld(lab, api):
    by_id = {"properties": {"id": TEXT}, "required": ["id"]}
    by_name = {"properties": {"name": TEXT}, "required": ["name"]}
    schemas = {
        "one": OBJECT | {"oneOf": [by_id, {"$ref": "#/$defs/N"}], "$defs": {"N": by_name}},
        "any": OBJECT | {"anyOf": [by_id, by_name]},
        "all": OBJECT | {"allOf": [by_id, by_name]},
        "odata": OBJECT | {"properties": {"$top": TEXT, "_top": TEXT}, "required": ["$top"]},
        "broken": OBJECT | {"allOf": by_id},
    }
    lab.store("tools", [{"name": name, "inputSchema": it} for name, it in schemas.items()])
    conversation = await lab.open()
    api.script(Reply(use("one", name="n"), use("odata", _top_2="5", _top="6")), "Done.")
    await conversation.ask("Go.")
    offered = {name: tool["input_schema"] for name, tool in api.requests[0].tools.items()}
    assert list(offered["lab__one"]["properties"]) == ["id", "name"]
    assert "id; name" in offered["lab__one"]["description"]
    assert (offered["lab__any"]["required"], offered["lab__all"]["required"]) == (
        [],
        ["id", "name"],
    )
    assert "lab__broken" not in offered
    assert "broken is not offered" in lab.seen(events.Remarked)[0].text
    assert lab.runs == [["one", {"name": "n"}], ["odata", {"$top": "5", "_top": "6"}]]


def test_older_drafts_are_respelled_and_data_is_left_alone():
    properties = {
        "pair": {"items": [TEXT], "additionalItems": False, "default": {"items": [1]}},
        "n": {"minimum": 0, "exclusiveMinimum": True, "required": True},
        "$schema": TEXT | {"pattern": r"\p{L}"},
    }
    assert adapt({"$schema": "draft-04", "properties": properties}).schema["properties"] == {
        "pair": {"prefixItems": [TEXT], "items": False, "default": {"items": [1]}},
        "n": {"exclusiveMinimum": 0},
        "_schema": properties["$schema"],
    }


@pytest.mark.parametrize(
    "schema", [None, TEXT, {"$ref": "#/$defs/Gone"}, {"maximum": float("inf")}, {"required": "a"}]
)
def test_what_cannot_be_adapted_says_why(schema):
    with pytest.raises(UnfitSchema, match="its input schema"):
        adapt(schema)


async def test_many_tools_are_deferred_costed_and_can_be_switched_off(lab, api):
    conversation = await lab.open(
        lab.server(), python_server("many", "instant.py", "--tools", "300")
    )
    conversation.tools.switch("many", "tool_0200", on=False)
    api.script(Reply(search("tool_010"), use("tool_0100", text="a"), use("many__tool_0200")), "Ok.")
    await conversation.ask("Go.")
    tools = api.requests[0].tools
    assert tools["many__tool_0100"]["defer_loading"]
    assert "defer_loading" not in tools["lab__patients"]
    assert "many__tool_0200" not in tools
    assert api.requests[1].results[0] == '{"text": "a"}'
    assert "switched this tool off" in api.requests[1].results[1]
    kinds = [block["type"] for block in api.requests[1].body["messages"][1]["content"]]
    assert kinds[:2] == ["server_tool_use", "tool_search_tool_result"]
    cost = sum(offer.tokens for offer in await conversation.tools.offered())
    assert 0.2 < cost / len(api.requests[0].raw) < 0.35

    resumed = await lab.resume(conversation.id)
    assert not resumed.tools.is_on("many", "tool_0200")
    resumed.tools.switch("many", on=False)
    api.script("Fewer now.")
    assert (await resumed.ask("Again.")).ending is Ending.DONE
    assert all(name.startswith("lab__") for name in api.requests[2].tools)


@pytest.mark.parametrize("model", ["claude-haiku-4-5", "claude-sonnet-5-6"])
async def test_thinking_goes_back_unchanged_and_a_new_tool_list_is_accepted(lab, api, model):
    conversation = await lab.open(agent={"model": model, "thinking": True})
    hidden = {"type": "redacted_thinking", "data": "opaque"}
    api.script(Reply(think("First."), hidden, think(""), use("grow")), Reply(think("So."), "Ok."))
    await conversation.ask("Go.")
    await lab.until(lambda: lab.seen(CatalogChanged))
    api.script(Reply(think("Second."), hidden, think(""), use("sprout")), "Done.")
    assert (await conversation.ask("Use the new one.")).ending is Ending.DONE
    assert "lab__sprout" in api.requests[2].tools
    returned = api.requests[3].body["messages"][-2]["content"]
    assert [block.get("thinking") for block in returned] == ["Second.", None, "", None]
    assert returned[1] == hidden
    assert ("First." in api.requests[3].text) == (model == "claude-haiku-4-5")


async def test_the_model_can_change_between_turns(lab, api):
    conversation = await lab.open(agent={"thinking": True})
    api.script(Reply(think("Hm."), "One."), "Two.", "Three.")
    await conversation.ask("First?")
    conversation.model = "claude-opus-5-6"
    await conversation.ask("Second?")
    await (await lab.resume(conversation.id)).ask("Third?")
    assert [request.body["model"][7:11] for request in api.requests] == ["haik", "opus", "opus"]


async def test_real_catalogs_pass_alone_and_together(lab, api, shared):
    servers = [
        python_server(name, "instant.py", "--catalog", str(shared / "catalogs" / f"{name}.json"))
        for name in CATALOGS
    ]
    await lab.open(*servers)
    for chosen in [*([name] for name in CATALOGS), CATALOGS]:
        conversation = lab.conversation()
        for name in CATALOGS:
            conversation.tools.switch(name, on=name in chosen)
        api.script("Fine.")
        assert (await conversation.ask("Hello.")).ending is Ending.DONE
    counts = [sum("__" in name for name in request.tools) for request in api.requests]
    assert counts == [36, 13, 14, 12, 9, 76, 2, 162]


def test_a_schema_of_shared_references_is_walked_once():
    levels = {
        f"d{n}": {
            "anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2,
            "properties": {"x": {"const": n}},
        }
        for n in range(60)
    }
    levels["d60"] = {"properties": {"last": {"type": "string"}}, "required": ["last"]}
    schema = adapt({"anyOf": [{"$ref": "#/$defs/d0"}] * 2, "$defs": levels}).schema
    assert (len(schema["properties"]["x"]["anyOf"]), schema["required"]) == (60, ["last"])
