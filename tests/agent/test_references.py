"""The model works with results that it may not see, and the user sees their values."""

import json

import pytest

from porthole.agent import events
from porthole.agent.events import MarkKind
from porthole.agent.export.document import document
from porthole.agent.export.formats import FORMATS, export
from porthole.agent.replay import replay
from porthole.errors import Stopped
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
