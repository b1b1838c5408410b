"""Read text through its encodings, and map each reading back to the text as written."""

import re
import unicodedata
from binascii import a2b_base64, a2b_hex
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from urllib.parse import unquote

from porthole.models.normalise import DIGRAPHS
from porthole.text import has_hidden

Span = tuple[int, int]
Edit = tuple[int, int, str]

# How many layers of escapes, and of base64 or hex, are undone.
LAYERS = 3
_WINDOW = 3 << 18
_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_"
_USUAL = bytes((*b"\t\n\r", *range(32, 127)))
_HEX = b"0123456789abcdefABCDEF"
_ESCAPE = (
    r"%[0-7][0-9a-fA-F]|%[89a-fA-F][0-9a-fA-F](?:%[89abAB][0-9a-fA-F]){,3}"
    r"|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    r"""|\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|["\\/nrt])|&#?\w{2,8};"""
)
_DIGRAPH = f"[{''.join(DIGRAPHS)}]"
_JSON_ESCAPES = {'\\"': '"', "\\n": "\n", "\\t": "\t", "\\r": ""}
_BASE64_FIELD = r'"(?:data|blob)\\*": ?\\*"([A-Za-z0-9+/=]+)(?=\\*")'
_UNICODE_ESCAPES = r"\\(\\{0,15})u[0-9a-fA-F]{4}(?:\\\2u[0-9a-fA-F]{4})*"


class Decoding:
    """One reading of a text. It is made of pieces, each from a span of its parent's text."""

    def __init__(self, text: str, parent: "Decoding | None" = None, how: str = "") -> None:
        self.text = text
        self.parent = parent
        # In words, the outermost encoding that was undone.
        self.how: str = (parent.how if parent else "") or how
        self._starts: list[int] = []
        # Where each piece is in the parent: the bit it starts at, and the bit it ends at.
        self._sources: list[Span] = []
        # The bits that one character of the parent holds.
        self._bits = 8

    @classmethod
    def joined(
        cls, pieces: Iterable[tuple[int, int, str]], parent: "Decoding", how: str, bits: int = 8
    ) -> "Decoding":
        view = cls("", parent, how)
        texts, length = [], 0
        for start, end, text in pieces:
            if text:
                view._starts.append(length)
                view._sources.append((start, end))
                texts.append(text)
                length += len(text)
        view._starts.append(length)
        view.text, view._bits = "".join(texts), bits
        return view

    def source(self, start: int, end: int) -> Span:
        """The span of the written text that holds this span of the reading."""
        if self.parent is None:
            return start, end
        if self._sources:
            first, last = self._bits_of(start), self._bits_of(end - 1)
            start, end = min(first[0], last[0]), max(first[1], last[1])
            start, end = start // self._bits, -(-end // self._bits)
        return self.parent.source(start, end)

    def _bits_of(self, position: int) -> Span:
        piece = bisect_right(self._starts, position) - 1
        start, end = self._sources[piece]
        if end - start != 8 * (self._starts[piece + 1] - self._starts[piece]):
            return start, end
        start += 8 * (position - self._starts[piece])
        return start, start + 8


def decodings(text: str, *, digraphs: bool = True) -> Iterator[Decoding]:
    """The text as written, and then each different reading of it."""
    for view in _readings(Decoding(text), LAYERS):
        yield view
        letters = re.finditer(_DIGRAPH, view.text) if digraphs and not view.text.isascii() else ()
        edits = ((*letter.span(), DIGRAPHS[letter[0]]) for letter in letters)
        if (spelled := _edited(view, edits, "another spelling")) is not view:
            yield spelled


def unescaped(text: str) -> str:
    return _plain(Decoding(text)).text


def without_json_escapes(text: str) -> str:
    """Undo the commonest escapes, at any depth of JSON inside JSON. Quicker than `unescaped`."""
    while "\\\\" in text:
        text = text.replace("\\\\", "\\")
    for escape, character in _JSON_ESCAPES.items() if "\\" in text else ():
        text = text.replace(escape, character)
    return text


def readable(text: str) -> str:
    """JSON text with its \\u escapes and base64 files decoded, and its binary data left out."""
    if '"blob' in text or ('"data' in text and ("mimeType" in text or "media_type" in text)):
        text = re.sub(_BASE64_FIELD, _file, text)
    if "\\u" in text:
        pieces = re.split(f"({_UNICODE_ESCAPES})", text)
        pieces[1::3], pieces[2::3] = map(_characters, pieces[1::3]), [""] * (len(pieces) // 3)
        text = "".join(pieces)
    return text


def _file(match: re.Match[str]) -> str:
    text, (start, end) = match.string, match.span()
    around = text[max(start - 200, 0) : start + 6] + text[end : end + 200]
    if not re.search(r'"blob|mimeType|media_type', around):
        return match[0]
    try:
        data = a2b_base64(match[1], strict_mode=True)
    except ValueError:
        return match[0]
    try:
        return f'"{data.decode()}'
    except UnicodeDecodeError:
        return f'"{data.decode("latin-1")}' if '"text/' in around else '"'


@lru_cache(maxsize=1024)
def _characters(escapes: str) -> str:
    units = bytes.fromhex(escapes.replace("\\", "").replace("u", ""))
    # Each depth of JSON doubles the backslashes, so any others stand for themselves.
    own = "\\" * (escapes.index("u").bit_count() > 1)
    return own + units.decode("utf-16-be", errors="replace")


def _readings(view: Decoding, layers: int) -> Iterator[Decoding]:
    yield view
    plain = _plain(view)
    if plain is not view:
        yield plain
    if "+" in plain.text:
        yield Decoding(plain.text.replace("+", " "), plain, "URL encoding")
    if layers:
        text = _edited(plain, _line_wraps(plain.text), "base64")
        for how, pieces, bits in (
            ("base64", _decoded(text.text, _BASE64, 6, a2b_base64), 6),
            ("hex", _decoded(text.text, _HEX, 4, a2b_hex), 4),
            ("hex", _spaced_hex(text.text), 8),
        ):
            decoded = Decoding.joined(pieces, text, how, bits)
            if decoded.text:
                yield from _readings(decoded, layers - 1)


def _plain(view: Decoding) -> Decoding:
    for _ in range(LAYERS + 1):
        before = view
        view = _edited(view, _odd_characters(view.text), "hidden or look-alike characters")
        view = _edited(view, _escapes(view.text), "escapes")
        if view is before:
            break
    return view


def _edited(view: Decoding, edits: Iterable[Edit], how: str) -> Decoding:
    pieces, done = [], 0
    for start, end, text in edits:
        pieces += [(done * 8, start * 8, view.text[done:start]), (start * 8, end * 8, text)]
        done = end
    if not pieces:
        return view
    return Decoding.joined([*pieces, (done * 8, len(view.text) * 8, view.text[done:])], view, how)


def _escapes(text: str) -> Iterator[Edit]:
    if "%" in text or "\\" in text or "&" in text:
        meanings: dict[str, str] = {}
        for match in re.finditer(_ESCAPE, text):
            escape = match[0]
            if escape not in meanings:
                meanings[escape] = _unescape(escape)
            if meanings[escape] != escape:
                yield *match.span(), meanings[escape]


def _unescape(escape: str) -> str:
    if escape[0] == "%":
        return unquote(escape)
    if escape[0] == "&":
        from html import unescape

        return unescape(escape)
    if escape[1] == "x":
        return chr(int(escape[2:], 16))
    if escape[1] == "u":
        return a2b_hex(escape.replace("\\u", "")).decode("utf-16-be", "replace")
    return {"n": "\n", "r": "\r", "t": "\t"}.get(escape[1], escape[1])


def _odd_characters(text: str) -> Iterator[Edit]:
    """Drop hidden characters, and give compatibility forms and dashes their plain spelling."""
    unusual = text.encode(errors="surrogatepass").translate(None, _USUAL)
    present = set(unusual.decode(errors="surrogatepass"))
    plain = {c: _plain_character(c) for c in present}
    odd = re.escape("".join(sorted(c for c in present if plain[c] != c)))
    marks = "".join(sorted(c for c in present if unicodedata.combining(c)))
    # Unicode's tag characters are invisible, and a row of them spells ASCII.
    patterns = ["[\U000e0020-\U000e007e]{4,}", odd and f"[{odd}]", marks and rf"\w[{marks}]+"]
    for match in re.finditer("|".join(filter(None, patterns)), text) if odd or marks else ():
        found = match[0]
        if found in plain:
            yield *match.span(), plain[found]
        elif "\U000e0020" <= found[0] <= "\U000e007e":
            yield *match.span(), "".join(chr(ord(c) - 0xE0000) for c in found)
        elif (composed := unicodedata.normalize("NFKC", found)) != found:
            yield *match.span(), composed


@lru_cache(maxsize=1 << 12)
def _plain_character(character: str) -> str:
    if character == "\ufe0f" or (character != "\r" and has_hidden(character)):
        return ""
    if character == "\u2212" or unicodedata.category(character) == "Pd":
        return "-"
    return unicodedata.normalize("NFKC", character)


def _line_wraps(text: str) -> Iterator[Edit]:
    line = "[A-Za-z0-9+/]"
    for match in re.finditer(rf"\n(?<={line}{{59}}[A-Za-z0-9+/\r]\n)(?={line})", text):
        yield match.start() - (text[match.start() - 1] == "\r"), match.end(), ""


def _spaced_hex(text: str) -> Iterator[tuple[int, int, str]]:
    if b"xx " * 7 not in text.encode("ascii", "replace").translate(_HEX_PAIRS):
        return
    for match in re.finditer(r"[2-7][0-9a-fA-F](?:[ :][2-7][0-9a-fA-F]){7,}", text):
        decoded = a2b_hex(re.sub("[ :]", "", match[0])).decode()
        yield match.start() * 8, match.end() * 8, decoded + "\n"


def _byte_class(byte: int) -> int:
    """`x` is text, `|` a boundary, `2` and `3` start UTF-8 sequences and `c` continues one."""
    if 32 <= byte < 127 or byte in b"\t\n\r":
        return ord("x")
    ranges = ((0x80, 0xBF, "c"), (0xC2, 0xDF, "2"), (0xE0, 0xEF, "3"), (0xFF, 0xFF, "|"))
    return ord(next((name for low, high, name in ranges if low <= byte <= high), " "))


_BYTE_CLASSES = bytes(map(_byte_class, range(256)))
_HEX_PAIRS = bytes(120 if c in _HEX else 32 if c in b" :" else 0 for c in range(256))
_SATURATE = b"\0" + b"\xff" * 255
# For each alphabet: tables to a decodable text, and to one with bits set at foreign characters.
_TABLES = {
    alphabet: (
        bytes(c if c in alphabet else alphabet[0] for c in range(256)).translate(
            bytes.maketrans(b"-_", b"+/")
        ),
        bytes(alphabet[0] if c in alphabet else ones for c in range(256)),
    )
    for alphabet, ones in ((_BASE64, ord("/")), (_HEX, ord("f")))
}


def _decoded(
    text: str, alphabet: bytes, bits: int, decode: Callable[[bytes], bytes]
) -> Iterator[tuple[int, int, str]]:
    """Each stretch that decodes to text, at any alignment.

    The whole text is decoded at once, which is far quicker than word by word. A byte that
    draws on a character outside the alphabet becomes 0xFF, so it bounds the stretches.
    """
    to_decodable, to_foreign = _TABLES[alphabet]
    for offset in range(0, len(text), _WINDOW):
        # Windows overlap, so that a match on the edge is whole in one of them.
        window = text[offset : offset + _WINDOW + 32_768].encode("ascii", "replace")
        for shift in range(4 if bits == 6 else 2):
            lead = 4 + shift
            padded = b" " * lead + window + b" " * (8 - (lead + len(window)) % 4)
            data = decode(padded.translate(to_decodable))
            foreign = decode(padded.translate(to_foreign)).translate(_SATURATE)
            data = (int.from_bytes(data) | int.from_bytes(foreign)).to_bytes(len(data))
            classes = data.translate(_BYTE_CLASSES).replace(b"2c", b"xx").replace(b"3cc", b"xxx")
            # Ordinary words decode to short scraps of text, so a short one must be a whole run.
            spans = [match.span() for match in re.finditer(b"xxxxxxxxx*", classes)]
            spans += [
                match.span(1)
                for match in re.finditer(rb"\|(xxxx{,4})(?=\|)", classes)
                if padded[match.start(1) * 8 // bits - 1] not in alphabet
            ]
            for start, end in spans:
                first = (offset - lead) * bits + start * 8
                last = first + (end - start) * 8
                if bits == 6 or not _is_fraction(text, first // bits, last // bits):
                    yield first, last, data[start:end].decode(errors="replace")
                    yield last - 8, last, "\n"


def _is_fraction(text: str, start: int, end: int) -> bool:
    """The digits of a number such as 0.503132 are not hex."""
    before = text[max(start - 20, 0) : start]
    return text[start:end].isdigit() and re.search(r"\d\.\d*$", before) is not None
