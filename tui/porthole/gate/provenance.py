"""Choose the tokens of a private result that are worth remembering.

A result is read as text, a window at a time, whether it is JSON, a table or prose. So a large one
can be indexed in steps, and searched for a few tokens without being read whole. For speed, a rule
takes the set of a window's different cells, ids or words. Only dictionary words go one by one.
"""

import json
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from functools import cache, lru_cache
from itertools import filterfalse, pairwise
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
    common_among,
    is_common,
    pair,
    phrase,
    words,
)
from porthole.models.normalise import (
    DATES,
    DIGRAPHS,
    GROUPED_NUMBER,
    IPV6_ADDRESS,
    MICRO_RNA,
    MONTHS,
    WEB_ADDRESS,
    coordinate,
    folded,
    numbers_in,
    spelled_out,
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
    r"""|(?:_?no|_?number|s(?=["']: ?\[))?["']: ?(\[[\d, \n.]*|(?:\d{3,4}|\d\d0+)(?!\d)))"""
)
# A short number at the start of a table's row, of a tuple, or as a string of its own.
_SHORT_IDS = (r"\n\|? ?(\d{3,4}) ?[,\t|]", r"\((?<=[\n\[ ]\()(\d{3,4}),", r'"(\d{3,4})"')
_FIELD_NAME = r"_*[a-z]++\d?(?:_[a-z]++\d?|[A-Z][a-z]++\d?)*+"
# A field with only a small measurement or count, or a list of them. Not the start of a date.
_SMALL = r"-?\d{1,4}(?:\.0)?(?![\d.]|[-/: ]\w|\w\w)"
_SMALL_FIELD = rf'"{_FIELD_NAME}": ?\[?{_SMALL}(?:, ?{_SMALL})*'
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
_PATH_PROBE = r"/(?:(?<!\w/)|[\w@+~-]*+\.[\w.])"
_QUOTE = r"'(?:(?<![^\W\d_]')|(?![^\W\d_]))"
_CELL_EDGES = bytes.maketrans(b'"\t,|;[]{}', b"\n" * 9)
_NAME = r"[^\W\d_]++(?:[-'’][^\W\d_]++)*"
_HONORIFIC = r"(?:Mrs?|Ms|Miss|Dr|Prof)\.? ([^\W\d_]+)\b"
_PLACE = r"lat(?<![a-z]lat)(?:itude)?(?![a-z])"
_DEGREES = r"\d(?<![\d.]\d)\d{0,2}\.\d{3,}"
# Precise decimals side by side. More than three are a row of measurements.
_POSITION = rf"{_DEGREES}(?:[°NSEW '\"]*[,\t|; ][ '\"]{{0,2}}-?{_DEGREES})+"
_WRITTEN_DATE = r"\d{4}-\d\d-\d\d(?:T\d\d)?|\d\d?[./]\d\d?[./]\d{4}|\d\d\.\d+Z"
_RANGE = r"[1-9]?0+-[1-9]\d?00+|(?:19|20)\d\d-(?:19|20)\d\d"
_MEASURE = r"\d{1,4}(?:[a-z]|st|nd|rd|th|[mnuk][glmbs]|gy|cm|yo|[KMG]i?B)|\d\dT\d\d|\d+Z|v\d+"
_LABEL = rf"[a-z]\d|(?!(?i:{_SUBJECT})\d)[A-Za-z][a-z]{{3,}}\d\d?"
_SPACED = bytes(code if chr(code).isalnum() or code > 127 else 32 for code in range(256))
_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum() and code != 10)
_ROUGH_CELLS = bytes.maketrans(b",\t|;", b"\n" * 4)
# With more tokens than this to look for, reading a window is quicker than ruling it out.
_FEW_WORDS = 60
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_DASHES = bytes.maketrans(b"_.@/", b"----")
_find_parts = re.compile(PART).findall
_find_humps = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall


@cache
def _english() -> frozenset[str]:
    data = Path(__file__).with_name("english.txt.gz").read_bytes()
    return frozenset(zlib.decompress(data, wbits=31).decode().split())


@cache
def _everyday_numbers(least: int) -> frozenset[str]:
    """Numbers that turn up in any call: short ones, round ones, years, sizes and ports."""
    sizes = (2**power for power in range(7, 21))
    numbers = (*range(10 ** (least - 1)), *range(1900, 2100), *sizes, 8080, 8888, 5432, 3306)
    firsts = range(10 if least == 3 else 100)
    rounds = (f"{first}{'0' * zeros}" for first in firsts for zeros in range(20))
    padded = (f"0{digit}" for digit in range(10))
    return frozenset((*map(str, numbers), *rounds, *padded))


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
        text = unescaped(without_json_escapes(text))
        if not any(letter in text for letter in DIGRAPHS):
            return text
        # Müller is remembered as Mueller too.
        accented = filterfalse(str.isascii, dict.fromkeys(_in_cells(text)))
        return "\n".join([text, spelled_out("\n".join(accented))])

    def tokens(self, start: int, end: int) -> set[str]:
        """The tokens of those windows."""
        return set().union(*(self._read(self.window(number)) for number in range(start, end)))

    def find(self, tokens: Collection[str], start: int = 0, meter: Meter | None = None) -> set[str]:
        """Which of the tokens it holds. Only the windows that could hold one are read."""
        wanted = {token: _clues(token) for token in filter(could_be_remembered, tokens)}
        many = len({clue for clues in wanted.values() for clue in clues[:1]}) > _FEW_WORDS
        found: set[str] = set()
        for number in range(start, len(self)):
            if not wanted:
                break
            if meter:
                meter.reach(number, len(self))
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


def could_be_remembered(token: str) -> bool:
    if token.isdigit():
        return token not in _everyday_numbers(3) or len(token) >= 5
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
    spaced = b" %b " % _folded_bytes(window).translate(_SPACED)
    joined = spaced.translate(None, b" ")
    holds = cache(lambda clue: clue in (spaced if clue.startswith(b" ") else joined))
    return {each for each in wanted if all(map(holds, wanted[each])) and _may_give(window, each)}


def _folded_bytes(text: str) -> bytes:
    """As `folded` but much quicker on a long text, and with a space for each sign beyond ASCII."""
    beyond = text.encode(errors="replace").translate(None, bytes(range(128))).decode()
    for character in set(beyond):
        if (plain := re.sub(r"\W", " ", folded(character))) != character:
            text = text.replace(character, plain)
    return text.encode(errors="replace").lower()


def _may_give(window: str, token: str) -> bool:
    """A closer look for the tokens whose clues are in nearly any window of a large table."""
    if _is_date(token):
        year = rf"{token[2:4]}(?:(?<={token[:4]})|(?<!\d\d\d)(?!\d))"
        places = (match.start() for match in re.finditer(year, window))
        near = " | ".join(window[max(at - 28, 0) : at + 20] for at in places)
        return token in standard_forms(near, DATES) or token in re.sub(r"[-_./]", "", near)
    if token.isdigit() and len(token) <= 4:
        alone = rf"{token}(?<!\d{token})(?:(?<!\d\.{token})(?!\d)|_)"
        is_id = token not in _everyday_numbers(4) and re.search(alone, window)
        return bool(is_id) or token in _short_ids(window)
    if token.isdecimal():
        # The first groups of a longer number are no token, unless they are a telephone number.
        digits = token[-9:]
        start, end = ("", r"(?!\d)") if len(digits) == 9 else (r"(?<!\d\d)", r"(?![-_./]?\d)")
        rest = "".join(rf"(?: ?\(0\))?[-_./@ ()]{{,2}}{digit}" for digit in digits[1:])
        plain, grouped = rf"{token}(?<!\d{token})(?!\d)", digits[0] + start + rest + end
        if not (re.search(plain, window) or re.search(grouped, window)):
            return False
        # A round number counts by what the cells before it say, as in a list of ids.
        if token in _everyday_numbers(4) and token in _short_ids(window):
            return True
    if ":" in token:
        return token in standard_forms(window, [IPV6_ADDRESS])
    if re.fullmatch(r"(mir|let)\d+[a-z]?|\d+\.\d+", token):
        return True
    # A table repeats its words in every row, so only its different cells are read. To a word,
    # one digit is like another. A number may have lost a (0) before its last digits.
    cells = _cells(window, not re.search(r"\d", token))
    parts = (token[-6:] if token.isdecimal() else token.lower()).encode(errors="replace").split()
    holding = [{cell for cell, plain in cells if part in plain} for part in parts]
    if token in _remembered_by("\n".join(sorted(set.intersection(*holding)))):
        return True
    if len(parts) == 2:
        # A full name may be in two columns.
        words_alone = _in_cells(re.sub(_QUOTE, '"', folded("\n".join(set.union(*holding)))))
        return set(token.lower().split()) <= set(map(str.strip, words_alone))
    return token.isupper() and token.lower() in window and token in _lower_case_symbols(window)


@lru_cache(maxsize=2)
def _cells(window: str, same_digits: bool) -> list[tuple[str, bytes]]:
    """Its different cells, each with its folded letters and digits."""
    data = window.encode(errors="replace").translate(_ROUGH_CELLS)
    cells = list(set((data.translate(_ZEROS) if same_digits else data).decode().split("\n")))
    plain = _folded_bytes("\n".join(cells)).translate(None, _PUNCTUATION)
    return list(zip(cells, plain.split(b"\n"), strict=True))


@lru_cache(maxsize=64)
def _remembered_by(cells: str) -> set[str]:
    return _window_tokens(cells, "")


def _matching(pattern: str, texts: Iterable[str]) -> set[str]:
    """The texts that match as a whole."""
    return set(re.findall(rf"\n({pattern})(?=\n)", "\n".join(["", *texts, ""])))


def _folded(texts: Collection[str]) -> list[str]:
    return folded("\n".join(texts)).split("\n") if texts else []


def _window_tokens(window: str, opening: str) -> set[str]:
    text = _without_scraps(window)
    # A zero marks the end of a key.
    keyed = re.sub(_SMALL_FIELD, '"', re.sub(_QUOTE, '"', text)).replace('":', '\0"')
    in_order = _in_cells(keyed)
    without_names = re.sub(rf"\n{_FIELD_NAME}\0", "", "\n".join(["", *set(in_order)]))
    cells = set(map(str.strip, without_names.replace("\0", "").split("\n")))
    # Most of a table of measurements ends here.
    cells -= _matching(r"-?\d+\.\d\d+", cells)
    pieces = set(" ".join(cells).split())
    plain = set(filter(str.isalnum, pieces))
    compounds = set(re.findall(COMPOUND, " ".join(pieces - plain)))
    plain.update(filter(str.isalnum, compounds))
    tokens, parts, names = _compound_tokens(compounds - plain)
    parts |= plain
    tokens |= _word_tokens(parts, (plain & cells) | names)
    tokens.difference_update(words("general terms"), [it for it in tokens if len(it) > MAX_LENGTH])
    numeric = _matching(r"(?!\d{1,9}\n)[^\d\n]*+\d.*", cells)
    undated = "\n".join(numeric - _matching(_WRITTEN_DATE, numeric))
    # Only a date with a month's name can have a comma, and so lie in two cells.
    has_month = not MONTHS.keys().isdisjoint(_folded(parts))
    tokens.update(
        _prose_tokens({cell for cell in cells if " " in cell}, tokens),
        standard_forms(text if has_month else "\n".join(numeric), DATES),
        standard_forms(undated, (MICRO_RNA, GROUPED_NUMBER, IPV6_ADDRESS)),
        _web_addresses(window),
        _coordinates(text, opening),
        _short_ids(text),
        _lower_case_symbols(text),
        _full_names(in_order, set(filter(str.isalpha, cells))),
    )
    return tokens


def _in_cells(text: str) -> list[str]:
    edged = text.encode(errors="surrogatepass").translate(_CELL_EDGES)
    return list(filter(None, edged.decode(errors="surrogatepass").split("\n")))


def _prose_tokens(cells: set[str], single: set[str]) -> list[str]:
    """Names and phrases. Two words that are both `single` tokens need no more."""
    split = zip(cells, map(str.split, _folded(cells)), strict=True)
    prose = "\n".join(cell for cell, it in split if len(it) != 2 or not single.issuperset(it))
    tokens = [folded(name).title() for name in re.findall(_HONORIFIC, prose) if name.istitle()]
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
    return re.sub(_PATH, _path_parts, text) if re.search(_PATH_PROBE, text) else text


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
    return numbers - _everyday_numbers(3)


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
    titled = set(filter(str.istitle, cells))
    known = _known_words(titled)
    wordlike = set(filter(_fits_name, known))
    names = wordlike | (titled - known)
    in_turn = filter(names.__contains__, map(str.strip, in_order)) if wordlike else ()
    for two in set(pairwise(in_turn)):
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


def _known_words(written: set[str]) -> set[str]:
    """Those that a dictionary has, or that are too short to say."""
    plain = _folded(written)
    known = common_among(plain) | _english().intersection(plain)
    return {it for it, word in zip(written, plain, strict=True) if word in known or len(word) < 3}


def _compound_tokens(compounds: set[str]) -> tuple[set[str], set[str], set[str]]:
    """The tokens of words and ids that have separators, their parts, and the names among those."""
    tokens = {number[:-2] for number in _matching(r"(?:0\d\d|\d{5})\d*\.0", compounds)}
    tokens -= _everyday_numbers(4)
    compounds -= _matching(f"{DECIMAL}|{_WRITTEN_DATE}", compounds)
    addresses = {each for each in compounds if "@" in each and "." in each}
    tokens.update(each[:MAX_LENGTH] for each in _squeezed(_dashed(addresses)))
    compounds = (compounds - addresses) | {each.partition("@")[0] for each in addresses}
    compounds = {_stem(each) if "." in each else each for each in compounds}
    parts = set(filter(str.isalnum, compounds))
    compounds -= parts
    dashed = _dashed(compounds)
    # The version in ENSG00000141510.7 is no part.
    unversioned = _dashed([re.sub(r"\.(?<=\d\.)\d+\b", "", "\n".join(compounds))])
    # A short part of an id means nothing (the AR of TCGA-AR-A0TP, a group of a UUID or of a
    # telephone number), unlike that of AR-positive.
    numbers = _matching(r"[\da-f-]+", unversioned)
    others = set("-".join(unversioned - numbers).split("-"))
    parts.update(part for part in "-".join(numbers).split("-") if len(part) > 4)
    parts.update(part for part in others if len(part) > 2)
    everyday = set(filter(_is_word, filter(str.islower, filter(str.isalpha, others))))
    for each in list(dashed) if everyday else ():
        if not everyday.isdisjoint(split := each.split("-")):
            rest = [part for part in split if part not in everyday]
            parts.update(rest if len(rest) == 1 else ())
            if _is_label(split[0], rest):
                dashed.remove(each)
    titled = (each.split("-") for each in _matching(r"[^\d\n]+", filter(str.istitle, dashed)))
    names = (it for it in titled if not words("methods").issuperset(map(folded, it)))
    return tokens | _id_tokens(dashed), parts, {part for it in names for part in it if part[2:]}


def _dashed(compounds: Iterable[str]) -> set[str]:
    """With a dash for each separator."""
    return set("\n".join(compounds).encode().translate(_DASHES).decode().split())


def _squeezed(dashed: Iterable[str]) -> list[str]:
    """Folded, without separators, and cut after the parts that count."""
    starts = re.findall(rf"\n((?:[^-\n]++-?){{1,{MAX_PARTS}}})", "\n".join(["", *dashed]))
    return folded("\n".join(starts)).replace("-", "").split()


def _is_label(first: str, rest: list[str]) -> bool:
    """Words with a small number or a year (run_2, results-2024) label things in any project."""
    is_small = all(re.fullmatch(r"v?\d\d?|(?:19|20)\d\d", part) for part in rest)
    return is_small and not re.match(rf"{_SUBJECT}|pat|sub", folded(first))


def _id_tokens(dashed: set[str]) -> set[str]:
    """Each whole id, and each start of it that could name the patient whom a sample came from."""
    # Not a range of round numbers or years, such as 50-100.
    whole = _squeezed(dashed - _matching(_RANGE, dashed))
    tokens = {it for it in whole if not it.isalpha() and (len(it) > 4 or not it.isdigit())}
    symbols = filter(str.isupper, _matching(r"[^\d\n]{5,}", dashed))
    tokens.update(_squeezed(it for it in symbols if not all(map(_is_word, folded(it).split("-")))))
    # A first part as long as a UUID's names the patient alone.
    starts = _matching(r"(?![\da-f]{8}-)(?:[^-\n]++-){2}.*", dashed)
    starts = {"-".join(each.split("-")[: MAX_PARTS + 1]) for each in starts}
    while starts := {start for each in starts if "-" in (start := each.rpartition("-")[0])}:
        named = _squeezed(each for each in starts if _could_name(each.partition("-")[2]))
        tokens.update(it for it in named if not (it.isalpha() or it.isdigit()))
    return tokens


def _could_name(rest: str) -> bool:
    return len(rest) > 2 and rest not in _everyday_numbers(3)


def _word_tokens(written: set[str], whole: set[str]) -> set[str]:
    """The tokens of words and numbers. One is `whole` if it is a value or a cell by itself."""
    numbers, lettered = set(filter(str.isdigit, written)), set(filter(str.isalpha, written))
    codes = written.difference(numbers, lettered)
    # Not a measure or a rank, such as 50mg or 3rd, nor a label such as Sheet1 or a1.
    codes -= _matching(_MEASURE, codes)
    codes -= {it for it in _matching(_LABEL, codes) if len(it) == 2 or _is_ordinary_label(it)}
    tokens = set(_folded(numbers)) - _everyday_numbers(4)
    tokens.update(plain := _folded(codes), numbers_in("\n".join(plain)))
    known = _known_words(lettered)
    tokens.update(token for word in known for token in _known_word(word, word in whole))
    lettered -= known
    lettered -= set(filter(str.islower, lettered)) - whole
    lettered -= {word for word in filterfalse(str.istitle, lettered) if _is_camel_case(word)}
    tokens.update(_folded(lettered))
    return tokens


def _is_ordinary_label(word: str) -> bool:
    return word.rstrip("0123456789").lower() in words("ordinary")


def _is_camel_case(word: str) -> bool:
    humps = _find_humps(word)
    return len(humps) > 1 and not word.startswith("Mac") and all(map(_is_word, map(folded, humps)))


def _known_word(word: str, whole: bool) -> Iterator[str]:
    """A dictionary word counts only where its spelling shows it to be a symbol or a name."""
    token = folded(word)
    if len(token) < 2 or token in words("general terms"):
        return
    if is_common(token):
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
    elif word.isupper() and len(token) <= 5:
        yield token
    elif whole and not word.islower():
        yield token.title()
