"""From the catalog to Claude."""

import json

from tests.support.messages_api import MessagesApi, Reply, use
from tests.support.screens import screen
from tests.support.workspaces import make_config, python_server


async def test_a_prompt_runs_with_claude():
    with MessagesApi() as api:
        api.script(Reply(use("echo", text="Hello, Ada")), "I have greeted her.")
        config = make_config(python_server("lab", "instant.py", network="sealed"), **api.settings)
        async with screen(config, (120, 32)) as user:
            await user.press("left", "down", "enter", *"Ada")
            await user.click("Run with Claude")
            await user.click("Send to Claude")
            await user.sees("I have greeted her.", "  2 model requests may have left")
        assert "Greet Ada." in json.dumps(api.requests[0].body)


async def test_a_resource_is_attached_to_the_next_question():
    with MessagesApi() as api:
        api.script("It is the first note.")
        config = make_config(python_server("lab", "instant.py"), **api.settings)
        async with screen(config) as user:
            await user.press("right", "down", "ctrl+t")
            await user.sees("The text of note://first")
            await user.press(*"What is it?", "enter")
            await user.sees("It is the first note.")
        assert "The text of note://first" in json.dumps(api.requests[0].body)
