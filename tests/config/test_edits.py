"""An edit of the configuration changes only what it must."""

from pathlib import Path

import pytest

from porthole.config.edits import add_server, add_to_entry, remove_server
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


def test_an_edit_keeps_the_files_permissions():
    path = write_config(COMMENTED)
    path.chmod(0o664)
    remove_server(load(), "first")
    assert path.stat().st_mode & 0o777 == 0o664


def test_a_written_out_credential_makes_the_file_its_owners_alone():
    path = write_config(COMMENTED)
    path.chmod(0o664)
    add_server(load(), "plain", {"command": ["c"], "env": {"TOKEN": "${TOKEN}"}})
    assert path.stat().st_mode & 0o777 == 0o664
    add_server(load(), "literal", {"command": ["c"], "env": {"T": "made-up-0123"}})
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "text",
    [
        COMMENTED,
        COMMENTED.replace('["a"]', '["a"]\nHosts = "old.example"'),
        COMMENTED.replace('["a"]', '["a"]\nhosts = [\n  "old.example",  # why\n]'),
        COMMENTED.replace("\n", "\r\n"),
        '[servers]\nfirst = { command = "a" }\n',
    ],
)
def test_an_answer_of_always_is_saved_and_takes_effect_at_once(text):
    path = write_config(text)
    config = load()
    expected = [*(config.servers["first"].hosts or []), "new.example"]
    for _ in range(2):
        add_to_entry(config, "first", "hosts", "new.example")
    assert config.servers["first"].hosts == load().servers["first"].hosts == expected
    assert path.read_text().count("#") == text.count("#")
