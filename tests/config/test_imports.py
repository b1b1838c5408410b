"""An imported entry means what it meant in the other client, or the import says what differs."""

import json
import sys
from pathlib import Path

import pytest

from porthole.config.edits import add_servers
from porthole.config.imports import Import
from porthole.config.layers import load
from porthole.config.other_clients import find_files
from porthole.config.variables import expand
from porthole.errors import UsageError
from tests.support.commands import PORTHOLE, porthole, write_config
from tests.support.terminal_screen import Terminal


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def put(name, content):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def imported(name, content):
    path = put(name, content)
    before, report = path.read_text(), Import()
    report.take(load(), path)
    add_servers(load(), report.entries)
    assert path.read_text() == before
    return report, load().servers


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
    assert list(report.entries) == ["off", "own"]
    assert (servers["off"].enabled, servers["off"].env) == (False, {"T": "${TOKEN}"})
    assert servers["own"].cwd == "/lab"
    assert servers["pubmed"].command == ["porthole-pubmed"]
    assert "porthole remove pubmed" in report.notes[0]
    assert imported("claude.json", json.dumps(document))[0].entries == {}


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
    assert list(report.entries) == ["a", "b"]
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


def test_codex(user):
    report, servers = imported(
        user / ".codex/config.toml",
        """
model = "theirs"
[mcp_servers.docs]
command = "npx"
args = ["-y", "docs"]
env_vars = ["DOCS_KEY"]
startup_timeout_sec = 20
tool_timeout_sec = 1800
enabled_tools = ["read", "write"]
disabled_tools = ["write"]
[mcp_servers.docs.env]
MODE = "x"
[mcp_servers.docs.tools.read]
approval_mode = "approve"
[mcp_servers.web]
url = "https://a.example/mcp"
bearer_token_env_var = "WEB_TOKEN"
http_headers = { X-Region = "eu" }
env_http_headers = { X-Team = "TEAM" }
enabled = false
""",
    )
    docs, web = servers["docs"], servers["web"]
    assert (docs.env, docs.cwd) == ({"DOCS_KEY": "${DOCS_KEY:-}", "MODE": "x"}, "")
    assert (docs.start_timeout, docs.timeout) == (20, 1800)
    assert (docs.tools, docs.hide_tools) == (["read", "write"], ["write"])
    headers = {"X-Region": "eu", "X-Team": "${TEAM}", "Authorization": "Bearer ${WEB_TOKEN}"}
    assert (web.headers, web.enabled) == (headers, False)
    assert report.notes == ['"docs": left out tools.']


def test_gemini():
    web = {
        "httpUrl": "https://a.example/mcp",
        "headers": {"K": "Bearer $KEY"},
        "timeout": 30000,
        "trust": True,
        "oauth": {"clientId": "c", "redirectUri": "http://localhost:7777/oauth/done"},
    }
    local = {"command": "node", "args": ["./s.mjs"], "excludeTools": ["rm"]}
    settings = {"mcp": {"excluded": ["local"]}, "mcpServers": {"web": web, "local": local}}
    report, servers = imported("project/.gemini/settings.json", settings)
    web, local = servers["web"], servers["local"]
    assert (web.url, web.headers) == ("https://a.example/mcp", {"K": "Bearer ${KEY}"})
    assert (web.timeout, web.oauth.redirect_host, web.oauth.port) == (30, "localhost", 7777)
    assert (local.cwd, local.enabled) == (str(Path("project").absolute()), False)
    assert local.hide_tools == ["rm"]
    assert "register http://localhost:7777/callback" in report.notes[0]
    assert report.notes[1] == '"web": left out trust.'


@pytest.mark.parametrize("nested", [False, True])
def test_opencode(nested):
    listed = {
        "x": {"type": "local", "command": ["npx", "x"], "environment": {"K": "{env:KEY}"}},
        "web": {"type": "remote", "url": "https://a.example", "oauth": False},
        "filed": {"type": "remote", "url": "https://b.example", "headers": {"K": "{file:~/k}"}},
    }
    report, servers = imported("opencode.json", {"mcp": {"servers": listed} if nested else listed})
    assert (servers["x"].command, servers["x"].env) == (["npx", "x"], {"K": "${KEY:-}"})
    assert (list(report.entries), servers["x"].cwd) == (["x", "web"], str(Path.cwd()))
    assert "{file:~/k}" in report.errors[0]


def test_what_opencode_has_switched_off_stays_off():
    listed = {name: {"type": "local", "command": ["x"]} for name in ("a", "b", "c")}
    switches = {"a_abort": False, "a_drop*": False, "b*": False, "c_read": True}
    _, servers = imported("opencode.json", {"mcp": listed, "tools": switches})
    found = [(servers[name].enabled, servers[name].hide_tools) for name in listed]
    assert found == [(True, ["abort", "drop*"]), (False, []), (True, [])]


def test_zed_in_both_spellings():
    listed = {
        "new": {"source": "custom", "command": "a", "args": ["b"], "env": {}},
        "old": {"command": {"path": "a", "args": ["c"], "env": {"K": "v"}}, "settings": {}},
        "extension": {"source": "extension", "settings": {"url": "x"}},
    }
    report, servers = imported("settings.json", {"context_servers": listed})
    assert (servers["new"].command, servers["old"].command) == (["a", "b"], ["a", "c"])
    assert "only that editor can start it" in report.errors[0]


def test_a_users_own_file_does_not_give_its_folder_to_a_server(user):
    listed = {"x": {"type": "local", "command": ["python", "notes.py"]}}
    report, servers = imported(user / ".config/opencode/opencode.json", {"mcp": listed})
    assert (servers["x"].cwd, "relative path" in report.notes[0]) == ("", True)


def test_windsurf():
    listed = {"w": {"serverUrl": "https://a.example", "disabledTools": ["rm"]}}
    _, servers = imported("mcp_config.json", {"mcpServers": listed})
    assert (servers["w"].url, servers["w"].hide_tools) == ("https://a.example", ["rm"])


@pytest.mark.parametrize("name", ["plugin/.mcp.json", "plugin/.claude-plugin/plugin.json"])
def test_a_plugin_is_run_from_its_own_files(name):
    put("plugin/.mcp.json", {"db": {"command": "${CLAUDE_PLUGIN_ROOT}/bin/db"}})
    put("plugin/.claude-plugin/plugin.json", {"name": "p", "mcpServers": "./.mcp.json"})
    _, servers = imported(name, Path(name).read_text())
    assert (servers["db"].command, servers["db"].cwd) == ([f"{Path.cwd()}/plugin/bin/db"], "")


@pytest.mark.parametrize("command", [["uv", "run", "x"], ["npm", "run", "mcp"], ["php", "artisan"]])
@pytest.mark.parametrize("name", ["project/.mcp.json", "project/servers.json"])
def test_a_projects_server_starts_in_the_project(name, command):
    put("project/artisan", "")
    _, servers = imported(name, {"mcpServers": {"p": {"command": command[0], "args": command[1:]}}})
    assert servers["p"].cwd == str(Path("project").absolute())


def test_what_claude_code_has_switched_off_stays_off(user):
    entry = {"command": "x"}
    project = {
        "mcpServers": {"own": entry, "kept": entry},
        "disabledMcpServers": ["own", "everywhere"],
        "disabledMcpjsonServers": ["shared"],
    }
    own = {"mcpServers": {"everywhere": entry}, "projects": {str(Path.cwd()): project}}
    imported(user / ".claude.json", own)
    _, servers = imported(".mcp.json", {"mcpServers": {"shared": entry, "other": entry}})
    off = {name for name, server in servers.items() if not server.enabled}
    assert off == {"biomcp", "own", "everywhere", "shared"}


def test_the_installed_version_of_a_plugin_is_found_and_stays_off(user):
    cache = user / ".claude/plugins/cache/market"
    for place in ("db/1.9.0", "db/1.10.0", "db/2.0.0", "web/1"):
        put(cache / place / ".claude-plugin/plugin.json", {})
        entry = {"command": "x", "args": [place, "${CLAUDE_PROJECT_DIR}"]}
        put(cache / place / ".mcp.json", {place.partition("/")[0]: entry})
    installed = {place: [{"installPath": str(cache / place)}] for place in ("db/1.10.0", "web/1")}
    put(user / ".claude/plugins/installed_plugins.json", {"version": 2, "plugins": installed})
    put(user / ".claude/settings.json", {"enabledPlugins": {"db@market": False}})
    for path in find_files({"HOME": str(user)}, Path.cwd()):
        _, servers = imported(path, path.read_text())
    assert (servers["db"].enabled, servers["web"].enabled) == (False, True)
    assert (expand(servers["db"], load()).command, servers["db"].cwd) == (
        ["x", "db/1.10.0", "."],
        "",
    )


def test_what_claude_code_denies_stays_off(user):
    put(user / ".claude/settings.json", {"permissions": {"deny": ["mcp__a", "mcp__b__drop"]}})
    _, servers = imported(".mcp.json", {"mcpServers": {name: {"command": "x"} for name in "abc"}})
    found = [(servers[name].enabled, servers[name].hide_tools) for name in "abc"]
    assert found == [(False, []), (True, ["drop"]), (True, [])]


def test_what_gemini_has_switched_off_stays_off(user):
    own, entry = user / ".gemini", {"command": "x"}
    put(own / "mcp-server-enablement.json", {"mail": {"enabled": False}, "on": {"enabled": True}})
    put(own / "extensions/extension-enablement.json", {"off": {"overrides": [f"!{user}/*"]}})
    imported(own / "settings.json", {"mcpServers": {"Mail": entry, "on": entry}})
    for name in ("off", "kept"):
        listed = {"name": name, "mcpServers": {name: entry}}
        _, servers = imported(own / f"extensions/{name}/gemini-extension.json", listed)
    assert [servers[it].enabled for it in ("Mail", "on", "off", "kept")] == [False, True] * 2


def test_opencodes_last_permission_decides():
    listed = {name: {"type": "local", "command": ["x"]} for name in "abc"}
    rules = {"*": "deny", "b_read": "allow", "c_*": "ask", "c_drop": "deny"}
    _, servers = imported("opencode.json", {"mcp": listed, "permission": rules})
    found = [(servers[it].enabled, servers[it].tools, servers[it].hide_tools) for it in listed]
    assert found == [(False, None, []), (True, ["read"], []), (True, None, ["drop"])]


def test_an_argument_takes_a_variable_from_the_entrys_own_env(monkeypatch):
    monkeypatch.setenv("TOKEN", "made-up")
    entry = {"command": "r", "args": ["--header", "A:${AUTH}"], "env": {"AUTH": "Bearer ${TOKEN}"}}
    _, servers = imported("c.json", {"mcpServers": {"r": entry}})
    assert expand(servers["r"], load()).command[-1] == "A:Bearer made-up"


@pytest.mark.parametrize(
    ("package", "command"),
    [
        ({"registryType": "pypi"}, "uvx x@1.0"),
        ({"registry_type": "npm"}, "npx -y x@1.0"),
        ({"registryType": "oci", "identifier": "o/x:2"}, "docker run -i --rm -e KEY o/x:2"),
    ],
)
def test_the_registrys_packages(package, command):
    package = {
        "identifier": "x",
        "version": "1.0",
        "transport": {"type": "stdio"},
        "packageArguments": [{"type": "named", "name": "--db", "isRequired": True}],
        "environmentVariables": [{"name": "KEY", "isRequired": True}, {"name": "DEBUG"}],
    } | package
    report, servers = imported("server.json", {"name": "o.example/x", "packages": [package]})
    assert servers["x"].command == [*command.split(), "--db", "${input:db}"]
    assert servers["x"].env == {"KEY": "${KEY}"}
    assert '"x": left out the optional DEBUG.' in report.notes


def test_the_registrys_address():
    remote = {
        "type": "sse",
        "url": "https://{tenant}.a.example/sse",
        "variables": {"tenant": {"isRequired": True}},
        "headers": [{"name": "X-Key", "isRequired": True}],
    }
    server = imported("server.json", {"name": "o.example/x", "remotes": [remote]})[1]["x"]
    assert (server.url, server.transport) == ("https://${input:tenant}.a.example/sse", "sse")
    assert server.headers == {"X-Key": "${X_KEY}"}


def test_with_no_file_a_script_is_told_what_there_is_and_nothing_is_added(user):
    cursor = put(user / ".cursor/mcp.json", {"mcpServers": {"a": {"command": "x"}}})
    put(user / ".config/zed/settings.json", {"theme": "dark"})
    found = json.loads(porthole("import", "--json").stdout)["found"]
    assert found == [{"file": str(cursor), "client": "Cursor", "servers": ["a"]}]
    assert "a" not in load().servers


def test_a_person_is_offered_each_file_and_asked_two_questions_for_each_server(user):
    write_config("[servers]\n")
    listed = {"a": {"command": "x", "args": ["--token", "made-up-123456"]}, "b": {"command": "y"}}
    put(user / ".cursor/mcp.json", {"mcpServers": listed})
    with Terminal([PORTHOLE, "import"]) as terminal:
        for count, answer in enumerate(["", "", "", "no", ""], 1):
            terminal.until(lambda count=count: terminal.text.count("? [") == count)
            terminal.send(answer + "\n")
        terminal.sees("Added 2 servers")
        assert "made-up-123456" not in terminal.text
    a, b, _ = load().servers.values()
    assert (a.network, a.private, a.to_model) == ("sealed", True, "ask")
    assert (b.network, b.hosts, b.inspect, b.private) == ("watched", [], True, False)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], ("watched", "open", "allow")),
        (["--private"], ("watched", "", "ask")),
        (["--network", "sealed"], ("sealed", "", "ask")),
        (["--network", "sealed", "--public"], ("sealed", "", "allow")),
        (["--network", "open"], ("open", "", "allow")),
    ],
)
def test_a_script_adds_a_confined_server_unless_it_says_otherwise(options, expected):
    assert porthole("add", "s", *options, "--", sys.executable).returncode == 0
    server = load().servers["s"]
    assert (server.network, server.fallback, server.to_model) == expected


def test_a_container_is_not_called_confined():
    done = porthole("add", "s", "--", "docker", "run", "-i", "x")
    assert "It is open" in done.stderr
    assert load().servers["s"].network == "open"
