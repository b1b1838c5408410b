"""Choose the tokens of a private result that are worth remembering.

A result is read as text, a window at a time, whether it is JSON, a table or prose. So a large one
can be indexed in steps, and searched for a few tokens without being read whole.
"""

import json
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path

from porthole.gate.progress import Meter
from porthole.gate.tokens import (
    CLAUSE,
    COMPOUND,
    DECIMAL,
    MAX_LENGTH,
    MAX_PARTS,
    PART,
    all_of,
    is_common,
    pair,
    phrase,
    words,
)
from porthole.models.normalise import (
    DATES,
    GROUPED_NUMBER,
    IPV6_ADDRESS,
    MICRO_RNA,
    WEB_ADDRESS,
    coordinate,
    folded,
    number_in,
    standard_forms,
)
from porthole.models.plain import Json
from porthole.models.readable import readable, unescaped, without_json_escapes

_WINDOW = 1 << 16
_OPENING = 1 << 14
_SUBJECT = "patient|subject|participant|donor|sample|case|record|mrn|id"
# After the word for a subject: a number, or a list. Under "patients", one number is a count.
_ID_AFTER = (
    r"""(?:[ #:=]{1,3}(\d{3,4})\b(?!\.\d)"""
    r"""|(?:_?no|_?number|s(?=["']: ?\[))?["']: ?(\[[\d, \n.]*|\d+))"""
)
# A short number at the start of a table's row, of a tuple, or as a string of its own.
_SHORT_IDS = (r"\n\|? ?(\d{3,4}) ?[,\t|]", r"\((?<=[\n\[ ]\()(\d{3,4}),", r'"(\d{3,4})"')
_FIELD_NAME = r"""["'](?:_*[a-z]+\d?(?:_[a-z]+\d?|[A-Z][a-z]+\d?)*)["']:"""
# A field's name, with a value that is only a small measurement or count.
_FIELD = rf"{_FIELD_NAME}(?: ?\[?-?\d{{1,4}}(?:\.0)?(?![\d.])(?:, ?-?\d{{1,4}}(?![\d.]))*)?"
_TIMESTAMP = r"(?:[A-Z][a-z]{2} ){0,2}\d[\d:+.TZ-]*(?: \d{4})?(?: \d\d:[\d:.]+)?(?: GMT[+\d-]*)?"
# What says where or when a thing is kept, and not what is in it. Each pattern starts with fixed
# text, which makes it many times quicker.
_SCRAPS = (
    r'mimeType": ?"[^"]*',
    r'porthole/methods": ?\[.{0,9999}?"\]',
    r'media_type": ?"[^"]*',
    r'io\.modelcontextprotocol/\w+": ?\{[^}]{0,999}',
    *(rf'{key}": ?"[A-Z]{{1,3}}\d+"' for key in ("address", "cell")),
    *(
        rf"""{key}(?:_at)?["']?: ?["']?{_TIMESTAMP}"""
        for key in ("created", "modified", "accessed", "mtime", "ctime", "permissions")
    ),
    r"://(?=[\w-]+[.:])(?![\d.]+[:/])[\w.:@-]*",
    # An address that only means something inside one network.
    r"1(?<![\d.]1)(?:0\.\d+|27\.\d+|92\.168|69\.254|72\.(?:1[6-9]|2\d|3[01]))\.\d+\.\d+(?!\.?\w)(?::\d+)?",
    r"localhost:\d+",
    r", line \d+",
    r"""size(?<![a-z]size)["']?: ?\d{1,12}\b""",
)
_WEB_PAGE = r"""(?:://|www\.(?<![\w/]www\.))[^\s"'<>]+"""
# A spreadsheet's range of cells.
_CELLS = r"\b[A-Z]{1,2}\d+:[A-Z]{1,2}\d+\b"
_PATH = r"(?<![\w/.@+~-])(?:[~.]{0,2}(?:/[\w.@+~-]++)+|(?:[\w.@+~-]++/)+[\w@+~-]*+\.[\w.]+)"
_QUOTE = r"'(?:(?<![^\W\d_]')|(?![^\W\d_]))"
_CELL_EDGES = bytes.maketrans(b'"\t,|;[]{}', b"\n" * 9)
_NAME = r"[^\W\d_]++(?:[-'’][^\W\d_]++)*"
_HONORIFIC = r"(?:Mrs?|Ms|Miss|Dr|Prof)\.? ([^\W\d_]+)\b"
_PLACE = r"lat(?<![a-z]lat)(?:itude)?(?![a-z])"
_DEGREES = r"\d(?<![\d.]\d)\d{0,2}\.\d{3,}"
# Precise decimals side by side. More than three are a row of measurements.
_POSITION = rf"{_DEGREES}(?:[°NSEW '\"]*[,\t|; ][ '\"]{{0,2}}-?{_DEGREES})+"
_RANGE = r"[1-9]?0+-[1-9]\d?00+|(?:19|20)\d\d-(?:19|20)\d\d"
_MEASURE = r"\d{1,4}(?:[a-z]|st|nd|rd|th|[mnuk][glmbs]|gy|cm|yo|[KMG]i?B)|\d\dT\d\d|\d+Z|v\d+"
# Sizes and ports, which turn up in any call.
_EVERYDAY_NUMBERS = {*(str(2**power) for power in range(7, 21)), "8080", "8888", "5432", "3306"}
_SPACED = bytes(code if chr(code).isalnum() or code > 127 else 32 for code in range(256))
_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum() and code != 10)
_ROUGH_CELLS = bytes.maketrans(b",\t|;", b"\n" * 4)
# With more tokens than this to look for, reading a window is quicker than ruling it out.
_FEW_WORDS = 60
# Compiled, as they run for each cell.
_find_parts = re.compile(PART).findall
_find_humps = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall
_is_decimal = re.compile(DECIMAL).fullmatch
_is_written_date = re.compile(
    r"\d{4}-\d\d-\d\d(?:T\d\d)?|\d\d?[./]\d\d?[./]\d{4}|\d\d\.\d+Z"
).fullmatch
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


@cache
def _english() -> frozenset[str]:
    data = Path(__file__).with_name("english.txt.gz").read_bytes()
    return frozenset(zlib.decompress(data, wbits=31).decode().split())


def tokens_of(value: Json) -> set[str]:
    """What a private value is remembered by."""
    reading = Reading(json.dumps(value))
    return reading.tokens(0, len(reading))


def count_full_names(text: str) -> int:
    runs = (run.split() for run in set(re.findall(r"\b[A-Z][^\W\d_]+(?: [A-Z][^\W\d_]+)+", text)))
    return sum(any(map(_is_full_name, pairwise(run))) for run in runs)


@lru_cache(maxsize=1 << 15)
def _may_be_name(word: str) -> bool:
    if not (word.istitle() and word.isalpha()):
        return False
    token = folded(word)
    return not _is_word(token) or token in words("names") or token in words("methods")


def _is_full_name(two: tuple[str, str]) -> bool:
    return all(map(_fits_name, two)) and not words("methods").issuperset(map(folded, two))


def _fits_name(word: str) -> bool:
    return _may_be_name(word) or (word.istitle() and _is_rare(folded(word)))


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
        return unescaped(without_json_escapes(text))

    def tokens(self, start: int, end: int) -> set[str]:
        """The tokens of those windows."""
        return set().union(*(self._read(self.window(number)) for number in range(start, end)))

    def find(self, tokens: Collection[str], start: int = 0, meter: Meter | None = None) -> set[str]:
        """Which of the tokens it holds. Only the windows that could hold one are read."""
        wanted = {token: _clues(token) for token in tokens if _could_be_remembered(token)}
        many = len({clue for clues in wanted.values() for clue in clues[:1]}) > _FEW_WORDS
        found: set[str] = set()
        for number in range(start, len(self)):
            if not wanted:
                break
            if meter:
                meter.add(1, "parts read")
            window = self.window(number)
            likely = set(wanted) if many else _not_ruled_out(window, wanted)
            for token in likely & self._read(window) if likely else ():
                found.add(token)
                del wanted[token]
        return found

    def _read(self, window: str) -> set[str]:
        # A table's header, which says that it has coordinates, is only in its first window.
        return _window_tokens(window, self._text[:_OPENING])


def _is_date(token: str) -> bool:
    return re.fullmatch(r"(?:19|20)\d\d[01]\d[0-3]\d", token) is not None


def _could_be_remembered(token: str) -> bool:
    if token.isdigit():
        return _is_id(token, 3) or len(token) >= 5
    return not (token.isalpha() and token.islower() and is_common(token) and token in _english())


def _clues(token: str) -> list[bytes]:
    """What a window must hold to give the token. A space marks the edge of a word."""
    if _is_date(token):
        return [token[2:4].encode()]
    if ":" in token or (token.isdecimal() and len(token) >= 9):
        return [(token[:4] if ":" in token else token[-6:]).encode()]
    if micro := re.fullmatch(r"(mir|let)(\d+[a-z]?)", token):
        return [b"let" if micro[1] == "let" else b"mi", micro[2].encode()]
    parts = sorted(token.lower().replace(".", "").split(), key=len, reverse=True)
    if (token.isalpha() and len(token) <= 3) or (token.isdigit() and len(token) <= 4):
        return [f" {parts[0]} ".encode()]
    whole = [token.replace(" ", "")] * (len(parts) > 2)
    return [each.encode() for each in (*parts[:2], *whole)]


def _not_ruled_out(window: str, wanted: dict[str, list[bytes]]) -> set[str]:
    spaced = b" %b " % folded(window).encode(errors="replace").translate(_SPACED)
    if not spaced.isascii():
        spaced = re.sub(r"\W", " ", spaced.decode()).encode()
    joined = spaced.translate(None, b" ")
    holds = cache(lambda clue: clue in (spaced if clue.startswith(b" ") else joined))
    return {each for each in wanted if all(map(holds, wanted[each])) and _may_give(window, each)}


def _may_give(window: str, token: str) -> bool:
    """A closer look for the tokens whose clues are in nearly any window of a large table."""
    if _is_date(token):
        year = rf"{token[2:4]}(?:(?<={token[:4]})|(?<!\d\d\d)(?!\d))"
        places = (match.start() for match in re.finditer(year, window))
        near = " | ".join(window[max(at - 28, 0) : at + 20] for at in places)
        return token in standard_forms(near, DATES) or token in re.sub(r"[-_./]", "", near)
    if token.isdigit() and len(token) <= 4:
        alone = rf"{token}(?<!\d{token})(?:(?<!\d\.{token})(?!\d)|_)"
        return bool(_is_id(token, 4) and re.search(alone, window)) or token in _short_ids(window)
    if token.isdecimal():
        # The first groups of a longer number are no token, unless they are a telephone number.
        digits = token[-9:]
        start, end = ("", r"(?!\d)") if len(digits) == 9 else (r"(?<!\d\d)", r"(?![-_./]?\d)")
        rest = "".join(rf"(?: ?\(0\))?[-_./@ ()]{{,2}}{digit}" for digit in digits[1:])
        plain, grouped = rf"{token}(?<!\d{token})(?!\d)", digits[0] + start + rest + end
        return bool(re.search(plain, window) or re.search(grouped, window))
    if ":" in token:
        return token in standard_forms(window, [IPV6_ADDRESS])
    if re.fullmatch(r"(mir|let)\d+[a-z]?|\d+\.\d+", token):
        return True
    # A table repeats its words in every row, so only its different cells are read. To a word,
    # one digit is like another.
    cells, parts = (
        _cells(window, not re.search(r"\d", token)),
        token.lower().encode(errors="replace").split(),
    )
    holding = [{cell for cell, plain in cells if part in plain} for part in parts]
    if token in _remembered_by("\n".join(sorted(set.intersection(*holding)))):
        return True
    if len(parts) == 2:
        # A full name may be in two columns.
        words_alone = _in_cells(folded("\n".join(set.union(*holding))))
        return set(token.lower().split()) <= set(words_alone)
    return token.isupper() and token.lower() in window and token in _lower_case_symbols(window)


@lru_cache(maxsize=2)
def _cells(window: str, same_digits: bool) -> list[tuple[str, bytes]]:
    """Its different cells, each with its folded letters and digits."""
    data = window.encode(errors="replace").translate(_ROUGH_CELLS)
    cells = list(set((data.translate(_ZEROS) if same_digits else data).decode().split("\n")))
    plain = folded("\n".join(cells)).encode(errors="replace").translate(None, _PUNCTUATION)
    return list(zip(cells, plain.split(b"\n"), strict=True))


@lru_cache(maxsize=64)
def _remembered_by(cells: str) -> set[str]:
    return _window_tokens(cells, "")


def _window_tokens(window: str, opening: str) -> set[str]:
    text = _without_scraps(window)
    in_order = _in_cells(re.sub(_FIELD, '"', text))
    cells = set(in_order)
    return standard_forms(text, (*DATES, MICRO_RNA, GROUPED_NUMBER, IPV6_ADDRESS)).union(
        _web_addresses(window),
        _coordinates(text, opening),
        _short_ids(text),
        _lower_case_symbols(text),
        _full_names(in_order, cells),
        _cell_tokens(cells),
    )


def _in_cells(text: str) -> list[str]:
    data = re.sub(_QUOTE, '"', text).encode(errors="surrogatepass")
    lines = data.translate(_CELL_EDGES).decode(errors="surrogatepass").split("\n")
    return list(map(str.strip, filter(None, lines)))


def _cell_tokens(cells: set[str]) -> list[str]:
    tokens: list[str] = []
    # Most of a table of measurements ends here.
    cells = cells - set(re.findall(r"\n(-?\d+\.\d\d+)(?=\n)", "\n".join(["", *cells, ""])))
    for compound in all_of(COMPOUND, " ".join(cells)):
        tokens += _tokens(compound, compound in cells)
    prose = "\n".join(cell for cell in cells if " " in cell)
    tokens += (folded(name).title() for name in re.findall(_HONORIFIC, prose) if name.istitle())
    for clause in all_of(CLAUSE, prose):
        tokens += _clause_tokens(clause, clause in cells)
    for first, second in re.findall(rf"(?m)^({_NAME}) ({_NAME})(?: \([a-z]+\))?$", prose):
        tokens += _two_words(first, second)
    return tokens


def _web_addresses(window: str) -> set[str]:
    pages = re.findall(_WEB_PAGE, window) if "://" in window or "www." in window else ()
    return standard_forms(" ".join(pages), [WEB_ADDRESS])


def _without_scraps(window: str) -> str:
    text = re.sub(_CELLS, '"', window) if re.search(r":[A-Z]{1,2}\d", window) else window
    for scrap in _SCRAPS:
        text = re.sub(scrap, '"', text)
    return re.sub(_PATH, _path_parts, text) if "/" in text else text


def _path_parts(match: re.Match[str]) -> str:
    """Of a path, keep only the parts that are named after an id or a person."""
    *folders, file = match[0].split("/")
    if match[0][0].isdigit() and not re.search("[a-z]", file):
        return match[0]
    stem = _stem(file)
    kept = [stem] if re.search(r"\d{3}|[A-Z]", stem) else []
    for name in (*folders, stem):
        two_words = re.fullmatch(r"([^\W\d_]{3,})[-_.]([^\W\d_]{3,})", name)
        if re.search(r"\d{5}|^[A-Za-z]*[-_]?0\d\d|^(?=.*\d)[A-Z][A-Z\d_-]{3,}$", name):
            kept.append(name)
        elif two_words:
            unknown = sum(not _is_word(folded(word)) for word in two_words.groups())
            if unknown >= (1 if name.istitle() else 2):
                kept.append(" ".join(two_words.groups()).title())
    return f" … {' … '.join(kept)} "


def _stem(name: str) -> str:
    """A file's name without its extensions."""
    parts = name.rsplit(".", 3)
    while len(parts) > 1 and parts[-2] and parts[-1].lower() in words("extensions"):
        parts.pop()
    return ".".join(parts)


def _short_ids(text: str) -> set[str]:
    """A number of three or four digits counts where the text shows it to be an id."""
    lower = text.lower()
    found = re.findall(rf"Id{_ID_AFTER}", text)
    for subject in _SUBJECT.split("|"):
        found += re.findall(rf"{subject}(?<![a-z]{subject}){_ID_AFTER}", lower)
    numbers = set(re.findall(r"\d+", " ".join(map("".join, found))))
    numbers.update(*(re.findall(pattern, text) for pattern in _SHORT_IDS))
    return {number for number in numbers if _is_id(number, 3)}


def _coordinates(text: str, opening: str) -> Iterator[str]:
    if not re.search(r"\.\d{3}", text):
        return iter(())
    lower = f"{opening} {text}".lower()
    if re.search(_PLACE, lower) or "coordinates" in lower or "gps" in lower:
        numbers = re.findall(_DEGREES, text)
    else:
        pairs = (each for each in re.findall(_POSITION, text) if each.count(".") <= 3)
        runs = (re.findall(_DEGREES, each) for each in pairs)
        numbers = [number for run in runs if max(map(float, run)) > 3 for number in run]
    return filter(None, map(coordinate, numbers))


def _lower_case_symbols(text: str) -> Iterator[str]:
    """Short words that may be genes: in a text about genes, or as keys in a map of weights."""
    found = set(re.findall(r'"([a-z]{3,5})": ?-?\d+\.\d', text))
    for line in re.findall(r'ene(?<=\b[gG]ene)s?\b([^\n"]*)', text):
        found.update(re.findall(r"\b[a-z]{3,5}\b", line))
    return (word.upper() for word in found if not _is_word(word))


def _full_names(in_order: list[str], cells: set[str]) -> Iterator[str]:
    """A given name and a family name in columns of their own, if both are words too."""
    names = set(filter(_fits_name, filter(str.isalpha, cells)))
    wordlike = {name for name in names if len(token := folded(name)) < 3 or _is_word(token)}
    for two in set(pairwise(filter(names.__contains__, in_order))) if wordlike else ():
        if wordlike.issuperset(two):
            yield pair(*map(folded, two))


def _clause_tokens(clause: str, whole: bool) -> Iterator[str]:
    """A clause is specific as a phrase of three words or more, and by the names in it."""
    written = _find_parts(clause)
    if len(written) > 2:
        parts = (token := phrase(clause)).split()
        telling = set(parts) - words("function words") - words("general terms")
        telling -= words("extensions")
        if len(parts) > 2 and len(telling) > 1 and not all(map(str.isdigit, telling)):
            yield token
    # The words of an address are specific only together.
    if clause.islower() or clause[0].isdigit():
        return
    is_name = whole and len(written) <= 4 and all(word[0].isupper() for word in written)
    for index, word in enumerate(written):
        # Mid-sentence, a capital marks a name even if the dictionary has the word.
        if word.istitle() and (index or is_name) and word.isalpha() and _is_rare(folded(word)):
            yield folded(word).title()
    for first, second in pairwise(written):
        if _may_be_name(first) and _may_be_name(second) and _is_full_name((first, second)):
            yield pair(folded(first), folded(second))


def _two_words(first: str, second: str) -> Iterator[str]:
    """A value of two words is a name or a diagnosis, unless both are everyday words."""
    token = pair(folded(first), folded(second))
    plain = set(token.split(" "))
    if not "".join(plain).isalpha() or (plain & words("function words")) - words("names"):
        return
    if not all(map(_is_plural, plain - words("common"))):
        yield token
    elif first[0].isupper() and second[0].isupper():
        yield token if plain & words("names") else token.title()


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
            return [compound] * _is_id(compound, 4)
        if _is_decimal(compound):
            return [compound[:-2]] * (compound.endswith(".0") and _is_id(compound[:-2], 5))
        if _is_written_date(compound):
            return ()
    if "@" in compound and "." in compound:
        address = "".join(re.findall(PART, folded(compound))[:MAX_PARTS])
        return [address[:MAX_LENGTH], *_tokens(compound.partition("@")[0], False)]
    if "." in compound and (stem := _stem(compound)) != compound:
        compound, whole = stem, False
    return _word(compound, whole) if compound.isalnum() else _parts(compound)


@lru_cache(maxsize=1 << 12)
def _layout(shape: bytes) -> tuple[int, bool, list[bool]]:
    """For ids that differ only in their digits: the shortest part that counts by itself, whether
    they are names, and which parts are everyday words."""
    parts = _find_parts(shape.decode())
    everyday = [part.islower() and _is_word(part) for part in parts]
    # A short part of an id means nothing (the AR of TCGA-AR-A0TP, a group of a UUID or of a
    # telephone number), unlike that of AR-positive.
    is_number = all(re.fullmatch(r"[\da-f]+", part) for part in parts)
    shortest = 2 if sum(everyday) == len(parts) - 1 else 5 if is_number else 3
    is_name = all(map(str.istitle, parts)) and not words("methods").issuperset(map(folded, parts))
    return shortest, is_name, everyday


def _parts(compound: str) -> Iterator[str]:
    parts = _find_parts(compound)
    plain = list(map(folded, parts))
    shortest, is_name, everyday = _layout(compound.encode().translate(_ZEROS))
    for part in _find_parts(re.sub(r"(?<=\d)\.\d+\b", "", compound)) if "." in compound else parts:
        if len(part) >= shortest:
            yield from _word(part, is_name and len(part) > 2)
    # Words with a small number or a year (run_2, results-2024) label things in any project.
    is_label = any(everyday) and all(
        known or re.fullmatch(r"v?\d\d?|(?:19|20)\d\d", part)
        for known, part in zip(everyday, parts, strict=True)
    )
    if is_label and not re.match(rf"{_SUBJECT}|pat|sub", plain[0]):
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
        if digits := number_in(token):
            yield digits
    elif is_common(token):
        if token in words("symbols") and (word.isupper() or (whole and word.istitle())):
            yield token.upper()
        # Harding only looks like a form of "hard", so as a value of its own it is a name.
        only_looks = whole and token not in words("common")
        is_name = token in words("names") or (only_looks and token.endswith("ing"))
        is_name |= whole and token in words("methods")
        if is_name and (word.istitle() or (whole and word.isupper())):
            yield token.title()
        elif only_looks and not word.islower() and token not in _english():
            yield token
    elif len(token) == 2:
        if word.isupper() or (whole and word.istitle()):
            yield token.upper() if word.isupper() else token.title()
    elif token in _english():
        if word.isupper() and len(token) <= 5:
            yield token
        elif whole and not word.islower():
            yield token.title()
    elif whole or not word.islower():
        humps = _find_humps(word)
        if len(humps) < 2 or word.startswith("Mac") or not all(map(_is_word, map(folded, humps))):
            yield token


def _is_everyday_code(word: str) -> bool:
    """Whether it is a measure or a rank, such as 50mg or 3rd, or a label such as Sheet1 or a1."""
    if re.fullmatch(_MEASURE, word):
        return True
    label = not word.isupper() and re.fullmatch(r"([a-z]|[A-Za-z][a-z]{2,})\d\d?", word)
    if not label or re.fullmatch(_SUBJECT, label[1].lower()):
        return False
    return len(word) == 2 or (len(label[1]) > 3 and label[1].lower() in words("ordinary"))
