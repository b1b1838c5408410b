"""Replace what a model must not see by placeholders, and put the values back."""

import json
import re
import threading
from binascii import b2a_base64
from collections import deque
from collections.abc import Callable, Sequence

from porthole.config.settings import Rule
from porthole.errors import Stopped
from porthole.gate.matcher import RuleMatch, Strings, scan
from porthole.gate.media import payload
from porthole.gate.rules import listed
from porthole.models.plain import Json
from porthole.secrets import Secrets
from porthole.secrets.splice import splice

# [masked:RULE:7] stands for text, and [masked:RULE#7] for the same value as a JSON number.
_PLACEHOLDER = r"\[(?:masked:[\w-]+[:#]\d+|(?:secret|withheld):[\w.-]+)\]"
# Where matches overlap, the strictest decides what replaces them all.
_STRICTNESS = {"mask": 0, "secret": 1, "deny": 2}
_REMEMBERED = 256
# MCP's own words, which a broad rule must not turn into something unreadable.
_PROTOCOL = (
    "_meta annotations assistant audio blob content contents data description image isError "
    "maxTokens messages mimeType name resource resource_link role structuredContent "
    "systemPrompt text type uri user"
)


class Masker:
    def __init__(
        self,
        rules: Sequence[Rule],
        secrets: Secrets,
        table: dict[str, str] | None = None,
        series: str = "",
    ) -> None:
        """`series` ends each rule's name, to keep these placeholders apart from any others."""
        self._series = series
        self.rules = rules
        self._secrets = secrets
        # Placeholder to value. A secret's is empty: its value is looked up when it is restored.
        self._table = dict(table or {})
        self._placeholders = {value: key for key, value in self._table.items() if "#" not in key}
        # What was last put back into a call. A server may echo it where the rule no longer fits.
        self._sent: deque[str] = deque(maxlen=_REMEMBERED)
        self._labels: dict[str, str] = {}
        self._lock = threading.RLock()

    @property
    def rules(self) -> Sequence[Rule]:
        """Those that hide text. Setting others keeps the placeholders given out so far."""
        return self._rules

    @rules.setter
    def rules(self, rules: Sequence[Rule]) -> None:
        self._rules = [rule for rule in rules if rule.action != "ask"]

    @property
    def table(self) -> dict[str, str]:
        return self._table.copy()

    def mask(self, value: Json) -> Json:
        """The value as a model may see it. Raises Stopped if it cannot be checked."""
        texts: dict[str, None] = {}
        fields: dict[str, None] = {}
        of_people = [rule for rule in self._rules if rule.of_people]

        def note(text: str, is_number: bool, key: str) -> str:
            texts[text] = None
            if of_people and key and text.removesuffix(".0").isdigit():
                fields[f"{key}: {text}"] = None
            return text

        def replaced(text: str, is_number: bool, key: str) -> str:
            matches = found.get(text)
            if not matches and (field := labelled and labelled.get(f"{key}: {text}")):
                matches = [
                    it._replace(start=0, end=len(text)) for it in field if it.start > len(key)
                ]
            return self._masked(text, is_number, matches) if matches else text

        try:
            _mapped(value, note)
            strings = Strings(texts.keys() - _PROTOCOL.split())
            found = scan(strings, self._rules, self._secrets)
            # A small number is a person's id only under the name of one.
            labelled = scan(Strings(fields), of_people, Secrets()) if fields else {}
            with self._lock:
                for text in texts:
                    self._reserve(text)
                self._find_echoes(strings, found)
                return _mapped(value, replaced) if found or labelled else value
        except RecursionError:
            raise Stopped("It is nested too deeply to be masked, so it was held back.") from None

    def people_in(self, text: str) -> list[list[str]]:
        """The ids of whoever the text's placeholders stand for: for each person, the main id first.

        A value that no table lists, such as a pattern's match, stands alone. Raises Stopped.
        """
        placeholders = dict.fromkeys(re.findall(_PLACEHOLDER, text) if "[masked:" in text else ())
        values = [
            it for each in placeholders if (it := self._table.get(each, each)) not in ("", each)
        ]
        tables = [rule for rule in self._rules if rule.values and values]
        people = [row for rule in tables for row in listed(rule).rows_with(values)]
        known = {cell for row in people for cell in row}
        return people + [[value] for value in values if value not in known]

    def restore(self, value: Json) -> Json:
        """Put back the values that this masker replaced. Any other placeholder stays as it is."""
        is_call = isinstance(value, dict)
        return _mapped(value, lambda text, *_: self._restored(text, is_call))

    def _restored(self, text: str, is_call: bool) -> Json:
        if "[masked:" not in text and "[secret:" not in text:
            return text
        for placeholder in re.findall(_PLACEHOLDER, text) if is_call else ():
            sent = self._table.get(placeholder, "")
            if len(sent) > 3 and sent != placeholder and sent not in self._sent.copy():
                self._sent.append(sent)
        if "#" in text and self._table.get(text, text) != text:
            return json.loads(self._table[text])
        return re.sub(_PLACEHOLDER, lambda match: self._value(match[0]), text)

    def _value(self, placeholder: str) -> str:
        if placeholder.startswith("[secret:") and placeholder in self._table:
            return self._secrets.value(placeholder[8:-1]) or placeholder
        return self._table.get(placeholder, placeholder)

    def _find_echoes(self, strings: Strings, found: dict[str, list[RuleMatch]]) -> None:
        written, changed = strings.views[0], set()
        for sent in self._sent.copy():
            start = written.text.find(sent)
            while start >= 0:
                (text, *others), first, last = strings.place(written, start, start + len(sent))
                if not others and last <= len(text):
                    found.setdefault(text, []).append(RuleMatch(first, last, "mask", "value", ""))
                    changed.add(text)
                start = written.text.find(sent, start + len(sent))
        for text in changed:
            found[text].sort()

    def _reserve(self, text: str) -> None:
        """Text that only looks like a placeholder stands for itself, and is never given out."""
        if "[masked:" in text:
            for lookalike in re.findall(_PLACEHOLDER, text):
                if lookalike.startswith("[masked:"):
                    self._table.setdefault(lookalike, lookalike)

    def _masked(self, text: str, number: bool, found: list[RuleMatch]) -> str:
        matches = _merged(self._outside_placeholders(text, found))
        if number:
            strictest = max(matches, key=lambda match: _STRICTNESS[match.kind])
            placeholder = self._placeholder(strictest, text)
            if strictest.kind == "mask":
                placeholder = "#".join(placeholder.rsplit(":", 1))
                self._table[placeholder] = text
            return placeholder
        is_json = text[:100].lstrip()[:1] in ("{", "[")
        edits = []
        for match in matches:
            value = text[match.start : match.end]
            value = _without_escapes(value) if is_json and "\\" in value else value
            edits.append((match.start, match.end, self._placeholder(match, value)))
        return splice(text, edits, self.mask)

    def _outside_placeholders(self, text: str, matches: list[RuleMatch]) -> list[RuleMatch]:
        if "[masked:" not in text and "[secret:" not in text and "[withheld:" not in text:
            return matches
        withheld = {f"[withheld:{self._label(rule.name)}]" for rule in self._rules}
        inside: set[int] = set()
        for each in re.finditer(_PLACEHOLDER, text):
            if each[0] in withheld or self._table.get(each[0], each[0]) != each[0]:
                inside.update(range(*each.span()))
        return [each for each in matches if not inside.issuperset(range(each.start, each.end))]

    def _placeholder(self, match: RuleMatch, value: str) -> str:
        if match.kind == "deny":
            return f"[withheld:{self._label(match.name)}]"
        if match.kind == "secret":
            self._table[f"[secret:{match.name}]"] = ""
            return f"[secret:{match.name}]"
        if known := self._placeholders.get(value):
            return known
        stem, table = f"[masked:{self._label(match.name)}{self._series}", self._table
        count = len(self._placeholders) + 1
        while (placeholder := f"{stem}:{count}]") in table or f"{stem}#{count}]" in table:
            count += 1
        self._placeholders[value], table[placeholder] = placeholder, value
        return placeholder

    def _label(self, name: str) -> str:
        """The rule's name for a placeholder, unless it is named after what it hides."""
        if name not in self._labels:
            label = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")
            telling = scan(Strings([name, label]), self._rules, self._secrets)
            self._labels[name] = label if label and not telling else "value"
        return self._labels[name]


def _without_escapes(value: str) -> str:
    """A value from JSON text as a tool would take it, if it is valid in that text too."""
    try:
        plain: str = json.loads(f'"{value}"')
    except ValueError:
        return value
    return plain if plain.isprintable() and '"' not in plain and "\\" not in plain else value


def _merged(matches: list[RuleMatch]) -> list[RuleMatch]:
    merged: list[RuleMatch] = []
    for match in matches:
        if merged and match.start < merged[-1].end:
            last = merged.pop()
            strictest = max(last, match, key=lambda each: _STRICTNESS[each.kind])
            match = strictest._replace(start=last.start, end=max(last.end, match.end))
        merged.append(match)
    return merged


def _mapped(value: Json, change: Callable[[str, bool, str], Json], under: str = "") -> Json:
    """A copy with `change(text, is_number, its key)` applied to each string, key and number."""
    if isinstance(value, str):
        return change(value, False, under)
    if isinstance(value, list | tuple):
        return [_mapped(item, change, under) for item in value]
    if isinstance(value, dict):
        media, text = payload(value)
        copy: dict[str, Json] = {}
        for key, item in value.items():
            name = str(change(key, False, ""))
            # Two withheld keys get the same placeholder, and neither value may be lost.
            name += f" ({len(copy) + 1})" if name in copy else ""
            copy[name] = item if media and key == media else _mapped(item, change, key)
        if text is not None and (changed := str(change(text, False, ""))) != text:
            data = changed.encode(errors="surrogateescape")
            copy[media] = b2a_base64(data, newline=False).decode()
        return copy
    if isinstance(value, int | float) and not isinstance(value, bool):
        text = repr(value)
        return value if (changed := change(text, True, under)) == text else changed
    return value
