"""Split text into the tokens that can be remembered and looked up.

A token is in lower case and has no separators, so `IL-6` finds `IL6`. An ordinary word is a
token only as a symbol (`KIT`) or as a name (`White`), and then keeps that spelling.

The word lists that tell ordinary language from data.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from porthole.gate.decodings import Span

# An ending, and what the stem has in its place.
_ENDINGS = (
    *((ending, "") for ending in ("s", "es", "ed", "ing", "ly", "al", "ally")),
    *(("ed", "e"), ("ing", "e"), ("al", "e"), ("ies", "y"), ("ied", "y"), ("ily", "y")),
)
# Long words with these endings are terms of art, and hardly ever names.
_TERM = (
    r".{4,}(?:[st]ions?|ities|ity|olog(?:y|ic|ical)|omics?|ments?|ness|tive|sive|ous|osis|emia"
    r"|itis|ectomy|therapy|graphy|scopy|genic|genesis|pathy|i[sz]ed|ated|ating|tical|[ai]ble"
    r"|atic|ular|inomas?|cytes?|ency|atory)"
)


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


def words(section: str) -> frozenset[str]:
    return _lists()[section]


def is_common(word: str) -> bool:
    """Whether a word in lower case is ordinary English, or ordinary in biomedicine."""
    common = words("common")
    if word in common:
        return True
    if not 4 < len(word) < 30 or not word.isalpha():
        return False
    # Names are not inflected, so that Banks and Browning stay names.
    for ending, replacement in _ENDINGS:
        if word.endswith(ending):
            stem = word.removesuffix(ending) + replacement
            if len(stem) > 3 and stem in words("stems"):
                return True
    return re.fullmatch(_TERM, word) is not None


PART = r"[^\W_]+"
COMPOUND = rf"{PART}(?:(?:[-_.]|/(?<=\d/)(?=\d)){PART})*"
DECIMAL = r"\d+\.\d+(?:[eE]-?\d*)?|\d+[eE]-\d+"
MICRO_RNA = r"(?i)(?:mir|mirna|microrna|(let))[-_ .]?(\d+)([a-z]?)(?![a-z\d])"
# Digits in groups, as in a telephone or health-service number.
SPACED_NUMBER = r"\d(?<![\d.]\d)\d{2}\)? \d{3}[ -]\d{4}(?![\d.]\d)"
# An identifier is followed through this many parts.
MAX_PARTS = 8
MAX_LENGTH = 80
_NEXT_WORD = re.compile(r",? ([A-Za-z]+)")


def folded(text: str) -> str:
    """Lower case, without accents."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(each for each in letters if not unicodedata.combining(each))


def micro_rna(match: re.Match[str]) -> str:
    """One token for hsa-mir-205, miR-205-5p and microRNA 205."""
    return f"{match[1] or 'mir'}{match[2]}{match[3]}".lower()


def phrase(text: str) -> str | None:
    """A token for a whole value that is specific although each of its words may be ordinary."""
    if not 8 <= len(text) <= 2000 or " " not in text:
        return None
    parts = re.findall(PART, folded(text))
    if len(parts) < (3 if any(part.isdigit() for part in parts) else 5):
        return None
    from hashlib import sha256

    return "=" + sha256(" ".join(parts).encode()).hexdigest()[:20]


def name_pair(first: str, second: str) -> str:
    """A token for a full name made of ordinary words, in either order."""
    return " ".join(sorted((first.lower(), second.lower())))


def whole_value_tokens(text: str) -> list[str]:
    """What else to look up when the text is a whole argument: `kit` alone is likely the gene."""
    word = text.strip(" \t\n\"'")
    if word.isalpha():
        return [word.upper(), word.title()] if is_common(word.lower()) else []
    if pair := re.fullmatch(r"([A-Za-z]+),? ([A-Za-z]+)", word):
        return [name_pair(*pair.groups())]
    return [token] if (token := phrase(text)) else []


def mentions(text: str) -> dict[str, list[Span]]:
    """Every token that the text could have taken from a result, and where."""
    found: dict[str, list[Span]] = defaultdict(list)
    known: dict[str, list[tuple[str, int, int]]] = {}
    for match in re.finditer(COMPOUND, text):
        compound, (start, end) = match[0], match.span()
        if compound not in known:
            known[compound] = list(_candidates(compound))
        for token, first, last in known[compound]:
            found[token].append((start + first, start + last))
        if not known[compound] or compound.isupper():
            for token, span in _by_context(text, start, end):
                found[token].append(span)
    for match in re.finditer(MICRO_RNA, text):
        found[micro_rna(match)].append(match.span())
    for match in re.finditer(SPACED_NUMBER, text):
        found[re.sub(r"\D", "", match[0])].append(match.span())
    return found


def _by_context(text: str, start: int, end: int) -> Iterator[tuple[str, Span]]:
    """An ordinary word's neighbours can show that it is meant as a symbol or a name."""
    word = text[start:end]
    lower = word.lower()
    is_name, is_symbol = lower in words("names"), lower in words("symbols")
    if word.islower() and not is_name and not is_symbol:
        return
    before = text[max(start - 12, 0) : start]
    after = _NEXT_WORD.match(text, end)
    following = after[1] if after else ""
    opens = re.search(r"(?:^|[.?!] |\n)$", before) is not None
    if is_symbol and (
        following.lower() in words("gene context")
        or (word.istitle() and not opens)
        or re.match(r"[\[,;\"]| AND | OR ", text[end : end + 5])
        or re.search(r"(?:\bgenes?:? |[A-Z\d], ?)$", before)
        or (before.endswith("of ") and following in ("in", "on", "as"))
    ):
        yield lower.upper(), (start, end)
    if after and (
        (is_name and following.lower() in words("names"))
        or (word.istitle() and following.istitle())
    ):
        yield name_pair(word, following), (start, after.end())
    # "Young women" opens a sentence with an adjective, and "Young was" with a name.
    adjective = opens and following.islower() and following not in words("function words")
    if not word.islower() and not adjective:
        yield word.title(), (start, end)


def _candidates(compound: str) -> Iterator[tuple[str, int, int]]:
    if re.fullmatch(DECIMAL, compound):
        if compound.endswith(".0"):
            yield compound[:-2], 0, len(compound)
        return
    common = words("common")
    parts = [(folded(match[0]), *match.span()) for match in re.finditer(PART, compound)]
    for index, (token, start, end) in enumerate(parts):
        written = compound[start:end]
        following = parts[index + 1 : index + MAX_PARTS]
        if not is_common(token):
            if 1 < len(token) <= MAX_LENGTH:
                yield token, start, end
        elif written.isupper() or (following and following[0][0] in words("gene context")):
            yield token.upper(), start, end
        elif written.istitle() and len(parts) > 1:
            yield token.title(), start, end
        for part, _, end in following:
            token += part
            if len(token) <= MAX_LENGTH and token not in common:
                yield token, start, end
