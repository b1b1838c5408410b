"""Find the tokens that a text could have taken from a private result.

A token is in lower case and has no separators, so `IL-6` finds `IL6`. An everyday word is a token
only as a symbol (`KIT`) or as a name (`White`), and then keeps that spelling. A date's token is
`19610314`, a coordinate's `42.368`, and a phrase's is its first words with spaces between.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache, lru_cache
from itertools import dropwhile, islice, pairwise
from pathlib import Path
from string import ascii_lowercase

from porthole.models.normalise import coordinate, folded, forms_within, packed_dates, respelled
from porthole.models.readable import Span

# A token, and its place in the piece of text that it was found in.
Candidate = tuple[str, int, int]

PART = r"[^\W_]+"
COMPOUND = rf"{PART}(?:(?:[-_.@]|/(?<=\d/)(?=\d)){PART})*"
DECIMAL = r"\d+\.\d+(?:[eE]-?\d*)?|\d+[eE]-\d+"
# Words with nothing but spaces, hyphens and apostrophes between them.
_JOINED = r"[^\W_]++(?:(?:[-'’/]|\.(?=\d))[^\W_]++)*+"
CLAUSE = rf"{_JOINED}(?: ++{_JOINED})*+"
# An identifier is followed through this many parts, and a phrase through this many words.
MAX_PARTS = 8
PHRASE_WORDS = 6
MAX_LENGTH = 80
# In a longer text, a phrase is looked for only where a clause starts.
_SHORT_TEXT = 200_000
_SEPARATOR = re.compile("[-_.@/]")
_LINE = r"[^\n\0]+"
# An ending, and what the stem has in its place.
_ENDINGS = (
    *((ending, "") for ending in ("s", "es", "ed", "ing", "ly", "al", "ally")),
    *(("ed", "e"), ("ing", "e"), ("al", "e"), ("ies", "y"), ("ied", "y"), ("ily", "y")),
)
# Long words with these endings are terms of art, and hardly ever names.
_TERM_ENDINGS = (
    *("sion", "sions", "tion", "tions", "ities", "ity", "ology", "ologic", "ological", "omic"),
    *("omics", "ment", "ments", "ness", "tive", "sive", "ous", "osis", "emia", "itis", "ectomy"),
    *("therapy", "graphy", "scopy", "genic", "genesis", "pathy", "ised", "ized", "ated", "ating"),
    *("tical", "able", "ible", "atic", "ular", "inoma", "inomas", "cyte", "cytes", "ency", "atory"),
)
_ANY_ENDING = (*_TERM_ENDINGS, *(ending for ending, _ in _ENDINGS))
_LAST_LETTERS = {(letter + end)[-2:] for end in _ANY_ENDING for letter in ascii_lowercase}


@cache
def _lists() -> dict[str, frozenset[str]]:
    text = Path(__file__).with_name("vocabulary.txt").read_text(encoding="utf-8")
    sections = re.split(r"(?m)^\[(.+)\]$", re.sub(r"(?m)^#.*", "", text))[1:]
    lists = {
        name: frozenset(body.split())
        for name, body in zip(sections[::2], sections[1::2], strict=True)
    }
    everything = frozenset().union(*lists.values())
    common = frozenset(word for word in everything if word.isalpha())
    return lists | {"common": common, "stems": lists["ordinary"] | lists["gene context"]}


@cache
def words(section: str) -> frozenset[str]:
    return _lists()[section]


@lru_cache(maxsize=1 << 15)
def is_common(word: str) -> bool:
    """Whether a word in lower case is everyday English, or everyday in biomedicine."""
    if word in words("common"):
        return True
    if not 4 < len(word) < 30 or not word.endswith(_ANY_ENDING) or not word.isalpha():
        return False
    # Names are not inflected, so that Banks and Browning stay names.
    for ending, replacement in _ENDINGS:
        if word.endswith(ending):
            stem = word.removesuffix(ending) + replacement
            if len(stem) > 3 and stem in words("stems"):
                return True
    return word[4:].endswith(_TERM_ENDINGS)


def common_among(plain: Collection[str]) -> set[str]:
    inflected = (word for word in plain if word[-2:] in _LAST_LETTERS)
    return set(filter(is_common, inflected)).union(words("common").intersection(plain))


def pair(first: str, second: str) -> str:
    """A token for two words in either order, as a full name is written."""
    return " ".join(sorted((first, second)))


def phrase(clause: str) -> str:
    """A clause's first words, from the first that says something."""
    parts = dropwhile(words("function words").__contains__, re.findall(PART, folded(clause[:400])))
    return " ".join(islice(parts, PHRASE_WORDS))


def all_of(pattern: str, text: str) -> set[str]:
    """The different matches of COMPOUND or CLAUSE."""
    if pattern == COMPOUND:
        return set(re.findall(COMPOUND, " ".join(set(text.split()))))
    return {clause for clause in re.findall(CLAUSE, text) if " " in clause}


def whole_value_tokens(text: str) -> list[str]:
    """What else to look up when the text is a whole argument: `kit` alone is likely the gene."""
    word = text.strip(" \t\n\"'") if len(text) < MAX_LENGTH else ""
    return [word.upper(), folded(word).title()] if word.isalpha() else []


def sought(text: str) -> set[str]:
    """Every token that the text could have taken from a result."""
    tokens = {
        token
        for pattern, candidates in _kinds(text)
        for written in all_of(pattern, text)
        for token, _, _ in candidates(written)
    }
    lines = set(re.findall(_LINE, text)) if len(text) <= _SHORT_TEXT else ()
    runs = (token for line in lines for token, _, _ in _word_runs(line))
    return tokens.union(runs, forms_within(text))


def located(text: str, tokens: Collection[str]) -> dict[str, list[Span]]:
    """Where the text holds each of these tokens, judged by the words around them."""
    found: dict[str, list[Span]] = defaultdict(list)
    for pattern, candidates in _kinds(text) if tokens else ():
        held = {
            written: hits
            for written in all_of(pattern, text)
            if (hits := [each for each in candidates(written) if each[0] in tokens])
        }
        for match in re.finditer(pattern, text) if held else ():
            for token, first, last in held.get(match[0], ()):
                start, end = match.start() + first, match.start() + last
                if token == token.lower() or _is_meant(token, text, start, end):
                    found[token].append((start, end))
    for span, forms in respelled(text, within=True) if tokens else ():
        for token in filter(tokens.__contains__, forms):
            found[token].append(span)
    has_runs = len(text) <= _SHORT_TEXT and any(" " in each or each.istitle() for each in tokens)
    for line in re.finditer(_LINE, text) if has_runs else ():
        if runs := [run for run in _word_runs(line[0]) if run[0] in tokens]:
            parts = list(re.compile(PART).finditer(text, *line.span()))
            for token, first, last in runs:
                found[token].append((parts[first].start(), parts[last].end()))
    return found


def _kinds(text: str) -> Iterator[tuple[str, Callable[[str], Iterator[Candidate]]]]:
    """The patterns that are worth running on the text, each with the reader of its matches."""
    yield COMPOUND, _compound
    if len(text) > _SHORT_TEXT:
        yield CLAUSE, _clause


def _clause(written: str) -> Iterator[Candidate]:
    yield phrase(written), 0, len(written)
    if not written.islower():
        for match in re.finditer(r"\b(?=(([A-Z][^\W\d_]*) ([A-Z][^\W\d_]*)))", written):
            token = pair(folded(match[2]), folded(match[3]))
            yield from ((each, *match.span(1)) for each in (token, token.title()))


def _word_runs(line: str) -> Iterator[tuple[str, int, int]]:
    """Each run of neighbouring words that could be a name or a phrase, by its first and last."""
    written = re.findall(PART, line)
    plain = [folded(word) for word in written]
    function_words, names = words("function words"), words("names")
    for first, (one, two) in enumerate(pairwise(plain)):
        if one.isalpha() and two.isalpha():
            yield pair(one, two), first, first + 1
            if written[first][0].isupper() and written[first + 1][0].isupper():
                yield pair(one, two).title(), first, first + 1
            if one in names and two in names:
                yield from ((name.title(), first, first + 1) for name in (one, two))
        if one not in function_words:
            token = f"{one} {two}"
            for last in range(first + 2, min(first + PHRASE_WORDS, len(plain))):
                token += f" {plain[last]}"
                yield token, first, last


def _compound(compound: str) -> Iterator[Candidate]:
    if compound.isalnum():
        yield from _word(compound, 0, len(compound))
    elif compound[0].isdigit() and _is_decimal(compound):
        for token in _decimal(compound):
            yield token, 0, len(compound)
    else:
        yield from _joined(compound)


def _joined(compound: str) -> Iterator[Candidate]:
    """Each part of an id, and each run of parts. Every separator is one character."""
    parts = _SEPARATOR.split(compound)
    plain, common, start = [folded(part) for part in parts], words("common"), 0
    # The short groups of a date or a telephone number are no ids of their own.
    least = 5 if "".join(plain).isdigit() else 2
    for index, part in enumerate(parts):
        token, end = plain[index], start + len(part)
        if len(part) >= least:
            yield from _word(part, start, end)
        for last in range(index + 1, min(index + MAX_PARTS, len(parts))):
            token, end = token + plain[last], end + 1 + len(parts[last])
            if least <= len(token) <= MAX_LENGTH and token not in common:
                yield token, start, end
        start += len(part) + 1


def _word(written: str, start: int, end: int) -> Iterator[Candidate]:
    token = folded(written)
    if not 1 < len(token) <= MAX_LENGTH or token in words("general terms"):
        return
    if not token.isalpha():
        yield token, start, end
        yield from ((date, start, end) for date in packed_dates(token))
        return
    if len(token) > 2 and token not in words("common"):
        yield token, start, end
    if not written.islower():
        yield token.title(), start, end
    if written.isupper() or token in words("symbols") or len(token) == 2:
        yield token.upper(), start, end


def _is_decimal(compound: str) -> bool:
    whole, _, places = compound.partition(".")
    return (whole.isdigit() and places.isdigit()) or re.fullmatch(DECIMAL, compound) is not None


def _decimal(number: str) -> Iterator[str]:
    if number.endswith(".0"):
        yield number[:-2]
    if token := coordinate(number):
        yield token
        # It may have been rounded up.
        if not number[len(token) :].strip("0"):
            yield f"{float(token) - 0.001:.3f}"


def _is_meant(token: str, text: str, start: int, end: int) -> bool:
    """Whether an everyday word's spelling and neighbours show it to be that symbol or name."""
    word = text[start:end]
    if word.isupper() or " " in token or word.lower() not in words("common"):
        return True
    before = text[max(start - 12, 0) : start]
    after = re.compile(r"-?,? ?([^\W\d_]+)").match(text, end)
    following = after[1] if after else ""
    opens = re.search(r"(?:^|[.?!] |\n)$", before) is not None
    if token.istitle():
        # "Young women" opens a sentence with an adjective, and "Young was" with a name.
        described = following.islower() and following not in words("function words")
        return not (opens and described and word.lower() in words("openers"))
    return bool(
        following.lower() in words("gene context")
        or (word.istitle() and not opens)
        or re.match(r"[\[,;\"]| AND | OR ", text[end : end + 5])
        or re.search(r"(?:\bgenes?:? |[A-Z\d], ?)$", before)
        or (before.endswith("of ") and following in ("in", "on", "as"))
    )
