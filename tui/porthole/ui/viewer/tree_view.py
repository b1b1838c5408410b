"""JSON as a tree that folds. A node is made when its parent is first opened."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content

from porthole.models.plain import Json, Parts, spell
from porthole.results.content import cell_text, pretty
from porthole.results.outline import Unparsed, opened, whole
from porthole.text import counted, one_line
from porthole.ui.keys import action
from porthole.ui.verdicts import FAINT, spelled
from porthole.ui.viewer import search, syntax
from porthole.ui.viewer.row_view import RowView
from porthole.ui.viewer.search import folded
from porthole.ui.viewer.view import Place

# A container with more items than this is shown as ranges.
MOST_CHILDREN = 1000


def _items(value: Json) -> Iterator[tuple[str | int, Json]]:
    value = opened(value)
    return iter(value.items()) if isinstance(value, dict) else enumerate(value)


def is_container(value: Json) -> bool:
    return isinstance(value, dict | list | Unparsed) and bool(value)


@dataclass(eq=False, repr=False)
class Node:
    """A value, or with `span`, a range of the items of a value."""

    part: Json
    parent: "Node | None" = None
    # The keys that lead to it, and their positions. A range has no key.
    parts: Parts = ()
    place: tuple[int, ...] = ()
    span: range | None = None
    is_open: bool = False

    def __post_init__(self) -> None:
        self.depth: int = self.parent.depth + 1 if self.parent else -1

    @property
    def value(self) -> Json:
        """Its value, parsed anew until the node is opened, so that scrolling keeps no memory."""
        return opened(self.part)

    @cached_property
    def children(self) -> "list[Node]":
        value = self.part = self.value
        if not is_container(value):
            return []
        span, step = self.span or range(len(value)), 1
        while len(span) > step * MOST_CHILDREN:
            step *= MOST_CHILDREN
        above = self.place[:-1] if self.span else self.place
        if step > 1:
            ranges = (span[at : at + step] for at in range(0, len(span), step))
            return [Node(value, self, self.parts, (*above, each.start), each) for each in ranges]
        items = enumerate(islice(_items(value), span.start, span.stop), span.start)
        return [Node(item, self, (*self.parts, key), (*above, at)) for at, (key, item) in items]

    def plain_value(self) -> Json:
        if self.span is None:
            return whole(self.part)
        items = list(islice(_items(self.value), self.span.start, self.span.stop))
        return whole(dict(items) if isinstance(self.value, dict) else [item for _, item in items])

    def shown(self) -> "Iterator[Node]":
        """The rows below this one."""
        waiting = self.children[::-1]
        while waiting:
            yield (node := waiting.pop())
            if node.is_open:
                waiting += reversed(node.children)

    def open_some(self, rows: int) -> None:
        """Open the shallowest nodes, until there would be more than so many rows."""
        self.is_open = True
        waiting = list(self.children)
        for node in waiting:
            if len(waiting) >= rows:
                return
            if is_container(node.value) and len(waiting) + len(node.span or node.value) <= rows:
                node.is_open = True
                waiting += node.children

    def open_to(self, place: tuple[int, ...]) -> "Node":
        node = self
        while node.place != place or node.span:
            node.is_open = True
            node = next(child for child in reversed(node.children) if child.place <= place)
        return node


def matches(data: Json, needle: str) -> Iterator[tuple[int, ...] | None]:
    """For each value in order: its place if its key or text holds the needle, or else None."""
    place, levels = [-1], [_items(data)]
    while levels:
        for key, value in levels[-1]:
            place[-1] += 1
            inner = is_container(value)
            in_key = isinstance(key, str) and needle in folded(key)
            found = in_key or (not inner and needle in folded(cell_text(value)))
            yield tuple(place) if found else None
            if inner:
                place.append(-1)
                levels.append(_items(value))
                break
        else:
            place.pop()
            levels.pop()


def preview(value: Json, room: int) -> str:
    """The start of a value on one safe line, at a cost that depends on the room alone."""
    if isinstance(value, str):
        return f'"{one_line(value, max(room, 2))}"'
    if not is_container(value):
        return json.dumps(value)
    value = opened(value)
    text = "{" if isinstance(value, dict) else "["
    for key, item in _items(value):
        if len(text) > room:
            return text + "…"
        text += f"{one_line(key, room)}: " if isinstance(key, str) else ""
        text += preview(item, room - len(text)) + ", "
    return text[:-2] + ("}" if isinstance(value, dict) else "]")


FIRST_ROWS = 60
ALL_ROWS = 3000


class TreeView(RowView[Node]):
    HELP = """Right and Left open and close a branch, and so does a click on its arrow.
    Enter or a double click puts the value under the cursor into a form."""
    BINDINGS: ClassVar[list[BindingType]] = [
        action("tree.open", "right,l", "open", "Open branch", "Show what this branch holds"),
        action("tree.close", "left,h", "close", "Close branch", "Fold it, or go to its parent"),
        action("tree.open-all", "plus,equals_sign", "open_all", "Open all", "Open all inside it"),
        action("tree.close-all", "minus", "close_all", "Close all", "Fold every branch"),
    ]

    OTHERWISE = "It is not JSON, or nests too deeply."

    suffix = ".json"
    _data: Json = None
    _root = Node([])

    def compose(self) -> ComposeResult:
        yield self.row_list

    def show(self, data: Json = None) -> None:
        self._data = data
        self._root = Node(data if is_container(data) else [data])
        self._root.open_some(FIRST_ROWS)
        self.forget_search()
        self.row_list.set_rows(self._root.shown(), cursor=0)

    @property
    def _node(self) -> Node:
        return self.row_list.current or self._root

    @property
    def place(self) -> Place:
        return self._node.place

    @property
    def value_name(self) -> str:
        return spell(self._node.parts)

    @property
    def hint(self) -> str:
        return self.value_name if self._node.depth > 0 else ""

    def as_text(self) -> str:
        return pretty(self._data)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        # There is always a value, and `values` may take long to build it.
        return action in ("copy_value", "pick", "read") or super().check_action(action, parameters)

    def values(self) -> list[Json]:
        return [self._node.plain_value()]

    def scan(self, needle: str) -> Iterator[Place | None]:
        return matches(self._root.value, needle)

    def reveal(self, place: Place) -> None:
        self._redraw(self._root.open_to(place))

    def _redraw(self, cursor: Node) -> None:
        rows = list(self._root.shown())
        self.row_list.set_rows(rows, cursor=rows.index(cursor))

    def _indent(self, node: Node) -> str:
        most = max(self.size.width // 3, 6)
        return "  " * node.depth if 2 * node.depth <= most else f"…{node.depth} ".rjust(most)

    def draw(self, row: Node, width: int) -> Content:
        arrow = ("▾ " if row.is_open else "▸ ") if is_container(row.value) else "  "
        if row.span:
            key, value = Content.styled(f"[{row.span[0]:,} to {row.span[-1]:,}]", FAINT), Content()
        else:
            name, value = row.parts[-1], self._value(row, width)
            key = spelled(str(name)[: width // 2 + 1]).truncate(width // 2, ellipsis=True)
            key = key.stylize(syntax.KEY if isinstance(name, str) else FAINT)
        line = search.marked(Content.assemble(key, (": " * bool(value), FAINT), value), self.needle)
        return Content.assemble((self._indent(row) + arrow, FAINT), line)

    def _value(self, node: Node, width: int) -> Content:
        value = node.value
        if isinstance(value, str):
            at = folded(value).find(self.needle) if self.needle else 0
            start = max(at - width // 6, 0) if at > width // 3 else 0
            text = '"' + "…" * bool(start) + spelled(value[start : start + width]) + '"'
            return text.stylize_before(syntax.STRING)
        if not is_container(value):
            style = syntax.CONSTANT if value is None or isinstance(value, bool) else syntax.NUMBER
            return Content.styled(preview(value, width), style)
        count = counted(len(value), "key" if isinstance(value, dict) else "item")
        if node.is_open:
            return Content.styled(count, FAINT)
        start_of_it = preview(value, width)
        long = len(start_of_it) > width // 2 and isinstance(value, list)
        return Content.styled(f"{count} {start_of_it}" if long else start_of_it, FAINT)

    def _toggle(self) -> None:
        self._node.is_open = not self._node.is_open and is_container(self._node.value)
        self._redraw(self._node)

    def action_open(self) -> None:
        if self._node.is_open:
            self.row_list.action_move(1)
        else:
            self._toggle()

    def action_close(self) -> None:
        if self._node.is_open:
            self._toggle()
        elif self._node.parent and self._node.depth:
            self._redraw(self._node.parent)

    def action_open_all(self) -> None:
        if is_container(self._node.value):
            self._node.open_some(ALL_ROWS)
            self._redraw(self._node)

    def action_close_all(self) -> None:
        above = reversed(self.row_list.rows[: self.row_list.cursor + 1])
        top = next(node for node in above if node.depth == 0)
        for node in self.row_list.rows:
            node.is_open = False
        self._redraw(top)

    async def action_read(self) -> None:
        if is_container(self._node.value):
            self._toggle()
        else:
            await super().action_read()

    def on_click(self, event: events.Click) -> None:
        node, rows = self._node, self.row_list
        x, y = event.screen_offset - rows.content_region.offset
        on_arrow = 0 <= x - len(self._indent(node)) <= 1
        if on_arrow and y + rows.scroll_offset.y == rows.cursor:
            self._toggle()
