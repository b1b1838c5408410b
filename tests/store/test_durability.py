"""Nothing that was shown as done is lost, to rivals or to a kill."""

import json
import random
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

from porthole.secrets import Secrets
from porthole.store import database
from porthole.store.store import FILE_NAME, Store
from tests.support.commands import PORTHOLE, server_entry, write_config


def assert_all_stored(path, ids):
    with closing(Store(path, Secrets())) as store:
        store.database.verify()
        assert all(store.history.get(id).result for id in ids)
        assert set(ids) <= {entry.call for entry in store.ledger.entries(limit=-1)}


@pytest.mark.parametrize(("on_a_network", "count"), [(False, 50), (True, 6)])
def test_eight_processes_that_write_at_once_keep_every_entry(home, on_a_network, count):
    if on_a_network:
        shared = patch.object(database, "is_shared", return_value=True)
        with shared, closing(Store(home / "new.db", Secrets())) as store:
            store.check()
    command = [sys.executable, Path(__file__).with_name("writer.py"), home / "new.db", str(count)]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(8)]
    ids = [id for writer in writers for id in writer.communicate()[0].split()]
    assert len(ids) == 8 * count
    assert_all_stored(home / "new.db", ids)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("kills", [6, pytest.param(100, marks=pytest.mark.slow)])
def test_a_kill_at_any_moment_loses_nothing_that_was_shown(home, kills):
    write_config(server_entry("fx", "instant.py"))
    (home / "calls.jsonl").write_text('{"arguments": {"size": 20000}}\n' * 5000)
    chance, shown = random.Random(7), []
    for number in range(kills):
        with (home / "calls.jsonl").open() as calls, (home / "shown").open("w") as output:
            command = [PORTHOLE, "call", "fx", "big", "--batch"]
            process = subprocess.Popen(
                command, stdin=calls, stdout=output, stderr=subprocess.DEVNULL
            )
        # Every third kill comes during start-up, and the others among the calls.
        while number % 3 and not (home / "shown").stat().st_size and process.poll() is None:
            time.sleep(0.01)
        time.sleep(chance.uniform(0, 0.2))
        process.kill()
        process.wait()
        lines = (home / "shown").read_text().split("\n")[:-1]
        shown += [json.loads(line)["id"] for line in lines]
    assert len(shown) >= kills // 2
    assert_all_stored(home / "state" / FILE_NAME, shown)
