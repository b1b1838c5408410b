"""The path of a call: validate, rewrite, gate, record, send. Against real servers."""

import asyncio

import pytest

from porthole.calls.caller import Caller
from porthole.config.settings import Rewrite, Rule
from porthole.connections.errors import NotSent
from porthole.events import CallEnded, CallSent, CallWaiting, LedgerWritten
from porthole.gate.grants import Grants
from porthole.models.calls import Approval, Call, CallState, Kind
from porthole.models.questions import Choice
from porthole.models.servers import Contact, Outcome, Status
from porthole.results.content import as_text
from tests.calls.people import DENY, ONCE, Model, by_claude, entries, person
from tests.support.workspaces import make_config, python_server

BARCODES = Rule("barcode", r"TCGA-\w\w-\d{4}", "mask")


async def test_the_ledger_is_written_before_the_call_is_sent(opened, runs):
    workspace, order = opened(), []

    def note(event):
        if isinstance(event, CallSent | LedgerWritten | CallEnded):
            order.append((type(event), len(entries(workspace)), len(runs())))

    await workspace.servers.ready("web")
    workspace.events.subscribe(note)
    call = await workspace.calls.run(Call("web", "lookup", {"id": "x"}), Caller())
    assert order == [(CallSent, 1, 0), (LedgerWritten, 1, 0), (CallEnded, 1, 1)]
    (entry,) = entries(workspace)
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
            connection.execute(f"DROP TABLE {'ledger' if broken == 'ledger' else 'unread'}")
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
    workspace = opened()
    calls = workspace.calls
    for value in ("agr3 in cancer", "Okafor"):
        call = await calls.run(
            by_claude("web", "lookup", id=value), Caller(grants=Grants(["web.*"]))
        )
        assert (call.state, call.assessment.labels) == (CallState.DENIED, ["from:lab"])
        assert "--allow-from lab" in call.error
    assert [entry.outcome for entry in entries(workspace)] == ["stopped", "stopped"]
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


@pytest.mark.parametrize(
    ("moment", "state"), [(CallWaiting, "cancelled"), (CallSent, "interrupted")]
)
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
    assert (call.state, workspace.servers.state("web").status) == (
        CallState.UNREACHABLE,
        Status.OFF,
    )


@pytest.mark.parametrize("protocol", ["auto", "legacy"])
async def test_answers_to_a_server_pass_the_gate(opened, protocol, tmp_path):
    server = python_server("sdk", "sdk_server.py", protocol=protocol, roots=[str(tmp_path)])
    workspace = opened(server, rules=[Rule("never", "forbidden", "deny")])
    calls = workspace.calls

    def answering(name):
        async def elicit(_):
            return {"action": "accept", "content": {"name": name}}

        return Caller(elicit=elicit)

    call = await calls.run(Call("sdk", "greet_user"), answering("Ada"))
    assert as_text(call.result) == "Hello, Ada."
    call = await calls.run(Call("sdk", "greet_user"), answering("forbidden"))
    assert "never" in call.warnings[0]
    assert not any(
        "forbidden" in message.text for message in workspace.servers.connection("sdk").wire
    )
    assert (
        as_text((await calls.run(Call("sdk", "first_root"), Caller())).result) == tmp_path.as_uri()
    )
    answers = [(e.kind, e.outcome) for e in entries(workspace)[::-1] if e.kind != Kind.TOOL]
    assert answers == [
        ("roots", "may-leave"),
        ("elicitation", "stopped"),
        ("elicitation", "may-leave"),
    ]


async def test_a_flagged_value_is_never_sent_for_completion(opened):
    workspace = opened(python_server("sdk", "sdk_server.py"))
    calls = workspace.calls
    await calls.run(Call("lab", "patients"), Caller())
    await workspace.servers.ready("sdk")
    ref = {"type": "ref/prompt", "name": "review"}
    assert await calls.complete("sdk", ref, "gene", "TP", {}) == ["TP53", "TP63"]
    assert await calls.complete("sdk", ref, "gene", "AGR3", {}) == []
    assert not any("AGR3" in message.text for message in workspace.servers.connection("sdk").wire)


async def test_what_is_said_of_a_call_holds_no_secret(opened, tmp_path):
    token, own = "tok-4f9a8b7c6d5e4f3a2b1c", "Bearer of-the-server-itself"
    workspace = opened(variables={"LAB_TOKEN": token}, web={"env": {"KEY": "${LAB_TOKEN}"}})
    (tmp_path / "web" / "hold").touch()
    call = Call("web", "patients")
    running = asyncio.create_task(workspace.calls.run(call, Caller()))
    async with asyncio.timeout(60):
        while not (tmp_path / "web" / "runs.jsonl").exists():
            await asyncio.sleep(0.01)
    headers = [("Authorization", own), ("X-Api-Key", token), ("Accept", "text/plain")]
    contact = Contact("host", 443, Outcome.FORWARDED, "GET", f"/?k={token}", headers)
    await workspace.requests.contact("web", contact)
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
    workspace = opened(variables={"LAB_TOKEN": token})
    first = workspace.calls
    call = await first.run(Call("lab", "lookup", {"id": token}), Caller())
    stored = workspace.store.history.get(call.id)
    assert (first.again(stored).arguments, first.again(stored).warnings) == ({"id": token}, [])
    assert "[secret:LAB_TOKEN]" in opened().calls.again(stored).warnings[0]


async def test_placeholders_are_restored_only_in_calls_that_stay(opened, runs):
    model = Model(opened(rules=[BARCODES]), allow=["web.*"], allow_from=["lab"])
    patients = await model.calls("lab", "patients")
    placeholder = patients.split(",")[0]
    assert "TCGA" not in patients
    for server in ("lab", "web"):
        await model.calls(server, "lookup", id=placeholder)
    assert runs("lab")[-1] == ["lookup", {"id": "TCGA-AB-1234"}]
    assert runs("web") == [["lookup", {"id": placeholder}]]


@pytest.mark.parametrize(("validate", "state"), [(True, "error"), (False, "done")])
async def test_a_result_that_breaks_its_output_schema_is_kept_and_fails(
    opened, serve, validate, state
):
    schemas = {"inputSchema": {"type": "object"}, "outputSchema": {"type": "object"}}
    serve("tools", [{"name": "promise", **schemas}], "web")
    call = await opened().calls.run(Call("web", "promise"), Caller(), validate=validate)
    assert (call.state, as_text(call.result)) == (state, "promise ran with {}")
    assert "output schema" in (call.error if validate else call.warnings[0])


async def test_by_hand_a_private_value_is_confirmed_before_it_leaves(opened, runs):
    calls = opened().calls
    await calls.run(Call("lab", "patients"), Caller())

    def search():
        return Call("web", "lookup", {"id": "AGR3"})

    refused = await calls.run(search(), Caller())
    assert (refused.state.exit_code, runs()) == (4, [])
    assert refused.error.endswith("add --allow-from lab.patients")
    asked, _ = person(ONCE)
    allowed = [
        await calls.run(search(), asked),
        await calls.run(search(), Caller.granted(allow_from=["lab.patients"])),
        await calls.run(search(), Caller(), shown=await calls.assess(search())),
    ]
    assert [call.allowed_by for call in allowed] == [
        *("you, once", "you, by hand with --allow-from lab.patients", "you, by hand")
    ]
    assert (asked.questions[0].flagged, asked.questions[0].default) == (True, Choice.DENY)


async def test_a_form_confirms_only_the_flags_that_it_showed(opened, runs):
    calls, call = opened().calls, Call("web", "lookup", {"id": "AGR3"})
    await calls.run(Call("web", "patients"), Caller())
    shown = await calls.assess(call)
    await calls.run(Call("lab", "patients"), Caller())
    assert (await calls.run(call, Caller(), shown=shown)).state is CallState.DENIED


async def test_the_start_of_an_open_server_may_leave_and_that_of_a_sealed_one_does_not(opened):
    workspace = opened()
    await workspace.servers.settled()
    found = [(it.kind, it.destination, it.outcome) for it in workspace.store.ledger.entries()]
    assert found == [("start", "web (open)", "may-leave")]


async def test_a_call_whose_connection_is_refused_is_corrected_in_the_ledger(opened, monkeypatch):
    workspace = opened()

    async def refused(*_, **__):
        raise NotSent("Nothing was sent.")

    monkeypatch.setattr(workspace.servers.connection("web"), "send", refused)
    call = await workspace.calls.run(Call("web", "patients"), Caller())
    assert (call.state, [it.outcome for it in entries(workspace)]) == ("unreachable", ["unsent"])


async def test_a_file_that_an_argument_names_is_gated_and_entered_in_the_ledger(
    opened, runs, tmp_path
):
    workspace = opened(rules=[Rule("mrn", r"MRN-\d+", "deny")], web={"cwd": str(tmp_path)})
    (tmp_path / "rows.csv").write_text("id\nMRN-77\n")
    (tmp_path / "notes.txt").write_text("Nothing on Quillfeather.")
    denied = await workspace.calls.run(Call("web", "lookup", {"id": "rows.csv"}), Caller())
    assert "in the file that it names" in denied.error
    await workspace.calls.run(Call("web", "lookup", {"id": "notes.txt"}), Caller())
    assert [it.outcome for it in entries(workspace, "quillfeather")] == ["may-leave"]
    assert (runs(), entries(workspace, "MRN-77")) == ([["lookup", {"id": "notes.txt"}]], [])


async def test_one_answer_can_cover_a_sealed_servers_tools_until_they_change(opened, serve, runs):
    serve("tools", [{"name": "edit", "inputSchema": {"type": "object"}}])
    workspace, (caller, shown) = opened(), person(Choice.SERVER, Choice.SERVER, DENY)
    for tool in ("write", "edit", "grow"):
        await workspace.calls.run(by_claude("lab", tool), caller)
    assert (len(shown), len(runs("lab"))) == (1, 3)
    async with asyncio.timeout(60):
        while not workspace.servers.state("lab").catalog.tool("sprout"):
            await asyncio.sleep(0.01)
    await workspace.calls.run(by_claude("lab", "write"), caller)
    await workspace.calls.run(by_claude("web", "write"), caller)
    assert len(shown) == 3
    assert "with no private values" in caller.questions[2].options[0].covers


async def test_marking_a_server_private_reaches_its_earlier_results(opened):
    await opened().calls.run(Call("web", "patients"), Caller())
    calls = opened(web={"private": True}, lab={"network": "open"}).calls
    assert (await calls.assess(Call("lab", "lookup", {"id": "AGR3"}))).labels == ["from:web"]
