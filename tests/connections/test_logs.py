"""Logs and the wire log: stray output, floods and secrets."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.connections import logs, messages, process
from porthole.errors import PortholeError
from porthole.events import Logged, WireSeen
from tests.connections.harness import unruly, until

KEY = 'k3y-5ecret/with+odd"signs-0123456789'
PASSWORD = "hunter2-0123456789"


async def test_stray_output_goes_to_the_log(connect):
    stray = b'ready!\n\ncaf\xe9\n[1, 2]\n{"level": "info"}\n42\r\nloading...'
    odd = await connect(unruly("--before", f"write({stray!r})"))
    assert await odd.run("write(b'\\xef\\xbb\\xbf'); result = 1") == 1
    lines = ["ready!", "", "caf\ufffd", "[1, 2]", '{"level": "info"}', "42", "loading..."]
    await until(lambda: odd.logged("stdout") == lines)


async def test_a_server_that_prints_what_it_receives_is_not_answered(connect):
    odd = await connect(unruly())
    await odd.run("write(b'got ' + json.dumps(received[-1]).encode() + b'\\n'); result = 1")
    assert not [m for m in odd.wire if m.kind == "request" and not m.outgoing]


async def test_a_batch_is_taken_apart(connect):
    odd = await connect(unruly())
    note = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": {"a": 1}}}
    batch = f"[{note}, dict(jsonrpc='2.0', id=id, result={{}})]"
    assert await odd.call("run", code=f"write(json.dumps({batch}).encode() + b'\\r\\n')") == {}
    await until(lambda: odd.logged("mcp") == ['{"a": 1}'])


@given(st.lists(st.binary(max_size=20), max_size=8))
def test_lines_do_not_depend_on_how_the_bytes_arrive(chunks):
    arriving = filter(None, chunks)

    class Stream:
        async def read(self, size):
            return next(arriving, b"")

    async def read():
        return [line async for line in process.lines(Stream())]

    expected = b"".join(chunks).decode(errors="replace").split("\n")
    assert asyncio.run(read()) == (expected if expected[-1] else expected[:-1])


@given(st.text('{}[]":,0 idresultmethod\\', max_size=40))
def test_no_text_breaks_the_parser(line):
    assert list(messages.parse(line)) == [line]


@pytest.mark.parametrize("stream", [1, 2])
@pytest.mark.parametrize("flood", ["b'a line of noise\\n' * 70_000", "b'x' * 3_000_000 + b'\\n'"])
async def test_a_flood_is_bounded_and_stalls_nothing(connect, capfd, stream, flood):
    odd = await connect(unruly("--before", f"os.write({stream}, {flood} + b'the end\\n')"))
    await until(lambda: "the end" in [line.text for line in odd.log])
    assert len(odd.log) <= logs.LOG_LINES
    assert max(len(line.text) for line in odd.log) <= logs.LINE_LENGTH + 1
    assert len(odd.events(Logged)) < 2_000
    assert capfd.readouterr() == ("", "")


async def test_the_wire_log_is_paired_and_bounded(connect, monkeypatch):
    monkeypatch.setattr(logs, "WIRE_MESSAGES", 6)
    odd = await connect(unruly())
    await odd.run("ask('ping'); result = ['x' * 1000] * 500")
    rows = [(m.outgoing, m.kind, m.method) for m in odd.wire]
    assert rows[2:] == [
        (True, "request", "tools/call"),
        (False, "request", "ping"),
        (True, "result", "ping"),
        (False, "result", "tools/call"),
    ]
    last = odd.wire[-1]
    assert last.size > 500_000 > logs.WIRE_LENGTH + 1 == len(last.text)
    assert odd.events(WireSeen)[-1].message is last


async def test_no_secret_reaches_a_log_the_wire_log_or_an_error(connect):
    env = {"API_KEY": KEY, "DATABASE_URL": f"postgres://me:{PASSWORD}@db.invalid/x"}
    odd = await connect(unruly(env=env))
    leak = "said = os.environ['API_KEY'] + ' ' + os.environ['DATABASE_URL']\n"
    assert KEY in await odd.run(leak + "result = said", argument=KEY)
    errors = []
    for cut in (logs.LINE_LENGTH, logs.WIRE_LENGTH):
        padded = f"for n in range({cut} - 150, {cut}, 10): "
        await odd.run(leak + padded + "notify('message', data='.' * n + said)\nresult = 1")
    for code in (
        "print(said, flush=True); send(id=id, error={'code': 1, 'message': said, 'data': said})",
        "os.write(2, said[:20].encode()); time.sleep(0.1); print(said[20:], file=sys.stderr)\n"
        "os._exit(1)",
    ):
        with pytest.raises(PortholeError) as caught:
            await odd.run(leak + code)
        errors.append(str(caught.value))
    assert all("[secret:API_KEY]" in error for error in errors)
    shown = json.dumps([errors, [event.to_json() for event in odd.seen]])
    assert KEY[:8] not in shown
    assert PASSWORD[:8] not in shown


async def test_a_key_that_is_printed_line_by_line_is_hidden(connect):
    odd = await connect(unruly())
    lines = ["-----BEGIN " + "PRIVATE KEY-----", "QUJD" * 16, "-----END PRIVATE KEY-----", "next"]
    await odd.run(f"print(*{lines}, sep='\\n', flush=True); result = 1")
    await until(lambda: "next" in odd.logged("stdout"))
    assert "QUJD" not in str(odd.log)


async def test_traffic_can_be_forgotten(connect):
    odd = await connect(unruly())
    await odd.run("notify('message', level='info', data='private'); result = 1")
    odd.forget_traffic()
    await odd.stop()
    assert not [each for each in (*odd.log, *odd.wire) if "private" in each.text]
