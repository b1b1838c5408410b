"""The road: validate, rewrite, gate, record, send. Against real servers."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest

from porthole.calls.caller import Caller
from porthole.config.settings import Rewrite, Rule
from porthole.errors import Stopped
from porthole.events import CallEnded, CallHeld, CallSent, LedgerWritten
from porthole.gate.grants import Grants
from porthole.models.calls import Actor, Approval, Call, CallState, Choice, Kind
from porthole.models.servers import Contact, Outcome, Status
from porthole.results.content import as_text
from porthole.workspace.workspace import Workspace
from tests.support.workspaces import make_config, python_server

BARCODES = Rule("barcode", r"TCGA-\w\w-\d{4}", "mask")
ONCE, DENY = Approval(Choice.ONCE), Approval(Choice.DENY, reason="too early")


@pytest.fixture
async def opened(tmp_path):
    """A workspace with `lab`, which is sealed, and `web`, which is open. Both log their runs."""
    async with AsyncExitStack() as stack:

        def open_one(*more, lab=None, web=None, **fields):
            servers = []
            for name, settings in (
                ("lab", {"network": "sealed", **(lab or {})}),
                ("web", web or {}),
            ):
                (tmp_path / name).mkdir(exist_ok=True)
                servers.append(
                    python_server(name, "laboratory.py", str(tmp_path / name), **settings)
                )
            workspace = Workspace(make_config(*servers, *more, **fields))
            stack.push_async_exit(workspace)
            return workspace

        yield open_one


@pytest.fixture
def runs(tmp_path):
    def read(server="web"):
        path = tmp_path / server / "runs.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    return read


def person(*approvals, **fields):
    """A caller who gives these answers in turn. `shown` has what they were asked about."""
    waiting, shown = list(approvals), []

    async def approve(call):
        shown.append(call.assessment)
        return waiting.pop(0)

    return Caller(approve, **fields), shown


def by_claude(server, name, **arguments):
    return Call(server, name, arguments, actor=Actor.CLAUDE)


async def test_the_ledger_is_written_before_the_call_is_sent(opened, runs):
    workspace, order = opened(), []

    def note(event):
        if isinstance(event, CallSent | LedgerWritten | CallEnded):
            order.append((type(event), len(workspace.store.ledger.entries()), len(runs())))

    workspace.events.subscribe(note)
    call = await workspace.calls.run(Call("web", "lookup", {"id": "x"}), Caller())
    assert order == [(CallSent, 1, 0), (LedgerWritten, 1, 0), (CallEnded, 1, 1)]
    (entry,) = workspace.store.ledger.entries()
    assert (entry.outcome, entry.content, entry.call) == ("may-leave", '{"id": "x"}', call.id)
    assert workspace.store.history.get(call.id).result == call.result


async def test_a_call_that_stays_is_in_the_history_but_not_the_ledger(opened):
    workspace = opened()
    call = await workspace.calls.run(by_claude("lab", "patients"), Caller())
    assert (call.state, call.assessment.verdict) == ("done", "stays")
    assert (len(workspace.store.history.search()), workspace.store.ledger.entries()) == (1, [])


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (Call("web", "lookup", {"id": 5}), "id must be"),
        (Call("web", "lokup"), 'Did you mean "lookup"'),
        (Call("nowhere", "lookup"), 'no server "nowhere"'),
    ],
)
async def test_a_wrong_call_is_stopped_before_it_is_sent(opened, runs, call, said):
    await opened().calls.run(call, Caller())
    assert (call.state, runs()) == (CallState.INVALID, [])
    assert said in call.error


async def test_without_validation_a_wrong_value_goes_but_a_hidden_tool_does_not(opened, runs):
    calls = opened(web={"tools": ["lookup"]}).calls
    await calls.run(Call("web", "lookup", {"id": 5}), Caller(), validate=False)
    await calls.run(Call("web", "write"), Caller(), validate=False)
    assert runs() == [["lookup", {"id": 5}]]


@pytest.mark.parametrize("broken", ["ledger", "gate", "pattern"])
async def test_if_the_ledger_or_the_gate_fails_nothing_is_sent(opened, runs, broken):
    workspace = opened(rules=[Rule("unclosed", "(")] if broken == "pattern" else [])
    if broken != "pattern":
        with workspace.store.database.writing() as connection:
            connection.execute(f"DROP TABLE {'ledger' if broken == 'ledger' else 'tokens'}")
    call = await workspace.calls.run(Call("web", "lookup", {"id": "AGR3"}), Caller())
    assert call.state in (CallState.DENIED, CallState.INVALID)
    assert runs() == []
    assert ("unclosed" if broken == "pattern" else "no such table") in call.error


async def test_a_private_result_that_cannot_be_stored_is_shown_and_still_flagged(opened):
    workspace = opened()
    with workspace.store.database.writing() as connection:
        connection.execute(
            "CREATE TRIGGER no BEFORE INSERT ON results BEGIN SELECT RAISE(FAIL, 'no'); END"
        )
    call = await workspace.calls.run(Call("lab", "patients"), Caller())
    assert call.result
    assert "not in the history" in call.warnings[0]
    assert (await workspace.calls.assess(Call("web", "lookup", {"id": "AGR3"}))).labels == [
        "from:lab"
    ]


async def test_a_value_from_a_private_result_or_error_is_flagged_in_another_process(opened, runs):
    first = opened()
    await first.calls.run(Call("lab", "patients"), Caller())
    await first.calls.run(Call("lab", "refuse"), Caller())
    await first.close()
    calls = opened().calls
    for value in ("agr3 in cancer", "Okafor"):
        call = await calls.run(
            by_claude("web", "lookup", id=value), Caller(grants=Grants(["web.*"]))
        )
        assert (call.state, call.assessment.labels) == (CallState.DENIED, ["from:lab"])
        assert "--allow-from lab" in call.error
    assert [entry.outcome for entry in calls.store.ledger.entries()] == ["stopped", "stopped"]
    await calls.run(
        by_claude("web", "lookup", id="AGR3"), Caller(grants=Grants(["web.*"], ["lab"]))
    )
    assert runs() == [["lookup", {"id": "AGR3"}]]


async def test_what_is_sent_is_the_rewritten_value(opened, runs):
    calls = opened(rewrites=[Rewrite(r"(ENSG\d+)\.\d+", r"\1", "web")]).calls
    call = await calls.run(Call("web", "lookup", {"id": "ENSG01.5"}), Caller())
    assert runs() == [["lookup", {"id": "ENSG01"}]]
    assert call.assessment.leaves[0].original == "ENSG01.5"


async def test_one_grant_covers_the_parallel_calls_behind_it(opened, runs):
    calls, (caller, shown) = opened().calls, person(Approval(Choice.CONVERSATION))
    await asyncio.gather(*(calls.run(by_claude("web", "lookup", id=id), caller) for id in "abc"))
    assert (len(shown), len(runs())) == (1, 3)


async def test_a_denial_carries_its_reason(opened, runs):
    call = await opened().calls.run(by_claude("web", "lookup", id="a"), person(DENY)[0])
    assert (call.state, call.error, runs()) == (
        CallState.DENIED,
        "The user denied it: too early",
        [],
    )


async def test_an_edit_is_validated_and_gated_again(opened, runs):
    calls = opened(rules=[BARCODES, Rule("never", "forbidden", "deny")]).calls
    edits = [Approval(Choice.ONCE, {"id": value}) for value in (5, "TCGA-AB-1234", "fine")]
    caller, shown = person(*edits)
    call = await calls.run(by_claude("web", "lookup", id="a"), caller)
    assert "The edit is not valid" in shown[1].reasons[0]
    assert shown[2].labels == ["rule:barcode"]
    assert (call.edited, runs()) == (True, [["lookup", {"id": "fine"}]])
    caller, _ = person(Approval(Choice.ONCE, {"id": "forbidden"}))
    assert (await calls.run(by_claude("web", "lookup", id="a"), caller)).state is CallState.DENIED


async def test_an_approval_does_not_outlive_the_seal_it_was_given_under(opened, runs, tmp_path):
    workspace, shown = opened(), []

    async def approve(call):
        shown.append(call.assessment.verdict)
        if len(shown) == 2:
            return DENY
        await workspace.reload(
            make_config(python_server("lab", "laboratory.py", str(tmp_path / "lab")))
        )
        return ONCE

    await workspace.calls.run(by_claude("lab", "write", text="x"), Caller(approve))
    assert (shown, runs("lab")) == (["stays", "may-leave"], [])


async def test_placeholders_are_restored_only_in_calls_that_stay(opened, runs):
    calls = opened(rules=[BARCODES]).calls
    caller = Caller(grants=Grants(["web.*"], ["lab"]), masker=calls.masker())
    result = await calls.release(await calls.run(by_claude("lab", "patients"), caller), caller)
    placeholder = as_text(result).split(",")[0]
    assert "TCGA" not in as_text(result)
    for server in ("lab", "web"):
        await calls.run(by_claude(server, "lookup", id=placeholder), caller)
    assert runs("lab")[-1] == ["lookup", {"id": "TCGA-AB-1234"}]
    assert runs("web") == [["lookup", {"id": placeholder}]]


@pytest.mark.parametrize("tool", ["patients", "refuse"])
@pytest.mark.parametrize(("to_model", "answers"), [("never", []), ("ask", [DENY])])
async def test_to_model_holds_back_results_and_errors(opened, tool, to_model, answers):
    calls, (caller, _) = opened(lab={"to_model": to_model}).calls, person(*answers)
    call = await calls.run(by_claude("lab", tool), caller)
    with pytest.raises(Stopped, match="held back") as caught:
        await calls.release(call, caller)
    assert "TCGA" not in str(caught.value)
    assert [(e.destination, e.outcome) for e in calls.store.ledger.entries()] == [
        ("Anthropic", "stopped")
    ]


@pytest.mark.parametrize(("moment", "state"), [(CallHeld, "cancelled"), (CallSent, "interrupted")])
async def test_a_stop_says_truthfully_whether_the_call_went_out(opened, moment, state):
    workspace, reached = opened(), asyncio.Event()
    workspace.events.subscribe(lambda event: isinstance(event, moment) and reached.set())

    async def approve(_):
        return ONCE if moment is CallSent else await asyncio.Future()

    call = by_claude("web", "hang")
    task = asyncio.create_task(workspace.calls.run(call, Caller(approve)))
    await reached.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert workspace.store.history.get(call.id).state == state


async def test_a_server_that_is_off_is_not_started_by_a_call(opened):
    workspace = opened(web={"enabled": False})
    call = await workspace.calls.run(Call("web", "patients"), Caller())
    assert (call.state, workspace.calls.state("web").status) == (CallState.UNREACHABLE, Status.OFF)


async def test_a_result_that_misses_its_output_schema_is_shown_with_a_warning(opened, tmp_path):
    calls = opened().calls
    tool = {
        "name": "promise",
        "inputSchema": {"type": "object"},
        "outputSchema": {"type": "object"},
    }
    (tmp_path / "web" / "tools.json").write_text(json.dumps([tool]))
    call = await calls.run(Call("web", "promise"), Caller())
    assert (call.state, as_text(call.result)) == (CallState.DONE, "promise ran with {}")
    assert "output schema" in call.warnings[0]


@pytest.mark.parametrize("protocol", ["auto", "legacy"])
async def test_answers_to_a_server_pass_the_gate(opened, protocol, tmp_path):
    server = python_server("sdk", "sdk_server.py", protocol=protocol, roots=[str(tmp_path)])
    calls = opened(server, rules=[Rule("never", "forbidden", "deny")]).calls

    def answering(name):
        async def elicit(_):
            return {"action": "accept", "content": {"name": name}}

        return Caller(elicit=elicit)

    call = await calls.run(Call("sdk", "greet_user"), answering("Ada"))
    assert as_text(call.result) == "Hello, Ada."
    call = await calls.run(Call("sdk", "greet_user"), answering("forbidden"))
    assert "never" in call.warnings[0]
    assert not any("forbidden" in message.text for message in calls.connection("sdk").wire)
    assert (
        as_text((await calls.run(Call("sdk", "first_root"), Caller())).result) == tmp_path.as_uri()
    )
    answers = [(e.kind, e.outcome) for e in calls.store.ledger.entries() if e.kind != Kind.TOOL]
    assert answers == [
        ("roots", "may-leave"),
        ("elicitation", "stopped"),
        ("elicitation", "may-leave"),
    ]


async def test_a_flagged_value_is_never_sent_for_completion(opened):
    calls = opened(python_server("sdk", "sdk_server.py")).calls
    await calls.run(Call("lab", "patients"), Caller())
    await calls.ready("sdk")
    ref = {"type": "ref/prompt", "name": "review"}
    assert await calls.complete("sdk", ref, "gene", "TP", {}) == ["TP53", "TP63"]
    assert await calls.complete("sdk", ref, "gene", "AGR3", {}) == []
    assert not any("AGR3" in message.text for message in calls.connection("sdk").wire)


async def test_what_is_said_of_a_call_holds_no_secret(opened, tmp_path):
    token, own = "tok-4f9a8b7c6d5e4f3a2b1c", "Bearer of-the-server-itself"
    workspace = opened(variables={"LAB_TOKEN": token})
    (tmp_path / "web" / "hold").touch()
    call = Call("web", "patients")
    running = asyncio.create_task(workspace.calls.run(call, Caller()))
    async with asyncio.timeout(60):
        while not (tmp_path / "web" / "runs.jsonl").exists():
            await asyncio.sleep(0.01)
    headers = [("Authorization", own), ("X-Api-Key", token), ("Accept", "text/plain")]
    contact = Contact("host", 443, Outcome.FORWARDED, "GET", f"/?k={token}", headers)
    await workspace.calls.peer.contact("web", contact)
    contact.note = f"It asked for {token}."
    call.warnings.append(f"The server asked about {token}.")
    (tmp_path / "web" / "hold").unlink()
    await running
    assert [value for _, value in call.contacts[0].headers] == [
        *("[secret:authorization-header]", "[secret:LAB_TOKEN]", "text/plain")
    ]
    assert token not in repr(call)


async def test_running_again_says_which_secret_the_store_has_not_kept(opened):
    token = "tok-4f9a8b7c6d5e4f3a2b1c"
    first = opened(variables={"LAB_TOKEN": token}).calls
    call = await first.run(Call("lab", "lookup", {"id": token}), Caller())
    stored = first.store.history.get(call.id)
    assert (first.again(stored).arguments, first.again(stored).warnings) == ({"id": token}, [])
    assert "[secret:LAB_TOKEN]" in opened().calls.again(stored).warnings[0]
