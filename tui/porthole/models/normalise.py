"""The spellings that count as the same value, for the gate, the rules and the search alike.

A kind of value with many spellings, such as a date, has a standard form: `19610314`. The gate and
the search both take these from `SPELLINGS`, so whatever one can flag, the other can find.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

_MONTH_NAMES = (
    "january|januar|janvier|enero february|februar|fevrier|febrero march|marz|mars|marzo"
    " april|avril|abril may|mai|mayo june|juni|juin|junio july|juli|juillet|julio"
    " august|aout|agosto september|septembre|septiembre october|oktober|octobre|octubre"
    " november|novembre|noviembre december|dezember|decembre|diciembre"
)
MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES.split(), 1)
    for name in names.split("|")
    for length in (3, 4, len(name))
}
_DAY, _YEAR = r"(?:st|nd|rd|th|er)?", r"(?:19|20|')?\d\d(?!\d)"
_MONTH = r"(?i:jan|ene|f[eé][bv]|m[aä][riy]|a[pvb]r|ju[nli]|a[ugo][goû]|sep|o[ck]t|nov|d[eéi][cz])"
_MONTH += r"[^\W\d_]{0,7}"
_GAP = r"[-/_., ]{0,2}(?:(?:of|de) )?"
# Every spelling starts with a digit, which lets the pattern skip quickly over other text.
_DATE = (
    r"\d(?<!\d\d)(?:[90]\d\d(?:[-/._ 年] ?\d\d?[-/._ 月] ?\d\d?|[-/ ]"
    + _MONTH
    + r"[-/ ]\d\d?)(?!\d)"
    r"|\d?(?:[-/._ ] ?\d\d?[-/._ ] ?(?:19|20)\d\d(?!\d)|[-/.]\d\d?[-/.]\d\d(?!\d)"
    rf"|(?=\D\D){_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}))"
)
_MONTH_FIRST = rf"\b{_MONTH}[-/. ]{{1,2}}(?:the )?\d\d?{_DAY}[-/, ]{{1,2}}{_YEAR}"
# A number this long identifies someone without the letters in front of it, as in MRN4471902.
DISTINCT_DIGITS = 6
DIGRAPHS = {"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa", "æ": "ae", "œ": "oe"}
DIGRAPHS |= {letter.upper(): two.title() for letter, two in DIGRAPHS.items()}
_find_numbers = re.compile(r"\d+").findall


def folded(text: str) -> str:
    """Lower case, without accents."""
    if text.isascii():
        return text.lower()
    text = re.sub("[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text).casefold())
    # Unicode does not take these for accented letters.
    for letter, plain in zip("øłđıħ", "oldih", strict=True):
        text = text.replace(letter, plain)
    return text


def spelled_out(text: str) -> str:
    """With the letters that ASCII writes as two written so: Müller is Mueller."""
    for letter, two in () if text.isascii() else DIGRAPHS.items():
        text = text.replace(letter, two)
    return text


def squeezed(text: str) -> str:
    """Folded, and without what may or may not stand inside an id or a name."""
    text = folded(text)
    if not text.isascii():
        text = re.sub("[‐-―‘’ʼ]", "", text)
    text = text.encode(errors="replace").translate(None, b"-_./'()#@\\\0").decode()
    return re.sub(r" (?<!  )(?:(?<=\d ) *| *+(?=\d))", "", text)


@lru_cache(maxsize=1 << 16)
def _dates(written: str) -> Sequence[str]:
    """Each date that it can be read as: 03/04/61 has four."""
    numbers = _find_numbers(written)
    if len(numbers) == 2:
        day, year = sorted(numbers, key=len)
        names = re.findall("[a-z]{3,}", folded(written))
        readings = [(year, str(MONTHS[name]), day) for name in names if name in MONTHS]
    elif len(numbers[0]) == 4:
        readings = [(numbers[0], numbers[1], numbers[2])]
    else:
        readings = [(numbers[2], numbers[1], numbers[0]), (numbers[2], numbers[0], numbers[1])]
    return [
        f"{whole}{int(month):02}{int(day):02}"
        for year, month, day in readings
        if len(year) in (2, 4) and 1 <= int(month) <= 12 and 1 <= int(day) <= 31
        for whole in ((f"19{year}", f"20{year}") if len(year) == 2 else (year,))
        if "1900" <= whole < "2100"
    ]


def packed_dates(word: str) -> Sequence[str]:
    """The dates that eight digits such as 14031961 can be read as."""
    is_packed = len(word) == 8 and word.isdecimal() and word[4:6] in ("19", "20")
    return _dates(f"{word[:2]}-{word[2:4]}-{word[4:]}") if is_packed else ()


def _micro_rna(written: str) -> Sequence[str]:
    """One form for hsa-mir-205, miR-205-5p and microRNA 205."""
    name = written.lower()
    return [("let" if name.startswith("let") else "mir") + re.sub(r"^\D+", "", name)]


def _grouped_number(written: str) -> Sequence[str]:
    """Its digits, and the last nine, which a telephone number has with any prefix."""
    groups = _find_numbers(written.replace("(0)", " "))
    digits = "".join(groups)
    if len(groups) < 2 or not 7 <= len(digits) <= 19 or len(digits.rstrip("0")) < 4:
        return []
    is_years = len(groups[0]) == 4 and all(len(it) == 4 and it[:2] in ("19", "20") for it in groups)
    is_dotted = "." in written and (len(groups) < 3 or not re.fullmatch(r"[\d.]+", written))
    is_date = (len(groups) == 3 or len(groups[0]) == 4) and re.match(_DATE, written)
    return [] if is_years or is_dotted or is_date else [digits, digits[-9:]]


def _numbers_within(written: str) -> Iterator[str]:
    """Each run of its groups that is long enough to be a number of its own."""
    groups = _find_numbers(written.replace("(0)", " "))
    for first in range(len(groups)):
        for digits in accumulate(groups[first : first + 8]):
            if DISTINCT_DIGITS <= len(digits) <= 19 and not re.fullmatch(r"\d+\.\d+", written):
                yield from (digits, digits[-9:])


def _web_address(written: str) -> Sequence[str]:
    """Its host and the start of its path, which is where a person's own page is."""
    return list(_addresses_within(written))[-1:]


def _addresses_within(written: str) -> Iterator[str]:
    pieces = folded(written).removeprefix("www.").split("/")[:4]
    return accumulate(re.sub(r"[\W_]", "", piece) for piece in pieces)


def _ipv6_address(written: str) -> Sequence[str]:
    from ipaddress import IPv6Address

    try:
        return [IPv6Address(written).compressed]
    except ValueError:
        return []


class Spelling(NamedTuple):
    """A way to write one kind of value."""

    pattern: str
    # The standard forms of a match.
    forms: Callable[[str], Sequence[str]]
    # What a text must hold for the pattern to be worth running. This is much quicker.
    probe: str
    # The forms of any shorter values in a match. An outgoing text is searched for these too.
    within: Callable[[str], Iterable[str]] = lambda written: ()

    def matches(self, text: str) -> Iterator[re.Match[str]]:
        return re.finditer(self.pattern, text) if re.search(self.probe, text) else iter(())

    def written(self, text: str) -> set[str]:
        return set(re.findall(self.pattern, text)) if re.search(self.probe, text) else set()


DATES = (
    Spelling(_DATE, _dates, r"\d\d"),
    Spelling(
        _MONTH_FIRST,
        _dates,
        r"[-/. ](?<=[^\W\d_][-/. ])(?: |the )?\d\d?(?:st|nd|rd|th|er)?[-/, ]{1,2}'?\d\d",
    ),
)
MICRO_RNA = Spelling(
    r"(?i)(?:mir|mirna|microrna|let)[-_ .]?\d+[a-z]?(?![a-z\d])",
    _micro_rna,
    r"[mMlL](?i:ir|irna|icrorna|et)[-_ .]?\d",
)
# Digits in groups, as in a telephone or health-service number.
GROUPED_NUMBER = Spelling(
    r"\d(?<![\d.]\d)(?:\d*+(?:(?:[-. ]|\) ?| ?\((?:0\) ?)?)\d++)++|\d{9,18}+(?!\d))",
    _grouped_number,
    r"\d[-. ()]{,2}\d",
    _numbers_within,
)
WEB_ADDRESS = Spelling(
    r"(?<![\w.@-])(?:[\w-]++\.)++[A-Za-z]{2,}+(?:/[\w~@+-]++(?:\.[\w~@+-]++)*+)*+",
    _web_address,
    r"://|www\.|\.[A-Za-z]{2,}/",
    _addresses_within,
)
IPV6_ADDRESS = Spelling(
    r"[23](?<![\d:][23])[\da-fA-F]{3}(?::[\da-fA-F]{,4}){1,6}:[\da-fA-F]{1,4}",
    _ipv6_address,
    r":[\da-fA-F]{,4}:",
)
SPELLINGS = (*DATES, MICRO_RNA, GROUPED_NUMBER, WEB_ADDRESS, IPV6_ADDRESS)


def standard_forms(text: str, kinds: Sequence[Spelling] = SPELLINGS) -> set[str]:
    """The standard form of each such value in the text."""
    return {form for kind in kinds for each in kind.written(text) for form in kind.forms(each)}


def forms_within(text: str) -> set[str]:
    """The standard forms in a text, and those of the shorter values that they may hold."""
    written = [(kind, each) for kind in SPELLINGS for each in kind.written(text)]
    return {form for kind, each in written for form in (*kind.forms(each), *kind.within(each))}


def respelled(
    text: str, kinds: Sequence[Spelling] = SPELLINGS, *, within: bool = False
) -> Iterator[tuple[tuple[int, int], Sequence[str]]]:
    """Where each such value is, with its standard forms."""
    for kind in kinds:
        for match in kind.matches(text):
            if forms := [*kind.forms(match[0]), *(kind.within(match[0]) if within else ())]:
                yield match.span(), forms


def coordinate(number: str) -> str | None:
    """A decimal cut to three places, about 100 m, if it is precise enough to be a coordinate."""
    whole, _, places = number.partition(".")
    if not (whole.isdecimal() and places.isdecimal()) or len(whole) > 3 or int(whole) > 180:
        return None
    return f"{int(whole)}.{places[:3]}" if len(places) >= (3 if int(whole) else 4) else None


def numbers_in(ids: str) -> list[str]:
    """The numbers that end folded ids, one to a line, if they identify alone.

    A gene's or a variant's does not.
    """
    return re.findall(rf"\n(?!ens|cg|rs).*[^\d\n](\d{{{DISTINCT_DIGITS},}})(?=\n)", f"\n{ids}\n")


def without_padding(id: str) -> str | None:
    """A number without the zeros that spreadsheets drop and pandas adds, if enough is left."""
    number = id.removesuffix(".0").lstrip("0")
    return number if number.isdecimal() and len(number) >= DISTINCT_DIGITS - 2 else None


def ways_to_write(value: str) -> list[str]:
    """What stands for a value in a text that is squeezed and has its standard forms added."""
    plain = folded(value)
    ways = [plain, re.sub(r"(?<=[^\W\d])[-_.'’](?=[^\W\d])", " ", plain), *standard_forms(value)]
    ways.append(spelled_out(value))
    # A shorter word with such letters is seldom a name, and would find too much.
    if len(plain) > 5 and plain.isalpha():
        ways.append(re.sub("(?<=[aou])e|(?<=a)a", "", plain))
    for date in standard_forms(value, DATES):
        ways += [date[6:] + date[4:6] + date[:4], date[4:] + date[:4]]
    if cut := coordinate(plain.lstrip("-")):
        ways += [cut, f"{float(cut) + 0.001:.3f}"]
    ways += filter(None, [*numbers_in(plain), without_padding(plain)])
    return list(dict.fromkeys(map(squeezed, ways)))
