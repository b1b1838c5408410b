"""What the model gets, and what the ledger says of it."""

import json
from dataclasses import replace

import pytest

from porthole.agent import events
from porthole.agent.disclosure import disclosure
from porthole.agent.export.formats import export
from porthole.config.settings import Rule
from porthole.errors import Stopped
from porthole.events import CallEnded
from porthole.models.calls import Approval, Call, Choice
from tests.agent.conftest import BARCODE
from tests.support.messages_api import KEY, Failure, Reply, use

SECOND = "[masked:patient-barcode:2]"


def everything_sent(api):
    return "".join(request.text for request in api.requests)


async def test_every_road_to_the_model_is_masked(lab, api):
    schema = {"type": "object", "properties": {"id": {"enum": ["TCGA-EE-0001"]}}}
    lab.store("tools", [{"name": "TCGA-EE-0002", "description": KEY, "inputSchema": schema}])
    chat = await lab.open(
        lab.server(description="About TCGA-EE-0003"),
        agent={"system": "Mind TCGA-EE-0004."},
        rules=[BARCODE, Rule("surname", "Okafor", "deny")],
    )
    await chat.attach("lab", "lab://cohort")
    api.script("Reviewed.", Reply(use("patients"), use("refuse")), "Done.")
    await chat.run_prompt("lab", "review", {"focus": "stage"})
    await chat.ask(f"Is Okafor TCGA-EE-0006? My key is {KEY}.")
    sent = everything_sent(api)
    assert [word for word in ("TCGA-", "Okafor", KEY) if word in sent] == []
    for trace in ("664 patients: [masked", "Review [masked", "No consent", "Mind [masked"):
        assert trace in sent
    assert KEY not in lab.seen(events.QuestionAsked)[0].text


async def test_placeholders_come_back_on_screen_and_for_a_sealed_server_only(lab, api):
    chat = await lab.open(lab.server(network="sealed"), lab.server("web"))
    api.script(
        Reply(use("lab__patients")),
        Reply(use("lab__lookup", id=SECOND), use("web__write", text=SECOND)),
        Reply(f"{SECOND} is Luminal [1], and [secret:ANTHROPIC_API_KEY] is yours. [mas", piece=3),
    )
    await chat.ask(f"Who is Luminal? {KEY}")
    assert ["lookup", {"id": "TCGA-CD-5678"}] in lab.runs
    assert ["write", {"text": SECOND}] in lab.runs
    shown = "TCGA-CD-5678 is Luminal [1], and [secret:ANTHROPIC_API_KEY] is yours. [mas"
    assert "".join(event.text for event in lab.seen(events.TextStreamed)) == shown
    assert lab.seen(events.ReplyFinished)[-1].text == shown

    api.script(Reply(use("lab__lookup", id=SECOND)), "Still.")
    await (await lab.resume(chat.id)).ask("And TCGA-CD-5678 again?")
    assert f"And {SECOND} again?" in api.requests[-1].text
    assert api.requests[-1].results == ["Luminal"]
    assert "TCGA-" not in everything_sent(api)


async def test_a_rule_added_in_mid_conversation_holds_from_the_next_turn(lab, api):
    chat = await lab.open(rules=[])
    api.script("Hello.", "Masked.")
    await chat.ask("Hello.")
    await lab.workspace.reload(replace(lab.calls.config, rules=[BARCODE]))
    await chat.ask("And TCGA-ZZ-0001?")
    assert "TCGA-ZZ" not in everything_sent(api)


async def test_a_private_value_needs_allow_from(lab, api):
    chat = await lab.open(lab.server(private=True), lab.server("web"))
    onward = Reply(use("web__write", text="AGR3 luminal"))
    api.script(Reply(use("lab__patients")), onward, "Denied.", onward, "Sent.")
    await chat.ask("Go.")
    assert "--allow-from lab" in lab.seen(CallEnded)[-1].call.error
    assert len(lab.runs) == 1
    chat.caller.grants.allow_from.append("lab")
    await chat.ask("Again.")
    assert len(lab.runs) == 2


async def test_to_model_never_covers_results_errors_resources_and_prompts(lab, api):
    chat = await lab.open(lab.server(to_model="never"))
    assert "Results of lab are held back." in disclosure(lab.calls.config)
    with pytest.raises(Stopped):
        await chat.attach("lab", "lab://cohort")
    with pytest.raises(Stopped):
        await chat.run_prompt("lab", "review", {"focus": "x"})
    api.script(Reply(use("patients"), use("refuse")), "I cannot see them. 0.8734?")
    await chat.ask("Go.")
    assert all("held back" in result for result in api.requests[1].results)
    sent = everything_sent(api)
    assert [word for word in ("AGR3", "Okafor", "664", "Review") if word in sent] == []
    assert all(event.withheld for event in lab.seen(events.ResultReturned))
    assert lab.seen(events.ReplyFinished)[-1].ungrounded


async def test_to_model_ask_puts_each_result_to_the_user(lab, api):
    await lab.open(lab.server(to_model="ask"))

    async def approve(call):
        return Approval(Choice.DENY if "AGR3" in json.dumps(call.arguments) else Choice.ONCE)

    api.script(Reply(use("patients"), use("lookup", id="x")), "Done.")
    await lab.chat(approve=approve).ask("Go.")
    assert "AGR3" not in everything_sent(api)
    assert api.requests[1].results[1] == "unknown"


async def test_an_approval_has_the_whole_argument_before_it_is_sent(lab, api):
    await lab.open()
    long, shown = "filler\n" * 450 + "sample S-0042", []

    async def approve(call):
        shown.append((call.assessment.leaves[0].text, call.assessment.destination, lab.runs))
        return Approval(Choice.ONCE)

    api.script(Reply(use("write", text=long), piece=500), "Done.")
    await lab.chat(allow=(), approve=approve).ask("Go.")
    [(text, destination, runs_before)] = shown
    assert (text, runs_before) == (long, [])
    assert "lab" in destination
    assert lab.runs == [["write", {"text": long}]]


async def test_each_attempt_is_in_the_ledger_first_and_can_be_shown_byte_for_byte(lab, api):
    chat = await lab.open()
    ledger, entries_at_arrival = lab.calls.store.ledger, []

    def counting(step):
        def answer(request):
            entries_at_arrival.append(sum(entry.kind == "model" for entry in ledger.entries()))
            return step

        return answer

    api.script(*map(counting, (Failure(529), Reply("Größe \ud83d", use("patients")), "A.", "B.")))
    await chat.ask("Wie groß? 🧬 \udc80")
    chat.tools.switch("lab", "hang", on=False)
    await chat.ask("And now?")
    assert entries_at_arrival == [1, 2, 3, 4]
    resumed = await lab.resume(chat.id)
    ids = [entry.id for entry in ledger.entries()[::-1] if entry.kind == "model"]
    assert [await resumed.request_body(id) for id in ids] == [r.raw for r in api.requests]


async def test_storage_grows_with_the_conversation_and_not_with_its_square(lab, api):
    chat = await lab.open(agent={"max_steps": 50})
    lab.store("page", {"content": [{"type": "text", "text": "word " * 2000}]})
    api.strict = False
    api.script(*[Reply(use("stored", name="page"))] * 20, "Done.")
    await chat.ask("Go.")
    stored = len(json.dumps(lab.calls.store.conversations.items(chat.id)))
    assert stored < 1.3 * len(api.requests[-1].raw)


async def test_sampling_is_masked_recorded_and_within_the_users_limit(lab, api):
    await lab.open(lab.server(sampling=True))

    async def approve(call):
        return Approval(Choice.ONCE)

    said = {"role": "user", "content": {"type": "text", "text": "Name TCGA-AB-1234."}}
    params = {"messages": [said], "maxTokens": 10**6, "temperature": 0.2, "systemPrompt": "Brief."}
    api.script(Failure(529), "A name.")
    call = Call("lab", "consult", {"params": params})
    await lab.calls.run(call, lab.chat(approve=approve).caller)
    answer = json.loads(call.result["content"][0]["text"])["result"]
    assert (answer["content"]["text"], answer["stopReason"]) == ("A name.", "endTurn")
    assert "TCGA-" not in everything_sent(api)
    assert api.requests[0].body["max_tokens"] == 16_000
    recorded = [e.content for e in lab.calls.store.ledger.entries() if e.kind == "model"]
    assert recorded == [request.text for request in api.requests]


async def test_the_ledger_names_the_private_servers_whose_results_are_in_a_request(lab, api):
    held = lab.server("held", private=True, to_model="never")
    chat = await lab.open(lab.server(private=True), lab.server("web"), held)
    first = Reply(use("web__patients"), use("held__patients"))
    api.script(first, Reply(use("lab__patients")), "Done.", "Again.")
    await chat.ask("Go.")
    await (await lab.resume(chat.id)).ask("More.")
    flags = [e.flags for e in lab.calls.store.ledger.entries()[::-1] if e.kind == "model"]
    assert flags == [[], [], ["from:lab"], ["from:lab"]]


async def test_what_the_user_cut_from_a_held_result_is_in_no_masked_export(lab, api):
    await lab.open(lab.server(to_model="ask"))

    async def approve(call):
        less = {"content": [{"type": "text", "text": "Two patients."}]}
        less["contents"] = [{"uri": "lab://cohort", "text": "Many."}]
        return Approval(Choice.ONCE, less)

    chat = lab.chat(approve=approve)
    api.script(Reply(use("patients")), "Two.")
    await chat.attach("lab", "lab://cohort")
    await chat.ask("Go.")
    assert api.requests[1].results == ["[Porthole: The user edited this result.]\nTwo patients."]
    passed = [e for e in lab.calls.store.ledger.entries() if e.kind == "result"]
    assert [(e.by, "Two patients." in e.content) for e in passed] == [
        ("you, after an edit", True)
    ] * 2
    for reveal in (False, True):
        exported = await export(lab.calls, chat.id, "json", reveal=reveal)
        assert ["AGR3" in exported, "664 patients" in exported] == [reveal, reveal]


async def test_an_export_under_other_rules_hides_what_the_conversations_own_hid(lab, api):
    chat = await lab.open(rules=[BARCODE, Rule("surname", "Okafor", "deny")])
    api.script(Reply(use("refuse")), "No consent.")
    await chat.ask("Go.")
    narrower = replace(BARCODE, pattern="TCGA")
    for rules in ([], [narrower], [Rule("surname", "Okafor", "ask")]):
        await lab.workspace.reload(replace(lab.calls.config, rules=rules))
        exported = await export(lab.calls, chat.id, "json")
        assert "No consent from [masked:" in exported
        assert [word for word in ("Okafor", "AB-1234") if word in exported] == []


async def test_a_refused_sampling_request_is_in_no_masked_export(lab, api):
    await lab.open(lab.server(sampling=True))
    said = {"role": "user", "content": {"type": "text", "text": "Name Okafor."}}
    api.script(Reply(use("consult", params={"messages": [said], "maxTokens": 5})), "Refused.")
    await (chat := lab.chat()).ask("Go.")
    for reveal in (False, True):
        ledger = json.loads(await export(lab.calls, chat.id, "json", reveal=reveal))["ledger"]
        assert ["Okafor" in row["content"] for row in ledger if row["kind"] == "sampling"] == [
            reveal
        ]
