"""Find secrets and rule matches in many strings at once, through their encodings."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from porthole.config.settings import Rule
from porthole.gate import rules
from porthole.gate.decodings import Decoding, decodings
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
        for text, start, end, how in _rule_matches(strings, rule):
            found[text].setdefault((start, end, rule.action, rule.name), how)
    return {
        text: sorted(RuleMatch(*key, how) for key, how in each.items())
        for text, each in found.items()
    }


def _rule_matches(strings: Strings, rule: Rule) -> Iterator[tuple[str, int, int, str]]:
    size = sum(len(view.text) for view in strings.views) + 200 * len(strings.texts)
    budget = rules.Budget(rules.title(rule), size)
    # Strings are searched one by one where their neighbours could change the answer.
    alone: dict[str, None] = {}
    if len(strings.texts) > 1 and re.search(r"\\[AZzG]|\(\?<?[=!]|\(\?\w*-\w*m", rule.pattern):
        alone = dict.fromkeys(strings.texts)
    else:
        spans = [(view, list(rules.matches(rule, view.text, budget))) for view in strings.views]
        placed = [(*strings.place(view, *span), view.how) for view, each in spans for span in each]
        for touched, _, end, _ in placed:
            if end > len(touched[0]):
                alone.update(dict.fromkeys(touched))
        for touched, start, end, how in placed:
            if touched[0] not in alone:
                yield touched[0], start, end, how
    for text in alone:
        for view in decodings(text):
            for span in rules.matches(rule, view.text, budget):
                yield text, *view.source(*span), view.how
