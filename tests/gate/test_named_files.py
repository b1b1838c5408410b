"""An argument that names a local file stands for its contents too."""

import gzip
import os
import zipfile
from pathlib import Path

import pytest

from porthole.config.settings import Config, Rule, ServerConfig
from porthole.gate.grants import Grants
from porthole.gate.named_files import MAX_BYTES
from porthole.models.calls import Call
from porthole.models.servers import Reach
from tests.gate.provenance.cases import text_result
from tests.gate.scenes import Remembered, assess, gate_of

ROWS = "mrn,name\nMRN-4471,Okafor\n"
SCENE = {"rules": [Rule("mrn", r"MRN-\d+", "deny")], "grants": Grants(["*"])}


def workbook(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", f"<t>{ROWS}</t>")


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_text(ROWS),
        lambda path: path.write_text(ROWS, encoding="utf-16"),
        lambda path: path.write_bytes(gzip.compress(ROWS.encode())),
        lambda path: path.write_bytes(b"SQLite format 3\0\1\2" + ROWS.encode() + b"\0"),
        lambda path: path.write_text(ROWS + "x\n" * MAX_BYTES),
        workbook,
    ],
)
def test_a_rule_reaches_into_the_file_however_it_is_saved(write):
    write(Path("out"))
    assert assess({"path": "out"}, **SCENE).decision == "deny"


@pytest.mark.parametrize(
    "spelling", ["my rows.csv", "./my rows.csv", "~/my rows.csv", "link", "{uri}", "{path}"]
)
def test_each_spelling_of_a_path_is_followed(spelling, monkeypatch):
    (path := Path("my rows.csv").absolute()).write_text(ROWS)
    Path("link").symlink_to(path)
    monkeypatch.setenv("HOME", str(path.parent))
    result = assess({"files": [spelling.format(uri=path.as_uri(), path=path)]}, **SCENE)
    assert result.reasons == [
        'files[0] matches the rule "mrn" in the file that it names, which denies it.'
    ]


@pytest.mark.parametrize("entry", [{"cwd": "{}"}, {"command": ["web", "{}"]}, {"roots": ["{}"]}])
def test_a_relative_path_is_looked_for_where_the_server_would(tmp_path, entry):
    (tmp_path / "out.csv").write_text(ROWS)
    ((key, value),) = entry.items()
    filled = str(tmp_path) if key == "cwd" else [word.format(tmp_path) for word in value]
    server = ServerConfig("web", **{"command": ["web"], key: filled})
    assert assess({"path": "out.csv"}, server=server, **SCENE).decision == "deny"


def test_a_private_value_in_the_file_is_flagged_and_a_change_is_seen():
    scene = {"grants": Grants(["*"]), "memory": Remembered(text_result(["Okafor"]))}
    Path("out.csv").write_text("a,b\n")
    clean = assess({"path": "out.csv"}, **scene)
    assert (clean.decision, clean.leaves[0].note.endswith("known private values")) == (
        "allow",
        True,
    )
    Path("out.csv").write_text(ROWS)
    assert assess({"path": "out.csv"}, **scene).options == ["--allow-from mofa.top"]


def test_what_cannot_be_read_whole_is_named_as_unchecked():
    os.mkfifo("pipe")
    Path("folder").mkdir()
    Path("broken.gz").write_bytes(b"\x1f\x8b broken")
    with Path("huge").open("w") as file:
        file.truncate(10**11)
    names = ["pipe", "folder", "broken.gz", "huge", "/dev/zero"]
    assert all("unchecked" in leaf.note for leaf in assess({"paths": names}, **SCENE).leaves)


@pytest.mark.parametrize(
    "text", ["", " ", "absent", "a\0b", "~nobody-here/x", "file://[", "x" * 300]
)
def test_text_that_names_nothing_is_only_text(text):
    assert assess({"q": text}, **SCENE).leaves[0].note == ""


@pytest.mark.parametrize(("reach", "decision"), [(Reach.OPEN, "ask"), (Reach.WATCHED, "allow")])
def test_a_store_of_credentials_is_never_read(monkeypatch, tmp_path, reach, decision):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".pgpass").write_text("db:5432:*:ann:made-up")
    result = assess({"path": "~/.pgpass"}, reach=reach, **SCENE)
    assert (result.decision, result.files) == (decision, {})


def test_a_server_at_a_loopback_address_can_read_the_file_too():
    Path("out.csv").write_text(ROWS)
    server = ServerConfig("web", url="http://127.0.0.1:8000/mcp")
    assert assess({"path": "out.csv"}, server=server, **SCENE).decision == "deny"


def test_a_sealed_or_remote_server_is_not_sent_the_file():
    Path("out.csv").write_text(ROWS)
    remote = ServerConfig("web", url="https://lab.example/mcp")
    assert assess({"path": "out.csv"}, reach=Reach.SEALED, **SCENE).decision == "allow"
    assert (
        assess({"path": "out.csv"}, reach=Reach.REMOTE, server=remote, **SCENE).decision == "allow"
    )


def test_a_file_where_a_private_server_writes_is_flagged(tmp_path):
    (tmp_path / "out.csv").write_text("a,b\n")
    lab = ServerConfig("lab", ["lab"], private=True, write=[str(tmp_path)])
    gate = gate_of(Config({"lab": lab, "web": ServerConfig("web", ["web"])}))
    result = gate.call(Call("web", "upload", {"path": str(tmp_path / "out.csv")})).assessment
    assert (result.labels, result.options) == (["from:lab"], ["--allow-from lab"])
