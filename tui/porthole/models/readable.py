"""Stored text as a person would read it, for searching it and for finding the values in it."""

import re
import unicodedata
from binascii import a2b_base64
from functools import lru_cache

_BASE64_FIELD = r'"(?:data|blob)\\*": ?\\*"([A-Za-z0-9+/=]+)(?=\\*")'
_ESCAPES = r"\\\\{0,7}u[0-9a-fA-F]{4}(?:\\+u[0-9a-fA-F]{4})*"


def folded(text: str) -> str:
    """Lower case, without accents."""
    if text.isascii():
        return text.lower()
    text = re.sub("[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text).casefold())
    # Unicode does not take these for accented letters.
    for letter, plain in zip("øłđıħ", "oldih", strict=True):
        text = text.replace(letter, plain)
    return text


def readable(text: str) -> str:
    """JSON text with its \\u escapes and base64 files decoded, and its binary data left out."""
    if '"blob' in text or ('"data' in text and ("mimeType" in text or "media_type" in text)):
        text = re.sub(_BASE64_FIELD, _file, text)
    if "\\u" in text:
        text = re.sub(_ESCAPES, lambda match: _characters(match[0]), text)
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
    return units.decode("utf-16-be", errors="replace")
