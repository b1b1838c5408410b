"""The resources that a result links to. Enter reads one."""

from porthole.models.plain import Json
from porthole.results.result import ParsedResult
from porthole.results.tables import Table
from porthole.ui.keys import key_for
from porthole.ui.viewer.table_view import TableView
from porthole.ui.viewer.view import Fit, ViewKind

COLUMNS = ["name", "uri", "description"]
# With more text than this, the links are not what the result is about.
SHORT = 300


class LinkView(TableView):
    HELP = "Enter or a double click reads the resource. That is a call, so it passes the gate."

    @property
    def hint(self) -> str:
        return f"{key_for(self.row_list, 'row.open')} reads it"

    def values(self) -> list[Json]:
        row = self.row_list.current
        return [] if row is None else [self.table.rows[row][1]]

    def action_pick(self) -> None:
        assert self.parent
        self.call_later(self.app.run_action, "link", self.parent)


def _table(result: ParsedResult) -> list[Table]:
    rows = [[link.get(key) for key in COLUMNS] for link in result.links]
    return [Table(COLUMNS, rows, notes=[text[:SHORT] for text in result.texts[:3]])]


def _fit(result: ParsedResult) -> Fit:
    is_short = len(result.texts) <= 3 and sum(map(len, result.texts)) <= SHORT
    return (Fit.GOOD if is_short else Fit.POSSIBLE) if result.links else Fit.NONE


LINKS = ViewKind("Links", "9", "The resources that it links to", LinkView, _fit, _table)
