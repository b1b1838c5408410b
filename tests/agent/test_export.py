"""Exports are masked, and text in them stays text. Replays run only what was answered."""

import base64
import json
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from porthole.agent.export.document import document
from porthole.agent.export.formats import FORMATS, export
from porthole.agent.replay import read_export, replay
from porthole.errors import UsageError
from porthole.models.calls import Actor
from tests.support.messages_api import KEY, Reply, use

HOSTILE = (
    "<script>alert(1)</script> ![x](https://a.example/i.png) [y](javascript:z) <!-- hid -->"
    " https://a.example \\| `<i>` ``\n```\n<img src=//a.example onerror=z>\n"
    "# Forged\n[ref]: https://a.example/hidden\n~~~ unseen words\r\x1b[2J\u202e &#x202e;"
)
SVG = base64.b64encode(b"<svg xmlns='http://www.w3.org/2000/svg'><text>TCGA-AB-1234</text></svg>")
MISSPELT = {"format": "porthole-conversation", "version": 1, "id": "a", "masked": True}
MISSPELT |= {"placeholders": {}, "entries": [{"type": "Call"}]}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


async def converse(lab, *steps, question="Is TCGA-AB-1234 there?", servers=()):
    conversation = await lab.open(*servers)
    lab.api.script(*steps)
    await conversation.ask(question)
    return conversation


@pytest.mark.parametrize("format", FORMATS)
async def test_an_export_is_masked_unless_revealed_and_never_has_a_secret(lab, format):
    calls = Reply(use("patients"), use("refuse"), use("write", text="TCGA-QQ-0001"))
    conversation = await converse(
        lab, calls, "[masked:patient-barcode:2].", question=f"TCGA-AB-1234 {KEY}"
    )
    masked = await export(lab.workspace, conversation.id, format)
    revealed = await export(lab.workspace, conversation.id, format, reveal=True)
    assert "TCGA-" not in masked
    assert "TCGA-CD-5678." in revealed
    assert KEY not in masked + revealed
    for fact in ("AGR3", "may-leave", "rule:patient barcode", "request to claude-haiku-5-5"):
        assert fact in masked


async def test_a_value_stays_masked_after_its_rule_is_removed(lab):
    conversation = await converse(lab, Reply(use("patients")), "Yes.")
    await lab.workspace.reload(replace(lab.workspace.config, rules=[]))
    assert "TCGA-" not in await export(lab.workspace, conversation.id, "json")


async def test_what_was_held_back_from_claude_is_held_back_from_an_export(lab):
    servers = [lab.server(to_model="never")]
    conversation = await converse(
        lab, Reply(use("patients"), use("refuse")), "No.", servers=servers
    )
    masked = await export(lab.workspace, conversation.id, "json")
    assert [word for word in ("AGR3", "Okafor") if word in masked] == []
    assert "AGR3" in await export(lab.workspace, conversation.id, "json", reveal=True)
    assert await outcomes(lab, json.loads(masked)) == ["not-compared"] * 2


@pytest.mark.parametrize("format", ["html", "md"])
async def test_text_stays_text(lab, format):
    lab.store("tools", [{"name": HOSTILE, "inputSchema": {"type": "object"}}])
    svg = {"type": "image", "mimeType": "image/svg+xml", "data": SVG.decode()}
    odd = svg | {"mimeType": 'image/png" onerror="z'}
    lab.store("odd", {"content": [{"type": "text", "text": HOSTILE}, svg, odd]})

    def calls(request):
        hostile = use([*request.tools][-1], **{HOSTILE: HOSTILE})
        return Reply(use("stored", name="odd"), hostile, use("<b>none</b>"))

    conversation = await converse(lab, calls, f"**Bold** 41.5\n\n{HOSTILE}", question=HOSTILE)
    exported = await export(lab.workspace, conversation.id, format)
    assert not {"\x1b", "\r", "\u202e"} & set(exported)
    page = Page(exported if format == "html" else MarkdownIt("gfm-like").render(exported))
    tags = {tag for tag, _ in page.tags}
    assert not tags & {"script", "i", "b", "link", "iframe"}
    assert all(it["href"].startswith("#") for tag, it in page.tags if tag == "a")
    assert not any("onerror" in attributes for _, attributes in page.tags)
    assert min(page.text.count(w) for w in ("<!-- hid -->", "a.example/hidden", "unseen")) >= 4
    sources = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    if format == "html":
        assert "<mark>41.5</mark>" in exported
        [source] = sources
        assert b"[masked:" in base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"))
    else:
        assert (sources, [tag for tag, _ in page.tags].count("h1")) == ([], 1)


@pytest.mark.parametrize("format", ["html", "md"])
async def test_an_export_opens_with_its_destinations_and_carries_methods(lab, api, format):
    result = {"content": [{"type": "text", "text": '{"accuracy": 0.8734}'}]}
    lab.store("score", result | {"_meta": {"porthole/methods": ["Fitted with seed 7.", 5]}})
    lab.store("other", result | {"_meta": {"porthole/methods": ["Never released."]}})
    calls = [use("lab__stored", name="score")] * 2 + [use("held__stored", name="other")]
    servers = [lab.server(), lab.server("held", to_model="never")]
    conversation = await converse(lab, Reply(*calls), "It is [result:1/accuracy].", servers=servers)
    exported = await export(lab.workspace, conversation.id, format)
    opening = exported.partition("Where things went")[2].partition("there?")[0]
    assert api.url.removeprefix("http://") in opening
    assert "2 may have left, 1 stopped" in opening
    assert (exported.count("Fitted with seed 7."), "Never released" in exported) == (1, False)
    assert "seed 7" not in api.requests[-1].text
    if format == "html":
        [link] = [attributes for tag, attributes in Page(exported).tags if tag == "a"]
        assert f'id="{link["href"][1:]}">/accuracy = 0.8734<' in exported


async def outcomes(lab, saved, allow=("*",)):
    caller = lab.conversation(allow=allow).caller
    return [replayed.outcome async for replayed in replay(lab.workspace, caller, saved)]


async def test_a_replay_runs_only_answered_calls_and_through_the_gate(lab, api):
    await lab.open()
    conversation = lab.conversation(allow=["lab.patients", "lab.refuse"])
    await conversation.attach("lab", "lab://cohort")
    api.script(Reply(use("patients"), use("write", text="x"), use("refuse"), use("none")), "Done.")
    await conversation.ask("Go.")
    saved = await document(lab.workspace, conversation.id, reveal=True)
    assert await outcomes(lab, saved, allow=()) == ["not-run"] * 3
    assert await outcomes(lab, saved) == ["same"] * 3
    assert sorted(name for name, _ in lab.runs) == ["patients"] * 2 + ["refuse"] * 2
    assert lab.workspace.store.history.search()[0].actor is Actor.REPLAY
    assert len(api.requests) == 2


async def test_a_rule_that_is_newer_than_an_export_makes_no_difference(lab):
    conversation = await converse(lab, Reply(use("patients")), "Done.")
    saved = await document(lab.workspace, conversation.id, reveal=True) | {"masked": True}
    assert await outcomes(lab, saved) == ["same"]
    changed = json.loads(json.dumps(saved).replace("TCGA-CD-5678", "TCGA-CD-9999"))
    lab.forget()
    changed["placeholders"] = {}
    assert await outcomes(lab, changed) == ["different"]


async def test_a_masked_export_replays_where_its_placeholders_are_unknown(lab, tmp_path):
    conversation = await converse(
        lab,
        Reply(use("patients")),
        Reply(*(use("lookup", id=f"[masked:patient-barcode:{n}]") for n in (3, 1))),
        "Done.",
        question="Compare TCGA-ZZ-0001 with the rest.",
        servers=[lab.server(network="sealed")],
    )
    (path := tmp_path / "saved.json").write_text(
        await export(lab.workspace, conversation.id, "json"), "utf-16"
    )
    assert await outcomes(lab, read_export(path)) == ["same"] * 3
    lab.forget()
    assert await outcomes(lab, read_export(path)) == ["same", "same", "not-run"]
    assert lab.runs[-1] == ["lookup", {"id": "TCGA-CD-5678"}]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# Markdown", "not a JSON export"),
        ("[" * 100_000, "not a JSON export"),
        ("[]", "not an exported conversation"),
        ('{"format": "porthole-conversation", "version": 2}', "another version"),
        ('{"format": "porthole-conversation", "version": 1, "entries": [5]}', "damaged"),
        (json.dumps(MISSPELT), "damaged: entries"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_file_is_named(tmp_path, text, words):
    (path := tmp_path / "saved.json").write_text(text)
    with pytest.raises(UsageError, match=words):
        read_export(path)
