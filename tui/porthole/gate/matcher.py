"""Find secrets and rule matches in many strings at once, through their encodings."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple

from porthole.config.settings import Rule
from porthole.gate import rules
from porthole.models.readable import Decoding, Span, decodings
from porthole.secrets import Secrets

_GAP = "\n\n"


class RuleMatch(NamedTuple):
    start: int
    end: int
    # `secret`, or a rule's action.
    kind: str
    name: str
    # The encoding that hid it, if any.
    how: str


class Strings:
    """Distinct strings, joined so that thousands of short ones are decoded in one pass."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = list(dict.fromkeys(texts))
        self._starts = list(accumulate((len(text) + len(_GAP) for text in self.texts), initial=0))
        self.views = list(decodings(_GAP.join(self.texts)))

    def place(self, view: Decoding, start: int, end: int) -> tuple[list[str], int, int]:
        """The strings that a span of a view touches, and the span counted from the first."""
        start, end = view.source(start, end)
        first = bisect_right(self._starts, start) - 1
        last = bisect_right(self._starts, end - 1) - 1
        return self.texts[first : last + 1], start - self._starts[first], end - self._starts[first]

    def by_string(
        self, view: Decoding, spans: list[Span], crossed: dict[str, None]
    ) -> Iterator[tuple[str, list[Span]]]:
        """The spans of a view, in each string's own terms. Strings that one crosses are noted."""
        if view.parent:
            spans = [view.source(*span) for span in spans]
        spans.sort()
        done = 0
        while done < len(spans):
            index = bisect_right(self._starts, spans[done][0]) - 1
            base, text = self._starts[index], self.texts[index]
            stop = bisect_left(spans, (self._starts[index + 1],), done)
            own, done = spans[done:stop], stop
            if (last := max(map(itemgetter(1), own))) > base + len(text):
                touched = self.texts[index : bisect_right(self._starts, last - 1)]
                crossed.update(dict.fromkeys(touched))
            yield text, [(start - base, end - base) for start, end in own] if base else own


def scan(
    strings: Strings, user_rules: Sequence[Rule], secrets: Secrets
) -> dict[str, list[RuleMatch]]:
    """The matches in each string that has any, in order."""
    found: dict[str, dict[tuple[int, int, str, str], str]] = defaultdict(dict)
    for view in strings.views:
        for start, end, name in secrets.find(view.text, any_case=True):
            touched, start, end = strings.place(view, start, end)
            if start < len(touched[0]):
                span = start, min(end, len(touched[0]))
                found[touched[0]].setdefault((*span, "secret", name), view.how)
            # Only a private key without its last line runs on, and what follows is not part of it.
            for text in touched[1:]:
                for start, end, name in secrets.find(text, any_case=True):
                    found[text].setdefault((start, end, "secret", name), "")
    for rule in user_rules:
        owner = rule.action, rule.name
        for text, spans, how in _rule_matches(strings, rule):
            # The first reading that found a span says how it was hidden.
            known = found[text]
            known |= {key: how for span in spans if (key := span + owner) not in known}
    return {
        text: sorted([RuleMatch._make((*key, how)) for key, how in each.items()])
        for text, each in found.items()
        if each
    }


def _rule_matches(strings: Strings, rule: Rule) -> Iterator[tuple[str, list[Span], str]]:
    """Each string with the spans that match in one of its decodings, and that encoding."""
    size = sum(len(view.text) for view in strings.views) + 200 * len(strings.texts)
    find = rules.finder(rule, rules.Budget(rules.title(rule), size))
    # Strings are searched one by one where their neighbours could change the answer.
    alone: dict[str, None] = {}
    placed: list[tuple[str, list[Span], str]] = []
    if len(strings.texts) > 1 and re.search(r"\\[AZzG]|\(\?<?[=!]|\(\?\w*-\w*m", rule.pattern):
        alone = dict.fromkeys(strings.texts)
    else:
        for view in strings.views:
            spans = list(find(view.text))
            placed += [(*each, view.how) for each in strings.by_string(view, spans, alone)]
    yield from (each for each in placed if each[0] not in alone)
    for text in alone:
        for view in decodings(text):
            spans = [view.source(*span) for span in find(view.text)]
            yield text, spans, view.how
