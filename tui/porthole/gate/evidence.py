"""Match a call's arguments to the requests that carried them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from urllib.parse import parse_qsl, unquote

from porthole.gate.destinations import ROUTINE_HEADER
from porthole.models.plain import Json, JsonObject, Parts, leaves, spell
from porthole.models.readable import decodings
from porthole.models.servers import Contact, Outcome

_WORD = r"[^\W_]+"
_NUMBER = r"(?<![\w.])[-+]?(?:\d{1,3}(?:,\d{3})+|\d{1,40})(?:\.\d{1,40})?(?:[eE][-+]?\d\d?)?(?!\w)"
# Servers rename a setting on its way out: `max_results` becomes `retmax` or `pageSize`.
_SYNONYMS = (r"max|limit|size|count|rows|num|top|per_?page|^[nk]$", r"page$|offset|start|skip|from")


def general_path(parts: Parts) -> str:
    """The path without positions in lists, such as `genes[]`."""
    path = ""
    for part in parts:
        step = "[]" if isinstance(part, int) else spell([part])
        path += step if not path or step[0] == "[" else f".{step}"
    return path


def carried(arguments: JsonObject, contacts: list[Contact]) -> dict[str, list[str]]:
    """For each general path, the hosts whose requests held its value."""
    traffic: dict[str, _Traffic] = defaultdict(_Traffic)
    for contact in contacts:
        if contact.method and contact.outcome is not Outcome.REFUSED:
            traffic[contact.host].read(contact)
    found: dict[str, list[str]] = {}
    for parts, value in leaves(arguments) if traffic else ():
        if value is not None and not isinstance(value, dict | list):
            path = general_path(parts)
            for host, sent in traffic.items():
                if host not in found.get(path, ()) and sent.holds(_last_name(parts), _text(value)):
                    found.setdefault(path, []).append(host)
    return found


class _Traffic:
    """What one host was sent."""

    def __init__(self) -> None:
        # Each field's value in lower case, to the names it was sent under.
        self._fields: dict[str, set[str]] = defaultdict(set)
        self._words: set[str] = set()
        self._folded: set[str] = set()
        self._numbers: set[str] = set()

    def read(self, contact: Contact) -> None:
        texts = []
        # An argument may be the address itself, as a browser's or a fetch tool's is.
        for address in (contact.url, unquote(contact.url)):
            for spelling in (address, address.removesuffix("/")):
                self._fields[spelling.casefold()].add("")
        for name, value in _fields(contact):
            self._fields[_standard(value).casefold()].add(name)
            # A name in lower case is the service's own. Any other may be data, such as a gene.
            texts += [value] if name.islower() else [name, value]
        for view in decodings("\n\n".join(texts)):
            words = set(re.findall(_WORD, re.sub(r"(?<!\w)\d+\.\d+", " ", view.text)))
            self._words |= words
            self._numbers.update(map(_standard, set(re.findall(_NUMBER, view.text))))
            self._folded.update(word.casefold() for word in words)

    def holds(self, name: str, text: str) -> bool:
        written, text = text, _standard(text)
        names = self._fields.get(text.casefold(), set())
        if re.fullmatch(r"(?i)[-+]?\d*+\.?\d*|true|false|yes|no|\w", text):
            # A short number, a switch or a letter turns up by chance, so its field must fit too.
            digits = len(re.sub(r"\D", "", text).strip("0"))
            if digits >= 5 and (written in self._words or text in self._numbers):
                return True
            return any(digits >= (4 if each else 3) or _akin(name, each) for each in names)
        if names:
            return True
        words = re.findall(_WORD, text)
        if sum(map(len, words)) < 4:
            return text.isupper() and text in self._words
        present = [word for word in words if word.casefold() in self._folded]
        # A query may be reordered or cut, so one symbol such as V600E is enough.
        return len(present) == len(words) or any(
            len(word) > 3 and not word.isdigit() and (word.isupper() or not word.isalpha())
            for word in present
        )


def _standard(text: str) -> str:
    """A number in one spelling, so that 48213, 48213.0, 48,213 and 4.8213e4 are the same."""
    if not re.fullmatch(_NUMBER, text := text.strip()):
        return text
    digits = f"{Decimal(text.replace(',', '')):f}"
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits


def _akin(argument: str, field: str) -> bool:
    argument, field = (re.sub(r"(?<=[a-z])(?=[A-Z])", "_", n).lower() for n in (argument, field))
    return (
        argument == field != ""
        or any(word in field for word in re.findall(r"[^\W_]{3,}", argument))
        or any(word in argument for word in re.findall(r"[^\W_]{3,}", field))
        or any(re.search(group, argument) and re.search(group, field) for group in _SYNONYMS)
    )


def _fields(contact: Contact) -> Iterator[tuple[str, str]]:
    """Each name and value in the request. Parts of the address and a plain body have no name."""
    address, _, query = contact.url.partition("?")
    yield from (("", unquote(part)) for part in re.sub(r"^\w+://[^/]*", "", address).split("/"))
    yield from (("", label) for label in contact.host.split(".")[:-2] if not label.isdigit())
    yield from _form(query)
    content_type = ""
    for name, value in contact.headers:
        content_type = value if name.lower() == "content-type" else content_type
        if not re.fullmatch(ROUTINE_HEADER, name):
            yield name.lower(), value
    if boundary := re.search(r'(?i)multipart/.*boundary="?([^";]+)', content_type):
        for part in contact.body.split(f"--{boundary[1]}"):
            head, *content = re.split(r"\r?\n\r?\n", part, maxsplit=1)
            field = re.search(r'\bname="?([^";\r\n]*)', head)
            yield from _value(field[1] if field else "", "".join(content).strip())
            yield from (("filename", each) for each in re.findall(r'filename="([^"]*)', head))
    elif re.fullmatch(r"[\w.%\[\]-]+=\S*", contact.body):
        yield from _form(contact.body)
    else:
        yield from _value("", contact.body)


def _form(text: str) -> Iterator[tuple[str, str]]:
    for name, value in parse_qsl(text, keep_blank_values=True):
        yield from _value(name, value) if value else [("", name)]


def _value(name: str, text: str) -> Iterator[tuple[str, str]]:
    try:
        data = json.loads(text) if text.lstrip()[:1] in ("{", "[") else None
    except (ValueError, RecursionError):
        data = None
    if data is not None:
        yield from ((_last_name(parts) or name, _text(value)) for parts, value in leaves(data))
    else:
        yield name, text
        if name and re.search(r"[,\n]", text):
            yield from ((name, item) for item in re.split(r"[,\n]", text))


def _last_name(parts: Parts) -> str:
    return next((part for part in reversed(parts) if isinstance(part, str)), "")


def _text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value)
