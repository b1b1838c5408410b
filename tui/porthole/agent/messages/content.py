"""Turn MCP content, already masked, into Messages API blocks within a size limit."""

import base64
import io
import json
import re
from collections.abc import Iterable, Iterator

from porthole.gate.media import payload
from porthole.models.calls import Kind
from porthole.models.plain import Json, JsonObject
from porthole.text import counted

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
# The API scales a longer side down anyway, and refuses one above 2,000 in a request with many.
_LONGEST_SIDE = 1568
_SMALLEST_SIDE = 200
_MOST_PIXELS = 80_000_000
# Bytes of a request. A step's results share the second and the third.
TEXT_OF_A_RESULT = 60_000
TEXT_OF_A_STEP = 150_000
PICTURES_OF_A_STEP = 250_000
_LEAST_PICTURE = 4_000
MOST_PICTURES = 100


def image_block(data: str, room: int) -> JsonObject | None:
    """The picture in at most `room` bytes of base64, or None if it cannot be sent.

    The format is read from the bytes, since the API refuses a wrong media type.
    """
    from PIL import Image

    try:
        raw = base64.b64decode(data)
        picture = Image.open(io.BytesIO(raw), formats=_FORMATS)
        if picture.width * picture.height > _MOST_PIXELS:
            return None
        picture.load()
    except (ValueError, OSError, SyntaxError, Image.DecompressionBombError):
        return None
    kind = "jpeg" if picture.format == "MPO" else str(picture.format).lower()
    side = min(max(picture.size), _LONGEST_SIDE)
    fits = max(picture.size) <= _LONGEST_SIDE
    while not fits or (len(raw) + 2) // 3 * 4 > room:
        smaller = picture.convert("RGBA")
        smaller.thumbnail((side, side))
        on_white = Image.new("RGB", smaller.size, "white")
        on_white.paste(smaller, mask=smaller)
        on_white.save(buffer := io.BytesIO(), "JPEG", quality=85)
        raw, kind, fits = buffer.getvalue(), "jpeg", True
        if side < _SMALLEST_SIDE and (len(raw) + 2) // 3 * 4 > room:
            return None
        side = side * 2 // 3
    source = {"media_type": f"image/{kind}", "data": base64.b64encode(raw).decode()}
    return {"type": "image", "source": {"type": "base64", **source}}


def text_block(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def message(role: str, *content: JsonObject) -> JsonObject:
    return {"role": role, "content": list(content)}


def said(text: str) -> JsonObject:
    return message("user", text_block(text))


def tool_result(use: str, blocks: list[JsonObject], *, failed: bool) -> JsonObject:
    block = {"type": "tool_result", "tool_use_id": use, "content": blocks}
    return message("user", block | {"is_error": True} if failed else block)


def encode(value: Json) -> bytes:
    """As it is sent. Half a surrogate pair, which the API refuses, becomes a question mark."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def texts(blocks: Iterable[JsonObject]) -> Iterator[str]:
    for block in blocks:
        if block["type"] == "text":
            yield block["text"]
        elif block["type"] == "tool_result":
            yield from texts(block["content"])


def texts_in(messages: Iterable[JsonObject]) -> list[str]:
    return [text for each in messages for text in texts(each["content"])]


class Packer:
    """Packs one result, prompt or resource. `share` is how many results divide the step's room."""

    def __init__(self, pictures_left: int, share: int = 1) -> None:
        self.cut = False
        self._text_room = min(TEXT_OF_A_RESULT, TEXT_OF_A_STEP // share)
        self._picture_room = PICTURES_OF_A_STEP // share
        self._pictures_left = pictures_left

    def result(self, result: JsonObject) -> list[JsonObject]:
        blocks = self.blocks(result.get("content"))
        if (data := result.get("structuredContent")) is not None and not self.cut:
            text = encode(data).decode()
            # Most servers say the same thing twice, and may wrap it in {"result": ...}.
            told = _words(" ".join(texts(blocks))) | {"result"}
            if not blocks or not _words(text[: TEXT_OF_A_RESULT * 2]) <= told:
                blocks += self._text(text)
        return blocks or [text_block("[The tool returned no output.]")]

    def pack(self, kind: Kind, result: JsonObject) -> list[JsonObject]:
        """A prompt's messages, or one message with a resource or a tool's result."""
        if kind is Kind.PROMPT:
            return self.messages(result.get("messages"))
        if kind is Kind.TOOL:
            return [message("user", *self.result(result))]
        items = [{"type": "resource", "resource": it} for it in _objects(result.get("contents"))]
        return [message("user", *self.blocks(items) or [text_block("[The resource is empty.]")])]

    def messages(self, items: Json) -> list[JsonObject]:
        """A prompt's or a sampling request's messages. The API wants a user's first and last."""
        messages = [
            message("assistant" if item.get("role") == "assistant" else "user", *blocks)
            for item in _objects(items)
            if (blocks := self.blocks(item.get("content"), pictures=item.get("role") == "user"))
        ]
        if messages and messages[0]["role"] != "user":
            messages.insert(0, said("Begin."))
        if messages and messages[-1]["role"] != "user":
            messages.append(said("Go on."))
        return messages

    def blocks(self, content: Json, *, pictures: bool = True) -> list[JsonObject]:
        return [block for item in _objects(content) for block in self._item(item, pictures)]

    def _item(self, item: JsonObject, pictures: bool) -> list[JsonObject]:
        match item:
            case {"type": "text"}:
                return self._text(str(item.get("text") or ""))
            case {"type": "resource", "resource": {"text": str(text)} as resource}:
                return self._text(f"[Resource {resource.get('uri')}]\n{text}")
            case {"type": "resource", "resource": {"blob": str(data)} as resource}:
                # The masker has been through whatever `payload` takes for text.
                if (decoded := payload(resource)[1]) is not None:
                    return self._text(f"[Resource {resource.get('uri')}]\n{decoded}")
                return self._binary(f"Resource {resource.get('uri')}", resource, data, pictures)
            case {"type": "image" | "audio" as kind, "data": str(data)}:
                return self._binary(kind.capitalize(), item, data, pictures and kind == "image")
            case {"type": "resource_link"}:
                keys = ("uri", "name", "mimeType", "description")
                details = ", ".join(str(item[key]) for key in keys if item.get(key))
                return self._text(f"[Link to a resource: {details}]")
        return self._text(f"[Content of type {item.get('type')}, which cannot be passed on.]")

    def _binary(self, what: str, item: JsonObject, data: str, picture: bool) -> list[JsonObject]:
        wanted = picture and self._pictures_left > 0 and self._picture_room >= _LEAST_PICTURE
        if wanted and (block := image_block(data, self._picture_room)):
            self._picture_room -= len(block["source"]["data"])
            self._pictures_left -= 1
            return [block]
        details = f"{item.get('mimeType') or 'unknown type'}, {counted(len(data) * 3 // 4, 'byte')}"
        return self._text(f"[{what} ({details}): the user has it, but it cannot be passed on.]")

    def _text(self, text: str) -> list[JsonObject]:
        if self.cut or not text.strip():
            return []
        kept = text[: self._text_room]
        while kept and (size := len(encode(text_block(kept)))) > self._text_room:
            kept = kept[: len(kept) * self._text_room // size]
        self._text_room = max(self._text_room - len(encode(text_block(kept))), 0)
        if len(kept) < len(text):
            self.cut = True
            kept += (
                f"\n[Cut here, after {len(kept):,} of {len(text):,} characters. The user has the"
                " whole result. Ask for less if you need the rest.]"
            )
        return [text_block(kept)]


def _objects(value: Json) -> list[JsonObject]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", re.sub(r"\\[nrt]", " ", text)))
