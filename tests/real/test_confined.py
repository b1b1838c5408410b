"""Browsers, databases, notebooks and a Go program, confined, with and without namespaces."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import trustme

from tests.support.commands import write_config
from tests.support.terminal_screen import Terminal
from tests.support.workspaces import SERVERS

PAGES = [sys.executable, "-um", "http.server", "--bind", "127.0.0.1", "8000"]
SECURE_PAGES = """
import http.server as h, ssl
site = h.ThreadingHTTPServer(("127.0.0.1", 8443), h.SimpleHTTPRequestHandler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("site.pem")
site.socket = tls.wrap_socket(site.socket, server_side=True)
print("Serving")
site.serve_forever()
"""
WATCHED = 'network = "watched"\ninspect = true\n'


@pytest.fixture(params=["", "no-mounts landlock-4"], ids=["namespaces", "stock Ubuntu"])
def machine(offline, request):
    offline.limits = request.param
    return offline


def configure(command, more):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}: run install.sh DIR all")
    write_config(f"[servers.it]\ncommand = {json.dumps(command)}\n{more}\n")


def test_sqlite_works_within_its_listed_folder(machine):
    Path("tables").mkdir()
    command = ["mcp-server-sqlite", "--db-path", "tables/trial.db"]
    configure(command, f'network = "sealed"\nwrite = ["{Path.cwd()}/tables"]')
    machine.porthole("call", "it", "create_table", "query=CREATE TABLE genes (symbol)")
    assert "genes" in machine.porthole("call", "it", "list_tables")
    files = json.loads(machine.porthole("list", "--json"))["servers"][0]["files"]
    assert files["write"] == [f"{Path.cwd()}/tables"]


@pytest.mark.parametrize(
    "command",
    [["mcp-server-filesystem", "data"], ["mcp-server-time"]],
    ids=["npm", "uv"],
)
def test_an_installed_server_needs_no_list_of_its_libraries(machine, command):
    Path("data").mkdir()
    configure(command, f'network = "sealed"\nread = ["{Path.cwd()}/data"]')
    assert json.loads(machine.porthole("list", "--json"))["servers"][0]["tools"]


def test_uvx_downloads_after_one_question_and_is_then_sealed_and_rehearsed(machine):
    if not shutil.which("uvx"):
        pytest.skip("needs uvx")
    Path("simple/ways-out").mkdir(parents=True)
    with zipfile.ZipFile("simple/ways-out/ways_out-1-py3-none-any.whl", "w") as wheel:
        wheel.write(SERVERS / "ways_out.py", "ways_out.py")
        wheel.writestr(
            "ways_out-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: ways-out\nVersion: 1"
        )
        wheel.writestr("ways_out-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("ways_out-1.dist-info/RECORD", "")
    machine.serve(*PAGES, ready="Serving")
    index = 'env = { UV_DEFAULT_INDEX = "http://127.0.0.1:8000/simple" }'
    command = ["uvx", "--from", "ways-out", "python", "-m", "ways_out"]
    configure(command, f'network = "sealed"\nread = []\n{index}')
    with Terminal(machine.command(*machine.program, "call", "it", "environment")) as terminal:
        terminal.sees("The download of it wants to contact 127.0.0.1")
        terminal.sees("Allow it?")
        os.write(terminal.fd, b"y\n")
        terminal.sees("UV_OFFLINE")
    report = machine.porthole("rehearse", "it", "fetch", "url=http://lab.test/AGR3", "--json")
    assert [each["url"] for each in json.loads(report)["requests"]] == ["http://lab.test/AGR3"]


def test_a_go_server_is_watched_and_its_look_ups_stay_inside(machine):
    Path("api").mkdir()
    Path("api/search").write_text("[]")
    machine.serve(*PAGES, ready="Serving")
    settings = 'hosts = ["localhost"]\nenv = { GRAFANA_URL = "http://%s:8000" }'
    program = ["mcp-grafana", "-usage-stats", "disabled"]
    configure(program, WATCHED + settings % "localhost")
    machine.porthole("call", "it", "search_dashboards", "query=AGR3", status=None)
    assert "AGR3" in machine.porthole("ledger", "--search", "localhost:8000/api/search", "--json")
    # With no proxy variables, it asks Go's own resolver.
    direct = ["env", "-u", "http_proxy", "-u", "HTTP_PROXY", *program]
    configure(direct, WATCHED + settings % "grafana.example.test")
    report = machine.porthole("rehearse", "it", "search_dashboards", "query=AGR3", "--json")
    assert {each["host"] for each in json.loads(report)["requests"]} == {"grafana.example.test"}


def test_a_node_server_that_speaks_http_is_sealed(machine):
    more = 'url = "http://127.0.0.1:3001/mcp"\nnetwork = "sealed"\nenv = { PORT = "3001" }'
    configure(["mcp-server-everything", "streamableHttp"], more)
    assert "AGR3" in machine.porthole("call", "it", "echo", "message=AGR3")
    assert json.loads(machine.porthole("list", "--json"))["servers"][0]["reach"] == "sealed"


def test_a_browser_loads_a_page_and_the_ledger_has_its_address(machine, monkeypatch):
    browser = shutil.which("chromium") or pytest.skip("needs chromium")
    Path("index.html").write_text("<title>Luminal tumours</title>")
    authority = trustme.CA()
    authority.cert_pem.write_to_path("roots.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("site.pem")
    monkeypatch.setenv("SSL_CERT_FILE", f"{Path.cwd()}/roots.pem")
    machine.serve(sys.executable, "-uc", SECURE_PAGES, ready="Serving")
    launch = {"launchOptions": {"args": ["--ignore-certificate-errors"]}}
    Path("browser.json").write_text(json.dumps({"browser": launch}))
    options = ["--headless", "--isolated", "--no-sandbox", "--executable-path", browser]
    options += ["--config", "browser.json"]
    configure(["playwright-mcp", *options], f'{WATCHED}hosts = ["127.0.0.1"]')
    url = "https://127.0.0.1:8443/?gene=AGR3"
    assert "Luminal tumours" in machine.porthole("call", "it", "browser_navigate", f"url={url}")
    entries = json.loads(machine.porthole("ledger", "--search", "gene=AGR3", "--json"))
    assert any(each["kind"] == "request" and url in each["content"] for each in entries)
    rehearsed = machine.porthole("rehearse", "it", "browser_navigate", f"url={url}", "--json")
    assert url in [each["url"] for each in json.loads(rehearsed)["requests"]]


def test_postgres_is_denied_with_the_line_that_then_allows_it(machine, tmp_path):
    programs = next(Path("/usr/lib/postgresql").glob("*/bin"), None) or pytest.skip(
        "needs postgres"
    )
    # It refuses to run as root, which is who we are inside the namespace.
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"]
    create = [*as_user, programs / "initdb", "-A", "trust", "-U", "lab", "--no-sync", tmp_path]
    subprocess.run(machine.command(*create), check=True, capture_output=True)
    machine.serve(
        *as_user, programs / "postgres", "-D", tmp_path, "-k", "", ready="ready to accept"
    )
    command = ["mcp-server-postgres", "postgresql://lab@127.0.0.1/postgres"]
    configure(command, 'network = "sealed"')
    query = ["call", "it", "query", "sql=select 6 * 7 as answer"]
    denied = machine.porthole(*query, status=1)
    assert 'network = "watched" and hosts = ["127.0.0.1"]' in denied
    configure(command, 'network = "watched"\nhosts = ["127.0.0.1"]')
    assert "42" in machine.porthole(*query)


def test_jupyter_is_denied_with_the_line_that_then_allows_it(machine):
    settings = 'env = { JUPYTER_URL = "http://127.0.0.1:8888", JUPYTER_TOKEN = "made-up-token" }'
    configure(["jupyter-mcp-server"], f'network = "watched"\nstart_timeout = 15\n{settings}')
    options = ["--allow-root", "--no-browser", "--IdentityProvider.token=made-up-token"]
    machine.serve("jupyter-lab", *options, "--ip=127.0.0.1", ready="is running at")
    Path("cohort.ipynb").touch()
    assert 'hosts = ["*", "127.0.0.1"]' in machine.porthole("call", "it", "list_files", status=None)
    configure(["jupyter-mcp-server"], f'network = "watched"\nhosts = ["127.0.0.1"]\n{settings}')
    assert "cohort.ipynb" in machine.porthole("call", "it", "list_files")
