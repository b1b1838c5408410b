"""The text of a server's page."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from textual.content import Content
from textual.dom import DOMNode

from porthole.config.settings import ServerConfig
from porthole.connections.connection import Connection
from porthole.connections.errors import NeedsLogin
from porthole.events import CatalogChanged
from porthole.models.servers import Catalog, Flaw, Reach, ServerState, Status
from porthole.text import counted, one_line, visible
from porthole.ui.keys import key_for
from porthole.ui.rows import wrapped
from porthole.ui.server_bar import REACH_COLOURS, standing
from porthole.ui.verdicts import FAINT
from porthole.workspace.workspace import Workspace

if TYPE_CHECKING:
    from porthole.connections.tracebacks import Cause

LABEL_WIDTH = 9
MOST_LINES = 200
MEANINGS = {
    Reach.SEALED: "the operating system denies it the network.",
    Reach.WATCHED: "its only way out is Porthole's proxy.",
    Reach.OPEN: "nothing limits its network, so its arguments may leave.",
    Reach.REMOTE: "it is on another machine, so its arguments leave.",
}

# A label, a text and the text's style.
Fact = tuple[str, str, str]


class Notes:
    """What the screen has learned about a server."""

    # What happens to its results in a conversation, in the gate's words.
    result_policy = ""
    change: CatalogChanged | None = None
    linted: Catalog | None = None
    findings: list[Flaw] | None = None


def server_page(
    workspace: Workspace,
    connection: Connection,
    notes: Notes,
    cause: "Cause | None",
    keys: DOMNode,
    width: int,
) -> Content:
    description = one_line(connection.server.description, 500)
    lines = [Content(description)] if description else []
    for label, text, style in _facts(connection, notes, cause, keys):
        safe = visible(workspace.secrets.redact(text)[: MOST_LINES * 100]).expandtabs(4)
        for number, line in enumerate(wrapped(Content(safe), width - LABEL_WIDTH, MOST_LINES)):
            head = (label if number == 0 else "").ljust(LABEL_WIDTH)
            lines.append(Content.assemble((head, FAINT), line.stylize(style)))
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
    if status is Status.OFF and connection.server.on_demand:
        return "It starts at its first call."
    return f"Press {start} to start it." if status is Status.OFF else ""


def _facts(
    connection: Connection, notes: Notes, cause: "Cause | None", keys: DOMNode
) -> Iterator[Fact]:
    server, state = connection.server, connection.state
    shown = standing(state, connection.config)
    word, colour = (state.status, "") if state.status is Status.READY else shown[1:]
    yield "Status", word, f"bold {colour}"
    if cause:
        yield "Cause", cause.message, "bold $text-error"
        if cause.path:
            yield "Where", f"{cause.place}  ({key_for(keys, 'failure.edit')} opens it)", "bold"
    elif state.error:
        yield "", state.error.strip(), colour or "$text-error"
    if advice := _next_step(connection, keys):
        yield "", advice, "$text-accent"
    if cause:
        yield "Output", cause.taken_from(state.error).strip(), ""
    yield from _reach(server, state)
    if server.command:
        yield "Command", shlex.join(server.command), ""
    if server.url:
        yield "URL", server.url, ""
    if notes.result_policy:
        yield "Model", f"In a conversation, {notes.result_policy}.", ""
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
        yield "", "It may ask to use the model, which is a way out.", "$text-warning"
    if state.reach is Reach.WATCHED:
        hosts = "any public host" if server.hosts is None else ", ".join(server.hosts) or "none yet"
        seen = "requests are read" if server.inspect else "only host names are seen"
        yield "Hosts", f"{hosts} ({seen})", ""
    if server.exposed:
        paths = ", ".join(server.exposed)
        yield "Exposed", f"{paths}: not hidden, so it counts as having read that.", "$text-warning"
    if state.files and server.command:
        enforced = state.files.hidden or state.files.read is not None
        yield "Files", state.files.summary, "" if enforced else "$text-warning"


def _catalog(state: ServerState, notes: Notes) -> Iterator[Fact]:
    catalog = state.catalog
    kinds = ("tool", "resource", "template", "prompt")
    sizes = {noun: len(getattr(catalog, f"{noun}s")) for noun in kinds}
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
        yield from _findings(notes.findings)


def _findings(flaws: list[Flaw]) -> Iterator[Fact]:
    if not flaws:
        yield "Lint", "no findings", ""
    for level, label, style in (("error", "Errors", "$text-error"), ("advice", "Advice", "")):
        if lines := [f"{flaw.path}: {flaw.message}" for flaw in flaws if flaw.level == level]:
            yield label, "\n".join(lines), style


def _capabilities(catalog: Catalog) -> Iterator[str]:
    for name, details in catalog.capabilities.items():
        extras = [key for key, on in details.items() if on] if isinstance(details, dict) else []
        yield f"{name} ({', '.join(extras)})" if extras else name
