"""What a tool's field offers: earlier values, the schema's examples, and the server's own."""

import json
from pathlib import Path

from porthole.calls.caller import Caller
from porthole.models.calls import Actor, Call
from tests.schema.builders import STRING, array, obj
from tests.support.screens import screen
from tests.support.workspaces import make_config, python_server


async def test_a_field_offers_what_was_given_under_its_name_on_that_server():
    column = {"x-completion": {"uri": "lab://columns/{name}", "argument": "name"}}
    repo = STRING | {"examples": ["/srv/example"]}
    tools = {"status": obj(repo=STRING), "log": obj(repo=repo, by=array(STRING) | column)}
    catalog = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}, "completions": {}},
        },
        "tools/list": {"tools": [{"name": name, "inputSchema": it} for name, it in tools.items()]},
        "completion/complete": {"completion": {"values": ["age", "stage"]}},
    }
    Path("catalog.json").write_text(json.dumps(catalog))
    options = ("instant.py", "--catalog", str(Path("catalog.json").absolute()))
    config = make_config(python_server("lab", *options), python_server("other", "instant.py"))
    async with screen(config) as user:
        for call in (
            Call("lab", "status", {"repo": "/srv/older"}),
            Call("lab", "status", {"repo": "/srv/newer"}),
            Call("lab", "status", {"repo": "/by/replay"}, actor=Actor.REPLAY),
            Call("other", "echo", {"text": "", "repo": "/elsewhere"}),
        ):
            await user.workspace.calls.run(call, Caller.granted(["*"]))
        await user.open("log")
        await user.sees("▾ /srv/newer · /srv/older · /srv/")
        await user.press("right", "down", "a")
        await user.sees("age · stage")
        await user.press("right")
        assert user.app.screen.query_one("SchemaForm").values() == {
            "repo": "/srv/newer",
            "by": ["age"],
        }


async def test_a_value_that_was_sent_is_not_shown_with_a_suggestions_ending():
    async with screen(make_config(python_server("lab", "instant.py"))) as user:
        await user.workspace.calls.run(Call("lab", "echo", {"text": "Factor10"}), user.main.caller)
        await user.open("echo")
        await user.press(*"Factor1", "ctrl+j")
        await user.sees("✓ done", "▾ Factor10")
        assert user.text.count("Factor10") == 1


async def test_an_open_form_offers_new_values_and_not_forgotten_ones():
    async with screen(make_config(python_server("lab", "instant.py"))) as user:
        calls, records = user.workspace.calls, user.workspace.records
        await calls.run(old := Call("lab", "echo", {"text": "pear"}), user.main.caller)
        await user.open("echo")
        await user.press("p")
        await user.sees("▾ pear")
        records.forget(records.plan_forget(old.id))
        await calls.run(Call("lab", "echo", {"text": "peach"}), user.main.caller)
        await user.press("e")
        await user.sees("▾ peach")
        assert "pear" not in user.text
