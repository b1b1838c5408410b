"""Calls as cards, and their approvals."""

import io
from base64 import b64encode

from PIL import Image

from porthole.ui.dialogs.approval import ApprovalScreen
from tests.support.eutils import MockEUtils
from tests.support.messages_api import Reply, use
from tests.support.workspaces import python_server


async def test_a_card_folds_when_done_and_opens_on_failure(lab, api):
    api.script(
        Reply(use("patients"), use("refuse"), use("absent", x=1), use("lookup", id=5)), "So."
    )
    async with lab.open() as user:
        await user.converse("Go")
        await user.sees("▸ ✓ lab › patients", "▾ ✗ lab › refuse", "No consent")
        await user.sees('There is no tool "absent"', "x: 1", "do not fit the schema")
        assert "top gene AGR3" not in user.text
        await user.click("lab › patients")
        await user.sees("top gene AGR3")
        await user.press("enter")
        await user.sees_no("top gene AGR3")


async def test_a_card_opens_in_the_form_with_its_real_value_and_in_the_result_tab(lab, api):
    def look_up(request):
        return Reply(use("lookup", id=request.results[0].split(";")[0].split(", ")[1]))

    api.script(Reply(use("patients")), look_up, "Done.")
    async with lab.open() as user:
        await user.converse("Go")
        await user.press("up", "up", "up", "y")
        await user.until(lambda: user.app.clipboard == "Luminal")
        await user.press("enter")
        await user.click("Form ")
        await user.until(lambda: user.main.active is user.main.detail)
        await user.press("ctrl+j")
        await user.until(lambda: len(lab.runs) == 3)
        assert lab.runs[1] == lab.runs[2] == ["lookup", {"id": "TCGA-CD-5678"}]
        await user.sees("done lab › lookup")
        await user.press("f2")
        # Up scrolls first, while the tab still has its smaller size.
        await user.laid_out()
        await user.press("up", "up", "up", "up", "ctrl+g")
        await user.sees("done lab › patients", "top gene AGR3")


async def test_a_turn_is_stopped_from_its_approval(lab, api):
    api.script(Reply(use("write"), use("write")))
    async with lab.open() as user:
        await user.ask("Go")
        await user.is_asked("Stop")
        await user.press("S")
        await user.idle()
        await user.until(lambda: user.app.screen is user.main)
        assert not lab.runs and len(api.requests) == 1


async def test_a_conversation_is_searched_and_leaves_the_screen_when_forgotten(lab, api):
    api.script(Reply(use("patients")), "That is all.")
    async with lab.open() as user:
        await user.converse("Who is there?")
        await user.press("up", "/", *"top gene")
        await user.sees("The conversation", "top gene AGR3", "1 of 1")
        await user.press("escape", "escape", "f7")
        await user.until(lambda: user.main.dock.panels["History"].row_list.rows)
        await user.press("x")
        await user.click("Forget")
        await user.sees("No calls yet")
        await user.press("f2")
        await user.sees("Ask Claude")
        await user.sees_no("Who is there?")


async def test_a_conversation_that_is_forgotten_in_mid_turn_is_stopped(lab, api):
    api.script(Reply(use("hang")))
    async with lab.open() as user:
        await user.ask("Wait for it")
        await user.until(lambda: lab.runs)
        await user.sees("❯ Wait for it")
        user.panel.forget(user.panel.conversation.id)
        await user.sees_no("Wait for it")
        assert not user.panel.busy


async def test_a_denial_reaches_claude_with_its_reason_and_claims_no_verdict(lab, api):
    api.script(Reply(use("lookup", id="x")), "Understood.")
    async with lab.open(lab.server("web", "open")) as user:
        await user.ask("Go")
        await user.is_asked("web › lookup")
        await user.press("d", *"not that", "enter")
        await user.sees("Understood.", "denied", "Not sent.", "not that")
        assert "may-leave" not in user.text.partition("❯ Go")[2]
        assert "not that" in api.requests[-1].results[0] and lab.runs == []


async def test_an_approval_for_the_conversation_does_not_outlast_it(lab, api):
    api.script(*[Reply(use("lookup", id="x"))] * 2, "Both ran.", Reply(use("lookup", id="x")))
    async with lab.open(lab.server("web", "open")) as user:
        await user.ask("Go")
        await user.is_asked()
        await user.press("ctrl+k")
        await user.sees("Both ran.", "? may-leave")
        await user.idle()
        await user.press("ctrl+n")
        await user.sees_no("Both ran.")
        await user.ask("Again")
        await user.is_asked("web › lookup")
        assert len(lab.runs) == 2


async def test_step_mode_holds_even_a_sealed_read_and_a_stop_closes_the_question(lab, api):
    api.script(Reply(use("patients")))
    async with lab.open() as user:
        await user.click("○ Step")
        await user.sees("● Step")
        await user.ask("Go")
        await user.is_asked("lab › patients")
        user.panel.action_stop()
        await user.sees("You stopped the turn.", "cancelled")
        assert not isinstance(user.app.screen, ApprovalScreen) and lab.runs == []


async def test_a_result_that_is_held_back_is_not_said_to_go(lab, api):
    api.script(Reply(use("patients")), "I have nothing.")
    async with lab.open(lab.server(to_model="never")) as user:
        await user.converse("Go")
        await user.sees("■ stayed · result held back from Claude")
        assert "AGR3" not in api.requests[-1].text


async def test_a_huge_result_shows_its_start_and_says_that_claude_got_a_part(lab, api):
    lab.store("big", {"content": [], "structuredContent": {"rows": ["some words"] * 100_000}})
    api.script(Reply(use("stored", name="big")), "A lot.")
    async with lab.open() as user:
        await user.converse("Go")
        await user.click("lab › stored")
        await user.sees("cut short", '{"rows": ["some', "… all of it")


async def test_a_card_shows_no_secret(lab, api):
    key = "sk-ant-api03-" + "Qx7" * 30
    lab.store("key", {"content": [{"type": "text", "text": f"use {key}"}], "isError": True})
    api.script(Reply(use("stored", name="key")), "Seen.")
    async with lab.open() as user:
        await user.converse("Go")
        await user.sees("use [secret:")
        assert "Qx7" not in user.text


async def test_a_card_shows_awkward_text_refused_hosts_and_progress(lab, api):
    api.script(Reply(use("3d_view", text="[/x]\x1b"), use("lookup", text="a"), use("hang")))
    with MockEUtils() as web:
        settings = {"network": "watched", "hosts": ["example.invalid"], "allow": ["*"]}
        async with lab.open(python_server("my lab", "lively.py", web.url, **settings)) as user:
            await user.ask("Go")
            await user.is_asked("wants to contact 127.0.0.1")
            await user.press("d")
            await user.sees("warming up", "25%", "⊘ refused 127.0.0.1", "text=[/x]\\x1b")
            await user.click("my lab › 3d.view")
            await user.sees("Done [/done] [b \\x0d\\x1b[2J\\u{202e}")
            assert web.requests == []


async def test_a_held_table_and_picture_are_drawn_and_a_key_releases_the_table(lab, api):
    rows = [{"ward": "*Surgery*", "mean": 131.2468}, {"ward": "Oncology", "mean": 99.5}]
    lab.store("rows", {"content": [], "structuredContent": {"rows": rows, "notes": ["Few."]}})
    lab.store("plot", {"content": [picture()]})
    calls = Reply(use("stored", name="rows"), use("stored", name="plot"))
    api.script(calls, "So:\n[result:1/rows]\n[result:2]", "Now I see.")
    async with lab.open(lab.server(to_model="ask"), size=(120, 70)) as user:
        await user.ask("Go")
        await user.is_asked("Release")
        await user.press("alt+n")
        await user.idle()
        await user.sees("ward‡", "*Surgery*  131.2", "Few.", "▌▌▌▌")
        assert "The picture of" not in user.text
        await user.click("name=rows")
        await user.sees("Oncology", "131.2468")
        assert "Surgery" not in api.requests[-1].text
        await user.press("r")
        await user.is_asked("Release")
        await user.press("ctrl+y")
        await user.sees("[result:1] goes with your next message")
        await user.idle()
        await user.press("escape")
        await user.converse("Read it.")
        assert "Surgery" in api.requests[-1].text


async def test_a_picture_in_a_code_block_hides_none_of_its_text(lab, api):
    lab.store("plot", {"content": [picture()]})
    api.script(Reply(use("stored", name="plot")), "```\nabove it\n[result:1]\nbelow it\n```")
    async with lab.open(lab.server(), size=(120, 70)) as user:
        await user.converse("Go")
        await user.until(lambda: "▌▌▌▌" in user.text.partition("below it")[2])
        assert "above it" in user.text


def picture():
    stripes = Image.frombytes("L", (2, 1), b"\0\xff").resize((8, 8), Image.Resampling.NEAREST)
    image = Image.new("L", (80 * 8, 80))
    for left in range(0, image.width, 8):
        image.paste(stripes.resize((8, 80)), (left, 0))
    image.save(buffer := io.BytesIO(), "PNG")
    return {"type": "image", "mimeType": "image/png", "data": b64encode(buffer.getvalue()).decode()}
