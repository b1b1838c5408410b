"""The History and Ledger tabs, on real calls."""

import csv
import threading
from pathlib import Path

from porthole.agent.conversation import Conversation
from porthole.calls.caller import Caller
from porthole.models.calls import Call, CallState
from porthole.models.ledger import LedgerEntry
from tests.support.messages_api import MessagesApi, Reply
from tests.support.screens import screen
from tests.support.workspaces import make_config, python_server
from tests.viewer.harness import HOSTILE, SPELLED, call, has_controls


def instant():
    return make_config(python_server("lab", "instant.py"))


async def test_history_follows_calls_and_shows_repeats_edits_and_copies_them():
    async with screen(instant()) as user:
        await user.press("f7")
        await user.sees("No calls yet")
        for words in ("first words", "second words"):
            await user.workspace.calls.run(Call("lab", "echo", {"text": words}), user.main.caller)
        await user.sees("2 calls │")
        await user.press("/", *"first", "enter")
        await user.sees("1 call │")
        await user.press("y")
        await user.until(lambda: user.app.clipboard == "porthole call lab echo 'text=first words'")
        await user.press("enter")
        await user.sees("✓ done", "first words")
        await user.press("f7", "r")
        await user.until(lambda: len(user.workspace.store.history.search("first")) == 2)
        await user.press("f7", "e")
        await user.sees("Say the text back.")
        assert (await user.main.detail.form()).values() == {"text": "first words"}


async def test_a_slow_filter_does_not_pass_the_old_rows_off_as_its_answer(monkeypatch):
    async with screen(instant()) as user:
        await call(user, "echo", text="words")
        await user.press("f7")
        await user.sees("1 call │")
        go_on = threading.Event()
        monkeypatch.setattr(user.workspace.store.history.index, "catch_up", lambda: go_on.wait(60))
        await user.press("/", "z")
        await user.sees("Searching…")
        assert "1 call │" not in user.text
        go_on.set()
        await user.sees("Nothing matches")
        assert "Searching…" not in user.text


async def test_a_slow_search_of_the_calls_does_not_fill_the_saved_list(monkeypatch):
    async with screen(instant()) as user:
        await call(user, "echo", text="words")
        await user.press("f7")
        await user.sees("1 call │")
        panel, records = user.main.dock.panels["History"], user.workspace.records
        row, searched, listed, asked = panel.row, *(threading.Event() for _ in range(3))
        monkeypatch.setattr(records, "calls", lambda *_: searched.wait(60) and [row])
        monkeypatch.setattr(records, "saved", lambda: asked.set() or (listed.wait(60) and {}))
        await user.press("/", "w", "enter")
        await user.sees("Searching…")
        await user.press("t")
        try:
            # A thread may still be describing the row of the list that was left.
            assert "words" in panel.describe(row).plain
            searched.set()
            await user.until(asked.is_set)
            assert not panel.row_list.rows
        finally:
            searched.set()
            listed.set()


async def test_an_entrys_details_follow_the_search_while_the_cursor_stays_on_it():
    async with screen(instant(), (120, 44)) as user:
        entry = LedgerEntry("model", "Claude", "step 1", "[masked:id:1] [masked:id:2]", "left", "")
        entry.people_in = lambda _: [["PT-40107", "Okafor"], ["PT-40114", "Lindqvist"]]
        user.workspace.store.ledger.add(entry)
        await user.press("f8", "f6", "/", *"Claude")
        await user.sees("1 entry", "[masked:id:2]")
        await user.press(*" PT-40107")
        await user.sees("Went masked, not as written: PT-40107, Okafor")
        await user.press("backspace", "backspace", *"14")
        await user.sees("Went masked, not as written: PT-40114, Lindqvist")


async def test_two_results_are_compared_oldest_first():
    async with screen(instant()) as user:
        await call(user, "add", a=1, b=2)
        await call(user, "add", a=1, b=5)
        await user.press("f7")
        await user.sees("2 calls │")
        await user.press("m", "down", "m")
        await user.sees("b: 2 → 5", "structuredContent.sum: 3 → 6")
        assert user.text.count("3 → 6") == 1


async def test_a_call_is_saved_run_by_its_name_and_not_replaced_by_accident():
    async with screen(instant()) as user:
        history = user.workspace.store.history
        history.name_call("daily", Call("lab", "fail"))
        await call(user, "echo", text="again")
        await user.press("f7")
        await user.sees("1 call │")
        await user.press("s", *"daily", "enter")
        await user.sees("is taken")
        assert history.named()["daily"].name == "fail"
        await user.press("enter")
        await user.is_told("Saved")
        await user.click("Saved")
        await user.sees("daily")
        await user.press("r")
        await user.until(lambda: len(history.search("again")) == 2)
        await user.press("f7", "x")
        await user.click("Remove")
        await user.sees("No saved calls")


async def test_forgetting_asks_first_and_takes_the_result_off_the_screen():
    async with screen(instant()) as user:
        await call(user, "echo", text="private words")
        await user.press("f7")
        await user.sees("1 call │")
        await user.press("x", "enter")
        assert user.workspace.store.history.search()
        await user.press("x")
        await user.click("Forget")
        await user.sees("No calls yet")
        await user.press("f8")
        await user.sees("(forgotten)")
        await user.press("ctrl+g")
        await user.sees("Choose a tool")
        assert "private words" not in user.text and not user.workspace.store.history.search()
        assert not any("private words" in m.text for m in user.workspace.connections["lab"].wire)


async def test_history_is_read_page_by_page_to_its_end():
    async with screen(instant()) as user:
        store = user.workspace.store
        with store.database.writing():
            for number in range(450):
                store.history.save(
                    Call("lab", f"tool_{number}_", state=CallState.DONE), private=False
                )
        await user.press("f7")
        for count in ("200+ calls", "400+ calls", "450 calls"):
            await user.sees(count)
            await user.press("end")
        await user.sees("tool_0_")


async def test_the_ledger_is_live_and_exports_every_matching_entry_safely():
    async with screen(instant(), (120, 32)) as user:
        await user.press("f8")
        await user.sees("lab started")
        await user.workspace.calls.run(Call("lab", "echo", {"text": "AGR3"}), user.main.caller)
        await user.sees("? may-leave", "lab (open)", "lab › echo", "you, by hand")
        await user.press("home", "enter")
        await user.sees('"text": "AGR3"')
        await user.press("escape")
        with user.workspace.store.database.writing():
            for _ in range(250):
                user.workspace.store.ledger.add(
                    LedgerEntry("request", "=evil.org", "x", "", "stopped", "hosts")
                )
        await user.press("/", *"evil", "enter")
        await user.sees("⊘ stopped")
        await user.press("b")
        await user.sees('Where "evil" went', "=evil.org", "250 stopped")
        await user.press("escape", "s")
        await user.press("enter")
        await user.is_told("Saved")
    rows = list(csv.DictReader(Path("ledger.csv").read_text().splitlines()))
    assert [row["destination"] for row in rows] == ["'=evil.org"] * 250


async def test_a_model_request_opens_as_the_bytes_that_the_api_got():
    with MessagesApi(Reply("Hello.")) as api:
        async with screen(make_config(**api.settings)) as user:
            await Conversation.new(user.workspace, Caller()).ask("Which factor?")
            await user.press("f8")
            await user.sees("request to")
            await user.press("f3")
            await user.sees("Sent to")
            await user.press("y")
            await user.until(lambda: user.app.clipboard == api.requests[0].text)
            assert "Which factor?" in user.app.clipboard


async def test_hostile_text_stays_text_in_rows_and_details():
    async with screen(instant(), (240, 50)) as user:
        await call(user, HOSTILE, **{HOSTILE: HOSTILE})
        await user.workspace.recorder.add(LedgerEntry("request", *[HOSTILE] * 3, "left", HOSTILE))
        for key in ("f7", "f8"):
            await user.press(key)
            await user.until(lambda: user.text.count(SPELLED) >= 3)
            assert not has_controls(user.text)
