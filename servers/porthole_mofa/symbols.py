"""Gene symbols for feature names, from the packed HGNC table."""

import gzip
import re
from functools import cache

from porthole_mofa.sources import PACKED_TABLES

DUPLICATE_MARK = re.compile(r" #\d+$")
_ENSEMBL = re.compile(r"(?<![A-Z0-9])ENS[A-Z]{0,4}G\d{11}(?!\d)", re.IGNORECASE)


@cache
def _symbols() -> dict[str, str]:
    """Each Ensembl id's symbol, and each symbol as its own."""
    text = gzip.decompress((PACKED_TABLES / "ensembl_symbols.csv.gz").read_bytes()).decode()
    cells = text.replace(",", " ").split()[2:]
    return dict(zip(cells[::2] + cells[1::2], cells[1::2] * 2, strict=True))


def is_gene(name: str) -> bool:
    return bool(_ENSEMBL.search(name)) or name.upper() in _symbols()


def bare_names(features: list[str], view: str) -> list[str]:
    """The names without the view's name, or a word that they all share, at either end.

    MOFA2, muon and people add such a word to keep the features of two views apart.
    """
    names = [DUPLICATE_MARK.sub("", feature) for feature in features]
    starts = {name.replace(":", "_").partition("_")[0] for name in names}
    ends = {name.replace(":", "_").rpartition("_")[2] for name in names}
    start, end = (
        "|".join(map(re.escape, [view, *(words if len(words) == 1 < len(names) else ())]))
        for words in (starts, ends)
    )
    added = re.compile(rf"^(?:{start})[_:.| -](?=.)|(?<=.)[_:.| -](?:{end})$", re.IGNORECASE)
    return [name if name in _symbols() else added.sub("", name) for name in names]


def symbol_of(name: str) -> str | None:
    """None unless the bare name holds a human Ensembl gene id, or is an approved symbol."""
    found = _ENSEMBL.search(name)
    return _symbols().get(found[0].upper() if found else name)


def aliases(name: str) -> set[str]:
    """The bare name, its symbol and its Ensembl id without a version, in lower case."""
    return {alias.casefold() for alias in (name, symbol_of(name), *_ENSEMBL.findall(name)) if alias}
