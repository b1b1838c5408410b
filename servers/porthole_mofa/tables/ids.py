"""Sample ids: which column holds them, and which spellings stand for the same sample."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations_with_replacement
from pathlib import Path

from porthole_mofa.errors import MofaError, listing, say
from porthole_mofa.tables.cells import plain

# What pandas, R and readr call the row names that they write in front of a table.
_INDEX_HEADINGS = {"", "x", "...1", "unnamed: 0", "index", "#"}
# Best first: a patient can have several samples.
ID_HEADINGS = (
    r"sample[\W_]?(id|name)?",
    r"(patient|subject|participant|donor|case)[\W_]?(id|no|number)|patient|subject|p?id",
    r".*[\W_]id",
)
# How MaxQuant and featureCounts head a sample's column, best first.
TOOL_HEADINGS = (
    re.compile(r"(?i)LFQ[ .]intensity[ .](.+)"),
    re.compile(r"(?i)Intensity[ .](.+)"),
    re.compile(r"(?i)(?:.*[/\\])?(.+?)(?:[._]?Aligned\..*|[._]sorted)?\.[bs]am"),
)
# After a patient's barcode, TCGA numbers tumours from 01 and normal tissues from 10.
_TCGA_TISSUE = re.compile(r"(?i)(?:TCGA|TARGET)\W\w\w\W\w+\W(\d\d)[A-Z]?(?!\w)")
_TISSUES = {"n": "normal", "normal": "normal", "t": "tumour", "tumor": "tumour", "tumour": "tumour"}
MOST_KINDS = 4  # of ending that names can share and mean something by; more are serial
MOST_WORDS = 24  # of a name that is searched for an id


def id_key(name: str) -> str:
    """An id, less what R (X prefix, dots), Excel (leading zeros) and letter case do to it."""
    key = re.sub(r"\W", ".", plain(name).casefold())
    key = re.sub(r"^x(?=\d)", "", key)
    return re.sub(r"^0*(\d+)(?:\.0)?$", r"\1", key)


def _by_key(samples: Iterable[str]) -> dict[str, str]:
    keyed = [(id_key(sample), sample) for sample in samples]
    counts = Counter(key for key, _ in keyed)
    return {key: sample for key, sample in keyed if counts[key] == 1}


def match_ids(names: list[str], known: list[str]) -> dict[int, str]:
    """The known id that each name stands for, by the name's position. Exact matches win."""
    exact = set(names) & set(known)
    loose = _by_key(set(known) - exact)
    found = (name if name in exact else loose and loose.get(id_key(name)) for name in names)
    return {at: str(sample) for at, sample in enumerate(found) if sample}


def match_within(path: Path, names: list[str], known: list[str], affix: str) -> dict[int, str]:
    """Like `match_ids`, for names that hold an id among other words, such as `bam/S01.bam`.

    Only names that start or end with `affix` count. Among a sample's columns, MaxQuant's LFQ wins.
    """
    keys = _by_key(known)
    named = (at for at, name in enumerate(names) if name.startswith(affix) or name.endswith(affix))
    found = {at: sample for at in named if (sample := _id_within(names[at], keys))}
    codes = {at: code[1] for at in found if (code := _TCGA_TISSUE.search(names[at]))}
    if len(set(codes.values())) > 1:
        usual = Counter([code for code in codes.values() if code < "10"] or codes.values())
        kept = usual.most_common(1)[0][0]
        others = [at for at, code in codes.items() if code != kept]
        dropped = listing((names[at] for at in others), 5)
        say(f"{path}: left out, as normal or other tissue: {dropped}.")
        found = {at: sample for at, sample in found.items() if at not in others}
    if len(set(found.values())) < len(found):
        found = {at: s for at, s in found.items() if TOOL_HEADINGS[0].fullmatch(names[at])} or found
    for sample, count in Counter(found.values()).most_common(1):
        if count > 1:
            raise MofaError(
                f"{path} has {count} names that hold one sample's id. Keep one of them, or say how "
                f"the right ones begin, as in '{path.name}#Intensity'.",
                f"They are {listing((repr(names[at]) for at in found if found[at] == sample), 5)}.",
            )
    kinds = {kind_of(names[at], sample): names[at] for at, sample in found.items()}
    if 1 < len(kinds) <= min(MOST_KINDS, len(found) / 2):
        raise MofaError(
            f"{path} has {len(kinds)} kinds of name around the ids, which may be other tissues or "
            f"visits. Say how the right ones begin or end, as in '{path.name}#_T', or list the "
            "samples in the metadata under their whole names.",
            f"They are like {listing(map(repr, kinds.values()))}.",
        )
    return found


def kind_of(name: str, sample: str) -> str:
    """What a longer name says beside the id: its tissue, or else its words."""
    if code := _TCGA_TISSUE.search(name):
        return "tumour" if code[1] < "10" else "normal"
    key = id_key(whole[1] if (whole := TOOL_HEADINGS[-1].fullmatch(name)) else name)
    words = re.findall(r"[^\W\d_]+", key.replace(id_key(sample), ".", 1))
    return next((_TISSUES[word] for word in words if word in _TISSUES), " ".join(words))


def _id_within(name: str, keys: dict[str, str]) -> str | None:
    for heading in TOOL_HEADINGS:
        if (whole := heading.fullmatch(name)) and (sample := keys.get(id_key(whole[1]))):
            return sample
    words = [word.span() for word in re.finditer(r"[^\W_]+", name)][:MOST_WORDS]
    runs = (name[a[0] : b[1]] for a, b in combinations_with_replacement(words, 2))
    # A bare number, as in gene_7, matches a numeric id by accident.
    held = {key for run in runs if (key := id_key(run)) in keys and not key.isdecimal()}
    longest = max(held, key=len, default="")
    return keys[longest] if held and all(key in longest for key in held) else None


def id_headings(header: list[str], patterns: Sequence[str] = ID_HEADINGS) -> list[int]:
    """The columns that are headed as ids are, likeliest first."""
    wanted = [re.compile(pattern, re.IGNORECASE) for pattern in patterns]
    return [at for pattern in wanted for at, name in enumerate(header) if pattern.fullmatch(name)]


def is_row_numbers(heading: str, cells: Sequence[str]) -> bool:
    """Whether R or pandas wrote this column. Sorting and filtering leave it in any order."""
    return heading.casefold() in _INDEX_HEADINGS and all(map(str.isdecimal, cells))


def counts_rows(cells: Sequence[str]) -> bool:
    return any(list(cells) == [str(at + first) for at in range(len(cells))] for first in (0, 1))


def refuse_repeats(samples: Iterable[tuple[str, str]]) -> None:
    first: dict[str, str] = {}
    for sample, place in samples:
        if first.setdefault(sample, place) != place:
            raise MofaError(
                f"{place}: duplicate sample id, first seen at {first[sample]}. Keep one of them.",
                f"The id is {sample!r}.",
            )


def nothing_shared(path: Path, names: list[str], known: list[str]) -> MofaError:
    return MofaError(
        f"{path} shares no samples with the rest of the cohort. "
        "--id-column picks the metadata's id column.",
        f"It has names such as {listing(map(repr, names[:4]))}; expected were ids such as "
        f"{listing(map(repr, known[:2]))}.",
    )
