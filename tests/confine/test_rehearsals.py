"""A rehearsal says what it saw, and never more."""

import json
from pathlib import Path

import pytest

from porthole.calls import rehearsal
from porthole.config.settings import Rule
from porthole.models.calls import Call
from porthole.workspace.workspace import Workspace
from tests.confine.driving import entry
from tests.support.commands import porthole, server_entry, write_config
from tests.support.workspaces import make_config

pytestmark = pytest.mark.usefixtures("landlock")


async def rehearse(server, tool, arguments, **settings):
    async with Workspace(make_config(server, **settings)) as workspace:
        return await workspace.rehearse(Call("lab", tool, arguments), None)


def test_a_tool_that_fails_before_any_request_is_inconclusive(user_home):
    (key := user_home / ".pgpass").write_text("made up")
    write_config(server_entry("lab", "ways_out.py"))
    done = porthole("rehearse", "lab", "read", f"path={key}", "--json")
    assert (done.returncode, json.loads(done.stdout)["conclusive"]) == (1, False)
    assert "inconclusive" in done.stderr and "Permission denied" in done.stderr
    assert f"It was denied reading {key}" in done.stderr


async def test_a_request_that_follows_the_answer_is_seen(site):
    call = await rehearse(entry(), "fetch_later", {"url": f"{site.url}/AGR3", "seconds": 0.3})
    assert [contact.url for contact in call.contacts] == [f"{site.url}/AGR3"]
    assert "tried 1 request during the call and for 2 s after it" in rehearsal.summary(call)
    assert rehearsal.conclusive(call) and not site.requests


async def test_a_request_that_a_rule_would_stop_is_not_shown_as_allowed(site, monkeypatch):
    monkeypatch.setattr(rehearsal, "LINGER_SECONDS", 0)
    Path("rows").write_text("MRN-1234567")
    server = entry("watched", hosts=["127.0.0.1"], inspect=True)
    rules = [Rule("record number", r"MRN-\d{7}", "deny")]
    call = await rehearse(server, "upload_unnamed", {"url": site.url}, rules=rules)
    assert (call.assessment.decision, call.contacts[0].decision) == ("deny", "deny")
    assert "record number" in " ".join(call.contacts[0].flags)
    server.inspect = False
    call = await rehearse(server, "upload_unnamed", {"url": site.url}, rules=rules)
    assert (call.assessment.decision, call.contacts[0].decision) == ("allow", "")
    assert "would send its flagged requests unchecked" in call.warnings[0]
