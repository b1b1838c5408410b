"""What the model gets, and what the ledger says of it."""

import json
from dataclasses import replace

import pytest

from porthole.agent import events
from porthole.agent.conversation import Conversation
from porthole.agent.export.formats import export
from porthole.calls.caller import Caller
from porthole.config.settings import Rule
from porthole.errors import Stopped
from porthole.events import CallEnded
from porthole.models.calls import Approval, Call, Choice
from tests.agent.conftest import BARCODE
from tests.agent.test_results import picture, text
from tests.support.messages_api import KEY, Failure, Reply, think, use

SECOND = "[masked:patient-barcode:2]"


def everything_sent(api):
    return "".join(request.text for request in api.requests)


async def test_every_road_to_the_model_is_masked(lab, api):
    schema = {"type": "object", "properties": {"id": {"enum": ["TCGA-EE-0001"]}}}
    lab.store("tools", [{"name": "TCGA-EE-0002", "description": KEY, "inputSchema": schema}])
    conversation = await lab.open(
        lab.server(description="About TCGA-EE-0003"),
        agent={"system": "Mind TCGA-EE-0004."},
        rules=[BARCODE, Rule("surname", "Okafor", "deny")],
    )
    await conversation.attach("lab", "lab://cohort")
    api.script("Reviewed.", Reply(use("patients"), use("refuse")), "Done.")
    await conversation.run_prompt("lab", "review", {"focus": "stage"})
    await conversation.ask(f"Is Okafor TCGA-EE-0006? My key is {KEY}.")
    sent = everything_sent(api)
    assert [word for word in ("TCGA-", "Okafor", KEY) if word in sent] == []
    for trace in ("664 patients: [masked", "Review [masked", "No consent", "Mind [masked"):
        assert trace in sent
    assert KEY not in lab.seen(events.QuestionAsked)[0].text


async def test_placeholders_come_back_on_screen_and_for_a_sealed_server_only(lab, api):
    conversation = await lab.open(lab.server(network="sealed"), lab.server("web"))
    api.script(
        Reply(use("lab__patients")),
        Reply(use("lab__lookup", id=SECOND), use("web__write", text=SECOND)),
        Reply(f"{SECOND} is Luminal [1], and [secret:ANTHROPIC_API_KEY] is yours. [mas", piece=3),
    )
    await conversation.ask(f"Who is Luminal? {KEY}")
    assert ["lookup", {"id": "TCGA-CD-5678"}] in lab.runs
    assert ["write", {"text": SECOND}] in lab.runs
    shown = "TCGA-CD-5678 is Luminal [1], and [secret:ANTHROPIC_API_KEY] is yours. [mas"
    assert "".join(event.text for event in lab.seen(events.TextStreamed)) == shown
    assert lab.seen(events.ReplyFinished)[-1].text == shown

    api.script(Reply(use("lab__lookup", id=SECOND)), "Still.")
    await (await lab.resume(conversation.id)).ask("And TCGA-CD-5678 again?")
    assert f"And {SECOND} again?" in api.requests[-1].text
    assert api.requests[-1].results == ["Luminal"]
    assert "TCGA-" not in everything_sent(api)


async def test_a_rule_added_in_mid_conversation_holds_from_the_next_turn(lab, api):
    conversation = await lab.open(rules=[])
    api.script("Hello.", "Masked.")
    await conversation.ask("Hello.")
    await lab.workspace.reload(replace(lab.workspace.config, rules=[BARCODE]))
    await conversation.ask("And TCGA-ZZ-0001?")
    assert "TCGA-ZZ" not in everything_sent(api)


async def test_a_new_rule_also_covers_what_is_sent_again(lab, api):
    conversation = await lab.open()
    api.script(Reply(use("refuse")), "Okafor declined.", "Done.")
    await conversation.ask("Ask Okafor.")
    await lab.workspace.reload(
        replace(lab.workspace.config, rules=[Rule("name", "Okafor", "deny")])
    )
    await conversation.ask("Go on.")
    assert [request.text.count("Okafor") for request in api.requests] == [1, 2, 0]
    assert await conversation.request_body(lab.entries("model")[-1].id) == api.requests[-1].raw


@pytest.mark.parametrize("stricter", ["ask", "never"])
async def test_a_result_that_is_not_sent_yet_obeys_a_saved_to_model(lab, api, stricter):
    conversation = await lab.open(lab.server(private=True), agent={"max_steps": 1})
    api.script(Reply(use("patients")), "Done.")
    await conversation.ask("Go.")
    await conversation.attach("lab", "lab://cohort")
    lab.workspace.config.servers["lab"].to_model = stricter
    await (await lab.resume(conversation.id)).ask("Go on.")
    seen = everything_sent(api) + await export(lab.workspace, conversation.id, "json")
    assert [words for words in ("AGR3", "664 patients") if words in seen] == []
    assert await conversation.request_body(lab.entries("model")[-1].id) == api.requests[-1].raw


async def test_a_value_added_to_a_list_is_masked_in_what_is_not_sent_yet(lab, api):
    (ids := lab.folder / "ids.txt").write_text("someone\n")
    rule = Rule("ids", action="mask", values=str(ids))
    conversation = await lab.open(agent={"max_steps": 1}, rules=[rule])
    api.script(Reply(use("refuse")), "Done.")
    await conversation.ask("Go.")
    ids.write_text("someone\nOkafor\n")
    await conversation.proceed()
    assert "([masked:ids:" in api.requests[-1].results[0]


async def test_a_conversation_keeps_its_restrictions_wherever_it_is_resumed(lab, api):
    surname = Rule("surname", "Okafor", "deny")
    conversation = await lab.open(lab.server(to_model="never"), rules=[BARCODE, surname])
    api.script("Hello.", Reply(use("patients")), "Done.")
    await conversation.ask("Hello.")
    await lab.open(rules=[])
    resumed = await lab.resume(conversation.id)
    assert "2 rules apply" in resumed.disclosure
    await resumed.ask("Is Okafor there?")
    assert [word for word in ("Okafor", "AGR3") if word in everything_sent(api)] == []


async def test_a_private_servers_schemas_and_pasted_values_wait_for_a_release(lab, api):
    schema = {"type": "object", "properties": {"id": {"enum": ["ZQX-40417"]}}}
    lab.store("tools", [{"name": "choose", "inputSchema": schema}])
    conversation = await lab.open(lab.server(private=True, to_model="ask"))
    api.script("Hello.", "Released.")
    await conversation.ask("Hello.")
    with pytest.raises(Stopped, match="not sent"):
        await conversation.ask("What of ZQX-40417?")
    assert "ZQX" not in everything_sent(api)
    await Conversation.new(lab.workspace, Caller.granted(to_model=["lab"])).ask("Hello.")
    assert "ZQX-40417" in api.requests[1].text
    assert len(list(lab.workspace.records.entries("ZQX-40417"))) == 1


async def test_the_ledger_has_all_that_was_new_in_each_request(lab, api):
    lab.store("page", {"content": [text("row " * 3000 + "Quartermaine"), picture()]})
    conversation = await lab.open()
    api.script(Reply(use("stored", name="page")), "Done.", "Again.")
    await conversation.ask("Go.")
    await conversation.ask("More.")
    entries = lab.entries("model")
    assert ["Start with patients" in entry.content for entry in entries] == [True, False, False]
    assert ["Quartermaine" in entry.content for entry in entries] == [False, True, False]
    assert [entry.pictures for entry in entries] == [0, 1, 0]
    assert "iVBOR" not in entries[1].content


async def test_sampling_leaves_room_for_thinking_and_keeps_the_servers_limit(lab, api):
    async def approve(call):
        return Approval(Choice.ONCE)

    await lab.open(lab.server(sampling=True))
    params = {"messages": [{"role": "user", "content": text("Go.")}], "maxTokens": 100}
    api.script(Reply(think("Hm. " * 500), "Short."), "long " * 500)
    answers = []
    for _ in range(2):
        call = Call("lab", "consult", {"params": params})
        await lab.workspace.calls.run(call, lab.conversation(approve=approve).caller)
        answers.append(json.loads(call.result["content"][0]["text"])["result"])
    assert api.requests[0].body["max_tokens"] > 5000
    assert [(len(it["content"]["text"]), it["stopReason"]) for it in answers] == [
        *((6, "endTurn"), (400, "maxTokens"))
    ]


async def test_a_private_value_needs_allow_from(lab, api):
    conversation = await lab.open(lab.server(private=True), lab.server("web"))
    onward = Reply(use("web__write", text="AGR3 luminal"))
    api.script(Reply(use("lab__patients")), onward, "Denied.", onward, "Sent.")
    await conversation.ask("Go.")
    assert "--allow-from lab" in lab.seen(CallEnded)[-1].call.error
    assert len(lab.runs) == 1
    conversation.caller.grants.allow_from.append("lab")
    await conversation.ask("Again.")
    assert len(lab.runs) == 2


async def test_to_model_never_covers_results_errors_resources_and_prompts(lab, api):
    conversation = await lab.open(lab.server(to_model="never"))
    assert "Results of lab are held back." in conversation.disclosure
    with pytest.raises(Stopped):
        await conversation.attach("lab", "lab://cohort")
    with pytest.raises(Stopped):
        await conversation.run_prompt("lab", "review", {"focus": "x"})
    api.script(Reply(use("patients"), use("refuse")), "I cannot see them. 0.8734?")
    await conversation.ask("Go.")
    assert all("held back" in result for result in api.requests[1].results)
    sent = everything_sent(api)
    assert [word for word in ("AGR3", "Okafor", "664", "Review") if word in sent] == []
    assert all(event.withheld for event in lab.seen(events.ResultReturned))
    assert lab.seen(events.ReplyFinished)[-1].ungrounded


async def test_to_model_ask_puts_each_result_to_the_user(lab, api):
    await lab.open(lab.server(to_model="ask"))

    async def approve(call):
        return Approval(
            Choice.DENY if "AGR3" in json.dumps(call.assessment.arguments) else Choice.ONCE
        )

    api.script(Reply(use("patients"), use("lookup", id="x")), "Done.")
    await lab.conversation(approve=approve).ask("Go.")
    assert "AGR3" not in everything_sent(api)
    assert api.requests[1].results[1] == "unknown"


async def test_an_approval_has_the_whole_argument_before_it_is_sent(lab, api):
    await lab.open()
    long, shown = "filler\n" * 450 + "sample S-0042", []

    async def approve(call):
        shown.append((call.assessment.leaves[0].text, call.assessment.destination, lab.runs))
        return Approval(Choice.ONCE)

    api.script(Reply(use("write", text=long), piece=500), "Done.")
    await lab.conversation(allow=(), approve=approve).ask("Go.")
    [(text, destination, runs_before)] = shown
    assert (text, runs_before) == (long, [])
    assert "lab" in destination
    assert lab.runs == [["write", {"text": long}]]


async def test_each_attempt_is_in_the_ledger_first_and_can_be_shown_byte_for_byte(lab, api):
    conversation = await lab.open()
    ledger, entries_at_arrival = lab.workspace.store.ledger, []

    def counting(step):
        def answer(request):
            entries_at_arrival.append(sum(entry.kind == "model" for entry in ledger.entries()))
            return step

        return answer

    api.script(*map(counting, (Failure(529), Reply("Größe \ud83d", use("patients")), "A.", "B.")))
    await conversation.ask("Wie groß? 🧬 \udc80")
    conversation.tools.switch("lab", "hang", on=False)
    await conversation.ask("And now?")
    assert entries_at_arrival == [1, 2, 3, 4]
    resumed = await lab.resume(conversation.id)
    ids = [entry.id for entry in ledger.entries()[::-1] if entry.kind == "model"]
    assert [await resumed.request_body(id) for id in ids] == [r.raw for r in api.requests]


async def test_storage_grows_with_the_conversation_and_not_with_its_square(lab, api):
    conversation = await lab.open(agent={"max_steps": 50})
    lab.store("page", {"content": [{"type": "text", "text": "word " * 2000}]})
    api.strict = False
    api.script(*[Reply(use("stored", name="page"))] * 20, "Done.")
    await conversation.ask("Go.")
    stored = len(json.dumps(lab.workspace.store.conversations.items(conversation.id)))
    assert stored < 1.3 * len(api.requests[-1].raw)


async def test_sampling_is_masked_recorded_and_within_the_users_limit(lab, api):
    await lab.open(lab.server(sampling=True))

    async def approve(call):
        return Approval(Choice.ONCE)

    said = {"role": "user", "content": {"type": "text", "text": "Name TCGA-AB-1234."}}
    params = {"messages": [said], "maxTokens": 10**6, "temperature": 0.2, "systemPrompt": "Brief."}
    api.script(Failure(529), "A name.")
    call = Call("lab", "consult", {"params": params})
    await lab.workspace.calls.run(call, lab.conversation(approve=approve).caller)
    answer = json.loads(call.result["content"][0]["text"])["result"]
    assert (answer["content"]["text"], answer["stopReason"]) == ("A name.", "endTurn")
    assert "TCGA-" not in everything_sent(api)
    assert api.requests[0].body["max_tokens"] == 16_000
    recorded = [e.content for e in lab.workspace.store.ledger.entries() if e.kind == "model"]
    assert recorded == [request.text for request in api.requests]


async def test_the_ledger_names_the_private_servers_whose_results_are_in_a_request(lab, api):
    held = lab.server("held", private=True, to_model="never")
    conversation = await lab.open(lab.server(private=True), lab.server("web"), held)
    first = Reply(use("web__patients"), use("held__patients"))
    api.script(first, Reply(use("lab__patients")), "Done.", "Again.")
    await conversation.ask("Go.")
    await (await lab.resume(conversation.id)).ask("More.")
    flags = [e.flags for e in lab.workspace.store.ledger.entries()[::-1] if e.kind == "model"]
    assert flags == [[], [], ["from:lab"], ["from:lab"]]


async def test_what_the_user_cut_from_a_held_result_is_in_no_masked_export(lab, api):
    await lab.open(lab.server(to_model="ask"))

    async def approve(call):
        less = {"content": [{"type": "text", "text": "Two patients."}]}
        less["contents"] = [{"uri": "lab://cohort", "text": "Many."}]
        return Approval(Choice.ONCE, less)

    conversation = lab.conversation(approve=approve)
    api.script(Reply(use("patients")), "Two.")
    await conversation.attach("lab", "lab://cohort")
    await conversation.ask("Go.")
    assert api.requests[1].results == ["[Porthole: The user edited this result.]\nTwo patients."]
    passed = [e for e in lab.workspace.store.ledger.entries() if e.kind == "result"]
    assert [entry.by for entry in passed] == ["you, after an edit"] * 2
    assert ("Two patients." in passed[0].content, "Many." in passed[1].content) == (True, True)
    for reveal in (False, True):
        exported = await export(lab.workspace, conversation.id, "json", reveal=reveal)
        assert ["AGR3" in exported, "664 patients" in exported] == [reveal, reveal]


async def test_an_export_under_other_rules_hides_what_the_conversations_own_hid(lab, api):
    conversation = await lab.open(rules=[BARCODE, Rule("surname", "Okafor", "deny")])
    api.script(Reply(use("refuse")), "No consent.")
    await conversation.ask("Go.")
    narrower = replace(BARCODE, pattern="TCGA")
    for rules in ([], [narrower], [Rule("surname", "Okafor", "ask")]):
        await lab.workspace.reload(replace(lab.workspace.config, rules=rules))
        exported = await export(lab.workspace, conversation.id, "json")
        assert "No consent from [masked:" in exported
        assert [word for word in ("Okafor", "AB-1234") if word in exported] == []


async def test_a_refused_sampling_request_is_in_no_masked_export(lab, api):
    await lab.open(lab.server(sampling=True))
    said = {"role": "user", "content": {"type": "text", "text": "Name Okafor."}}
    api.script(Reply(use("consult", params={"messages": [said], "maxTokens": 5})), "Refused.")
    await (conversation := lab.conversation()).ask("Go.")
    for reveal in (False, True):
        ledger = json.loads(await export(lab.workspace, conversation.id, "json", reveal=reveal))[
            "ledger"
        ]
        assert ["Okafor" in row["content"] for row in ledger if row["kind"] == "sampling"] == [
            reveal
        ]
