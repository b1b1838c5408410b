"""Questions and answers: the disclosure, streaming, stopping, and the ways on."""

import threading

from textual.events import Paste

from tests.support.messages_api import Failure, MessagesApi, Reply, think, use


async def test_the_disclosure_comes_first_and_a_follow_up_keeps_the_history(lab, api):
    api.script(Reply(use("patients")), "The weight is 0.87, in 512 patients.", "Nothing more.")
    async with lab.open(size=(80, 24)) as user:
        await user.sees("may-leave: 127.0.0.1", "1 rule applies", "9 tools")
        assert api.requests == []
        await user.press("enter", *"Top", "alt+enter", *"gene?", "enter")
        await user.sees("is 0.87, in 512† patients", "† in no result", "tokens in")
        await user.sees("■ stayed · result ? went to")
        await user.idle()
        await user.converse("More?")
        await user.sees("Nothing more.", "In all:")
        assert api.requests[0].body["messages"][0]["content"][0]["text"] == "Top\ngene?"
        assert len(api.requests[-1].body["messages"]) == 5


async def test_a_held_value_is_shown_as_unseen_and_a_number_leads_to_its_field(lab, api):
    lab.store("rows", {"content": [], "structuredContent": {"name": "*Zeb* | Quartermaine"}})
    lab.store("fit", {"content": [], "structuredContent": {"scores": {"accuracy": 0.8734}}})
    calls = Reply(use("held__stored", name="rows"), use("lab__stored", name="fit"))
    onward = Reply(use("held__lookup", id="[result:1/name]"))
    api.script(calls, onward, "The accuracy is [result:2/scores/accuracy] for **[result:1/name]**.")
    async with lab.open(lab.server(), lab.server("held", to_model="never")) as user:
        await user.converse("Who?")
        await user.sees("0.873 for *Zeb* | Quartermaine‡.", "not seen", "as [result:1]")
        await user.click("id=[result:1/name]")
        await user.sees("Quartermaine‡ not seen")
        await user.click("0.873")
        await user.sees(
            "Sources", "/scores/accuracy = 0.8734  lab › stored", "/name  held › stored"
        )
        await user.press("enter")
        await user.sees("done lab › stored", "0.8734")
        assert "Quartermaine" not in api.requests[-1].text


async def test_nothing_is_sent_under_a_banner_that_names_another_destination(lab, api):
    async with lab.open() as user:
        with MessagesApi("Here.") as other:
            await user.sees(f"may-leave: {api.url.removeprefix('http://')}")
            user.panel.box.insert("Go")
            # With no pause between these two, the banner cannot be drawn anew.
            user.workspace.config.base_url = other.url
            user.panel.ask()
            await user.sees(
                "The model is now at", f"may-leave: {other.url.removeprefix('http://')}"
            )
            assert api.requests == other.requests == []
            await user.press("ctrl+j")
            await user.sees("Here.")


async def test_without_a_key_it_says_how_to_add_one_and_keeps_the_question(lab, api):
    async with lab.open(size=(80, 24), api_key="") as user:
        await user.sees("There is no model yet", "ANTHROPIC_API_KEY")
        await user.converse("Anyone there?")
        await user.sees("✗ Claude needs an API key", "Anyone there?")
        assert (user.panel.box.text, api.requests) == ("Anyone there?", [])


async def test_thinking_and_text_show_while_they_stream(lab, api):
    pondering, writing = threading.Event(), threading.Event()
    thought = "First line.\nSecond line. And the end"
    api.script(Reply(think(thought), use("patients"), hold=pondering))
    api.script(Reply("**Half** of it, and the rest", hold=writing))
    async with lab.open(agent={"thinking": True}) as user:
        await user.ask("Well?")
        await user.sees("Thinking", "Second line.")
        pondering.set()
        await user.sees("Half of it", "Writing", "Thinking  First line. Second")
        await user.ask("Too early")
        await user.is_told("not over")
        writing.set()
        await user.sees("and the rest", "Too early")
        await user.click("Thinking")
        await user.sees("▾ Thinking")


async def test_the_stop_key_ends_a_stream_and_a_call_and_the_turn_can_go_on(lab, api):
    hold = threading.Event()
    api.script(Reply("A start, with more to come", hold=hold), Reply(use("hang")), "Back again.")
    async with lab.open() as user:
        await user.ask("Begin")
        await user.sees("A start")
        await user.press("escape")
        await user.sees("You stopped the turn.", "This reply broke off")
        hold.set()
        await user.click("Go on f5")
        await user.until(lambda: lab.runs)
        await user.click("Stop esc")
        await user.sees("interrupted", "it may have run", "Go on f5")
        await user.press("f5")
        await user.sees("Back again.")
        assert len(lab.runs) == 1


async def test_a_step_limit_and_an_error_each_offer_a_way_on(lab, api):
    api.script(Reply(use("patients")), Failure(401, "authentication_error"), "Here it is.")
    async with lab.open(agent={"max_steps": 1}) as user:
        await user.converse("Go")
        await user.sees("no answer after 1 step")
        await user.click("Go on f5")
        await user.click("Try again f5")
        await user.sees("Here it is.")
        await user.sees_no("f5")


async def test_a_dropped_stream_is_marked_and_tried_again(lab, api):
    api.script(Reply("It is 42 and then some more", cut="drop"), "The whole answer.")
    async with lab.open() as user:
        await user.converse("Go")
        await user.sees("It is 42", "numbers are unchecked", "Trying again", "The whole answer.")


async def test_a_full_context_window_offers_a_cut_or_a_new_conversation(lab, api):
    lab.store("long", {"content": [{"type": "text", "text": "word " * 8000}]})
    api.window = 25_000
    api.script(Reply(use("stored", name="long")), "It fits now.")
    async with lab.open() as user:
        await user.converse("Go")
        await user.sees("no longer fits", "New ^n")
        await user.click("Cut old results f5")
        await user.sees("To make room", "It fits now.")


async def test_a_paste_keeps_its_lines_and_cannot_act(lab, api):
    api.script("Noted.")
    async with lab.open() as user:
        user.app.post_message(Paste("one\r\ntwo\x1b[2J"))
        await user.sees("two\\x1b[2J")
        assert api.requests == []
        await user.press("enter")
        await user.sees("❯ one", "Noted.")


async def test_a_prompt_as_the_first_message_waits_beside_the_disclosure(lab, api):
    api.script("Reviewed.", "Reviewed again.")
    async with lab.open(size=(80, 24), tab=False) as user:
        await user.command("open review")
        await user.sees("lab › review")
        await user.press(*"relapse", "ctrl+t")
        await user.sees("may-leave: 127.0.0.1", "Review TCGA-CD-5678", "Send to Claude f5")
        assert api.requests == []
        await user.press("f5")
        await user.sees("Reviewed.")
        await user.idle()
        assert "TCGA" not in api.requests[0].text and "relapse" in api.requests[0].text
        await user.press("ctrl+t")
        await user.sees("Run a prompt, or attach")
        await user.press("enter")
        await user.is_told("Fill it in")
        await user.sees("focus")
        await user.press(*"grade", "ctrl+t")
        await user.sees("Reviewed again.")


async def test_an_attached_resource_goes_with_the_next_message(lab, api):
    api.script("There are 664 patients.")
    async with lab.open() as user:
        await user.click("Attach")
        await user.click("lab://cohort", times=2)
        await user.sees("664 patients: TCGA-AB-1234")
        await user.idle()
        assert api.requests == []
        await user.converse("How many?")
        await user.sees("There are 664 patients.")
        assert "664 patients" in api.requests[0].text


async def test_it_follows_the_end_until_the_user_scrolls_away(lab, api):
    hold = threading.Event()
    text = "".join(f"Paragraph p{number}.\n\n" for number in range(80))
    api.script(Reply(text + "The very end.", piece=len(text), hold=hold))
    async with lab.open(size=(80, 24)) as user:
        await user.ask("Go")
        await user.sees("p79.")
        await user.press("pageup")
        await user.sees("↓ Latest")
        before = [line[:76] for line in user.lines[2:18]]
        hold.set()
        await user.idle()
        assert [line[:76] for line in user.lines[2:18]] == before
        await user.click("↓ Latest")
        await user.sees("The very end.")
        await user.pilot.click(offset=(77, 2))
        await user.sees("may-leave: 127.0.0.1")
        await user.press(*["down"] * 90)
        await user.sees("The very end.")
        assert user.panel.box.has_focus


async def test_a_huge_answer_is_laid_out_only_where_it_is_in_view(lab, api):
    api.script(Reply("- an **item** of a list\n" * 20_000 + "\nThe end.", piece=50_000))
    async with lab.open() as user:
        await user.converse("Go")
        await user.sees("The end.")
        blocks = user.panel.shown.blocks
        assert sum(hasattr(block, "_lines") for block in blocks) < 30 < 150 < len(blocks)
