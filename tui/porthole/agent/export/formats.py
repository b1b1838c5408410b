"""Export a conversation as JSON, Markdown or HTML, so that text from anyone stays text."""

import asyncio
import re
from base64 import b64encode
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import count
from zlib import crc32

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from porthole.agent.events import Form, Mark, MarkKind, Usage
from porthole.agent.export.document import document
from porthole.agent.filling import pieces
from porthole.agent.turn import Services
from porthole.models.plain import JsonObject
from porthole.models.verdicts import Verdict
from porthole.results.amounts import duration
from porthole.results.content import as_text, media, pretty
from porthole.text import as_json, visible

# In an <img>, an SVG runs no script and loads nothing.
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
# Markdown passes these through, and `visible` has spelled out any that the text had.
_OPEN, _CLOSE = "\ufff9", "\ufffb"


def as_markdown(conversation: JsonObject) -> str:
    def answer(entry: JsonObject) -> str:
        """Text in code blocks, between the tables and pictures that were filled in."""
        text, parts = entry["text"], []
        drawn = [it for it in _marks(entry) if it.form in (Form.TABLE, Form.PICTURE)]
        for piece, mark in pieces(text, drawn):
            if mark and mark.form is Form.TABLE:
                inside = pieces(text[: mark.end], mark.spans(text))
                cells = (_cell(it.replace("\\|", "|")) if cell else it for it, cell in inside)
                parts.append("".join(cells)[mark.start :])
            elif mark and (addresses := _pictures_of(mark, conversation)):
                parts += [f"![A picture]({address})" for address in addresses]
            elif piece.strip():
                parts.append(_fenced(piece.strip("\n")))
        return "\n\n".join(parts)

    return _render("md", conversation, block=_fenced, code=_code, cell=_cell, answer=answer)


def as_html(conversation: JsonObject) -> str:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    parser.disable(["link", "image", "autolink", "reference", "entity"])

    def prose(entry: JsonObject) -> Markup:
        """A marked text goes through the parser as its number, so no value is read as Markdown."""
        text = entry["text"]
        marks = [span for mark in _marks(entry) for span in mark.spans(text)]
        numbered = count()
        parts = pieces(text, marks)
        source = "".join(f"{_OPEN}{next(numbered)}{_CLOSE}" if m else visible(t) for t, m in parts)
        # What follows an opening fence would become an attribute, where no reader sees it.
        source = re.sub(r"(?m)(```|~~~)(?=[^\n]*[^\w\n`~+-])(?=[^`~\n]*$)", "\\1\n", source)

        def put_back(match: re.Match[str]) -> str:
            mark = marks[int(match[1])]
            return _marked(mark, text[mark.start : mark.end], conversation)

        return Markup(re.sub(rf"{_OPEN}(\d+){_CLOSE}", put_back, parser.render(source)))

    cited = {"cited": _cited(conversation["entries"])}
    return visible(_render("html", conversation | cited, prose=prose, pictures=_pictures))


def _render(format: str, values: JsonObject, **filters: Callable[..., object]) -> str:
    environment = Environment(
        loader=PackageLoader("porthole.agent.export", "."),
        autoescape=format == "html",
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= filters | {
        "moment": lambda time: f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC",
        "tokens": lambda usage: Usage(**usage).phrase,
        "signed": lambda verdict: f"{Verdict(verdict).sign} {verdict}",
        "duration": duration,
        "as_text": as_text,
        "pretty": pretty,
    }
    return environment.get_template(f"conversation.{format}.jinja").render(values)


def _marks(entry: JsonObject) -> list[Mark]:
    return [Mark.from_json(mark) for mark in entry.get("marks", ())]


def _marked(mark: Mark, text: str, conversation: JsonObject) -> Markup:
    if mark.kind is MarkKind.UNSUPPORTED:
        return Markup("<mark>{}</mark>").format(text)
    if mark.form is Form.PICTURE and (addresses := _pictures_of(mark, conversation)):
        return Markup().join(Markup('<img src="{}" alt="{}">').format(it, text) for it in addresses)
    text = text.replace("\\|", "|") if mark.form is Form.TABLE else text
    link = Markup('<a class="{0.kind} {0.form}" href="#{1}" title="{0.field}">{2}</a>')
    return link.format(mark, _anchor(mark), text)


def _anchor(mark: Mark) -> str:
    return f"field-{mark.call}-{crc32(mark.field.encode(errors='replace')):x}"


def _cited(entries: list[JsonObject]) -> dict[str, dict[str, Mark]]:
    """For each call, the fields that answers rest on, by their anchors."""
    cited: dict[str, dict[str, Mark]] = {}
    for mark in (mark for entry in entries for mark in _marks(entry) if mark.call):
        cited.setdefault(mark.call, {}).setdefault(_anchor(mark), mark)
    return cited


def _pictures_of(mark: Mark, conversation: JsonObject) -> list[str]:
    results = (it["result"] for it in conversation["entries"] if it.get("id") == mark.call)
    return _pictures(next(results, None))


def _pictures(result: JsonObject | None) -> list[str]:
    found = (item for item in media(result) if item.mime in _PICTURES)
    return [f"data:{item.mime};base64,{b64encode(item.data).decode()}" for item in found]


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _fenced(text: str) -> str:
    fence = _ticks(text, 3)
    return f"{fence}text\n{visible(text).rstrip()}\n{fence}"


def _code(text: object) -> str:
    """A code span. Escapes would not do: many viewers turn a bare address into a link."""
    line = visible(str(text)).replace("\n", "\\n")
    ticks = _ticks(line, 1)
    padding = " " if "`" in line else ""
    return f"{ticks}{padding}{line}{padding}{ticks}" if line.strip() else ""


def _cell(text: object) -> str:
    # Viewers disagree on a bar after a backslash, so a space parts them.
    return _code(text).replace("\\|", "\\ |").replace("|", "\\|")


def _as_json(conversation: JsonObject) -> str:
    # In ASCII, no character of it can act on a terminal.
    return as_json(conversation, indent=1) + "\n"


# Each name is also the file's suffix.
FORMATS = {"md": as_markdown, "html": as_html, "json": _as_json}


async def export(services: Services, id: str, format: str, *, reveal: bool = False) -> str:
    return await asyncio.to_thread(FORMATS[format], await document(services, id, reveal=reveal))
