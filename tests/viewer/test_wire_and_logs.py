"""The Wire and Logs tabs, on real server processes."""

import json
from pathlib import Path

from porthole.models.calls import Call
from porthole.models.servers import WireMessage
from porthole.ui.panels.wire import paired
from tests.connections.conftest import web as web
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
        await user.until(lambda: "ended" in row_with(user, "tools/call crash"))
        assert "tool error" in (row := row_with(user, "tools/call give")) and " ms" in row
        await user.workspace.connections["lab"].restart()
        await run(user, "log", lines=0)
        await user.until(lambda: " ok " in row_with(user, "tools/call log"))
        await user.press("/", *"needle", "enter")
        await user.sees("1 row ", "tools/call give")
        await user.press("enter")
        await user.sees("result from lab", '"isError": true')
        assert user.text.index("result from lab") < user.text.index('"isError"')
        assert "jsonrpc" not in user.main.dock.panels["Wire"].detail.text
        await user.press("f4")
        await user.sees('"jsonrpc": "2.0"')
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
        await user.sees(" new: end ", "early 97")
        await user.press("end")
        await user.sees("line 99999")
        await run(user, "log", "my [b]", lines=1, label=HOSTILE)
        await user.sees("[/done] [b \\x1b[2J")
        assert not has_controls(user.text)
        await user.press("t", "t")
        await user.sees_no("line 99999")


async def test_the_level_reaches_the_server_and_a_crash_leaves_its_last_words():
    async with screen(samples()) as user:
        await user.press("ctrl+l", "+")
        await user.sees("level debug", "error: the level is debug")
        await run(user, "crash")
        await user.until(lambda: "out of cheese" in user.main.dock.panels["Logs"].tail.text)
        await user.press("s", "enter")
        await user.is_told("Saved")
    assert "lab stderr: out of cheese" in Path("servers.log").read_text()


async def test_a_traceback_can_be_read_whole_in_the_logs_at_80x24():
    label = 'File "/a/long/path/' + "deep/" * 12 + 'server.py", line 7, in handler'
    async with screen(samples(), (80, 24)) as user:
        await user.press("ctrl+l")
        await run(user, "log", lines=2, label=label)
        await user.sees("handler 1")
        pane = "".join(line[30:].strip("│ ") for line in user.lines)
        assert pane.replace(" ", "").count(label.replace(" ", "")) == 2


async def test_wire_shows_http_status_lines_and_headers_without_secrets(web):
    server = web.entry(headers={"Authorization": "Bearer made-up-token-123"})
    async with screen(make_config(server), (120, 50)) as user:
        await user.press("f9", "/", *"bad request", "enter")
        await user.sees("POST /mcp", "1 row ")
        await user.press("enter")
        await user.sees("HTTP/1.0 400 Bad Request", "authorization: Bearer [secret]")
        assert "made-up-token" not in user.text
