"""Tool results on their way to the model."""

import base64
import io
import json
import random

import pytest
from PIL import Image

from porthole.agent import events
from porthole.agent.events import Ending
from porthole.agent.messages.content import Packer, texts
from tests.support.messages_api import Reply, use


def text(value):
    return {"type": "text", "text": value}


def encoded(data):
    return base64.b64encode(data).decode()


def picture(size=(8, 8), format="PNG", mime="image/png", noise=False):
    image = Image.new("RGB", size, "red")
    if noise:
        image.frombytes(random.Random(1).randbytes(size[0] * size[1] * 3))
    image.save(buffer := io.BytesIO(), format)
    return {"type": "image", "mimeType": mime, "data": encoded(buffer.getvalue())}


async def returned(lab, *results):
    conversation = await lab.open()
    for index, result in enumerate(results):
        lab.store(index, result)
    lab.api.script(Reply(*(use("stored", name=str(n)) for n in range(len(results)))), "Done.")
    assert (await conversation.ask("Go.")).ending is Ending.DONE
    return lab.api.requests[1]


async def test_no_blank_block_is_sent_and_structured_data_is_not_lost(lab):
    request = await returned(
        lab,
        {"content": [text("")]},
        {"content": [text(" \n")], "isError": True},
        {"content": [], "structuredContent": {"n": 3}},
        {"content": [text("Found some.")], "structuredContent": {"n": 3}},
        {"content": [text('{\n "n": 3\n}')], "structuredContent": {"n": 3}},
        {"content": [text("a"), text("b")], "structuredContent": {"result": ["a", "b"]}},
    )
    nothing = "[The tool returned no output.]"
    failed = f"[Porthole: The call failed.]\n{nothing}"
    said = [nothing, failed, '{"n":3}', 'Found some.\n{"n":3}', '{\n "n": 3\n}', "a\nb"]
    assert request.results == said


async def test_only_pictures_that_the_api_takes_are_forwarded(lab):
    table = {"uri": "lab://t", "mimeType": "text/csv", "blob": encoded(b"id\nTCGA-AB-1234")}
    content = [
        picture(),
        picture(format="JPEG"),
        picture((9000, 10)),
        picture(format="BMP", mime="image/bmp"),
        picture() | {"data": encoded(b"\x89PNG broken")},
        {"type": "image", "mimeType": "image/svg+xml", "data": encoded(b"<svg/>")},
        {"type": "audio", "mimeType": "audio/wav", "data": encoded(b"RIFF\xff")},
        {"type": "resource_link", "uri": "lab://more", "name": "more"},
        {"type": "resource", "resource": table},
    ]
    request = await returned(lab, {"content": content}, {"content": [picture()], "isError": True})
    kinds = [block["type"] for block in request.result_blocks[0]["content"]]
    assert kinds == ["image"] * 3 + ["text"] * 7
    for word in ("image/bmp", "image/svg+xml", "audio/wav", "lab://more", "id\n[masked:"):
        assert word in request.results[0]


async def test_pictures_stop_at_the_limit_of_a_request(lab, api):
    await returned(lab, *[{"content": [picture()] * 40}] * 3)
    assert api.requests[1].text.count('"type":"image"') == 100


@pytest.mark.parametrize(
    "make",
    [
        lambda: [{"content": [text(json.dumps(["x" * 96] * 50_000))]}],
        lambda: [{"content": [], "structuredContent": {"rows": ["x" * 96] * 50_000}}],
        lambda: [{"content": [text("\x01漢" * 100_000)]}] * 12,
        lambda: [{"content": [text("row")] * 30_000}],
    ],
)
async def test_a_large_result_is_cut_for_the_model_and_whole_for_the_user(lab, make):
    results = make()
    request = await returned(lab, *results)
    assert len(request.raw) < 200_000
    assert all("[Cut here" in result for result in request.results)
    report = lab.seen(events.ResultReturned)[0]
    assert report.cut
    assert lab.workspace.store.history.get(report.call_id).result == results[0]


async def test_a_large_picture_is_scaled_down(lab):
    request = await returned(lab, {"content": [picture((1300, 1300), noise=True)]})
    assert request.result_blocks[0]["content"][0]["type"] == "image"
    assert len(request.raw) < 300_000


def test_a_prompt_starts_and_ends_with_the_user():
    messages = Packer(0).messages([{"role": "assistant", "content": text("I begin.")}, "junk"])
    assert [message["role"] for message in messages] == ["user", "assistant", "user"]
    assert list(texts(messages[1]["content"])) == ["I begin."]
