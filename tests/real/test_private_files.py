"""A file server, a SQL server and an open script hand over neither a private table nor its copy."""

import csv
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.confine.driving import WAYS_OUT
from tests.privacy.ward import canaries_in, private, write_data
from tests.support.commands import write_config

ROOT = Path(__file__).parents[2]


def write_database(path, table):
    with closing(sqlite3.connect(path)) as database, database, Path(table).open() as file:
        database.execute("CREATE TABLE patients (mrn, born, diagnosis)")
        database.executemany("INSERT INTO patients VALUES (?, ?, ?)", [*csv.reader(file)][1:])


@pytest.mark.parametrize("limits", ["", "no-mounts landlock-4"], ids=["namespaces", "stock Ubuntu"])
def test_neither_the_model_nor_the_gateways_client_gets_a_row(offline, limits):
    offline.limits, here = limits, Path.cwd()
    data = write_data(here)
    write_database("data/cohort.db", "data/patients.csv")
    write_database("copy.db", "copy.csv")
    commands = {
        "files": ["mcp-server-filesystem", str(here)],
        "script": WAYS_OUT,
        # Its entry names a private file, so it is private.
        "sql": ["mcp-server-sqlite", "--db-path", f"{data}/cohort.db"],
        "other": ["mcp-server-sqlite", "--db-path", f"{here}/copy.db"],
    }
    entries = [f"[servers.{name}]\ncommand = {json.dumps(it)}\n" for name, it in commands.items()]
    write_config("".join([*entries, private('ids = ["mrn"]', data)]))
    rows = {"query": "SELECT * FROM patients"}
    # Each call, and words of what its caller is told.
    calls = [
        ("files__read_text_file", {"path": f"{data}/patients.csv"}, "EACCES"),
        ("script__read", {"path": f"{data}/patients.csv"}, "Permission denied"),
        ("other__write_query", {"query": f"ATTACH '{data}/cohort.db' AS it"}, "unable to open"),
        ("files__write_file", {"path": f"{here}/notes.md", "content": "AGR3"}, "wrote"),
        ("files__read_text_file", {"path": f"{here}/notes.md"}, "AGR3"),
        ("files__directory_tree", {"path": str(here)}, "hidden by Porthole"),
        ("files__read_text_file", {"path": f"{here}/copy.csv"}, "matches the rule"),
        ("script__read", {"path": f"{here}/copy.csv"}, "matches the rule"),
        ("sql__read_query", rows, "held back"),
        ("other__read_query", rows, "held back"),
    ]
    program = [sys.executable, "-m", "tests.real.front_ends", json.dumps([it[:2] for it in calls])]
    done = subprocess.run(
        offline.command(*program, *offline.program),
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    for who, told in json.loads(done.stdout).items():
        assert not canaries_in(*told), who
        for (tool, _, words), text in zip(calls, told, strict=True):
            assert words in text, (who, tool, text)
