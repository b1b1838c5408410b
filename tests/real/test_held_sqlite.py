"""A model that sees no result of mcp-server-sqlite looks up its three commonest diagnoses."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.support.commands import PORTHOLE, write_config
from tests.support.eutils import MockEUtils
from tests.support.messages_api import MessagesApi, Reply, use
from tests.support.terminal_screen import Terminal

COUNTS = {"Asthma": 9, "Gout": 7, "Migraine": 5, "Sarcoidosis": 1}
TOP = "SELECT diagnosis, count(*) AS n FROM [result:1/0/name] GROUP BY 1 ORDER BY 2 DESC LIMIT 3"


def test_three_look_ups_take_one_answer_and_only_their_words_leave(offline, monkeypatch):
    with closing(sqlite3.connect("clinic.db")) as database, database:
        database.execute("CREATE TABLE visits (mrn, diagnosis)")
        rows = [(f"MRN440{n}", name) for name, count in COUNTS.items() for n in range(count)]
        database.executemany("INSERT INTO visits VALUES (?, ?)", rows)
    # The stand-ins must listen in the namespace too.
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    done = subprocess.run(offline.command(sys.executable, __file__), stdout=subprocess.PIPE)
    shown, searched, sent = json.loads(done.stdout)
    assert shown.count("Send it?") == 1
    assert all(f"query = {name} guideline" in shown for name in ("Asthma", "Gout", "Migraine"))
    assert "| Gout      | 7 |" in shown
    assert sorted(searched) == ["Asthma guideline", "Gout guideline", "Migraine guideline"]
    assert "/N/diagnosis (text)" in sent
    assert [word for word in (*COUNTS, "MRN440", "visits") if word in sent] == []


def converse():
    searches = [use("search_pubmed", query=f"[result:2/{n}/diagnosis] guideline") for n in range(3)]
    steps = Reply(use("list_tables")), Reply(use("read_query", query=TOP)), Reply(*searches)
    with MessagesApi(*steps, "[result:2]") as api, MockEUtils() as ncbi:
        write_config(f"""
            [servers.db]
            command = ["mcp-server-sqlite", "--db-path", "{Path.cwd()}/clinic.db"]
            network = "sealed"
            to_model = "never"
            share_columns = true
            allow = ["list_tables", "read_query"]

            [servers.pubmed]
            command = ["{PORTHOLE}-pubmed"]
            env = {{ NCBI_EUTILS_URL = "{ncbi.url}" }}
            network = "watched"
            hosts = ["127.0.0.1"]
            inspect = true
        """)
        question = "What are the three commonest diagnoses? Look up guidelines for them."
        with Terminal([PORTHOLE, "ask", question], (120, 200), api.env) as terminal:
            terminal.sees("Send it?")
            terminal.send("y\n")
            assert terminal.exit_status() == 0
    searched = [it.params["term"] for it in ncbi.requests if "term" in it.params]
    return terminal.text, searched, api.requests[-1].text


if __name__ == "__main__":
    print(json.dumps(converse()))
