"""`[[private]]`, and what it makes of each server."""

import json
from pathlib import Path

import pytest

from porthole.config.layers import load, take_up_restrictions
from porthole.config.trust import trust
from porthole.errors import UsageError
from porthole.gate.gate import check_config
from tests.privacy.ward import SEALED, desk, private, write_data
from tests.support.commands import porthole, write_config

NEVER = 'to_model = "never"\n'


@pytest.fixture
def data():
    return write_data(Path.cwd())


def project(*tables, folder=None, trusted=True):
    path = (folder or Path.cwd()) / "config.toml"
    path.write_text("".join(tables))
    trust([path] if trusted else [])
    return path


@pytest.mark.parametrize(
    ("entry", "to_model", "can_read"),
    [
        (desk("it"), "allow", False),
        (desk("it", "."), "allow", False),
        (desk("it", "data"), "never", True),
        (desk("it", "data/patients.csv"), "never", True),
        (desk("it", more=SEALED + 'to_model = "allow"'), "never", True),
        (desk("it", more=SEALED + 'to_model = "allow"\nread = []'), "allow", False),
        (desk("it", more=SEALED + 'read = ["."]'), "never", True),
        (desk("it", more=SEALED + 'private = false\nread = ["."]'), "allow", False),
        ('[servers.it]\nurl = "https://example.org/mcp"\n', "allow", False),
        *(
            (f'[servers.it]\nurl = "http://{host}:9/mcp"\n', "never", False)
            for host in ("127.0.0.1", "127.0.0.2", "lab.localhost", "me@localhost", "0.0.0.0")
        ),
        ('[servers.it]\ncommand = ["docker", "run", "-i", "image"]\n', "never", False),
    ],
)
def test_the_data_decides_what_a_server_is(data, entry, to_model, can_read):
    project(entry, private(NEVER))
    server = load().servers["it"]
    assert (server.to_model, str(data) in server.readable) == (to_model, can_read)
    assert (str(data) in server.hidden) == (not can_read and "example.org" not in entry)


def test_a_server_trusted_with_summaries_still_keeps_its_files_from_others(data):
    project(desk("stats", "data", more=SEALED + 'to_model = "allow"\n'), desk("files"))
    config = load()
    assert config.servers["stats"].to_model == "allow"
    assert [(it.path, it.to_model) for it in config.private] == [(str(data), "ask")]
    assert str(data) in config.servers["files"].hidden


def test_naming_one_private_path_opens_no_other(data):
    project(desk("notes", ".", more=SEALED), desk("files", "."), private(NEVER))
    files = load().servers["files"]
    assert files.private and str(data) in files.hidden and str(data) not in files.readable


def test_add_says_what_a_sealed_server_does_to_the_others(data):
    write_config(desk("files", data.parent))
    (data / "odd.csv").write_text("a,b\n1,2\n", encoding="utf-16")
    done = porthole("add", "notes", "--network", "sealed", "--", "cat", data.parent)
    assert f"{data.parent} is private now" in done.stderr and "files are held" in done.stderr
    assert "mrn" in json.loads(porthole("private", "--json").stdout)["private"][0]["ids"]


def test_someone_with_nothing_private_sees_none_of_it():
    config = load()
    assert "tables" not in config.servers and len(config.rules) == 1
    assert not any(server.hidden for server in config.servers.values())


def test_the_packed_cohort_stays_public_beside_private_data(data):
    project(private(NEVER))
    assert load().servers["mofa"].to_model == "allow"


def test_an_untrusted_entry_restricts_and_loosens_nothing(data):
    path = project(private(NEVER + "share_columns = true\nmin_group = 2"), trusted=False)
    [entry] = load().private
    assert (entry.to_model, entry.share_columns, entry.min_group) == ("never", False, 10)
    assert "tables" not in load().servers
    trust([path])
    assert load().servers["tables"].readable == (str(data),)


def test_tables_can_be_switched_off_or_replaced(data):
    project(desk("it"), private(), "[servers.tables]\nenabled = false\n")
    assert list(load().servers) == ["it"]
    project(desk("tables"), private())
    assert not load().servers["tables"].on_demand


def test_a_path_is_private_in_every_folder_while_its_file_says_so(data, tmp_path):
    write_config(desk("files") + desk("other", more=SEALED))
    path = project(private(NEVER))
    load()
    servers = load(cwd=tmp_path).servers
    assert str(data) in servers["files"].hidden and str(data) in servers["other"].hidden
    assert servers["tables"].readable == ()
    path.unlink()
    assert load(cwd=tmp_path).private == []


def test_a_file_above_restricts_from_the_first_use_in_any_letter_case():
    write_config(desk("cohort"))
    project(f"[servers.Cohort]\n{NEVER}", trusted=False)
    (below := Path.cwd() / "analysis").mkdir()
    assert load(cwd=below).servers["cohort"].to_model == "never"


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (f"[servers.kohort]\n{NEVER}", '"kohort"'),
        (private(path="dta"), "dta, which does not exist"),
    ],
)
def test_a_restriction_that_matches_nothing_is_an_error(table, cause):
    write_config(desk("cohort"))
    project(table)
    with pytest.raises(UsageError, match=cause):
        check_config(load())
    done = porthole("call", "cohort", "echo", "value=1")
    assert done.returncode == 2 and cause in done.stderr


def test_the_machines_file_restricts_every_user_and_loosens_nothing(data, tmp_path, monkeypatch):
    (site := tmp_path / "porthole").mkdir()
    monkeypatch.setattr("platformdirs.site_config_path", lambda _: site)
    more = f"[servers.it]\n{NEVER}[servers.absent]\n{NEVER}"
    project(more, private("share_columns = true", data), folder=site, trusted=False)
    write_config(desk("it") + desk("files"))
    config = load()
    assert (config.servers["it"].to_model, config.problems) == ("never", [])
    assert str(data) in config.servers["files"].hidden and not config.private[0].share_columns


def test_an_entry_saved_while_porthole_runs_applies_at_once(data):
    project(desk("it", more=SEALED))
    config = load()
    project(desk("it", more=SEALED), private(NEVER))
    assert take_up_restrictions(config)
    assert config.servers["it"].to_model == "never"


def test_the_command_writes_the_entry_with_proposed_ids_and_says_what_can_leave(data):
    path = project("# Ours.\n", desk("files", more='allow = ["read"]'))
    done = porthole("private", "data", "--to-model", "never")
    assert done.returncode == 0 and "mrn" in done.stderr and "never go" in done.stdout
    assert porthole("private", "data", "--share-columns", "--ids", "mrn,born").returncode == 0
    assert porthole("private", "data", "--to-model", "never").returncode == 0
    assert path.read_text().startswith("# Ours.") and path.read_text().count('path = "data"') == 1
    said = json.loads(porthole("private", "--json").stdout)
    assert said["private"] == [
        {"path": str(data), "to_model": "never", "ids": ["mrn", "born"], "readers": ["tables"]}
    ]
    assert said["servers"][0] == {
        "name": "files",
        "to_model": "allow",
        "grants": ['allow = ["read"]'],
    }


@pytest.mark.parametrize(
    ("words", "cause"), [(["dta"], "does not exist"), (["data", "--ids", "nhs"], "nhs")]
)
def test_a_wrong_path_or_column_is_refused_and_nothing_is_saved(data, words, cause):
    path = project(desk("files"))
    done = porthole("private", *words)
    assert done.returncode == 2 and cause in done.stderr
    assert "private" not in path.read_text().replace(str(Path.cwd()), "")
