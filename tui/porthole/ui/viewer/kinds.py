"""The ways to show a result, and how well each suits it."""

from collections.abc import Callable
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple

from porthole.models.plain import Json, leaves, spell
from porthole.results.content import cell_text, pretty
from porthole.results.result import LIGHT, ParsedResult, weight
from porthole.results.tables import Table, is_branch
from porthole.ui.viewer.chart_view import ChartView, IntervalView
from porthole.ui.viewer.markdown_view import MarkdownView, warmed_up
from porthole.ui.viewer.media_view import MediaView
from porthole.ui.viewer.table_view import SAMPLE, LinkView, TableView
from porthole.ui.viewer.text_view import TextView
from porthole.ui.viewer.tree_view import TreeView, is_container
from porthole.ui.viewer.view import View

MOST_FIELDS = 20
# With more text than this, its links are not what a result is about.
SHORT = 300


def _is_long(value: Json) -> bool:
    return isinstance(value, str) and "\n" in value.strip()


def _fields(result: ParsedResult) -> str:
    """The short fields in one paragraph, and then each long one under its name."""
    found = [(spell(parts[-1:]), value) for parts, value in leaves(result.data)]
    short = (f"{name}: {cell_text(value)}" for name, value in found if not _is_long(value))
    long = (f"── {name}\n{value.rstrip()}" for name, value in found if _is_long(value))
    return "\n".join([" · ".join(short), *long]).strip()


def _links(result: ParsedResult) -> list[Table]:
    columns = ["name", "uri", "description"]
    rows = [[link.get(key) for key in columns] for link in result.links]
    return [Table(columns, rows, notes=[text[:SHORT] for text in result.texts[:3]])]


class ViewKind(NamedTuple):
    widget: type[View]
    # What its widget is to show.
    read: Callable[[ParsedResult], Any]
    # With no key of its own, it is reached as the next view.
    key: str = ""
    help: str = ""


KINDS = {
    "Text": ViewKind(TextView, lambda it: it.text, "1", "The result as text"),
    "Markdown": ViewKind(MarkdownView, lambda it: warmed_up(it.text), "8", "Its text, rendered"),
    "Links": ViewKind(LinkView, _links, "9", "The resources that it links to"),
    "Fields": ViewKind(TextView, _fields),
    "Tree": ViewKind(TreeView, lambda it: it.outline, "2", "Its data, as a tree"),
    "Table": ViewKind(TableView, lambda it: it.tables, "3", "Its rows, to sort or save"),
    "Intervals": ViewKind(
        IntervalView, lambda it: it.intervals, "0", "Each estimate between its bounds"
    ),
    "Chart": ViewKind(ChartView, lambda it: it.charts, "4", "A bar chart or heat map"),
    "Image": ViewKind(
        MediaView, lambda it: it.media, "5", "Its pictures, and those that it names on this machine"
    ),
    "File": ViewKind(MediaView, lambda it: it.media, "5", "Its sound or binary data, to save"),
    "Raw": ViewKind(TextView, lambda it: pretty(it.result), "6", "The MCP result as received"),
}


def is_quick(name: str, result: ParsedResult) -> bool:
    """Whether reading it for this view takes no time. If not, that is done in a thread."""
    if name in ("Markdown", "Image", "File") or (name == "Raw" and result.mimes):
        return False
    # One piece of text needs no work, however long it is.
    return result.is_light or (name == "Text" and len(result.texts) == 1)


class Fit(IntEnum):
    """How well a view suits a result. It opens in the first of those that suit it best."""

    NONE = 0
    POSSIBLE = 1
    PLAIN = 2
    GOOD = 3
    BETTER = 4
    BEST = 5


def fits_of(result: ParsedResult) -> dict[str, Fit]:
    """The views that are offered, in the order of their tabs."""
    fits = _data_fits(result) if result.is_examined else {}
    if result.may_have_data and not result.is_examined:
        fits = dict.fromkeys(["Table", "Chart"], Fit.POSSIBLE)
        fits["Tree"] = Fit.POSSIBLE if result.texts else Fit.GOOD
    fits |= {"Text": Fit.BETTER if result.language == "diff" else Fit.PLAIN, "Raw": Fit.POSSIBLE}
    if result.language == "markdown":
        fits["Markdown"] = Fit.GOOD
    if result.links:
        is_short = len(result.texts) <= 3 and sum(map(len, result.texts)) <= SHORT
        fits["Links"] = Fit.GOOD if is_short else Fit.POSSIBLE
    images = [mime for mime in result.mimes if mime.startswith("image/")]
    if images or result.picture_files:
        fits["Image"] = Fit.BEST if any("svg" not in mime for mime in images) else Fit.POSSIBLE
    elif result.mimes:
        fits["File"] = Fit.POSSIBLE if result.texts else Fit.GOOD
    return {name: fits[name] for name in KINDS if name in fits}


def _data_fits(result: ParsedResult) -> dict[str, Fit]:
    fits, is_table = {}, _is_mostly_table(result)
    if result.data is not None:
        # Prose was written for people, whatever data comes with it.
        is_prose = result.texts and (not result.text_is_data or result.language == "markdown")
        is_tree = is_container(result.data) and not is_prose and len(result.text) > 60
        fits["Tree"] = Fit.GOOD if is_tree else Fit.POSSIBLE
    if result.text_is_data and isinstance(result.data, dict) and _is_mostly_long_text(result):
        fits["Fields"] = Fit.BEST
    if result.tables:
        fits["Table"] = Fit.BETTER if is_table else Fit.POSSIBLE
    if result.intervals:
        is_first = result.intervals[0].rows is result.tables[0].rows
        fits["Intervals"] = Fit.BEST if is_first and is_table else Fit.POSSIBLE
    if result.charts:
        fits["Chart"] = Fit.POSSIBLE
    return fits


def _is_mostly_long_text(result: ParsedResult) -> bool:
    """As a file's content or a command's output is."""
    values = [value for _, value in islice(leaves(result.data), MOST_FIELDS + 1)]
    long = sum(len(value) for value in values if _is_long(value))
    return len(values) <= MOST_FIELDS and long > len(result.text) / 3


def _is_mostly_table(result: ParsedResult) -> bool:
    """Whether its first table is most of what it says, and has few branches in its cells."""
    if not result.tables or (result.texts and not result.text_is_data):
        return False
    table = result.tables[0]
    rows = table.rows[:SAMPLE]
    is_document = result.language == "markdown" and len(table.notes) > 1
    if is_document or (len(rows) == 1 and len(table.columns) > 8):
        return False
    own = weight(rows, LIGHT) + weight(table.columns, LIGHT) * len(rows)
    branches = sum(weight(value, LIGHT) for row in rows for value in row if is_branch(value))
    is_most = own + weight(table.notes, LIGHT) > 0.6 * weight(result.data, LIGHT)
    return (len(table.rows) > 10 or is_most) and branches <= own / 2
