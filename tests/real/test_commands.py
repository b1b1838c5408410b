"""The reference servers, from the command line."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import write_config

CONFIG = """
[servers.everything]
command = ["mcp-server-everything", "stdio"]
network = "watched"
hosts = []

[servers.files]
command = ["mcp-server-filesystem", "."]
network = "sealed"

[servers.memory]
command = ["npx", "-y", "@modelcontextprotocol/server-memory"]
cwd = "{npm_project}"
env = {{ MEMORY_FILE_PATH = "{here}/memory.jsonl" }}
network = "sealed"

[servers.git]
command = ["mcp-server-git", "--repository", "."]
network = "sealed"

[servers.time]
command = ["mcp-server-time", "--local-timezone", "UTC"]
"""


@pytest.fixture
def porthole(offline, npm_project):
    subprocess.run(["git", "init", "--quiet"], check=True)
    write_config(CONFIG.format(npm_project=npm_project, here=Path.cwd()))
    return offline.porthole


def test_all_five_run_at_once_and_keep_their_state(porthole):
    Path("notes.txt").write_text("ZNF703 is high\n")
    porthole("up")
    try:
        servers = json.loads(porthole("list", "--json"))["servers"]
        assert {each["name"]: (each["reach"], each["protocol"]) for each in servers} == {
            "tables": ("sealed", None),
            "everything": ("watched", "2025-11-25"),
            "files": ("sealed", "2025-11-25"),
            "memory": ("sealed", "2025-11-25"),
            "git": ("sealed", "2026-07-28"),
            "time": ("open", "2026-07-28"),
        }
        assert [len(each["tools"]) for each in servers[1:]] == [14, 9, 12, 2, 3]

        edit = ["edits[0].oldText=high", "edits[0].newText=low"]
        porthole("call", "files", "edit_file", "path=notes.txt", *edit)
        assert "ZNF703 is low" in porthole("call", "files", "read_text_file", "path=notes.txt")
        explained = porthole("explain", "everything", "echo", "message=ZNF703", "--json")
        assert json.loads(explained)["arguments"][0]["flags"] == ["from:files"]
        porthole("call", "files", "read_text_file", "path=missing.txt", status=1)

        entity = {"name": "AGR3", "entityType": "gene", "observations": ["luminal"]}
        porthole("call", "memory", "create_entities", f"entities={json.dumps([entity])}")
        graph = json.loads(porthole("call", "memory", "read_graph", "--json"))
        assert graph["structuredContent"]["entities"] == [entity]

        assert "notes.txt" in porthole("call", "git", "git_status", "repo_path=.")
        zones = ["source_timezone=UTC", "target_timezone=Asia/Tokyo"]
        assert "T19:00:00+09:00" in porthole("call", "time", "convert_time", "time=10:00", *zones)
        assert "Oslo" in porthole("prompt", "everything", "args-prompt", "city=Oslo")
        assert "Resource 7" in porthole("read", "everything", "demo://resource/dynamic/text/7")
    finally:
        porthole("down")


def test_a_rehearsal_shows_the_request_of_a_node_server(porthole):
    url = "http://127.0.0.1:8080/AGR3"
    report = porthole("rehearse", "everything", "gzip-file-as-resource", f"data={url}", "--json")
    assert [(each["method"], each["url"]) for each in json.loads(report)["requests"]] == [
        ("GET", url)
    ]


def test_a_sealed_launcher_names_the_download_that_nobody_could_allow(offline):
    launcher = ["npx", "-y", "@modelcontextprotocol/server-memory@0.6.2"]
    registry = "npm_config_registry=http://registry.example.test"
    offline.porthole("add", "old", "--network", "sealed", "--env", registry, "--", *launcher)
    error = json.loads(offline.porthole("list", "old", "--json", status=3))["servers"][0]["error"]
    assert "npx has to download it first, from registry.example.test" in error


@pytest.mark.parametrize(("mode", "path"), [("streamableHttp", "mcp"), ("sse", "sse")])
def test_http_transports_carry_a_call_and_the_servers_own_request(offline, mode, path):
    offline.serve("env", "PORT=3001", "mcp-server-everything", mode, ready="3001")
    write_config(f'[servers.web]\nurl = "http://127.0.0.1:3001/{path}"\nroots = ["{Path.cwd()}"]\n')
    assert Path.cwd().as_uri() in offline.porthole("call", "web", "get-roots-list")
