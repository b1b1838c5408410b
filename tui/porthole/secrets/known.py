"""The secrets that this process knows, in each of their spellings."""

import json
import re
from binascii import b2a_base64, crc32
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from porthole.config.settings import Config
from porthole.models.plain import Json
from porthole.secrets.credentials import credentials, is_ordinary
from porthole.secrets.formats import has_run, holds, keys_in
from porthole.secrets.splice import splice

Found = tuple[int, int, str]

PLACEHOLDER = r"\[secret:([\w.-]+)]"
# Long text is searched a window at a time, so that other threads get their turn.
_WINDOW = 1 << 18
_LONGEST_KEY = 16_384


class Secrets:
    def __init__(self) -> None:
        # Name to value: what was added, and then the keys that were recognised by their format.
        self._known: dict[str, str] = {}
        self._recognised: dict[str, str] = {}
        # A spelling, its secret's name, the length of any context before the secret, and
        # whether it holds a run. The list is replaced whole, since other threads read it.
        self._spellings: list[tuple[str, str, int, bool]] = []
        self._last_config = ""

    @classmethod
    def of(cls, config: Config) -> "Secrets":
        secrets = cls()
        secrets.update(config)
        return secrets

    def update(self, config: Config) -> None:
        """Add the credentials in a configuration and its environment. Earlier ones stay."""
        if (description := repr(config)) == self._last_config:
            return
        for name, value, before in credentials(config):
            if before:
                self._keep(name, value, [before + value], len(before))
            else:
                self.add(name, value)
        self._last_config = description

    def add(self, name: str, value: str) -> None:
        """A short or ordinary value is left out: it would be replaced all over the history."""
        value = value.strip()
        if not is_ordinary(value) and value not in self._known.values():
            self._keep(name, value, _spellings(value))

    def value(self, name: str) -> str | None:
        """What `[secret:NAME]` stands for, if this process knows."""
        return self._known.get(name) or self._recognised.get(name)

    def find(self, text: str, *, any_case: bool = False) -> list[Found]:
        """The start, end and name of each secret, in order and without overlaps."""
        found: list[Found] = []
        for offset in range(0, len(text), _WINDOW):
            first = max(offset - 4, 0)
            window = text[first : offset + _WINDOW + _LONGEST_KEY]
            for start, end, name in self._search(window, any_case):
                if offset <= first + start < offset + _WINDOW:
                    found.append((first + start, first + end, name))
        merged: list[Found] = []
        for start, end, name in sorted(found, key=lambda each: (each[0], -each[1])):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
            else:
                merged.append((start, end, name))
        return merged

    def redact(self, text: str) -> str:
        """Replace each secret by `[secret:NAME]`. JSON text stays valid."""
        edits = [(start, end, f"[secret:{name}]") for start, end, name in self.find(text)]
        return splice(text, edits, self.redact_json) if edits else text

    def redact_json(self, value: Json) -> Json:
        """The value without secrets in its strings, keys and numbers. It is never changed."""
        return self._rebuilt(value) if any(map(self.find, _batches(value))) else value

    def restore(self, value: Json) -> Json:
        """A stored value with the secrets that this process knows put back."""
        if isinstance(value, dict):
            return {self.restore(key): self.restore(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.restore(item) for item in value]
        if isinstance(value, str):
            return re.sub(PLACEHOLDER, lambda each: self.value(each[1]) or each[0], value)
        return value

    def _rebuilt(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self._rebuilt(key): self._rebuilt(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._rebuilt(item) for item in value]
        if isinstance(value, str):
            return self.redact(value) if len(value) > 5 else value
        if isinstance(value, int) and (redacted := self.redact(str(value))) != str(value):
            return redacted
        return value

    def _search(self, text: str, any_case: bool) -> Iterator[Found]:
        with_run = has_run(text)
        # U+0130 alone grows when lowered, which would shift every later position.
        searched = text.replace("\u0130", "i").lower() if any_case else text
        for spelling, name, context, needs_run in self._spellings:
            wanted = spelling.lower() if any_case else spelling
            if (with_run or not needs_run) and holds(searched, wanted):
                start = searched.find(wanted)
                while start >= 0:
                    end = start + len(wanted)
                    if not (context and text[end : end + 1].isalnum()):
                        yield start + context, end, name
                    start = searched.find(wanted, end)
        for start, end, kind in keys_in(text, with_run=with_run):
            yield start, end, self._recognise(kind, text[start:end])

    def _recognise(self, kind: str, value: str) -> str:
        # Sixteen bits tell keys apart in every process, and are too few to give a password away.
        name = f"{kind}-{crc32(_bytes(value)) & 0xFFFF:04x}"
        while self._recognised.setdefault(name, value) != value:
            name += "x"
        return name

    def _keep(self, name: str, value: str, spellings: Iterable[str], context: int = 0) -> None:
        base = name = re.sub(r"[^\w.-]+", "_", name)
        count = 1
        while self._known.setdefault(name, value) != value:
            count += 1
            name = f"{base}-{count}"
        new = [(each, name, context, has_run(each)) for each in spellings]
        self._spellings = list(dict.fromkeys(self._spellings + new))


def _spellings(value: str) -> list[str]:
    """The value as it appears in JSON, in JSON inside JSON, in a URL, in hex and in base64."""
    data = _bytes(value)
    spellings = [value, quote(data), quote(data, safe=""), quote_plus(data)]
    for ascii_only in (True, False):
        escaped = json.dumps(value, ensure_ascii=ascii_only)[1:-1]
        spellings += [escaped, escaped.replace("/", "\\/"), json.dumps(escaped)[1:-1]]
    spellings += [data.hex(), data.hex().upper()]
    for shift in range(3):
        # Only the characters that do not depend on the neighbouring bytes.
        encoded = b2a_base64(bytes(shift) + data).decode()
        core = encoded[(shift * 8 + 5) // 6 : (shift + len(data)) * 8 // 6]
        if len(core) >= 10:
            spellings += [core, core.replace("+", "-").replace("/", "_")]
    return spellings


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _batches(value: Json) -> Iterator[str]:
    """The value's strings, keys and long integers, joined so that few searches cover them."""
    stack, batch = [value], []
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            if len(item) > 2000:
                yield item
            elif len(item) > 5:
                batch.append(item)
        elif isinstance(item, dict):
            stack += item
            stack += item.values()
        elif isinstance(item, list | tuple):
            stack += item
        elif isinstance(item, int) and abs(item) >= 10**7:
            batch.append(str(item))
        if len(batch) >= 4000:
            yield "\n".join(batch)
            batch = []
    yield "\n".join(batch)
