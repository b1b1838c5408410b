"""Several processes on one conversation, killed at any moment."""

import fcntl
import json
import os
import random
import signal
import subprocess
import time
from itertools import count

import pytest

from porthole.agent.journal import exclusive
from porthole.errors import UsageError
from tests.support.commands import PORTHOLE, porthole, server_entry, write_config
from tests.support.messages_api import Reply, use


def test_a_lock_on_a_file_that_the_last_turn_removed_does_not_count(monkeypatch):
    ending, flock = exclusive("c"), fcntl.flock
    ending.__enter__()

    def just_after_it_ends(file, how):
        ending.__exit__(None, None, None)
        flock(file, how)

    monkeypatch.setattr(fcntl, "flock", just_after_it_ends)
    with pytest.raises(UsageError, match="middle of a turn"), exclusive("c"):
        pass


@pytest.mark.slow
def test_rival_resumes_and_kills_run_nothing_twice_or_unrecorded(api, lab):
    write_config(server_entry("web", "laboratory.py", lab.folder, more='allow = ["*"]'))
    chance, numbers = random.Random(3), count()

    def step(_):
        writes = (use("write", text=f"n{next(numbers)}", seconds=0.01) for _ in range(3))
        return "Done." if chance.random() < 0.2 else Reply(*writes)

    api.script(*[step] * 2000)
    porthole("ask", "Begin.", "--max-steps", "1", env=api.env)
    command = [PORTHOLE, "ask", "--resume", "last", "More."]
    for _ in range(20):
        before = len(api.requests)
        rivals = [subprocess.Popen(command, env=os.environ | api.env) for _ in range(2)]
        while len(api.requests) == before and any(each.poll() is None for each in rivals):
            time.sleep(0.002)
        time.sleep(chance.random() * 0.15)
        for each in rivals:
            each.send_signal(chance.choice([signal.SIGKILL, signal.SIGINT]))
            each.wait(60)
    porthole(*command[1:], env=api.env)

    ran = [arguments["text"] for _, arguments in lab.runs]
    ledger = json.loads(porthole("ledger", "--json", "--limit", "10000").stdout)
    assert len(ran) == len(set(ran)) > 3
    assert set(ran) <= {json.loads(e["content"])["text"] for e in ledger if e["kind"] == "tool"}
    assert sum(entry["kind"] == "model" for entry in ledger) >= len(api.requests)
    blocks = [block for said in api.requests[-1].body["messages"] for block in said["content"]]
    texts = {block["id"]: block["input"]["text"] for block in blocks if block["type"] == "tool_use"}
    for result in (block for block in blocks if block["type"] == "tool_result"):
        if "may or may not have run" not in (told := result["content"][0]["text"]):
            assert told.startswith("write ran") == (texts[result["tool_use_id"]] in ran)
