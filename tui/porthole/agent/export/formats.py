"""Export a conversation in a format of choice.

Fill the Markdown and HTML templates, so that text from anyone stays text.
"""

import asyncio
import json
import re
from base64 import b64encode
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from porthole.agent.claims import spans
from porthole.agent.disclosure import RESULT_FATES
from porthole.agent.events import Usage
from porthole.agent.export.document import document
from porthole.calls.pipeline import Calls
from porthole.models.plain import JsonObject
from porthole.models.verdicts import Verdict
from porthole.results.amounts import duration
from porthole.results.content import as_text, media, pretty
from porthole.text import visible

if TYPE_CHECKING:
    from jinja2 import Environment


# In an <img>, an SVG runs no script and loads nothing.
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
# Markdown passes these through, and `visible` has spelled out any that the text had.
_OPEN, _CLOSE = "\ufff9", "\ufffb"


def as_markdown(conversation: JsonObject) -> str:
    environment = _environment(autoescape=False)
    environment.filters |= {"block": _fenced, "code": _code, "cell": _cell}
    return environment.get_template("conversation.md.jinja").render(conversation)


def as_html(conversation: JsonObject) -> str:
    from markdown_it import MarkdownIt
    from markupsafe import Markup

    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    parser.disable(["link", "image", "autolink", "reference", "entity"])

    def prose(text: str, ungrounded: list[str]) -> Markup:
        text = visible(text)
        for start, end in reversed(spans(text, ungrounded)):
            text = f"{text[:start]}{_OPEN}{text[start:end]}{_CLOSE}{text[end:]}"
        # What follows an opening fence would become an attribute, where no reader sees it.
        text = re.sub(r"(?m)(```|~~~)(?=[^\n]*[^\w\n`~+-])(?=[^`~\n]*$)", "\\1\n", text)
        return Markup(parser.render(text).replace(_OPEN, "<mark>").replace(_CLOSE, "</mark>"))

    environment = _environment(autoescape=True)
    environment.filters |= {"prose": prose, "pictures": _pictures}
    page = environment.get_template("conversation.html.jinja").render(conversation)
    return visible(page)


def _environment(*, autoescape: bool) -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("porthole.agent.export", "."),
        autoescape=autoescape,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "moment": lambda time: f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC",
        "tokens": lambda usage: Usage(**usage).phrase,
        "signed": lambda verdict: f"{Verdict(verdict).sign} {verdict}",
        "fate": _fate,
        "duration": duration,
        "as_text": as_text,
        "pretty": pretty,
    }
    return environment


def _fate(call: JsonObject) -> str:
    """`stays` speaks of the arguments alone, and must not be read as covering the result."""
    passed = call["state"] in ("done", "error") and not call["withheld"]
    return f"; {RESULT_FATES['allow']}" if passed and call["verdict"] == Verdict.STAYS else ""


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


def as_json(conversation: JsonObject) -> str:
    # In ASCII, no character of it can act on a terminal.
    return json.dumps(conversation, indent=1) + "\n"


# Each name is also the file's suffix.
FORMATS = {"md": as_markdown, "html": as_html, "json": as_json}


async def export(calls: Calls, id: str, format: str, *, reveal: bool = False) -> str:
    return await asyncio.to_thread(FORMATS[format], await document(calls, id, reveal=reveal))
