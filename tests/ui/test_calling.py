"""Calls by hand, from the form to the result."""

import socket

import pytest

from porthole.config.settings import Rule
from porthole.models.calls import Call
from porthole.ui.detail.entry_form import values_in
from porthole.ui.dialogs.question import QuestionDialog
from porthole.ui.messages import OpenInForm, RunAgain, ValuePicked
from tests.support.machine import needs_namespaces
from tests.support.screens import screen
from tests.support.workspaces import make_config, python_server


def calls_made(user):
    return [(row.name, row.state) for row in reversed(user.workspace.store.history.search())]


async def test_keys_typed_at_once_reach_the_right_fields():
    async with screen(make_config(python_server("lab", "instant.py", network="sealed"))) as user:
        await user.press("/", *"add", "enter", *"40", "tab", "2", "ctrl+j")
        await user.sees("42", "■ stays", "✓ done")
        assert user.text.count("stays") == 1
        assert user.lines[0].split() == ["Porthole", "●", "lab", "sealed"]
        assert user.main.shown_call.arguments == {"a": 40, "b": 2}


async def test_a_call_by_mouse_is_counted_and_recorded(lab):
    async with screen(lab, (120, 32)) as user:
        await user.click("echo", times=2)
        await user.until(lambda: user.main.active is user.main.detail)
        await user.type("ping")
        await user.sees("may-leave")
        await user.click(" Call ")
        await user.sees("1 call may have left", "done")
        await user.click("may have left")
        await user.until(lambda: user.main.dock.tab == "Ledger")


async def test_a_rule_holds_a_call_by_hand_until_it_is_answered(lab, monkeypatch):
    monkeypatch.setattr(QuestionDialog, "QUIET_SECONDS", 0)
    lab.rules = [Rule("sample id", r"S-\d{4}")]
    async with screen(lab, (120, 32)) as user:
        await user.open("echo")
        await user.press(*"S-1234", "ctrl+j")
        await user.sees("Flagged", "rule:sample id")
        await user.until(lambda: user.app.screen.armed)
        await user.press("escape")
        await user.sees("denied", "1 call stopped")
        assert calls_made(user) == [("echo", "denied")]


@pytest.mark.parametrize("text", ["plain", "S-1234"])
async def test_a_call_sent_before_its_form_is_drawn_runs_and_no_flag_counts_as_seen(lab, text):
    lab.rules = [Rule("sample id", r"S-\d{4}")]
    async with screen(lab, (120, 32)) as user:
        await user.laid_out()
        main = user.main
        echo = next(row for row in main.catalog.rows.rows if row.name == "echo")
        with user.app.batch_update():
            await main.open_entry(echo, {"text": text})
            form = await main.detail.form()
            await user.until(lambda: form._assessment)
            assert not form.sheet.is_on_screen
            await main.action_send()
        await user.sees("✓ done" if text == "plain" else "Flagged")


async def test_a_wrong_argument_is_not_sent(lab):
    async with screen(lab) as user:
        await user.open("big")
        await user.press("ctrl+j")
        await user.sees("required")
        assert not calls_made(user)


async def test_a_form_keeps_its_values_across_rows_and_restarts(lab):
    async with screen(lab) as user:
        await user.open("echo")
        await user.press(*"first", "enter")
        await user.sees("done")
        await user.press("ctrl+u", *"draft", "escape")
        await user.open("add")
        await user.sees_no("draft")
        await user.press("escape")
        await user.open("echo")
        await user.sees("draft")
        await user.workspace.connections["lab"].restart()
        await user.settled()
        await user.sees("draft")
    async with screen(lab) as user:
        await user.open("echo")
        await user.sees("first")
        await user.press(*"second", "enter")
        await user.sees("done")
        assert user.main.shown_call.arguments == {"text": "second"}


async def test_a_stored_placeholder_never_stands_in_for_a_secret(lab):
    async with screen(lab) as user:
        gone = Call("lab", "echo", {"text": "[secret:GONE]"})
        user.main.dock.post_message(RunAgain(gone))
        await user.is_told("Fill in again: text")
        await user.sees("lab › echo")
        assert "GONE" not in user.text
        assert not calls_made(user)


async def test_progress_shows_and_escape_cancels(lively):
    async with screen(lively) as user:
        await user.open("hang")
        await user.press("ctrl+j")
        await user.sees("warming up", " Cancel ")
        await user.press("ctrl+j")
        await user.is_told("still running")
        await user.press("escape")
        await user.sees("interrupted")
        await user.sees_no(" Cancel ")
        assert calls_made(user) == [("hang", "interrupted")]


async def test_a_crash_offers_to_start_the_server_again(lively):
    async with screen(lively) as user:
        await user.open("crash")
        await user.press("ctrl+j")
        await user.sees("✕ my lab failed", "out of [/done]")
        await user.click("Start server")
        await user.sees("● my lab open")


@needs_namespaces
async def test_rehearsing_shows_the_request_and_sends_nothing():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/find"
        async with screen(make_config(python_server("lab", "lively.py", url)), (120, 45)) as user:
            await user.open("lookup")
            await user.press(*"AGR3", "ctrl+r")
            await user.sees("/find?q=AGR3", "leaves to 127.0.0.1 (seen)")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


async def test_resources_templates_and_prompts(lab):
    async with screen(lab, (120, 32)) as user:
        await user.press("right", "down", "enter")
        await user.sees("The URI: ? may-leave")
        await user.press("ctrl+j")
        await user.sees("The text of note://first")
        await user.press("escape", "down", "enter", *"a/b c", "enter")
        await user.sees("The text of note://a%2Fb%20c")
        await user.press("escape", "right", "down", "enter", *"Ada", "enter")
        await user.sees("Greet Ada.")


async def test_a_template_starts_from_its_last_read_and_is_edited_from_the_history(lab):
    async with screen(lab, (120, 32)) as user:
        await user.press("right", "down", "down", "enter", *"a/b c", "enter")
        await user.sees("✓ done", "^j Read")
    async with screen(lab, (120, 32)) as user:
        await user.press("right", "down", "down", "enter")
        await user.sees("a/b c")
        await user.press("escape", "up", "up", "f7")
        await user.sees("1 call")
        await user.sees_no("a/b c")
        await user.press("e")
        await user.sees("a/b c")


@pytest.mark.parametrize(
    ("template", "uri", "values"),
    [
        ("db://{table}/{id}.json", "db://a%20b/7.json", {"table": "a b", "id": "7"}),
        ("file:///{+path}", "file:///a/b%20c", {"path": "a/b c"}),
        ("notes://{name}{?lang,n}", "notes://x?n=2", {"name": "x", "n": "2"}),
        ("db://{table}/{id}", "db://a/b/c", None),
        ("db://{table}", "other://a", None),
    ],
)
def test_values_are_read_back_only_if_they_give_the_same_uri(template, uri, values):
    assert values_in(template, uri) == values


async def test_a_short_form_leaves_its_room_to_the_result_and_does_not_jump(lab):
    async with screen(lab, (120, 45)) as user:
        await user.open("add")
        await user.press("1", "tab", "2", "ctrl+j")
        await user.sees("✓ done")
        await user.until(lambda: user.main.dock.size.height > 30)
        await user.laid_out()
        height = user.main.detail.size.height
        await user.press("escape")
        await user.open("fail")
        await user.sees("No arguments")
        await user.laid_out()
        assert user.main.detail.size.height == height


async def test_a_subscription_marks_a_changed_resource(lively):
    async with screen(lively, (120, 32)) as user:
        await user.press("right", "down", "ctrl+b")
        await user.sees("subscribed", "Unsubscribe")
        await user.workspace.calls.run(Call("my lab", "touch"), user.main.caller)
        await user.sees("changed")
        await user.press("ctrl+j")
        await user.sees("Nothing new.", "subscribed")
        await user.press("ctrl+b")
        await user.sees_no("subscribed")
        await user.press("ctrl+b")
        await user.sees("subscribed")
        await user.workspace.calls.run(Call("my lab", "crash"), user.main.caller)
        await user.sees("failed")
        assert "subscribed" not in user.text


async def test_a_prompt_offers_the_servers_completions(lively):
    async with screen(lively) as user:
        await user.press("left", "down", "enter", *"BR")
        await user.sees("BRCA2")


async def test_completions_that_are_asked_for_early_are_listed_when_they_come(lively):
    async with screen(lively) as user:
        await user.press("left", "down", "enter", *"BR")
        await user.press("ctrl+space")
        await user.sees("○ BRCA2")


async def test_copy_as_a_command(lively):
    async with screen(lively) as user:
        await user.open("3d.view")
        await user.press(*"a b", "alt+y")
        await user.until(lambda: user.app.clipboard)
        assert user.app.clipboard == "porthole call 'my lab' 3d.view 'text=a b'"


async def test_panels_can_open_repeat_and_feed_a_form(lab):
    async with screen(lab) as user:
        dock, call = user.main.dock, Call("lab", "add", {"a": 700, "b": 77})
        dock.post_message(OpenInForm(call))
        await user.sees("lab › add", "700")
        dock.post_message(RunAgain(call))
        await user.sees("777")
        dock.post_message(ValuePicked("AGR3"))
        await user.is_told("Choose a tool")
        await user.open("echo")
        await user.press("ctrl+j")
        await user.until(lambda: user.main.shown_call.name == "echo")
        assert user.main.shown_call.arguments == {"text": "AGR3"}


async def test_a_tool_with_an_app_says_so_and_its_source_can_be_read():
    async with screen(make_config(python_server("lab", "samples.py"))) as user:
        catalog = user.workspace.servers.state("lab").catalog
        catalog.tools[0]["_meta"] = {"ui": {"resourceUri": "ui://lab/page"}}
        await user.open("give")
        await user.sees("has an app")
        await user.press("alt+u")
        await user.sees("Inside ui://lab/page", "text/html;profile=mcp-app")
