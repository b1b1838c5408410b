"""`add`, `remove` and `import` change only what they must."""

import json
from pathlib import Path

import pytest

from porthole.config.edits import add_server, remove_server
from porthole.config.imports import import_file
from porthole.config.layers import default_file, load
from porthole.config.trust import trust
from porthole.errors import UsageError
from tests.support.commands import write_config

COMMENTED = """\
# My servers.

[servers.first]
command = ["a"]  # the first

# About the second.
[servers.second]
command = ["b"]

# About the rule.
[[rules]]
name = "r"
pattern = 'x'
"""


def imported(name, text):
    path = Path(name).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    report = import_file(load(), path)
    assert path.read_text() == text
    return report, load().servers


def test_comments_survive_adding_and_removing():
    path = write_config(COMMENTED)
    add_server(load(), "my lab.2", {"command": ["c", 'say "hi"'], "env": {"A": "${B}"}})
    assert set(COMMENTED.splitlines()) <= set(path.read_text().splitlines())
    assert load().servers["my lab.2"].command == ["c", 'say "hi"']
    remove_server(load(), "first")
    assert "# About the second.\n[servers.second]" in path.read_text()
    for name in ("second", "my lab.2"):
        remove_server(load(), name)
    assert "# My servers." in path.read_text()
    assert "# About the rule.\n[[rules]]" in path.read_text()
    assert (load().servers, len(load().rules)) == ({}, 2)


@pytest.mark.parametrize(
    "text",
    [
        'servers = { a = { command = "x" } }\n',
        'servers.a.command = "x"\n[agent]\nmax_steps = 3\n',
        '[servers]\na = { command = "x" }\n',
        '[Servers.a]\r\ncommand = "x"\r\n[Servers.a.env]\r\nK = "v"\r\n# end\r\n',
        '[servers.a]\ncommand = "x"\n[agent]\nmax_steps = 3\n[servers.a.env]\nK = "v"',
    ],
)
def test_every_way_of_writing_servers_can_be_edited(text):
    write_config(text)
    agent = load().agent
    add_server(load(), "b", {"url": "http://127.0.0.1:1", "headers": {"A": "b"}})
    assert {name: s.problem for name, s in load().servers.items()} == {"a": "", "b": ""}
    remove_server(load(), "a")
    assert (list(load().servers), load().agent) == (["b"], agent)


def test_the_packed_default_is_edited_as_a_private_copy(home):
    before = default_file().read_text()
    assert remove_server(load(), "biomcp") == home / "config.toml"
    assert list(load().servers) == ["mofa", "pubmed"]
    assert len(load().rules) == 1
    assert default_file().read_text() == before
    assert (home / "config.toml").stat().st_mode & 0o077 == 0


def test_an_edit_keeps_trust_but_never_gives_it():
    Path("config.toml").write_text(COMMENTED)
    add_server(load(), "mine", {"command": ["c"]})
    assert load().untrusted
    trust(load().untrusted)
    for name in ("mine", "first", "second"):
        remove_server(load(), name)
    assert (load().path.parent, load().untrusted) == (Path.cwd(), [])


def test_a_refused_edit_changes_nothing():
    path = write_config(COMMENTED)
    for name, entry in (("first", {"command": ["c"]}), ("new", {"url": "nowhere"})):
        with pytest.raises(UsageError, match=name):
            add_server(load(), name, entry)
    assert path.read_text() == COMMENTED


def test_vs_code_with_comments_and_its_own_variables():
    report, servers = imported(
        ".vscode/mcp.json",
        """{ // mine
          "inputs": [{"id": "key", "type": "promptString"}],
          "servers": {
            "web": {"type": "sse", "url": "https://a.example//x",
                    "headers": {"K": "${input:key}"},},
            "local": {"command": "node", "args": ["${workspaceFolder}/a b.js"], "dev": {}},
          },
        }""",
    )
    web = servers["web"]
    assert (web.url, web.transport, web.headers) == (
        "https://a.example//x",
        "sse",
        {"K": "${input:key}"},
    )
    assert servers["local"].command == ["node", f"{Path.cwd()}/a b.js"]
    assert report.notes == ['"local": left out dev.']


def test_claude_and_cursor_files(monkeypatch):
    monkeypatch.setenv("TOKEN", "never-saved-0123456789")
    document = {
        "mcpServers": {
            "off": {
                "command": "npx",
                "args": ["-y", "p"],
                "disabled": True,
                "env": {"T": "${TOKEN}"},
            },
            "pubmed": {"command": "another"},
        },
        "projects": {"/lab": {"mcpServers": {"own": {"command": "python", "args": ["server.py"]}}}},
    }
    report, servers = imported("claude.json", json.dumps(document))
    assert report.added == ["off", "own"]
    assert (servers["off"].enabled, servers["off"].env) == (False, {"T": "${TOKEN}"})
    assert servers["own"].cwd == "/lab"
    assert servers["pubmed"].command == ["porthole-pubmed"]
    assert "porthole remove pubmed" in report.notes[0]
    assert imported("claude.json", json.dumps(document))[0].added == []


def test_biomni_picks_and_renames_tools():
    _, servers = imported(
        "mcp_config.yaml",
        """
mcp_servers:
  papers:
    command: ["python", "-m", "papers"]
    enabled: false
    description: Papers
    env: {KEY: "${KEY}", DEBUG: true, PORT: 8000, VERSION: 1.10, ZIP: 0042, COUNTRY: no}
    tools:
      - biomni_name: search
        parameters: {query: {type: str}}
      - {name: get, biomni_name: fetch}
""",
    )
    papers = servers["papers"]
    assert (papers.tools, papers.rename) == (["search", "get"], {"get": "fetch"})
    assert (papers.enabled, papers.description) == (False, "Papers")
    assert list(papers.env.values()) == ["${KEY}", "true", "8000", "1.10", "0042", "no"]


def test_good_entries_are_imported_and_the_bad_one_is_named():
    entries = {"a": {"command": "x"}, "bad": {"args": []}, "worse": 5, "b": {"url": "http://h"}}
    report, _ = imported("c.json", json.dumps({"mcpServers": entries}))
    assert report.added == ["a", "b"]
    assert 'c.json: "bad" was skipped: it needs either' in report.errors[0]
    assert '"worse"' in report.errors[1]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("c.json", '{"mcpServers": {\n "a": {"command": "x"}\n "b": {}}}', "line 3, column 2"),
        ("c.json", '{"mcpServers": {\n "a": {"command": "x"}\n}', "line 3, column 2"),
        ("c.json", "[" * 100_000, "line 1"),
        ("c.json", "{}", "lists no server"),
        ("c.yaml", "mcp_servers:\n  a: [\n", "line 3, column 1"),
    ],
)
def test_a_broken_file_gives_its_line_and_column(name, text, said):
    with pytest.raises(UsageError, match=said):
        imported(name, text)


def test_an_edit_keeps_the_files_permissions():
    path = write_config(COMMENTED)
    path.chmod(0o664)
    remove_server(load(), "first")
    assert path.stat().st_mode & 0o777 == 0o664
