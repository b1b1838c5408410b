"""Standard streams that are closed, full, stuck or non-blocking, and what authors see on them."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import apsw
import psutil
import pytest

from porthole.config.files import state_folder
from porthole.store.store import FILE_NAME
from tests.support.commands import PORTHOLE, porthole, server_entry, write_config
from tests.support.terminal_screen import Terminal

FX = server_entry("fx", "instant.py")
ODD = server_entry("odd", "unruly.py", more='env.API_KEY = "abcd1234efgh5678ijkl"')
BIG = [PORTHOLE, "call", "fx", "big", "size=3000000"]


def shell(line):
    script = f"set -o pipefail; {line}".replace("porthole", PORTHOLE, 1)
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=60)
    assert "Traceback" not in done.stderr
    return done


def test_lost_output_is_never_a_success_and_lost_notes_never_stop_a_call(configure):
    configure(FX)
    done = shell("porthole call fx big size=1000000 | head -c 9")
    assert (done.stdout, done.returncode) == ("000000000", 141)
    assert "pipe" not in done.stderr.lower()
    done = shell("porthole call fx echo text=hi 2>&-")
    assert (done.stdout, done.returncode) == ("hi\n", 0)
    assert shell("porthole call fx fail >&-").returncode == 1
    assert shell("porthole call --batch <&-").returncode == 0
    assert "Cannot read the input" in shell("porthole call --batch 0>/dev/null").stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk(configure):
    configure(FX)
    done = shell("porthole call fx echo text=hi >/dev/full")
    assert done.returncode == 2
    assert "Cannot write the output: No space left" in done.stderr
    done = shell("porthole call fx echo text=hi 2>/dev/full")
    assert (done.stdout, done.returncode) == ("hi\n", 0)


def test_a_non_blocking_pipe_gets_the_whole_result():
    write_config(FX)
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with subprocess.Popen(BIG, stdout=writing) as client, os.fdopen(reading, "rb") as output:
        os.close(writing)
        assert len(output.read().strip()) >= 2_999_999
        assert client.wait() == 0


@pytest.mark.slow
def test_a_signal_ends_a_command_whose_output_nobody_reads(configure):
    configure(FX)
    with subprocess.Popen(BIG, stdout=subprocess.PIPE) as client:
        client.stdout.read(1)
        client.send_signal(signal.SIGTERM)
        assert client.wait(30) != 0


def test_a_deleted_working_folder_and_an_unusable_home_are_named(home):
    done = shell("mkdir gone; cd gone; rmdir ../gone; porthole list")
    assert "working folder has been deleted" in done.stderr
    (home / "file").touch()
    done = porthole("list", env={"PORTHOLE_HOME": str(home / "file")})
    assert done.returncode == 2
    assert "Cannot make the state folder" in done.stderr


def test_logs_and_wire_go_to_standard_error_without_secrets(configure):
    configure(ODD)
    code = "code=print('key', os.environ['API_KEY'], chr(27), file=sys.stderr); result = 7"
    done = porthole("call", "odd", "run", code, "--logs", "--wire", "--json")
    assert json.loads(done.stdout)["structuredContent"] == {"value": 7}
    assert "odd stderr │ key [secret:API_KEY] \\x1b" in done.stderr
    assert [line[4] for line in done.stderr.splitlines() if line.startswith("odd ")].count("←")
    assert '"method": "tools/call"' in done.stderr
    assert "stderr │" not in porthole("call", "odd", "run", code).stderr


def test_large_progress_figures_stay_exact():
    write_config(ODD)
    code = "code=notify('progress', progressToken=token, progress=1234567, total=7e6); result = 1"
    assert "Progress: 1,234,567/7,000,000" in porthole("call", "odd", "run", code).stderr


def test_a_terminal_counts_the_seconds_of_a_silent_call():
    write_config(ODD)
    code = "code=import time; time.sleep(60)"
    with Terminal([PORTHOLE, "call", "odd", "run", code]) as terminal:
        terminal.sees("Waiting for odd › run: ")


def test_any_command_that_waits_says_so_but_not_while_it_asks():
    write_config(FX)
    porthole("call", "fx", "echo", "text=hello")
    rival = apsw.Connection(str(state_folder() / FILE_NAME))
    with Terminal([PORTHOLE, "forget", "--all"]) as terminal:
        terminal.sees("Erase it for good?")
        later = time.monotonic() + 1.5
        terminal.until(lambda: time.monotonic() > later)
        assert b"Working" not in terminal.output
        rival.execute("BEGIN IMMEDIATE")
        terminal.send("y\n")
        terminal.sees("Waiting for the store.")
        terminal.sees("Working: ")
        rival.close()
        terminal.sees("Erased 1 call")
        assert "Working" not in terminal.text


def test_a_name_cannot_pose_as_a_line_of_our_own():
    tools = [{"name": "a\n● bank  ready  sealed", "inputSchema": {"type": "object"}}]
    answers = json.dumps({"tools/list": {"tools": tools}})
    write_config(server_entry("odd", "unruly.py", "--answers", answers))
    for command in ("list", "list odd", "check odd"):
        printed = porthole(*command.split()).stdout
        assert "● bank" in printed
        assert "\n● bank" not in printed


def test_a_suspended_batch_holds_up_no_other_command():
    write_config(FX)
    Path("calls").write_text('{"tool": "big", "arguments": {"size": 500000}}\n' * 1000)
    command = [PORTHOLE, "call", "fx", "--batch", "-q"]
    with Path("calls").open() as calls, Path("out").open("w") as out:
        batch = psutil.Popen(command, stdin=calls, stdout=out)
    try:
        for _ in range(3):
            size = Path("out").stat().st_size
            while Path("out").stat().st_size == size:
                time.sleep(0.003)
            batch.send_signal(signal.SIGTSTP)
            assert os.WIFSTOPPED(os.waitpid(batch.pid, os.WUNTRACED)[1])
            done = porthole("call", "fx", "echo", "text=hi", "-q")
            assert (done.stdout, done.stderr) == ("hi\n", "")
            batch.resume()
    finally:
        batch.kill()
        batch.wait()
