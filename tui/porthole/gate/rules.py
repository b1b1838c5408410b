"""Compile the user's rules and rewrites, and run them under a time limit."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from porthole.config.restrictions import BARCODE_RULE
from porthole.config.settings import Config, Rewrite, Rule
from porthole.errors import Stopped, UsageError
from porthole.models.plain import Json

if TYPE_CHECKING:
    from regex import Pattern

    from porthole.gate.value_lists import ValueList

_SECONDS = 0.5
_SECONDS_PER_MEGABYTE = 1.0
# The longest that a search keeps other threads waiting.
_TURN = 0.02


class Budget:
    """The processor time that one pattern may use on one call or result."""

    def __init__(self, owner: str, size: int) -> None:
        self._owner = owner
        self._end = time.thread_time() + _SECONDS + _SECONDS_PER_MEGABYTE * size / 1e6

    def left(self) -> float:
        if (seconds := self._end - time.thread_time()) <= 0:
            raise self.spent()
        return seconds

    def spent(self) -> Stopped:
        return Stopped(
            f"The pattern of {self._owner} took too long, so nothing was sent. "
            "Remove nested repeats such as (a+)+ from it."
        )


def check_rules(config: Config) -> None:
    """Raise UsageError, naming every rule and rewrite that cannot be used."""
    problems = []
    owners: list[Rule | Rewrite] = [*config.rules, *config.rewrites]
    for each in owners:
        try:
            if isinstance(each, Rule) and each.values:
                # Private data may be vast, so it is read only once something is to be checked.
                if not each.of_people:
                    listed(each)
            elif each != BARCODE_RULE:
                compiled(each)
        except (UsageError, Stopped) as error:
            source = each.source if isinstance(each, Rule) else config.path
            problems.append(f"{source}: {error}" if source else str(error))
    if problems:
        raise UsageError("\n".join(problems))


def listed(rule: Rule) -> "ValueList":
    from porthole.gate.value_lists import value_list

    try:
        return value_list(rule)
    except UsageError as error:
        raise Stopped(str(error)) from None


def title(owner: Rule | Rewrite) -> str:
    if isinstance(owner, Rule):
        return f'the rule "{owner.name}"'
    return f'the rewrite of "{owner.pattern}"'


def compiled(owner: Rule | Rewrite) -> "Pattern[str]":
    replace = owner.replace if isinstance(owner, Rewrite) else None
    return _compile(title(owner), owner.pattern, replace)


@lru_cache(maxsize=4096)
def _compile(owner: str, pattern: str, replace: str | None) -> "Pattern[str]":
    import regex

    part = "pattern"
    try:
        if replace is None:
            return regex.compile(pattern, regex.IGNORECASE | regex.MULTILINE)
        result = regex.compile(pattern)
        # A template is only read at a match, so try it on a copy that always matches.
        part = "replacement"
        regex.compile(f"|{pattern}", result.flags).sub(replace, "", count=1)
    except (regex.error, IndexError, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise UsageError(f"The {part} of {owner} is not valid: {error}.") from None
    return result


def finder(rule: Rule, budget: Budget) -> Callable[[str], Iterator[tuple[int, int]]]:
    """What gives the span of each match in a text."""
    return listed(rule).spans if rule.values else partial(_matches, rule, budget)


def _matches(rule: Rule, budget: Budget, text: str) -> Iterator[tuple[int, int]]:
    if rule == BARCODE_RULE:
        # Ours needs no time limit, which spares every command the import of `regex`.
        yield from map(re.Match.span, re.finditer(rule.pattern, text, re.IGNORECASE))
        return
    pattern, position = compiled(rule), 0
    while position <= len(text):
        budget.left()
        spans = []
        try:
            # Giving up the interpreter's lock at each of many matches would be slow.
            for match in pattern.finditer(text, position, concurrent=False, timeout=_TURN):
                spans.append(match.span())
            position = len(text) + 1
        except TimeoutError:
            position = spans[-1][1] if spans else position
            try:
                slow = pattern.search(text, position, concurrent=True, timeout=budget.left())
            except TimeoutError:
                raise budget.spent() from None
            spans += [slow.span()] if slow else []
            position = max(slow.end(), slow.start() + 1) if slow else len(text) + 1
        yield from (span for span in spans if span[0] < span[1])


def rewritten(value: Json, rewrites: Sequence[Rewrite], server: str, tool: str, size: int) -> Json:
    """The value with each fitting rewrite applied to its strings, in order."""
    for rewrite in rewrites:
        if fnmatchcase(server, rewrite.server) and fnmatchcase(tool, rewrite.tool):
            budget = Budget(title(rewrite), size * 10)
            try:
                value = _substitute(value, compiled(rewrite), rewrite.replace, budget)
            except TimeoutError:
                raise budget.spent() from None
    return value


def _substitute(value: Json, pattern: "Pattern[str]", replace: str, budget: Budget) -> Json:
    if isinstance(value, dict):
        return {key: _substitute(item, pattern, replace, budget) for key, item in value.items()}
    if isinstance(value, list):
        return [_substitute(item, pattern, replace, budget) for item in value]
    if isinstance(value, str):
        return pattern.sub(replace, value, timeout=budget.left())
    return value
