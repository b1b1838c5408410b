"""The text of a server's page."""

import shlex
import textwrap
from collections.abc import Iterator

from textual.content import Content
from textual.dom import DOMNode

from porthole.config.settings import ServerConfig
from porthole.connections.connection import Connection
from porthole.connections.errors import NeedsLogin
from porthole.events import CatalogChanged
from porthole.models.calls import Problem
from porthole.models.servers import Catalog, Reach, ServerState, Status
from porthole.secrets import Secrets
from porthole.text import counted, one_line, visible
from porthole.ui.keys import key_for
from porthole.ui.server_bar import REACH_COLOURS, standing
from porthole.ui.verdicts import FAINT

LABEL_WIDTH = 9
MOST_LINES = 200
MEANINGS = {
    Reach.SEALED: "the operating system denies it every socket.",
    Reach.WATCHED: "its only way out is Porthole's proxy.",
    Reach.OPEN: "nothing confines it, so its arguments may leave.",
    Reach.REMOTE: "it is on another machine, so its arguments leave.",
}
TO_MODEL = {
    "allow": "In a conversation, its results go to Anthropic.",
    "ask": "You are asked before a result goes to Anthropic.",
    "never": "Its results never go to Anthropic.",
}

# A label, a text and the text's style.
Fact = tuple[str, str, str]


class Notes:
    """What the screen has learned about a server's catalog."""

    change: CatalogChanged | None = None
    linted: Catalog | None = None
    findings: list[Problem] | None = None


def server_page(
    connection: Connection, notes: Notes, secrets: Secrets, keys: DOMNode, width: int
) -> Content:
    server, state, advice = connection.server, connection.state, _next_step(connection, keys)
    word, colour = standing(state, connection.config)[1:]
    status = (state.status, "") if state.status is Status.READY else (word, colour)
    lines = []
    if server.description:
        lines.append(Content(one_line(server.description, 500)))
    for label, text, style in _facts(server, state, notes, advice, status):
        for number, line in enumerate(_wrapped(secrets.redact(text), width - LABEL_WIDTH)):
            head = (label if number == 0 else "").ljust(LABEL_WIDTH)
            lines.append(Content.assemble((head, FAINT), (line, style)))
    return Content("\n").join(lines)


def _next_step(connection: Connection, keys: DOMNode) -> str:
    config, status = connection.config, connection.state.status
    if config.path in config.untrusted:
        return f"Press {key_for(keys, 'server.trust')} to read the file and trust it."
    if connection.server.problem:
        return f"Edit the file, then choose Reload under {key_for(keys, 'palette.open')}."
    if isinstance(connection.failure, NeedsLogin):
        return f"Press {key_for(keys, 'server.sign-in')} to sign in."
    start, logs = key_for(keys, "server.start"), key_for(keys, "tab.logs")
    if status is Status.FAILED:
        return f"Press {start} to try again, or {logs} for its log."
    return f"Press {start} to start it." if status is Status.OFF else ""


def _wrapped(text: str, width: int) -> list[str]:
    lines = [
        piece
        for line in visible(text[: MOST_LINES * 100]).split("\n")
        for piece in textwrap.wrap(line, max(width, 10), break_on_hyphens=False) or [""]
    ]
    return lines if len(lines) <= MOST_LINES else [*lines[:MOST_LINES], "…"]


def _facts(
    server: ServerConfig, state: ServerState, notes: Notes, advice: str, status: tuple[str, str]
) -> Iterator[Fact]:
    word, colour = status
    yield "Status", word, f"bold {colour}"
    if state.error:
        yield "", state.error.strip(), colour or "$text-error"
    if advice:
        yield "", advice, "$text-accent"
    yield from _reach(server, state)
    yield ("URL", server.url, "") if server.url else ("Command", shlex.join(server.command), "")
    yield "Claude", TO_MODEL[server.to_model], ""
    if server.private:
        yield "Private", "Values from its results are flagged on their way elsewhere.", ""
    if state.catalog.protocol:
        yield from _catalog(state, notes)


def _reach(server: ServerConfig, state: ServerState) -> Iterator[Fact]:
    if state.reach is None:
        yield "Reach", "not known yet", FAINT
        return
    when = "" if state.status is Status.READY else " once it runs"
    yield "Reach", f"{state.reach}{when}: {MEANINGS[state.reach]}", REACH_COLOURS[state.reach]
    if state.reach_note:
        yield "", state.reach_note, "bold $text-warning"
    if server.sampling:
        yield "", "It may ask to use the model, which is a way out to Anthropic.", "$text-warning"
    if state.reach is Reach.WATCHED:
        hosts = "any public host" if server.hosts is None else ", ".join(server.hosts) or "none"
        seen = "requests are read" if server.inspect else "only host names are seen"
        yield "Hosts", f"{hosts} ({seen})", ""


def _catalog(state: ServerState, notes: Notes) -> Iterator[Fact]:
    catalog = state.catalog
    sizes = {
        "tool": len(catalog.tools),
        "resource": len(catalog.resources),
        "template": len(catalog.templates),
        "prompt": len(catalog.prompts),
    }
    offers = ", ".join(counted(size, noun) for noun, size in sizes.items() if size) or "nothing"
    yield "Offers", offers + ("" if state.live else " (stored from last time)"), ""
    if change := notes.change:
        edits = {"added": change.added, "removed": change.removed, "changed": change.changed}
        lines = [f"{verb}: {', '.join(names)}" for verb, names in edits.items() if names]
        yield "Changes", "\n".join(lines), "$accent"
    yield "Protocol", f"{catalog.protocol} over {catalog.transport}", ""
    if name := " ".join(str(catalog.info.get(key) or "") for key in ("name", "version")).strip():
        yield "Server", name, ""
    yield "Supports", ", ".join(_capabilities(catalog)) or "nothing declared", ""
    if catalog.instructions:
        yield "Says", catalog.instructions.strip(), "italic"
    if notes.linted is catalog and notes.findings is not None:
        lines = [f"{problem.path}: {problem.message}" for problem in notes.findings]
        yield "Lint", "\n".join(lines) or "no findings", "$text-warning" if lines else ""


def _capabilities(catalog: Catalog) -> Iterator[str]:
    for name, details in catalog.capabilities.items():
        extras = [key for key, on in details.items() if on] if isinstance(details, dict) else []
        yield f"{name} ({', '.join(extras)})" if extras else name
