"""The Agent tab's lists: models, past conversations, prompts, formats, tools and sources."""

from collections import Counter
from itertools import groupby
from operator import attrgetter
from typing import ClassVar

from textual.binding import BindingType
from textual.content import Content

from porthole.agent.conversation import Conversation
from porthole.agent.events import Form, Mark, MarkKind
from porthole.agent.tools import Offer
from porthole.models.calls import Call, ConversationSummary, Kind
from porthole.models.servers import ServerState, Status
from porthole.text import counted, one_line, when
from porthole.ui.agent.answers import Answer
from porthole.ui.dialogs.picker import Picker
from porthole.ui.keys import action, key_for
from porthole.ui.pane import clickable
from porthole.ui.rows import spread
from porthole.ui.verdicts import FAINT, MUTED
from porthole.ui.viewer.markdown import MARK_STYLES, SIGNS
from porthole.ui.viewer.reports import GOOD, UNSURE, said

FORMATS = {
    "md": ("Markdown", "to read, or to paste into notes"),
    "html": ("HTML", "one page, with the pictures"),
    "json": ("JSON", "for scripts, and for porthole replay"),
}


class ModelScreen(Picker[str]):
    """The first of `known` is the one in use."""

    DEFAULT_CSS = "ModelScreen #box { width: 60; }"

    def __init__(self, known: list[str]) -> None:
        note = "It holds from the next request. Any name that the API knows will do."
        super().__init__("Model", "Use", dict.fromkeys(known), note)
        self.field.placeholder = "Filter, or type any name"

    def matching(self, typed: str) -> list[str]:
        """A whole name comes first. A new one comes after those that hold it."""
        found, name = super().matching(typed), typed.strip()
        if name in found:
            return [name, *(other for other in found if other != name)]
        return [*found, name] if name else found

    def draw(self, item: str, width: int) -> Content:
        aside = "in use" if item == self.items[0] else "" if item in self.items else "as typed"
        return spread(said(one_line(item)), said(aside, FAINT), width)


class PastScreen(Picker[ConversationSummary]):
    def __init__(self, summaries: list[ConversationSummary], current: str) -> None:
        note = "Nothing is sent or run until you ask or go on."
        super().__init__("Past conversations", "Resume", summaries, note)
        self._current = current
        if not summaries:
            self.rows.empty = "There is no conversation yet."

    def words_of(self, item: ConversationSummary) -> str:
        return f"{item.title} {item.model} {item.id} {when(item.updated)}"

    def draw(self, item: ConversationSummary, width: int) -> Content:
        title = said(one_line(item.title)) + said(" (open)" * (item.id == self._current), FAINT)
        facts = f"{counted(item.calls, 'call'):>9}  {when(item.updated)[:-3]}"
        return spread(title, said(facts, FAINT), width)


class BringScreen(Picker[Call]):
    def __init__(self, states: list[ServerState]) -> None:
        note = (
            "A resource goes with your next message. A prompt with arguments opens its"
            " form first. For a template, start from the catalog."
        )
        self._descriptions: dict[Call, str] = {}
        for state in states:
            if state.status is Status.READY:
                for prompt in state.catalog.prompts:
                    call = Call(state.name, prompt["name"], kind=Kind.PROMPT)
                    self._descriptions[call] = str(prompt.get("description") or "")
                for resource in state.catalog.resources:
                    call = Call(state.name, resource["uri"], kind=Kind.RESOURCE)
                    self._descriptions[call] = str(resource.get("description") or "")
        super().__init__("Run a prompt, or attach a resource", "Use", self._descriptions, note)
        if not self.items:
            self.rows.empty = "No running server offers a prompt or a resource."

    def words_of(self, item: Call) -> str:
        return f"{item.kind} {item.title} {self._descriptions[item]}"

    def draw(self, item: Call, width: int) -> Content:
        return Content.assemble(
            (f"{item.kind:10}", "$text-accent"),
            (f"{one_line(item.server)} › ", MUTED),
            one_line(item.name),
            (f"  {one_line(self._descriptions[item])}", FAINT),
        )


class ExportScreen(Picker[str]):
    DEFAULT_CSS = "ExportScreen #box { width: 60; }"

    def __init__(self) -> None:
        note = "Secrets and rules' matches are masked. Unreleased results are left out."
        super().__init__("Export the conversation", "Export", FORMATS, note)

    def words_of(self, item: str) -> str:
        return f"{item} {FORMATS[item][0]}"

    def draw(self, item: str, width: int) -> Content:
        name, use = FORMATS[item]
        return Content.assemble(f"{name:11}", (use, FAINT))


class SourcesScreen(Picker[Mark]):
    """Each marked part of an answer, with the call and field that it comes from."""

    DEFAULT_CSS = "SourcesScreen #box { width: 110; }"

    def __init__(self, answer: Answer, titles: dict[str, str], start: int) -> None:
        super().__init__("Sources", "Show the result", answer.marks, "", cancel="Close")
        self._text, self._titles, self._start = answer.text, titles, start

    def narrow(self) -> None:
        found = self.matching(self.field.value)
        at = next((at for at, mark in enumerate(found) if mark.end > self._start), 0)
        self.rows.set_rows(found, 0 if self.field.value else at)

    def words_of(self, item: Mark) -> str:
        return f"{self._text[item.start : item.end]} {self._titles.get(item.call)} {item.field}"

    def draw(self, item: Mark, width: int) -> Content:
        is_drawn = item.form in (Form.TABLE, Form.PICTURE)
        source = item.form if is_drawn else self._text[item.start : item.end]
        text = one_line(source, 14) + SIGNS[item.kind]
        quoted = said(text, MARK_STYLES[item.kind]) + " " * max(16 - len(text), 1)
        if item.kind is MarkKind.UNSUPPORTED:
            return quoted + said("in no result", FAINT)
        field = " = ".join(filter(None, (item.field, item.value))) or "the whole result"
        title = one_line(self._titles.get(item.call, ""))
        return quoted + said(one_line(field)) + said(f"  {title}", MUTED)


class SwitchesScreen(Picker[Offer]):
    """A server's own row is an Offer without a tool."""

    HELP = """A tool that is off is neither offered nor run. Enter, or a click on its box, switches
    a tool or a whole server. Costs are estimates, for each request."""
    BINDINGS: ClassVar[list[BindingType]] = [
        action("switches.all", "alt+x", "all", "Switch all", "Every tool that is listed", True),
    ]

    def __init__(self, conversation: Conversation) -> None:
        super().__init__("Tools for the model", "Switch", [], "", cancel="Close")
        self._conversation = conversation
        self._servers: dict[str, Offer] = {}
        self._sizes: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._deferred: set[str] = set()
        self.rows.empty = "Reading the tools…"

    def on_mount(self) -> None:
        self.run_worker(self._load())

    async def _load(self) -> None:
        self.items = await self._conversation.tools.offers()
        self._sizes = Counter(offer.server for offer in self.items)
        self._servers = {server: Offer(server, "", "") for server in self._sizes}
        self.rows.empty = "Nothing matches." if self.items else "No running server offers a tool."
        self.fill()
        self._add_up()

    def words_of(self, item: Offer) -> str:
        return f"{item.server} {item.tool}"

    def matching(self, typed: str) -> list[Offer]:
        groups = groupby(super().matching(typed), attrgetter("server"))
        return [row for server, offers in groups for row in (self._servers[server], *offers)]

    def narrow(self) -> None:
        """After a search, Enter is meant for the first tool and not for its whole server."""
        super().narrow()
        self.rows.move_to(int(bool(self.field.value.strip())))

    def _is_on(self, offer: Offer) -> bool:
        return not offer.problem and self._conversation.tools.is_on(offer.server, offer.tool)

    def _add_up(self) -> None:
        offered = [offer for offer in self.items if self._is_on(offer)]
        self._counts = Counter(offer.server for offer in offered)
        self._deferred = self._conversation.tools.deferred(offered)
        for server in self._servers.values():
            server.tokens = 0
        for offer in offered:
            self._servers[offer.server].tokens += offer.tokens
        loaded = sum(s.tokens for s in self._servers.values() if s.server not in self._deferred)
        cost = f"about {loaded:,} tokens a request"
        if self._deferred:
            cost = f"what the model finds by search{f', and {cost}' * bool(loaded)}"
        total = f"{len(offered):,} of {len(self.items):,} on. You pay for {cost}."
        every = Content.assemble((key_for(self, "switches.all"), "$accent"), " switches all listed")
        self.note.update(Content(f"{total}\n") + clickable(every, "screen.all"))
        self.rows.refresh()

    def draw(self, item: Offer, width: int) -> Content:
        on = self._is_on(item)
        box = clickable(said("[x] ", GOOD) if on else said("[ ] ", FAINT), "screen.accept")
        cost = said(f"{item.tokens:,}", "" if on else FAINT)
        if item.problem:
            name = said(f"  [-] {one_line(item.tool)}", FAINT)
            return name + said(f"  not offered: {one_line(item.problem)}", UNSURE)
        if item.tool:
            return spread("  " + box + said(one_line(item.tool), "" if on else FAINT), cost, width)
        facts = f"  {self._counts[item.server]:,} of {counted(self._sizes[item.server], 'tool')}"
        facts += ", found by search" * (item.server in self._deferred)
        name = said(one_line(item.server), "bold") + said(facts, FAINT)
        return spread(box + name, said("tokens ", FAINT) + cost.stylize("bold"), width)

    async def accept(self) -> None:
        if offer := self.rows.current:
            self._switch([offer], not self._is_on(offer))

    def action_all(self) -> None:
        listed = [offer for offer in self.rows.rows if offer.tool]
        self._switch(listed, not any(map(self._is_on, listed)))

    def _switch(self, offers: list[Offer], on: bool) -> None:
        tools = self._conversation.tools
        for offer in offers:
            if on and offer.tool and not tools.is_on(offer.server):
                # Only what was asked for comes on, and not the rest of its server with it.
                for other in self.items:
                    if other.server == offer.server:
                        tools.switch(other.server, other.tool, on=False)
                tools.switch(offer.server, on=True)
            tools.switch(offer.server, offer.tool, on=on)
        self._add_up()
