"""A list that is read from the store a page at a time, newest first."""

import asyncio
from collections.abc import Sequence
from typing import TypeVar

from textual.content import Content

from porthole.models.calls import CallSummary
from porthole.models.ledger import LedgerEntry
from porthole.ui.panels.list_panel import ListPanel
from porthole.ui.verdicts import FAINT

PAGE = 200
Row = TypeVar("Row", bound=CallSummary | LedgerEntry)


class StoredPanel(ListPanel[Row]):
    _has_more = _wants_more = False

    def key(self, row: Row) -> str:
        return row.id

    def fetch(self, text: str, limit: int, offset: int) -> Sequence[Row]:
        """This is called in a thread."""
        raise NotImplementedError

    def on_mount(self) -> None:
        self.watch(self.row_list, "scroll_y", self._scrolled, init=False)

    def _scrolled(self, y: float) -> None:
        if self._has_more and y > self.row_list.max_scroll_y - PAGE // 4:
            self._wants_more = True
            self.stale.set()

    def count(self, one: str, many: str) -> Content:
        rows = len(self.row_list.rows)
        return Content.styled(f"{rows:,}{'+' * self._has_more} {one if rows == 1 else many}", FAINT)

    async def read_rows(self, fresh: bool) -> None:
        more, text, self._wants_more = self._wants_more, self.filter_text, False
        newest = await asyncio.to_thread(self.fetch, text, PAGE, 0)
        rows = {row.id: row for row in newest}
        known = {} if fresh else {row.id: row for row in self.row_list.rows}
        if len(newest) == PAGE and newest[-1].id in known:
            rows |= {key: row for key, row in known.items() if key not in rows}
        else:
            self._has_more = len(newest) == PAGE
        if more and self._has_more:
            older = await asyncio.to_thread(self.fetch, text, PAGE, len(rows))
            rows |= {row.id: row for row in older}
            self._has_more = len(older) == PAGE
        before = self.row_list.current
        # At the top, the cursor keeps to the newest row, unless that would move it under a key.
        at_top = self.row_list.cursor == 0 and (fresh or not self.has_focus_within)
        gone = fresh and before is not None and before.id not in rows and bool(text)
        self.row_list.set_rows(rows.values(), cursor=0 if at_top or gone else None)
        if (now := self.row_list.current) != before and now and before:
            self.update_details()
