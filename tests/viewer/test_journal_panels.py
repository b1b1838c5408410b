"""The Wire and Logs tabs, on real server processes."""

import json
from pathlib import Path

from porthole.models.calls import Call
from porthole.models.servers import WireMessage
from porthole.ui.panels.wire import paired
from tests.support.screens import screen
from tests.support.workspaces import make_config, python_server
from tests.viewer.harness import HOSTILE, has_controls, samples, text


def two_servers():
    return make_config(python_server("lab", "samples.py"), python_server("my [b]", "samples.py"))


async def run(user, name, server="lab", **arguments):
    """Without leaving the tab."""
    await user.workspace.calls.run(Call(server, name, arguments), user.main.caller)


def row_with(user, words):
    return next((line for line in user.lines if words in line), "")


def test_a_reply_goes_to_the_latest_request_from_the_other_side():
    def message(outgoing, kind, server="a"):
        return WireMessage(0, server, outgoing, kind, "m", 1, "{}", 2)

    lost, ours, theirs = (
        message(True, "request"),
        message(True, "request"),
        message(False, "request"),
    )
    log = [lost, ours, theirs, message(False, "result", "b"), message(False, "error")]
    assert [exchange.status for exchange in paired(log)] == ["no reply", "error", "no reply", "ok"]


async def test_wire_pairs_times_filters_and_outlives_a_crash():
    async with screen(two_servers(), (120, 32)) as user:
        await user.press("f9")
        await run(user, "give", result=text("needle", isError=True))
        await run(user, "crash")
        await user.until(lambda: "no reply" in row_with(user, "tools/call crash"))
        assert "tool error" in (row := row_with(user, "tools/call give")) and " ms" in row
        await user.workspace.connections["lab"].restart()
        await run(user, "log", lines=0)
        await user.until(lambda: " ok " in row_with(user, "tools/call log"))
        await user.press("/", *"needle", "enter")
        await user.sees("1 row ", "tools/call give")
        await user.press("enter", "end")
        await user.sees('"isError": true')
        await user.press("escape", "s")
        await user.press("enter")
        await user.is_told("Saved")
        await user.press("escape", "left")
        await user.sees("tools/list")
        await user.sees_no("tools/call")
    saved = [json.loads(line) for line in Path("wire.jsonl").read_text().splitlines()]
    assert [message["kind"] for message in saved] == ["request", "result"]


async def test_logs_keep_up_with_a_flood_and_hold_still_for_a_reader():
    async with screen(two_servers()) as user:
        await user.press("ctrl+l")
        await run(user, "log", lines=100, label="early")
        await user.sees("early 99")
        await user.press("up", "up")
        await run(user, "log", lines=100_000)
        await user.sees(" new ", "early 97")
        await user.press("end")
        await user.sees("line 99999")
        await run(user, "log", "my [b]", lines=1, label=HOSTILE)
        await user.sees("[/done] [b \\x1b[2J")
        assert not has_controls(user.text)
        await user.press("left")
        await user.sees_no("line 99999")


async def test_the_level_reaches_the_server_and_a_crash_leaves_its_last_words():
    async with screen(samples()) as user:
        await user.press("ctrl+l", "V")
        await user.sees("level debug", "error: the level is debug")
        await run(user, "crash")
        await user.press("/", *"cheese")
        await user.sees("out of cheese")
        await user.sees_no("the level is")
        await user.type("s")
        await user.sees("Nothing matches")
