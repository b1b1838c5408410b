"""The catalog: tools, resources or prompts, grouped by server, with a search."""

from collections.abc import Callable
from functools import cached_property
from operator import attrgetter
from typing import ClassVar, Literal, NamedTuple, cast

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input

from porthole.models.calls import Call, Kind
from porthole.models.plain import JsonObject
from porthole.models.servers import Catalog, ServerState, is_read_only, member
from porthole.text import one_line
from porthole.ui.keys import SERVER_KEYS, action, key_for
from porthole.ui.pane import Pane, clickable, tabs
from porthole.ui.rows import RowList, spread
from porthole.ui.server_bar import standing
from porthole.ui.verdicts import FAINT
from porthole.workspace.workspace import Workspace

EntryKind = Literal["server", "tool", "resource", "template", "prompt"]
SECTIONS: dict[str, tuple[EntryKind, ...]] = {
    "Tools": ("tool",),
    "Resources": ("resource", "template"),
    "Prompts": ("prompt",),
}
NAME_KEYS = {"tool": "name", "resource": "uri", "template": "uriTemplate", "prompt": "name"}
# The kinds of call that are made to an entry.
CALLED = (Kind.TOOL, Kind.PROMPT, Kind.RESOURCE)
# The cells that a row needs beside its name: borders, signs, a count and the reach.
SERVER_ROW_EXTRA, ENTRY_ROW_EXTRA = 22, 7


class Entry(NamedTuple):
    """A server, or one thing that it offers."""

    server: str
    kind: EntryKind
    name: str
    definition: JsonObject

    @classmethod
    def of_server(cls, name: str) -> "Entry":
        return cls(name, "server", name, {})

    @classmethod
    def of_call(cls, call: Call) -> "Entry | None":
        """What the call was made to, as yet without a definition."""
        kind = cast(EntryKind, call.kind.value)
        return cls(call.server, kind, call.name, {}) if call.kind in CALLED else None

    @property
    def key(self) -> tuple[str, str, str]:
        return self[:3]

    @property
    def title(self) -> str:
        return self.name if self.kind == "server" else f"{self.server} › {self.name}"

    @property
    def label(self) -> str:
        """Its name in the list. For a resource that is its title, since a list cuts URIs off."""
        if self.kind in ("resource", "template"):
            return str(self.definition.get("title") or self.definition.get("name") or self.name)
        return self.name

    @property
    def section(self) -> str | None:
        return next((name for name, kinds in SECTIONS.items() if self.kind in kinds), None)

    @property
    def description(self) -> str:
        return str(self.definition.get("description") or "")

    @property
    def is_destructive(self) -> bool:
        """By the server's own claim."""
        claimed = member(self.definition, "annotations", "destructiveHint") is True
        return claimed and not is_read_only(self.definition)

    def found_in(self, catalog: Catalog) -> "Entry | None":
        """The same entry, with the definition that the catalog has for it."""
        for definition in offered(catalog, self.kind):
            if definition.get(NAME_KEYS[self.kind]) == self.name:
                return self._replace(definition=definition)
        return None


def offered(catalog: Catalog, kind: EntryKind) -> list[JsonObject]:
    return getattr(catalog, f"{kind}s", [])


class Shelf:
    """One server's entries in one section."""

    def __init__(self, server: str, catalog: Catalog, section: str) -> None:
        self._sources = [(kind, offered(catalog, kind)) for kind in SECTIONS[section]]
        self.entries = [
            Entry(server, kind, str(definition.get(NAME_KEYS[kind], "")), definition)
            for kind, definitions in self._sources
            for definition in definitions
        ]
        self.longest = max((len(entry.label) for entry in self.entries), default=0)

    def is_of(self, catalog: Catalog) -> bool:
        return all(offered(catalog, kind) is source for kind, source in self._sources)

    @cached_property
    def _texts(self) -> list[tuple[Entry, str, str]]:
        return [(entry, entry.label.casefold(), _searched(entry)) for entry in self.entries]

    def matches(self, words: list[str]) -> list[list[Entry]]:
        """Entries with every word, in ranks: the very name, in the name, and anywhere."""
        found = self._texts
        for word in words:
            found = [texts for texts in found if word in texts[2]]
        named = found
        for word in words:
            named = [texts for texts in named if word in texts[1]]
        in_name, whole = set(map(id, named)), " ".join(words)
        return [
            [entry for entry, name, _ in named if name == whole],
            [entry for entry, name, _ in named if name != whole],
            [texts[0] for texts in found if id(texts) not in in_name],
        ]


def _searched(entry: Entry) -> str:
    names = f"{entry.name} {entry.label} {entry.definition.get('title', '')}"
    return f"{entry.server} {names} {entry.description}".casefold()


class SearchField(Input):
    """Calls `changed` at each key. `Input.Changed` would bring the rows one frame later."""

    DEFAULT_CSS = """
    SearchField.-textual-compact { padding: 0 1; background: $foreground 10%; }
    SearchField.-textual-compact:focus { background: $primary 25%; }
    """

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        super().__init__(placeholder="Name or description", compact=True)

    def watch_value(self) -> None:
        if self.is_mounted:
            self._changed()


class CatalogPane(Pane):
    HELP = """The catalog lists what each server offers. Enter opens the row under the cursor. A
    group marked 'stored' shows what the server offered last time, until it answers. A tool marked
    '!' has a faulty definition, and one marked '▲' says that it is destructive."""
    DEFAULT_CSS = "CatalogPane { split: left; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        *SERVER_KEYS,
        action(
            "catalog.next", "right,l", "step(1)", "Next list", "Tools, then resources, then prompts"
        ),
        action("catalog.previous", "left,h", "step(-1)", "Previous list", "The list before this"),
        action("catalog.fold", "space", "fold", "Fold", "Hide or show this server's rows"),
        action("catalog.all", "escape", "end_search", "Clear search", "Show every row", True),
        Binding("down", "move(1)", show=False),
        Binding("up", "move(-1)", show=False),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.section = "Tools"
        self.rows = RowList(self._draw, key=attrgetter("key"))
        # The URI that was subscribed to, by the key of its resource or template.
        self.subscribed: dict[tuple[str, str, str], str] = {}
        # The word beside each of those, by its server and URI.
        self._marks: dict[tuple[str, str], str] = {}
        self._workspace = workspace
        self._states: dict[str, ServerState] = {}
        self._shelves: dict[tuple[str, str], Shelf] = {}
        self._counts: dict[str, int] = {}
        self._folded: set[str] = set()
        self._search: Input | None = None
        # So that the first frame has the right width.
        for connection in workspace.connections.values():
            self.shelf(connection.state, self.section)

    def compose(self) -> ComposeResult:
        yield self.rows

    def on_mount(self) -> None:
        self.update()
        self._draw_border()

    def enter(self) -> None:
        self.screen.set_focus(self.rows)

    def shelf(self, state: ServerState, section: str) -> Shelf:
        shelf = self._shelves.get((state.name, section))
        if shelf is None or not shelf.is_of(state.catalog):
            shelf = self._shelves[state.name, section] = Shelf(state.name, state.catalog, section)
        return shelf

    def mark_resource(self, server: str, uri: str, mark: Literal["subscribed", "changed"]) -> bool:
        """Mark a resource if it is subscribed to. Returns whether it had another mark."""
        if not any((key[0], to) == (server, uri) for key, to in self.subscribed.items()):
            return False
        before, self._marks[server, uri] = self._marks.get((server, uri)), mark
        self.rows.refresh()
        return before != mark

    def end_subscriptions(self, server: str) -> None:
        self.subscribed = {key: uri for key, uri in self.subscribed.items() if key[0] != server}

    @property
    def wanted_width(self) -> int:
        """Room for the longest row of any list that has been shown, with its mark and borders."""
        servers = (len(name) + SERVER_ROW_EXTRA for name in self._workspace.connections)
        entries = (shelf.longest + ENTRY_ROW_EXTRA for shelf in self._shelves.values())
        return max([*servers, *entries], default=0)

    @property
    def _words(self) -> list[str]:
        return self._search.value.casefold().split() if self._search else []

    def update(self, to_best_match: bool = False) -> None:
        self._states = {state.name: state for state in self._workspace.servers.states()}
        rows: list[Entry] = []
        # The rank and the row of each server's best match.
        best: list[tuple[int, int]] = []
        words = self._words
        for name, state in self._states.items():
            shelf = self.shelf(state, self.section)
            entries = shelf.entries
            if words:
                ranks = shelf.matches(words)
                entries = [entry for rank in ranks for entry in rank]
                if entries:
                    best.append((next(n for n, rank in enumerate(ranks) if rank), len(rows) + 1))
                elif not all(word in name.casefold() for word in words):
                    continue
            self._counts[name] = len(entries)
            rows.append(Entry.of_server(name))
            rows += entries if words or name not in self._folded else []
        before = self.rows.current
        self.rows.set_rows(rows, min(best)[1] if best and (to_best_match or not before) else None)
        after = self.rows.current
        if before and after and after.key != before.key and not to_best_match:
            # Not to a neighbour, which a key meant for the tool that went would call.
            self._go_to_server(before.server)
        self.rows.empty = f"No {self.section.lower()} match." if words else "No servers yet."
        if not rows and (other := self._section_with_matches()):
            self.rows.empty += f" Press enter for those in {other}."

    def _section_with_matches(self) -> str | None:
        shelves = (
            (name, self.shelf(state, name)) for name in SECTIONS for state in self._states.values()
        )
        return next((name for name, shelf in shelves if any(shelf.matches(self._words))), None)

    def on_resize(self) -> None:
        self._draw_border()

    def _draw_border(self) -> None:
        gap = 1 if self.outer_size.width < 31 else 2
        self.show_tabs(tabs(SECTIONS, self.section, "screen.section", gap))
        hint = Content.styled(f"{key_for(self, 'catalog.search')} search", FAINT)
        self.border_subtitle = None if self._search else clickable(hint, "screen.search")

    def _draw(self, entry: Entry, width: int) -> Content:
        state, server = self._states[entry.server], self._workspace.config.servers.get(entry.server)
        is_live = state.live or (server and server.on_demand)
        if entry.kind == "server":
            count = self._counts[entry.server]
            sign = " " if not count else "▸" if entry.server in self._folded else "▾"
            _, word, colour = standing(state, self._workspace.config)
            note = f" {count:,} stored" if count and not is_live else f" ({count:,})"
            name = Content.assemble(f"{sign} ", (one_line(entry.name), "bold"))
            tail = Content.styled(note if count else "", FAINT)
            return spread(name + tail, Content.styled(f"{word} ", colour), width)
        faulty = entry.kind == "tool" and entry.name in state.catalog.problems
        mark = " ▲ " if entry.is_destructive else "   "
        name = Content.assemble(
            (" ! ", "bold $text-error") if faulty else (mark, "$text-warning"),
            (one_line(entry.label), "" if is_live else FAINT),
            (f" {one_line(entry.name)}" if entry.label != entry.name else "", FAINT),
        )
        note = "destructive " * (entry.is_destructive and name.cell_length + 13 <= width)
        word = self._marks[entry.server, uri] if (uri := self.subscribed.get(entry.key)) else ""
        return spread(name, Content.assemble((word, "$accent"), (note, FAINT)), width)

    def show_section(self, section: str) -> None:
        """Show another list, with the cursor on the same server."""
        before, self.section = self.rows.current, section
        self._draw_border()
        self.update(to_best_match=True)
        if before and not self._words:
            self._go_to_server(before.server)

    def _go_to_server(self, name: str) -> None:
        self.rows.move_to(self.rows.index_of(Entry.of_server(name).key) or 0)

    def reveal(self, entry: Entry) -> None:
        """Put the cursor on the entry, if it is listed."""
        self.section = entry.section or self.section
        self._folded.discard(entry.server)
        self._close_search()
        self.update()
        if (index := self.rows.index_of(entry.key)) is not None:
            self.rows.move_to(index)

    async def open_search(self) -> None:
        if self._search is None:
            self._search = SearchField(lambda: self.update(to_best_match=True))
            await self.mount(self._search, before=0)
            self._draw_border()
            self.call_after_refresh(self._prepare_search)
        self.screen.set_focus(self._search)

    def _prepare_search(self) -> None:
        """Fold the searched texts now, so that the first letter need not wait for that."""
        for state in self._states.values():
            self.shelf(state, self.section).matches([])

    def _close_search(self) -> None:
        if self._search:
            if self.screen.focused is self._search:
                self.enter()
            self._search.remove()
            self._search = None
        self._draw_border()

    def on_input_submitted(self) -> None:
        if not self.rows.rows and (other := self._section_with_matches()):
            self.show_section(other)
        else:
            self.rows.action_choose()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "end_search" or self._search is not None

    def action_end_search(self) -> None:
        self._close_search()
        self.update()

    def action_move(self, step: int) -> None:
        self.rows.action_move(step)

    def action_step(self, step: int) -> None:
        names = list(SECTIONS)
        self.show_section(names[(names.index(self.section) + step) % len(names)])

    def action_fold(self) -> None:
        if entry := self.rows.current:
            self._go_to_server(entry.server)
            self._folded ^= {entry.server}
            self.update()
