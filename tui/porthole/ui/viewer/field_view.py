"""Data that is mostly one long text, such as a file's content or a command's output."""

from itertools import islice

from porthole.models.plain import Json, leaves, spell
from porthole.results.content import cell_text
from porthole.results.result import ParsedResult
from porthole.ui.viewer.text_view import TextView
from porthole.ui.viewer.view import Fit, ViewKind

MOST_FIELDS = 20


def _is_long(value: Json) -> bool:
    return isinstance(value, str) and "\n" in value.strip()


def _fields(result: ParsedResult) -> str:
    """The short fields in one paragraph, and then each long one under its name."""
    found = [(spell(parts[-1:]), value) for parts, value in leaves(result.data)]
    short = " · ".join(
        f"{name}: {cell_text(value)}" for name, value in found if not _is_long(value)
    )
    long = (f"── {name}\n{value.rstrip()}" for name, value in found if _is_long(value))
    return "\n".join([short, *long]).strip()


def _fit(result: ParsedResult) -> Fit:
    if not (result.is_examined and result.text_is_data and isinstance(result.data, dict)):
        return Fit.NONE
    values = [value for _, value in islice(leaves(result.data), MOST_FIELDS + 1)]
    long = sum(len(value) for value in values if _is_long(value))
    return Fit.BEST if len(values) <= MOST_FIELDS and long > len(result.text) / 3 else Fit.NONE


FIELDS = ViewKind("Fields", "", "Its long texts, unescaped", TextView, _fit, _fields)
