"""The dialogs: model, tools, requests, past conversations and exports."""

import json
from pathlib import Path

from porthole.agent.conversation import Conversation
from porthole.calls.caller import Caller
from porthole.ui.agent.panel import AgentPanel
from porthole.workspace.workspace import Workspace
from tests.support.commands import PORTHOLE, server_entry, write_config
from tests.support.messages_api import Reply, use
from tests.support.terminal_screen import Terminal
from tests.support.workspaces import python_server


async def test_any_model_can_be_chosen(lab, api):
    api.script("One.", "Two.")
    async with lab.open() as user:
        await user.click("claude-haiku-5-5")
        await user.sees("in use")
        await user.press(*"sonnet", "enter")
        await user.converse("First")
        await user.press("alt+m", *"[my] model", "enter")
        await user.sees("[my] model  ")
        await user.converse("Second")
        assert [r.body["model"] for r in api.requests] == ["claude-sonnet-5-6", "[my] model"]


async def test_tools_and_servers_switch_off_with_their_cost(lab, api):
    api.script("Fine.", "Fine again.")
    async with lab.open(lab.server(), python_server("kit", "instant.py")) as user:
        await user.press("alt+t")
        await user.sees("14 of 14 on", "tokens a request")
        await user.click("[x]")
        await user.sees("13 of 14 on", "[ ] wait")
        await user.press(*"patients", "enter", "ctrl+u", "down", "up", "enter")
        await user.sees("4 of 14 on", "[ ] lab  0 of 9 tools")
        await user.press("escape")
        await user.sees("4 tools")
        await user.converse("Go")
        assert set(api.requests[0].tools) == {f"kit__{n}" for n in ("echo", "big", "add", "fail")}
        await user.press("ctrl+n", "alt+t")
        await user.sees("4 of 14 on")
        await user.press(*"lookup", "enter", "escape")
        await user.converse("Go")
        assert [name for name in api.requests[1].tools if "lab" in name] == ["lab__lookup"]


async def test_thousands_of_tools_are_switched_by_a_search(lab):
    async with lab.open(python_server("many", "instant.py", "--tools", "3000")) as user:
        await user.press("alt+t")
        await user.sees("3,000 of 3,000 on", "found by search")
        await user.press("alt+x")
        await user.sees("0 of 3,000 on")
        await user.press(*"tool_123", "alt+x")
        await user.sees("10 of 3,000 on")
        assert "found by search" not in user.text


async def test_each_request_can_be_read_exactly_as_it_was_sent(lab, api):
    api.script(Reply(use("patients")), "Two patients.")
    async with lab.open() as user:
        await user.converse("Who?")
        await user.click("Request")
        await user.sees("Request 2 of 2", '"model": "claude-haiku-5-5"')
        view = user.app.screen.view
        await user.click("As sent f4")
        await user.until(lambda: view.text == api.requests[1].text)
        assert "TCGA" not in view.text
        await user.press("[")
        await user.until(lambda: view.text == api.requests[0].text)
        await user.press("escape", "up", "up", "f3")
        await user.sees("Request 2 of 2")
        await user.press("escape", "home", "f3")
        await user.sees("Request 1 of 2")


async def test_a_past_conversation_comes_back_as_it_was(lab, api):
    api.script(Reply("Looking.", use("patients")), "About 77 of them.", "Another.", "Resumed.")
    async with lab.open() as user:
        await user.press("alt+h")
        await user.sees("There is no conversation yet.")
        await user.press("escape")
        await user.converse("About patients")
        await user.sees("tokens in")
        before = user.lines[2:-4]
        await user.press("ctrl+n")
        await user.converse("About the weather")
        await user.click("Past ")
        await user.sees("About the weather (open)", "1 call")
        await user.press(*"patients", "enter")
        await user.until(lambda: user.lines[2:-4] == before, "same conversation")
        await user.idle()
        await user.converse("And?")
        assert "About 77" in api.requests[-1].text and "weather" not in api.requests[-1].text


async def test_turns_that_another_process_added_are_shown_too(lab, api):
    api.script("One.", "Told elsewhere.", "Three.")
    async with lab.open() as user:
        await user.converse("First")
        async with Workspace(user.workspace.config) as other:
            conversation = await Conversation.resume(other, Caller(), "last")
            await conversation.ask("Second")
        await user.converse("Third")
        await user.sees("One.", "Told elsewhere.", "Three.")


def test_a_conversation_goes_on_after_a_kill_in_mid_call(lab, api):
    api.script(Reply(use("hang")), "It may have run.")
    write_config(server_entry("lab", "laboratory.py", lab.folder, more='allow = ["*"]'))
    with Terminal([PORTHOLE], env=api.env) as terminal:
        terminal.sees("patients")
        terminal.send("\x1bOQ")
        terminal.sees("Ask Claude")
        terminal.send("Wait for it\r")
        terminal.until(lambda: lab.runs)
    with Terminal([PORTHOLE], env=api.env) as terminal:
        terminal.sees("patients")
        terminal.send("\x1bOQ")
        terminal.sees("Ask Claude")
        terminal.send("\x1bh")
        terminal.sees("Wait for it")
        terminal.send("\r")
        terminal.sees("This turn did not reach its end.")
        terminal.sees("Go on f5")
        assert "interrupted" in terminal.text
        terminal.send("\x1b[15~")
        terminal.sees("It may have run.")
    assert len(lab.runs) == 1


async def test_quitting_in_mid_turn_stores_the_stop(lab, api):
    api.script(Reply(use("hang")))
    async with lab.open() as user:
        await user.ask("Wait")
        await user.until(lambda: lab.runs)
    async with lab.open() as user:
        user.panel.resume("last")
        await user.sees("interrupted", "You stopped the turn.", "Go on f5")


async def test_an_answer_is_copied_whole_and_each_export_is_masked(lab, api):
    api.script(Reply(use("patients")), "# Found\n\nThe **gene** is AGR3.")
    async with lab.open() as user:
        await user.converse("Who?")
        await user.press("alt+y")
        await user.until(lambda: user.app.clipboard == "# Found\n\nThe **gene** is AGR3.")
        for name, suffix in ("Markdown", "md"), ("HTML", "html"), ("JSON", "json"):
            path = Path(f"conversation-{user.panel.conversation.id}.{suffix}")
            await user.press("alt+s")
            await user.click(f"{name}  ", times=2)
            await user.sees("Save to a file")
            await user.press("enter")
            await user.is_told(path.name)
            text = path.read_text()
            assert "AGR3" in text and "TCGA-AB" not in text
        assert json.loads(text)["masked"]


async def test_help_and_the_palette_find_the_actions(lab):
    async with lab.open(size=(120, 70), tab=False) as user:
        await user.press("ctrl+p", *"step mode")
        await user.sees("Agent: Step mode")
        await user.press("enter")
        await user.sees("● Step")
        await user.press("f1")
        await user.sees(*(binding.tooltip for binding in AgentPanel.BINDINGS))
