"""The command palette: find any action, tool or theme by typing a few words."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from textual.actions import parse
from textual.binding import Binding
from textual.content import Content
from textual.dom import DOMNode
from textual.widget import Widget

from porthole.text import one_line
from porthole.ui import themes
from porthole.ui.catalog import SECTIONS
from porthole.ui.dialogs.picker import Picker
from porthole.ui.dock import PANELS
from porthole.ui.keys import by_action, spell_key
from porthole.ui.panes import PanesScreen
from porthole.ui.rows import RowList, spread
from porthole.ui.textual_internals import bindings_of
from porthole.ui.verdicts import FAINT

# Moving a cursor is listed in the help, but is no use as a command.
CURSOR_KEYS = {"up", "down", "left", "right", "pageup", "pagedown", "home", "end", "enter", "tab"}
LOADING_SECONDS = 0.5
MOST_ENTRIES = 50


class PaletteCommand(NamedTuple):
    title: str
    run: Callable[[], object]
    help: str = ""
    key: str = ""
    usable: bool = True


def action_commands(main: PanesScreen) -> list[PaletteCommand]:
    """Every action, once. Those that can run now come first: the pane's own, then by nearness."""
    focused = main.focused.ancestors_with_self if main.focused else []
    found: dict[tuple[str | None, str], PaletteCommand] = {}
    for node in dict.fromkeys((*focused, main, main.app, *main.walk_children())):
        tab = _tab_of(main, node)
        for name, (binding, *_) in by_action(bindings_of(node)).items():
            known = found.get((tab, name))
            if _is_command(binding) and not (known and known.usable):
                title = f"{tab or name.partition('.')[0].capitalize()}: {binding.description}"
                run, usable = partial(_run, main, node, binding), _can_run(main, node, binding)
                key = spell_key(main.app, binding)
                found[tab, name] = PaletteCommand(title, run, binding.tooltip, key, usable)
    leading = [found.pop((None, name)) for name in main.key_bar.leading if (None, name) in found]
    commands = [*leading, *found.values(), *_without_keys(main)]
    return sorted(commands, key=lambda command: not command.usable)


def _tab_of(main: PanesScreen, node: DOMNode) -> str | None:
    around = node.ancestors_with_self
    return next((name for name, panel in main.dock.panels.items() if panel in around), None)


def _is_command(binding: Binding) -> bool:
    moves = not binding.show and binding.key.rpartition("+")[2] in CURSOR_KEYS
    return not moves and binding.id not in ("palette.open", "pane.back")


def _can_run(main: PanesScreen, node: DOMNode, binding: Binding) -> bool:
    panels = main.dock.panels.values()
    # A tab can be brought into view, but not a view that its panel has hidden.
    inside = (w for w in node.ancestors_with_self if w not in panels and w.parent is not main)
    owner, name, parameters = parse(binding.action)
    target = {"screen": main, "app": main.app}.get(owner, node)
    return all(w.display for w in inside) and bool(target.check_action(name, parameters))


async def _run(main: PanesScreen, node: DOMNode, binding: Binding) -> None:
    if tab := _tab_of(main, node):
        await main.action_tab(tab)
        # A panel reads its rows only once it is in view.
        deadline = time.monotonic() + LOADING_SECONDS
        while not _can_run(main, node, binding) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
    if not _can_run(main, node, binding):
        main.notify(f'"{binding.description}" does not apply to what is on screen now.')
        return
    if tab and isinstance(node, Widget) and node.focusable:
        main.set_focus(node)
    await main.app.run_action(binding.action, node)


def _without_keys(main: PanesScreen) -> Iterator[PaletteCommand]:
    def running(title: str, action: str, help: str = "") -> PaletteCommand:
        return PaletteCommand(title, partial(main.run_action, action), help)

    for name in SECTIONS:
        yield running(
            f"Catalog: {name}", f"section({name!r})", f"List each server's {name.lower()}"
        )
    yield running("Configuration: Reload", "reload", "Read the file again, after an edit")
    private = "See what can leave, or make a file private"
    yield running("Configuration: Private data…", "private", private)
    for name, connection in main.workspace.connections.items():
        label = one_line(name)
        yield running(f"Server: Show {label}", f"show_server({name!r})")
        if connection.state.status in ("off", "failed"):
            yield PaletteCommand(f"Server: Start {label}", connection.start)
        else:
            for verb, work in (("Restart", connection.restart), ("Stop", connection.stop)):
                yield PaletteCommand(f"Server: {verb} {label}", partial(_begin, main, work))
    for name in main.app.available_themes:
        choose = partial(themes.choose, main.app, name)
        yield PaletteCommand(f"Theme: {name}", choose, "It is kept for next time")


def _begin(main: PanesScreen, work: Callable[[], Awaitable[None]]) -> None:
    main.run_worker(work())


def entry_commands(main: PanesScreen, words: list[str]) -> Iterator[PaletteCommand]:
    """The tools, resources and prompts that the words name, shortest name first."""
    found = [
        entry
        for state in main.workspace.servers.states()
        for section in SECTIONS
        for entry in main.catalog.shelf(state, section).entries
        if has_all(f"open: {entry.title} {entry.label}", words)
    ]
    for entry in sorted(found, key=lambda entry: len(entry.name))[:MOST_ENTRIES]:
        run = partial(main.post_message, RowList.Chosen(main.catalog.rows, entry))
        yield PaletteCommand(one_line(f"Open: {entry.title}"), run, one_line(entry.description))


def has_all(text: str, words: list[str]) -> bool:
    folded = text.casefold()
    return all(word in folded for word in words)


class PaletteScreen(Picker[PaletteCommand]):
    HELP = "Type words of an action, a server, a tool or a theme. Enter runs the chosen line."
    DEFAULT_CSS = (
        "PaletteScreen { RowList { height: 48vh; } #note { height: 1; margin: 1 0 0 0; } }"
    )

    def __init__(self, main: PanesScreen) -> None:
        super().__init__("Commands", "Run", action_commands(main), "", key=attrgetter("title"))
        self._main = main
        self.field.placeholder = "Search actions and tools"

    def on_mount(self) -> None:
        # It runs on the main screen, so that closing the palette cannot leave half a panel.
        self._main.run_worker(self._add_panels())

    async def _add_panels(self) -> None:
        for name in PANELS:
            if self.is_attached and name not in self._main.dock.panels:
                await self._main.dock.panel(name)
                if self.is_attached:
                    self.items = action_commands(self._main)
                    self.rows.set_rows(self.matching(self.field.value))

    def matching(self, typed: str) -> list[PaletteCommand]:
        words = typed.casefold().split()
        found = [c for c in self.items if has_all(f"{c.title} {c.help}", words)]
        if words:
            found += entry_commands(self._main, words)
            found.sort(key=lambda command: (not command.usable, not has_all(command.title, words)))
        return found

    def draw(self, item: PaletteCommand, width: int) -> Content:
        group, _, name = item.title.partition(": ")
        title = Content.assemble((f"{group}: ", FAINT), (name, "" if item.usable else FAINT))
        return spread(title, Content.styled(item.key, "$accent"), width)

    def on_row_list_highlighted(self, message: RowList.Highlighted) -> None:
        self.note.update(Content(message.row.help if message.row else ""))

    async def accept(self) -> None:
        if command := self.rows.current:
            self.dismiss()
            self._main.call_later(command.run)
