"""A tool, resource or prompt result as text, media or data. Any part of it may be malformed."""

import base64
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import isfinite

from porthole.models.plain import Json, JsonObject
from porthole.results.amounts import size
from porthole.results.outline import Unparsed

_SUFFIXES = {"image/jpeg": ".jpg", "image/webp": ".webp", "audio/wav": ".wav", "audio/ogg": ".ogg"}


@dataclass
class Media:
    mime: str
    data: bytes
    suffix: str


def blocks(result: JsonObject | None) -> Iterator[tuple[str, JsonObject]]:
    """Each piece of content, after its speaker if it has one. A resource's contents are pieces."""
    result = result or {}
    found = [("", block) for key in ("content", "contents") for block in _listed(result.get(key))]
    for message in _listed(result.get("messages")):
        role = str(message.get("role", ""))
        found += [(role, block) for block in _listed(message.get("content"))]
    for role, block in found:
        inner = block.get("resource")
        yield role, inner if isinstance(inner, dict) else block


def _listed(value: Json) -> list[JsonObject]:
    items = [] if value is None else value if isinstance(value, list) else [value]
    return [item if isinstance(item, dict) else {"text": cell_text(item)} for item in items]


def texts(result: JsonObject | None) -> list[str]:
    found = (block.get("text") for _, block in blocks(result))
    return [text for text in found if isinstance(text, str) and text and not text.isspace()]


def encoded(block: JsonObject) -> str | None:
    """The base64 of an image, an audio clip or a binary resource."""
    data = block.get("data") if block.get("type") in ("image", "audio") else block.get("blob")
    return data if isinstance(data, str) else None


def decoded_length(data: str) -> int:
    return len(data) * 3 // 4 - data[-2:].count("=")


def mime_of(block: JsonObject) -> str:
    return str(block.get("mimeType") or "application/octet-stream").partition(";")[0].lower()


def as_text(result: JsonObject | None) -> str:
    """Structured data stands in for missing text, and each piece of media gets a line."""
    found = list(blocks(result))
    parts = []
    for role, block in found:
        text = _block_text(block)
        if "text" in block and "uri" in block and (role or len(found) > 1):
            text = f"[resource: {block['uri']}]\n{text}"
        if text and not text.isspace():
            parts.append(f"{role}: {text}" if role else text)
    structured = (result or {}).get("structuredContent")
    if structured is not None and not texts(result):
        parts.append(pretty(structured))
    elif result and not result.keys() & {"content", "contents", "messages"}:
        parts.append(pretty(result))
    return ("\n\n" if result and "messages" in result else "\n").join(parts)


def _block_text(block: JsonObject) -> str:
    if isinstance(text := block.get("text"), str):
        return text
    if (data := encoded(block)) is not None:
        kind = block.get("type") or "resource"
        facts = [block.get("uri"), mime_of(block), size(decoded_length(data))]
    elif block.get("type") == "resource_link":
        kind, facts = "link", [block.get(key) for key in ("uri", "name", "mimeType", "description")]
    else:
        return cell_text(block)
    return f"[{kind}: {', '.join(str(fact) for fact in facts if fact)}]"


def media(result: JsonObject | None) -> list[Media]:
    """Every image, audio clip and binary resource whose base64 can be read."""
    import mimetypes

    found = []
    for _, block in blocks(result):
        if (data := encoded(block)) is not None:
            mime = mime_of(block)
            suffix = _SUFFIXES.get(mime) or mimetypes.guess_extension(mime) or ".bin"
            with suppress(ValueError):
                found.append(Media(mime, base64.b64decode(data + "=="), suffix))
    return found


def looks_like_json(text: str) -> bool:
    return re.match(r'\s*(\{\s*["}]|\[\s*([-\d"{\[\]]|true|false|null))', text) is not None


def pretty(value: Json) -> str:
    text = io.StringIO()
    try:
        json.dump(value, text, indent=2, ensure_ascii=False, default=Unparsed.parse)
    except RecursionError:
        text.write("… (nested too deeply to write out)")
    return text.getvalue()


def laid_out(text: str) -> str:
    """Indented if it is JSON, and otherwise as it is."""
    try:
        return pretty(json.loads(text)) if looks_like_json(text) else text
    except (ValueError, RecursionError):
        return text


def cell_text(value: Json) -> str:
    """A string as it is, and any other value as JSON on one line, with every digit."""
    if type(value) is int or (type(value) is float and isfinite(value)):
        return repr(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
