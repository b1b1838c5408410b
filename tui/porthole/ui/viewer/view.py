"""What every view can do: find, copy, save, page, open outside, and hand a value to a form."""

import asyncio
from collections.abc import Iterator
from typing import Any, ClassVar

from textual import work
from textual.binding import BindingType
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input

from porthole.models.plain import Json
from porthole.results.content import pretty
from porthole.ui import desktop
from porthole.ui.keys import action
from porthole.ui.messages import ValuePicked
from porthole.ui.viewer import search
from porthole.ui.viewer.search import FindBar, folded

# Where a value is, in a view's own terms. Places sort in the order in which they are shown.
Place = Any


def value_text(value: Json) -> str:
    return value if isinstance(value, str) else pretty(value)


class View(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "View { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        action("view.find", "slash", "find", "Find", "Search this view, in any letter case", True),
        action("view.next-match", "n", "match(1)", "Next match", "Go to the next match"),
        action("view.previous-match", "N", "match(-1)", "Previous match", "Go back one match"),
        action("view.end-search", "escape", "end_search", "End search", "Close the search"),
        action("view.copy", "y", "copy", "Copy", "Copy all of this view", True),
        action("view.save", "s", "save", "Save", "Write this view to a file", True),
        action("view.copy-value", "c", "copy_value", "Copy value", "Copy what the cursor is on"),
        action("view.page", "p", "pager", "Pager", "Open this view in $PAGER"),
        action("view.open", "O", "open_outside", "Open outside", "In the system's own viewer"),
    ]

    # What is said in its place, if a result turns out to have nothing for it.
    OTHERWISE = ""

    # What is searched for, folded.
    needle = ""
    # The name that Save suggests.
    stem, suffix = "text", ".txt"
    _bar: FindBar | None = None
    _matches: tuple[str, list[Place]] = ("", [])

    class Changed(Message):
        """Its hint is different."""

    @property
    def body(self) -> Widget:
        """The part that takes the focus."""
        return self

    @property
    def hint(self) -> str:
        """A few words on what is shown, such as the number of rows."""
        return ""

    @property
    def searching(self) -> bool:
        return self._bar is not None and self._bar.display

    def show(self, form: Any = None, /) -> None:
        """Given nothing, it lets go of what it shows, which may be large."""
        raise NotImplementedError

    def as_text(self) -> str:
        """All of the view. This is called in a thread."""
        raise NotImplementedError

    def as_file(self) -> bytes | str:
        return self.as_text()

    def values(self) -> list[Json]:
        """The value under the cursor, if there is one."""
        return []

    @property
    def place(self) -> Place:
        """Where the cursor is."""
        raise NotImplementedError

    def scan(self, needle: str) -> Iterator[Place | None]:
        """Each matching place in order, and None now and then between them."""
        raise NotImplementedError

    def reveal(self, place: Place) -> None:
        raise NotImplementedError

    def forget_search(self) -> None:
        self._matches = ("", [])
        self.action_end_search()

    async def seek(self, step: int) -> None:
        """Go to the match at the cursor (0), after it (1) or before it (-1), and `report` it."""
        needle = self.needle
        if self._matches[0] != needle:
            self.report("…")
            self._matches = needle, await search.gather(self.scan(needle))
        matches, here, index = self._matches[1], self.place, 0
        if matches:
            before = sum(place < here for place in matches)
            index = (before + (here in matches if step > 0 else step)) % len(matches)
            self.reveal(matches[index])
        self.report(search.tally(index, len(matches), len(matches) == search.MOST_MATCHES))

    def report(self, text: str) -> None:
        if self._bar:
            self._bar.report(text)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "match":
                return bool(self.needle)
            case "end_search":
                return self.searching
            case "copy_value" | "pick" | "read":
                return bool(self.values())
        return True

    async def action_find(self) -> None:
        if self._bar is None:
            self._bar = FindBar("Find")
            await self.mount(self._bar)
        self._bar.display = True
        self.screen.set_focus(self._bar.field)
        self._look_for(self._bar.field.value)

    def action_end_search(self) -> None:
        if self._bar and self._bar.display:
            if self._bar.field.has_focus:
                self.screen.set_focus(self.body)
            self._bar.display = False
            self._look_for("")

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._look_for(event.value if self.searching else "")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.screen.set_focus(self.body)

    def _look_for(self, text: str) -> None:
        self.needle = folded(text)
        self.workers.cancel_group(self, "seek")
        self.report("")
        self.body.refresh()
        self.refresh_bindings()
        if self.needle:
            self.action_match(0)

    @work(group="seek", exclusive=True)
    async def action_match(self, step: int) -> None:
        await self.seek(step)

    async def action_copy(self) -> None:
        desktop.copy(self.app, await asyncio.to_thread(self.as_text))

    async def action_copy_value(self) -> None:
        desktop.copy(self.app, await asyncio.to_thread(value_text, self.values()[0]))

    async def action_save(self) -> None:
        desktop.save(self.app, await asyncio.to_thread(self.as_file), self.stem + self.suffix)

    async def action_open_outside(self) -> None:
        desktop.view(self.app, await asyncio.to_thread(self.as_file), self.stem + self.suffix)

    async def action_pager(self) -> None:
        self.app.run_worker(desktop.page(self.app, await asyncio.to_thread(self.as_text)))

    def action_pick(self) -> None:
        self.post_message(ValuePicked(self.values()[0]))
