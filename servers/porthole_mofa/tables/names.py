"""Reads tables of the names that features are shown under."""

import re
from pathlib import Path

from porthole_mofa.errors import MofaError, listing
from porthole_mofa.tables.cells import is_missing
from porthole_mofa.tables.ids import is_row_numbers
from porthole_mofa.tables.sheets import Worksheet

_HEADING = re.compile(r"(?i)(.*[\W_])?(name|symbol|label)")


def read_feature_names(paths: list[Path], features: list[str]) -> dict[str, str]:
    return {feature: name for path in paths for feature, name in _read(path, features).items()}


def _read(path: Path, features: list[str]) -> dict[str, str]:
    """A row for `D_001` also names `D_001_5`, and the name keeps that ending."""
    header = (sheet := Worksheet(path)).header
    columns = list(zip(*(map(str.strip, row.cells) for row in sheet.rows()), strict=True))
    stems = {feature: re.sub(r"[_.:-][^\W_]*$", "", feature) for feature in features}
    wanted = {*stems, *stems.values()} - {""}
    counts = [len(wanted.intersection(cells)) for cells in columns]
    if not any(counts):
        raise MofaError(f"{path} has no column of features such as {listing(features[:2])}.")
    key = counts.index(max(counts))
    others = [at for at, cells in enumerate(columns) if not is_row_numbers(header[at], cells)]
    others = [at for at in others if at != key]
    if len(others) > 1:
        others = [at for at in others if _HEADING.fullmatch(header[at])]
        others = [at for at in others if header[at].casefold() == "name"] or others
    if len(others) != 1:
        raise MofaError(f"{path}: head one column `name`, for the names to show.")
    pairs = zip(columns[key], columns[others[0]], strict=True)
    names = {own: "".join(filter(str.isprintable, n)) for own, n in pairs if not is_missing(n)}
    if wanted.isdisjoint(names):
        raise MofaError(f"{path} has no names under {header[others[0]]!r}.")
    return {
        feature: names.get(feature) or names[stem] + feature[len(stem) :]
        for feature, stem in stems.items()
        if feature in names or stem in names
    }
