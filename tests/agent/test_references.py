"""The model works with results that it may not see, and the user sees their values."""

import json
import re

import pytest

from porthole.agent import events
from porthole.agent.events import MarkKind
from porthole.agent.export.document import document
from porthole.agent.export.formats import FORMATS, export
from porthole.agent.replay import replay
from porthole.errors import Stopped, UsageError
from porthole.models.calls import Approval, Choice
from tests.support.messages_api import Reply, use

NAME = "Zebulon Quartermaine"
ROWS = {"content": [], "structuredContent": {"rows": [{"name": NAME, "age": 6173}]}}
FIRST = "[result:1/rows/0/name]"


def everything_sent(api):
    return "".join(request.text for request in api.requests)


@pytest.fixture
async def analysis(lab, api):
    lab.store("rows", ROWS)
    conversation = await lab.open(lab.server(network="sealed", private=True, to_model="never"))
    api.script(
        Reply(use("stored", name="rows")),
        Reply(use("write", text=FIRST), use("lookup", id="[result:1/rows/0/age]")),
        Reply(f"It is {FIRST}, aged [result:1/rows/0/age], and not [result:9].", piece=5),
    )
    await conversation.ask("Who is first? Is it [result:1]?")
    return conversation


async def test_a_value_reaches_a_tool_and_the_user_and_never_the_model(analysis, lab, api):
    assert "[result:1]" in api.requests[1].results[0]
    assert lab.runs[1:] == [["write", {"text": NAME}]]
    assert "not valid" in api.requests[2].results[1]
    assert [word for word in ("Zebulon", "6173") if word in everything_sent(api)] == []
    shown = f"It is {NAME}, aged 6173, and not [result:9]."
    assert "".join(event.text for event in lab.seen(events.TextStreamed)) == shown
    reply = lab.seen(events.ReplyFinished)[-1]
    assert (reply.text, reply.quoted(MarkKind.HELD)) == (shown, [NAME, "6173"])
    assert reply.quoted(MarkKind.UNSUPPORTED) == ["[result:9]"]
    assert lab.seen(events.QuestionAsked)[0].text.endswith("Is it [result:1]?")


async def test_references_outlast_a_resume_and_belong_to_one_conversation(analysis, lab, api):
    resumed = await lab.resume(analysis.id)
    replies = [e for e in await resumed.events() if isinstance(e, events.ReplyFinished)]
    assert replies[-1] == lab.seen(events.ReplyFinished)[-1]
    api.script(*[Reply(use("lookup", id=FIRST)), "Done."] * 2)
    await resumed.ask("Again.")
    await lab.conversation().ask("And here?")
    assert lab.runs[2:] == [["lookup", {"id": NAME}]]
    assert "not a reference that you were given" in api.requests[-1].results[0]
    assert "Zebulon" not in everything_sent(api)


async def test_an_export_keeps_the_reference_and_replays_with_the_new_value(analysis, lab):
    for format in FORMATS:
        masked = await export(lab.workspace, analysis.id, format)
        assert (FIRST in masked, "Zebulon" in masked, "6173" in masked) == (True, False, False)
    assert f">{NAME}</a>" in await export(lab.workspace, analysis.id, "html", reveal=True)
    saved = json.loads(json.dumps(await document(lab.workspace, analysis.id)))
    lab.forget()
    lab.store("rows", {"content": [], "structuredContent": {"rows": [{"name": "Another"}]}})
    done = [each async for each in replay(lab.workspace, lab.conversation().caller, saved)]
    assert [each.outcome for each in done] == ["not-compared"] * 2
    assert lab.runs[-1] == ["write", {"text": "Another"}]


async def test_an_edit_of_a_call_with_a_reference_is_not_spelled_out(lab, api):
    async def approve(call):
        edit = {"text": f"{NAME}, edited"} if call.title.endswith("write") else None
        return Approval(Choice.ONCE, edit if call.kind == "tool" else None)

    lab.store("rows", ROWS)
    await lab.open(lab.server(private=True, to_model="never"), lab.server("web"))
    api.script(
        Reply(use("lab__stored", name="rows")), Reply(use("web__write", text=FIRST)), "Done."
    )
    conversation = lab.conversation(approve=approve)
    await conversation.ask("Go.")
    assert lab.runs[-1] == ["write", {"text": f"{NAME}, edited"}]
    assert "Zebulon" not in everything_sent(api) + await export(
        lab.workspace, conversation.id, "json"
    )


async def test_a_result_that_is_cut_can_be_passed_on_whole(lab, api):
    lab.store("long", {"content": [{"type": "text", "text": "word " * 50_000}]})
    conversation = await lab.open()
    api.script(Reply(use("stored", name="long")), Reply(use("lookup", id="[result:1]")), "Done.")
    await conversation.ask("Go.")
    assert "write [result:1]" in api.requests[1].results[0]
    assert len(lab.runs[-1][1]["id"]) == 250_000


async def test_a_resource_can_be_attached_by_reference(lab, api):
    async def approve(call):
        return Approval(Choice.REFERENCE)

    conversation = await lab.open(lab.server(private=True, to_model="ask"))
    with pytest.raises(Stopped, match="--to-model"):
        await conversation.attach("lab", "lab://cohort")
    conversation = lab.conversation(approve=approve)
    await conversation.attach("lab", "lab://cohort")
    api.script("It says [result:1].")
    await conversation.ask("What does it say?")
    assert "664" not in everything_sent(api)
    assert "664 patients" in lab.seen(events.ReplyFinished)[-1].text


def answering(*choices):
    """A user who gives these answers, and the questions that they were asked."""
    left, asked = list(choices), []

    async def approve(request):
        asked.append(request.question)
        return Approval(left.pop(0))

    return approve, asked


async def test_a_released_result_has_a_reference_that_an_export_fills_in(lab, api):
    rows = [{"id": "TCGA-AB-1234", "dose": 0.12345}, {"id": "<b>|", "dose": 2}]
    lab.store("rows", {"content": [], "structuredContent": {"rows": rows}})
    conversation = await lab.open()
    api.script(Reply(use("stored", name="rows")), "[result:1/rows/0/dose], 0.12.\n[result:1]")
    await conversation.ask("Go.")
    assert "This is [result:1]." in api.requests[1].text
    number, table = lab.seen(events.ReplyFinished)[-1].marks
    assert (number.kind, number.value, table.form) == ("supported", "0.12345", "table")
    html, markdown = [await export(lab.workspace, conversation.id, it) for it in ("html", "md")]
    assert re.search(r"<td><a [^>]*>&lt;b&gt;\|</a></td>", html)
    assert re.search(r"\| `\[masked:patient-barcode:1\]` +\| +`0.123` \|", markdown)
    assert "TCGA" not in html + markdown


async def test_an_export_does_not_say_whether_a_held_result_has_a_name(lab, api):
    lab.store("rows", ROWS)
    conversation = await lab.open(lab.server(to_model="never"))
    api.script(Reply(use("stored", name="rows")), f"[result:1/rows/{NAME}] [result:1/rows/Li]")
    await conversation.ask("Go.")
    reply = (await document(lab.workspace, conversation.id))["entries"][-2]
    assert [(mark["kind"], mark["value"]) for mark in reply["marks"]] == [("held", "")] * 2


async def test_the_model_asks_for_a_result_that_went_by_reference(lab, api):
    lab.store("rows", ROWS)
    await lab.open(lab.server(to_model="ask"))
    approve, asked = answering(Choice.REFERENCE, Choice.DENY, Choice.ONCE)
    conversation = lab.conversation(approve=approve)
    request = Reply(use("request_release", reference="[result:1]", reason="To read the ages."))
    api.script(Reply(use("stored", name="rows")), *[request] * 3, "[result:1/rows/0/age]")
    await conversation.ask("Go.")
    assert "the person decides" in api.requests[0].body["system"][0]["text"]
    assert "To read the ages." in asked[1].summary[0]
    assert [NAME in request.text for request in api.requests] == [False] * 3 + [True] * 2
    states = [it.call.state for it in lab.seen(events.CallProposed)]
    assert states == ["done", "denied", "done", "invalid"]
    assert "released already" in api.requests[-1].results[0]
    assert lab.seen(events.ReplyFinished)[-1].quoted(MarkKind.SUPPORTED) == ["6173"]
    assert "from:lab" in lab.entries("model")[-1].flags
    saved = await document(lab.workspace, conversation.id)
    assert [it["name"] for it in saved["entries"] if it["type"] == "call"] == ["stored"]
    assert saved["entries"][-2]["text"] == "6173"


async def test_under_never_there_is_no_way_to_release(analysis, lab, api):
    assert "request_release" not in api.requests[0].tools
    call = lab.seen(events.CallProposed)[0].call
    assert not analysis.can_release(call)
    with pytest.raises(UsageError, match="cannot be released"):
        await analysis.release(call)


async def test_a_request_for_a_result_of_a_never_server_asks_nobody(lab, api):
    lab.store("rows", ROWS)
    await lab.open(lab.server(to_model="never"), lab.server("other", to_model="ask"))
    request = Reply(use("request_release", reference="[result:1]", reason="Please."))
    api.script(Reply(use("lab__stored", name="rows")), request, "No.")
    approve, asked = answering()
    await lab.conversation(approve=approve).ask("Go.")
    assert (asked, NAME in everything_sent(api)) == ([], False)


@pytest.mark.parametrize("choice", [Choice.ONCE, Choice.DENY])
async def test_one_question_shows_and_settles_the_calls_of_one_reply(lab, api, choice):
    words = ["Asthma", "Gout", "Migraine " * 30, "Psoriasis"]
    lab.store("rows", {"content": [], "structuredContent": {"rows": words}})
    await lab.open(lab.server(network="sealed", to_model="never"), lab.server("web"))
    approve, asked = answering(choice, Choice.DENY, Choice.DENY)
    searches = [use("web__lookup", id=f"[result:1/rows/{at}]") for at in range(4)]
    api.script(Reply(use("lab__stored", name="rows")), Reply(*searches), Reply(searches[1]), "So.")
    await lab.conversation(approve=approve).ask("Go.")
    assert asked[0].summary[:2] == ["And with id = Gout", "And with id = Psoriasis"]
    # The long value would not fit, and a later reply is not covered.
    assert len(asked) == 3
    sent = sorted(arguments["id"] for _, arguments in lab.runs[1:])
    assert sent == ["Asthma", "Gout", "Psoriasis"] * (choice is Choice.ONCE)
