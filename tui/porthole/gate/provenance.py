"""Choose the tokens of a private result that are worth remembering.

A result is read as text, a window at a time, whether it is JSON, a table or prose. So a large one
can be indexed in steps, and searched for a few tokens without being read whole.
"""

import json
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

from porthole.gate.decodings import unescaped
from porthole.gate.tokens import (
    CLAUSE,
    COMPOUND,
    DECIMAL,
    MAX_LENGTH,
    MAX_PARTS,
    MICRO_RNA,
    PART,
    SPACED_NUMBER,
    coordinate,
    date_tokens,
    is_common,
    micro_rna,
    pair,
    phrase,
    words,
)
from porthole.models.plain import Json
from porthole.models.readable import folded, readable

_WINDOW = 1 << 16
_SUBJECT = "patient|subject|participant|donor|sample|case|record|mrn|id"
# Under "patients", a list holds ids and a single number is a count.
_ID_FIELD = (
    rf"""(?:(?i:(?<![a-z])(?:{_SUBJECT})(?:_?no|_?number|s(?=["']: ?\[))?)|Ids?)"""
    r"""["']: ?(\[[\d, \n.]*|\d+)"""
)
# A short number counts where the text calls it an id, or where it starts a row of a table.
_SHORT_ID = (
    rf"(?i)(?:\b(?:{_SUBJECT})[ #:=]{{1,3}}|\n\|? ?(?=\d+ ?[,\t|])|[\n\[ ]\((?=\d+,))"
    r"(\d{3,4})\b(?!\.\d)"
)
_FIELD_NAME = r"""["'](?:_*[a-z]+\d?(?:_[a-z]+\d?|[A-Z][a-z]+\d?)*)["']:"""
# What says where or when a thing is kept, and not what is in it.
_SCRAPS = (
    r'"(?:mimeType|media_type)": ?"[^"]*"|"io\.modelcontextprotocol/\w+": ?\{[^}]*'
    r'|"(?:address|cell)": ?"[A-Z]{1,3}\d+"'
    r"""|\b(?:created|modified|accessed|mtime|ctime|permissions)["']?: ?["']?[\w :+.-]*"""
    r"|(?<![\w.])(?:(?:\d{1,3}\.){3}\d{1,3}(?![\w.]\w)|localhost)(?::\d+)?"
    r"|\b[a-z]+://(?=[\w-]+[.:])[\w.:@-]*|\b[A-Z]{1,2}\d+:[A-Z]{1,2}\d+\b|\bline \d+"
)
_PATH = r"(?<![\w/])(?:[~.]{0,2}(?:/[\w.@+~-]++)+|[\w.-]++(?:/[\w.@+~-]++)*?(?:/[\w@+~-]*+\.\w+))"
_CELL_EDGE = r"""["\t\n,|;\[\]{}]|'(?<![^\W\d_]')|'(?![^\W\d_])"""
_NAME = r"[^\W\d_]++(?:[-'’][^\W\d_]++)*"
_HONORIFIC = r"(?:Mrs?|Ms|Miss|Dr|Prof)\.? (\w+)"
_PLACE = r"(?i)\b(?:lat|latitude|coordinates|gps)\b|_lat\b|_latitude\b"
_DEGREES = r"\d{1,3}\.\d{3,}"
# Two precise decimals that stand alone, unlike those in a row of measurements.
_POSITION = r"-?\d(?<![\d.]\d)\d{0,2}\.\d{3,}(?:[°NSEW ]*[,\t|; ] ?-?\d{1,3}\.\d{3,})+"
_RANGE = r"[1-9]?0+-[1-9]\d?00+|(?:19|20)\d\d-(?:19|20)\d\d"
_MEASURE = r"\d{1,4}(?:[a-z]|st|nd|rd|th|[mnuk][glmbs]|gy|cm|yo|[KMG]i?B)|\d\dT\d\d|\d+Z|v\d+"
# Sizes and ports, which turn up in any call.
_EVERYDAY_NUMBERS = {*(str(2**power) for power in range(7, 21)), "8080", "8888", "5432", "3306"}
_SPACED = bytes(code if chr(code).isalnum() or code > 127 else 32 for code in range(256))
# With more tokens than this to look for, reading a window is quicker than ruling it out.
_FEW_WORDS = 60


@cache
def _english() -> frozenset[str]:
    data = Path(__file__).with_name("english.txt.gz").read_bytes()
    return frozenset(zlib.decompress(data, wbits=31).decode().split())


def tokens_of(value: Json) -> set[str]:
    """What a private value is remembered by."""
    reading = Reading(json.dumps(value))
    return reading.tokens(0, len(reading))


def count_identifiers(text: str) -> dict[str, int]:
    """How many different ids, names and dates a text seems to hold."""
    counts = {"ids": 0, "names": 0, "dates": 0}
    reading = Reading(text)
    window = _without_scraps("\n".join(map(reading.window, range(len(reading)))))
    dates = re.findall(
        r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}|\d\d? [A-Z][a-z]{2,8} \d{4}", window
    )
    counts["dates"] = sum(bool(date_tokens(each)) for each in set(dates))
    window = re.sub(_FIELD_NAME, '"', window)
    for compound in set(re.findall(COMPOUND, window)):
        if not compound.istitle() or sum(map(str.isdigit, compound)) > 3:
            many_digits = len(re.findall(r"\d", compound)) >= 3 or compound.count("-") > 1
            counts["ids"] += (
                many_digits and not date_tokens(compound) and any(_tokens(compound, True))
            )
        elif not re.fullmatch(_NAME, compound):
            counts["ids"] += any(_tokens(compound, True))
    named = re.findall(r"\b[A-Z][^\W\d_]+(?:,? [A-Z][^\W\d_]+)*\b", window)
    counts["names"] = sum(any(map(_may_be_name, re.findall(PART, each))) for each in set(named))
    return counts


def _may_be_name(word: str) -> bool:
    token = folded(word)
    return word.istitle() and (token in words("names") or not _is_word(token))


class Reading:
    """A result's JSON text, in windows that never cut a value in two."""

    def __init__(self, text: str) -> None:
        self._text = text = readable(text)
        self._edges = [0]
        while (start := self._edges[-1] + _WINDOW) < len(text):
            gap = re.compile(r'\\n|\n|(?<=[}\]]),|(?<="),').search(text, start, start + _WINDOW)
            gap = gap or re.compile(r"[\s,;|]|\\t").search(text, start)
            self._edges.append(gap.start() if gap else len(text))
        self._edges.append(len(text))

    def __len__(self) -> int:
        return len(self._edges) - 1

    def window(self, number: int) -> str:
        text = self._text[self._edges[number] : self._edges[number + 1]]
        if "\\" in text:
            text = text.replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "")
            text = text.replace("\\", "")
        return unescaped(text)

    def tokens(self, start: int, end: int) -> set[str]:
        """The tokens of those windows."""
        return set().union(*(self._read(self.window(number)) for number in range(start, end)))

    def find(self, tokens: Collection[str], start: int = 0) -> set[str]:
        """Which of the tokens it holds. Only the windows that could hold one are read."""
        wanted = {token: _clues(token) for token in tokens if _could_be_remembered(token)}
        many = len({clue for clues in wanted.values() for clue in clues[:1]}) > _FEW_WORDS
        found: set[str] = set()
        for number in range(start, len(self)):
            if not wanted:
                break
            window = self.window(number)
            likely = set(wanted) if many else _not_ruled_out(window, wanted)
            if likely and all(map(_is_date, likely)):
                # Nearly any window could hold a date, so that alone does not have it read whole.
                dates = date_tokens(window)
                likely = {each for each in likely if each in dates or each in window}
            for token in likely & self._read(window) if likely else ():
                found.add(token)
                del wanted[token]
        return found

    def _read(self, window: str) -> set[str]:
        # A table's header, which says that it has coordinates, is only in its first window.
        return _window_tokens(window, self._text[:4000])


def _is_date(token: str) -> bool:
    return re.fullmatch(r"(?:19|20)\d\d[01]\d[0-3]\d", token) is not None


def _could_be_remembered(token: str) -> bool:
    if token.isdigit():
        return _is_id(token, 3) or len(token) >= 5
    return not (token.isalpha() and token.islower() and is_common(token))


def _clues(token: str) -> list[bytes]:
    """What a window must hold to give the token. A space marks the edge of a word."""
    if _is_date(token):
        return [token[2:4].encode()]
    if micro := re.fullmatch(r"(mir|let)(\d+[a-z]?)", token):
        return [b"let" if micro[1] == "let" else b"mi", micro[2].encode()]
    parts = sorted(token.lower().replace(".", "").split(), key=len, reverse=True)
    if len(parts) == 1 and len(token) <= (3 if token.isalpha() else 4 * token.isdigit()):
        return [f" {parts[0]} ".encode()]
    whole = [token.replace(" ", "")] * (len(parts) > 2)
    return [each.encode() for each in (*parts[:2], *whole)]


def _not_ruled_out(window: str, wanted: dict[str, list[bytes]]) -> set[str]:
    spaced = b" %b " % folded(window).encode(errors="replace").translate(_SPACED)
    if not spaced.isascii():
        spaced = re.sub(r"\W", " ", spaced.decode()).encode()
    joined = spaced.translate(None, b" ")
    holds = cache(lambda clue: clue in (spaced if clue.startswith(b" ") else joined))
    return {
        token
        for token, clues in wanted.items()
        if all(map(holds, clues)) and _has_capital(window, token)
    }


def _has_capital(window: str, token: str) -> bool:
    """A token that keeps its spelling comes only from a word with a capital."""
    if not token.istitle() or " " in token or not window.isascii():
        return True
    return token in window or token.upper() in window


def _window_tokens(window: str, opening: str) -> set[str]:
    text = _without_scraps(window)
    tokens = date_tokens(text)
    tokens.update(_coordinates(text, opening))
    tokens.update(re.sub(r"\D", "", each) for each in re.findall(SPACED_NUMBER, text))
    short = [
        *re.findall(_SHORT_ID, text),
        *re.findall(r"\d+", " ".join(re.findall(_ID_FIELD, text))),
    ]
    tokens.update(each for each in short if _is_id(each, 3))
    tokens.update(_lower_case_symbols(text))
    # What is left of a field is its value. A small number there is a measurement or a count.
    text = re.sub(
        rf"{_FIELD_NAME}(?: ?\[?-?\d{{1,4}}(?:\.0)?(?![\d.])(?:, ?-?\d{{1,4}}(?![\d.]))*)?",
        '"',
        text,
    )
    quoted = set(re.findall(r'"(\d{3})"', text))
    cells = {cell.strip() for cell in re.split(_CELL_EDGE, text)}
    rest = "\n".join(cell for cell in cells if not cell.isalnum())
    for compound in cells.difference(rest.split("\n")).union(re.findall(COMPOUND, rest)):
        if compound:
            whole = compound in cells and (not compound.isdigit() or compound in quoted)
            tokens.update(_tokens(compound, whole))
    tokens.update(folded(name).title() for name in re.findall(_HONORIFIC, rest) if name.istitle())
    for clause in set(re.findall(CLAUSE, rest)):
        if " " in clause:
            tokens.update(_clause_tokens(clause, clause in cells))
    for cell in cells:
        if named := " " in cell and re.fullmatch(rf"({_NAME}) ({_NAME})(?: \([a-z]+\))?", cell):
            tokens.update(_two_words(*named.groups()))
    return tokens


def _without_scraps(window: str) -> str:
    text = re.sub(_SCRAPS, '"', window)
    return re.sub(_PATH, _path_parts, text) if "/" in text else text


def _path_parts(match: re.Match[str]) -> str:
    """Of a path, keep what is named after an id, and the names in its last part."""
    *folders, file = match[0].split("/")
    if match[0][0].isdigit() and not re.search("[a-z]", file):
        return match[0]
    kept = [name for name in folders if re.search(r"\d{5}|^(?=.*\d)[A-Z][A-Z\d_-]{3,}$", name)]
    stem = _stem(file)
    if re.search(r"\d{3}|[A-Z]", stem):
        kept.append(f"{stem}.txt")
    return f" {' : '.join(kept)} "


def _stem(name: str) -> str:
    """A file's name without its extensions."""
    while (parts := name.rpartition("."))[0] and parts[2].lower() in words("extensions"):
        name = parts[0]
    return name


def _coordinates(text: str, opening: str) -> Iterator[str]:
    if re.search(_PLACE, opening) or re.search(_PLACE, text):
        numbers = re.findall(rf"(?<![\d.]){_DEGREES}", text)
    else:
        runs = (re.findall(_DEGREES, each) for each in re.findall(_POSITION, text))
        numbers = [n for run in runs if len(run) == 2 and max(map(float, run)) > 3 for n in run]
    return filter(None, map(coordinate, numbers))


def _lower_case_symbols(text: str) -> Iterator[str]:
    """Short words that may be genes: in a text about genes, or as keys in a map of weights."""
    found = set(re.findall(r'"([a-z]{3,5})": ?-?\d+\.\d', text))
    for line in re.findall(r'(?<![a-z])[gG]enes?\b[^\n"]*', text) if "ene" in text else ():
        found.update(re.findall(r"\b[a-z]{3,5}\b", line))
    return (word.upper() for word in found if not _is_word(word))


def _clause_tokens(clause: str, whole: bool) -> Iterator[str]:
    """A clause is specific as a phrase of three words or more, and by the names in it."""
    token = phrase(clause)
    parts = token.split()
    if (
        len(parts) > 2
        and sum(len(part) > 1 and part not in words("function words") for part in parts) > 2
    ):
        yield token
    if clause.islower():
        return
    written = re.findall(PART, clause)
    is_name = whole and len(written) <= 4 and all(word[0].isupper() for word in written)
    for index, word in enumerate(written):
        # Mid-sentence, a capital marks a name even if the dictionary has the word.
        if word.istitle() and (index or is_name) and word.isalpha() and _is_rare(folded(word)):
            yield folded(word).title()
    for first, second in pairwise(written):
        if first.istitle() and second.istitle() and _may_be_name(first) and _may_be_name(second):
            yield pair(folded(first), folded(second))


def _two_words(first: str, second: str) -> Iterator[str]:
    """A value of two words is a name or a diagnosis, unless both are everyday words."""
    plain = [folded(first), folded(second)]
    if not all(word.isalpha() for word in plain) or set(plain) & words("function words") - words(
        "names"
    ):
        return
    if any(word not in words("common") and not _is_plural(word) for word in plain):
        yield pair(*plain)
    elif first[0].isupper() and second[0].isupper():
        yield pair(*plain) if set(plain) & words("names") else pair(*plain).title()


def _is_plural(word: str) -> bool:
    return word.endswith("s") and word[:-1] in words("common")


def _is_word(token: str) -> bool:
    return is_common(token) or token in _english()


def _is_rare(token: str) -> bool:
    return len(token) > 1 and not is_common(token)


def _is_id(digits: str, least: int) -> bool:
    """Whether a number is distinctive. Years and round numbers turn up in any call."""
    if digits[0] == "0":
        return len(digits) >= 3 and bool(digits.strip("0"))
    is_round = len(digits.rstrip("0")) <= (1 if least == 3 else 2) or digits in _EVERYDAY_NUMBERS
    is_year = len(digits) == 4 and "1900" <= digits < "2100"
    return least <= len(digits) <= MAX_LENGTH and not is_round and not is_year


def _tokens(compound: str, whole: bool) -> Iterable[str]:
    """The tokens of a word or an id. It is `whole` if it is a value or a cell by itself."""
    if compound[0].isdigit():
        if compound.isdigit():
            return [compound] * _is_id(compound, 3 if whole else 4)
        if re.fullmatch(DECIMAL, compound):
            return [compound[:-2]] * (compound.endswith(".0") and _is_id(compound[:-2], 5))
        if re.fullmatch(r"\d{4}-\d\d-\d\d(?:T\d\d)?|\d\d?[./]\d\d?[./]\d{4}|\d\d\.\d+Z", compound):
            return ()
    if "@" in compound and "." in compound:
        address = "".join(re.findall(PART, folded(compound))[:MAX_PARTS])
        return [address[:MAX_LENGTH], *_tokens(compound.partition("@")[0], False)]
    tokens: list[str] = []
    if "r" in compound or "R" in compound or "let" in compound:
        tokens += map(micro_rna, re.finditer(MICRO_RNA, compound))
    if (stem := _stem(compound)) != compound:
        compound, whole = stem, False
    return [*tokens, *(_word(compound, whole) if compound.isalnum() else _parts(compound))]


def _parts(compound: str) -> Iterator[str]:
    parts = re.findall(PART, compound)
    plain = [folded(part) for part in parts]
    everyday = [part.islower() and _is_word(part) for part in parts]
    for part in parts:
        # A short part of an id (the AR of TCGA-AR-A0TP) means nothing, unlike that of AR-positive.
        if len(part) > 2 or sum(everyday) == len(parts) - 1:
            yield from _word(
                part, len(part) > 2 and part.istitle() and all(map(str.istitle, parts))
            )
    # Words with a small number or a year (run_2, results-2024) label things in any project.
    is_label = all(
        known or re.fullmatch(r"v?\d\d?|(?:19|20)\d\d", part)
        for known, part in zip(everyday, parts, strict=True)
    )
    if is_label and any(everyday) and not re.match(rf"{_SUBJECT}|pat|sub", plain[0]):
        return
    # The whole id, and each start of it that could name the patient whom a sample came from.
    for count in range(2, min(len(parts), MAX_PARTS) + 1):
        token = "".join(plain[:count])
        if len(token) > MAX_LENGTH or token in words("general terms"):
            continue
        if token.isdigit():
            # Not a range of round numbers or years, such as 50-100.
            is_range = count == 2 and re.fullmatch(_RANGE, compound)
            if count == len(parts) and len(token) >= 5 and not is_range:
                yield token
        elif count == len(parts):
            is_symbol = compound.isupper() and len(token) > 3 and not all(map(_is_word, plain))
            if not token.isalpha() or is_symbol:
                yield token
        elif not token.isalpha() and (count > 2 or _is_id(plain[1], 3)):
            yield token


def _word(word: str, whole: bool) -> Iterator[str]:
    token = folded(word)
    if not 1 < len(token) <= MAX_LENGTH or token in words("general terms"):
        return
    if token.isdigit():
        if _is_id(token, 4):
            yield token
    elif not token.isalpha():
        if not _is_everyday_code(word):
            yield token
        if (digits := re.search(r"\d{6,}$", token)) and not token.startswith(("ens", "cg", "rs")):
            yield digits[0]
    elif is_common(token):
        if token in words("symbols") and (word.isupper() or (whole and word.istitle())):
            yield token.upper()
        # Harding only looks like a form of "hard", so as a value of its own it is a name.
        is_name = token in words("names") or (whole and token not in words("common"))
        if is_name and (word.istitle() or (whole and word.isupper())):
            yield token.title()
    elif len(token) == 2:
        if word.isupper() or (whole and word.istitle()):
            yield token.upper() if word.isupper() else token.title()
    elif token in _english():
        if word.isupper() and len(token) <= 5:
            yield token
        elif whole and not word.islower():
            yield token.title()
    elif whole or not word.islower():
        humps = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", word)
        if (
            len(humps) < 2
            or word.startswith("Mac")
            or not all(_is_word(each.lower()) for each in humps)
        ):
            yield token


def _is_everyday_code(word: str) -> bool:
    """Whether it is a measure or a rank, such as 50mg or 3rd, or a label such as Sheet1 or a1."""
    if re.fullmatch(_MEASURE, word):
        return True
    label = not word.isupper() and re.fullmatch(r"([a-z]|[A-Za-z][a-z]{2,})\d\d?", word)
    if not label or re.fullmatch(_SUBJECT, label[1].lower()):
        return False
    return len(word) == 2 or (len(label[1]) > 3 and label[1].lower() in words("ordinary"))


def remembered_tokens(result: Json, _: Json) -> set[str]:
    return tokens_of(result)
