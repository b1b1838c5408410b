"""Flag the leaves of what is about to go: secrets, rules and values from private results."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from porthole.config.settings import Rule
from porthole.gate.flows import Finding, Found, PrivateValue
from porthole.gate.matcher import RuleMatch, Strings, scan
from porthole.gate.tokens import located, sought, whole_value_tokens
from porthole.models.plain import Parts
from porthole.models.readable import Span, decodings
from porthole.models.verdicts import Flag, Leaf, Origin
from porthole.secrets import Secrets
from porthole.text import one_line

LookUp = Callable[[Collection[str]], dict[str, list[Origin]]]
Trace = dict[Span, list[Origin]]

# How many of a leaf's private values its flag names.
_NAMED = 3


@dataclass
class Contents:
    """What the flags mean for the decision."""

    # By the flag's label.
    findings: dict[str, Finding] = field(default_factory=dict)
    # By the tools whose results held the value. `spellings` has the values as they are written.
    values: dict[frozenset[Origin], PrivateValue] = field(default_factory=dict)
    spellings: dict[frozenset[Origin], set[str]] = field(default_factory=dict)

    def add_value(self, origins: Iterable[Origin], argument: str, where: str, text: str) -> None:
        source = frozenset(origins)
        self.values.setdefault(source, PrivateValue(source, argument, where))
        self.spellings.setdefault(source, set()).add(text)


@dataclass
class FlaggedLeaf:
    """A leaf, with everything else that goes when it goes."""

    parts: Parts
    leaf: Leaf
    # Each text to check, and in words where it is. The leaf's own text is at "".
    places: list[tuple[str, str]]
    # The results that a reference in it drew on. Their values are flagged whatever they are.
    referenced: list[Origin] = field(default_factory=list)
    # The same for the private servers that wrote a file that it names.
    writers: list[Origin] = field(default_factory=list)
    # Whether to look its values up. A whole value that a reference brought in needs no search.
    traced: bool = True

    @property
    def keys(self) -> list[str]:
        return [part for part in self.parts if isinstance(part, str)]


class Approved:
    """What has been allowed to go already. A request that carries it is not asked about."""

    def __init__(self, texts: list[str], credentials: str, secrets: Secrets) -> None:
        strings = Strings(texts)
        readings = [reading.text for reading in strings.views]
        self._text = "\n".join(readings).casefold()
        self._secrets = {
            name for text in [*readings, credentials] for *_, name in secrets.find(text)
        }
        self.tokens = {token for text in readings for token in sought(text)}
        self.tokens.update(token for text in texts for token in whole_value_tokens(text))

    def holds(self, text: str, match: RuleMatch) -> bool:
        if match.kind == "secret":
            return match.name in self._secrets
        # Its rule may have been saved since the approval.
        if match.kind == "deny":
            return False
        written = text[match.start : match.end]
        spellings = (
            each.text for it in (written, written.replace("+", " ")) for each in decodings(it)
        )
        return any(len(each) > 1 and holds_whole(self._text, each) for each in spellings)


def holds_whole(casefolded: str, value: str) -> bool:
    """Whether the text has the value, and not just as part of a longer word or number."""
    return re.search(rf"(?<!\w){re.escape(value.casefold())}(?!\w)", casefolded) is not None


def flag_leaves(
    subjects: list[FlaggedLeaf],
    rules: Sequence[Rule],
    secrets: Secrets,
    look_up: LookUp | None,
    approved: Approved | None = None,
) -> Contents:
    """Set each leaf's flags, and return what they found."""
    values = {text: None for each in subjects for text, _ in each.places}
    keys = {key: None for each in subjects for key in each.keys}
    strings = Strings(values | keys)
    matches = scan(strings, rules, secrets)
    traces: dict[str, Trace] = {}
    if look_up:
        wanted = {text: None for each in subjects if each.traced for text, _ in each.places}
        searched = strings if len(wanted) == len(values) else Strings(wanted | keys)
        traces = _trace(searched, wanted, look_up, approved.tokens if approved else ())
    contents = Contents()
    for subject in subjects:
        if not (matches or traces or subject.referenced or subject.writers):
            continue
        leaf = subject.leaf
        # Reasons go to the model, and a path would show what a flagged key holds.
        risky = any(key in matches or key in traces for key in subject.keys)
        name = "An argument" if risky else one_line(leaf.path, 80)
        flags: dict[str, Flag] = {}
        _flag_sources(flags, subject, name, contents if look_up else Contents())
        for text, where in [*subject.places, *((key, " in a key") for key in subject.keys)]:
            for match in matches.get(text, ()):
                if not (approved and approved.holds(text, match)):
                    _flag_match(flags, match, where, name, contents)
            if text in traces:
                _flag_origins(flags, text, traces[text], where)
                for (start, end), origins in traces[text].items():
                    contents.add_value(origins, name, where, text[start:end])
        leaf.flags = list(flags.values())
        for flag in leaf.flags:
            flag.spans = _merged(flag.spans)
    return contents


def _flag_sources(
    flags: dict[str, Flag], subject: FlaggedLeaf, name: str, contents: Contents
) -> None:
    """Flag what is private by where it came from, whatever it holds."""
    for origins, how, where in (
        (subject.referenced, "a reference put in a value from", ""),
        (subject.writers, "it names a file that may be written by", " in the file that it names"),
    ):
        for origin in origins:
            label, source = (
                f"from:{origin.server}",
                " › ".join(filter(None, (origin.server, origin.tool))),
            )
            flags.setdefault(label, Flag(label, f"{how} {source}")).origins.append(origin)
            contents.add_value([origin], name, where, subject.leaf.text)


def _flag_match(
    flags: dict[str, Flag], match: RuleMatch, where: str, name: str, contents: Contents
) -> None:
    secret = match.kind == "secret"
    label = "secret" if secret else f"rule:{match.name}"
    if label not in flags or not secret:
        what = f"holds the secret {match.name}" if secret else f'matches the rule "{match.name}"'
        what += where + (f", through {match.how}" if match.how else "")
        flags.setdefault(label, Flag(label, what))
        kind = (
            Found.SECRET if secret else Found.DENY_RULE if match.kind == "deny" else Found.ASK_RULE
        )
        contents.findings.setdefault(label, Finding(kind, name, what))
    if not where:
        flags[label].spans.append((match.start, match.end))


def _flag_origins(flags: dict[str, Flag], text: str, trace: Trace, where: str) -> None:
    by_server: dict[str, tuple[list[Span], dict[Origin, None]]] = defaultdict(lambda: ([], {}))
    for span, origins in trace.items():
        for origin in origins:
            by_server[origin.server][0].append(span)
            by_server[origin.server][1][origin] = None
    for server, (found, tools) in by_server.items():
        label, spans = f"from:{server}", _merged(found)
        if label not in flags:
            values = list(dict.fromkeys(text[start:end] for start, end in spans))
            named = ", ".join(f'"{one_line(value, 40)}"' for value in values[:_NAMED])
            more = f" and {len(values) - _NAMED:,} more" if len(values) > _NAMED else ""
            source = ", ".join(origin.tool for origin in list(tools)[:_NAMED])
            flags[label] = Flag(label, f"{named}{more}{where} came from {server} › {source}")
        flags[label].spans += [] if where else spans
        flags[label].origins = sorted({*flags[label].origins, *tools})


def _trace(
    strings: Strings, values: Collection[str], look_up: LookUp, ignored: Collection[str]
) -> dict[str, Trace]:
    """For each string, the spans that came from private results."""
    seen = [(reading, sought(reading.text)) for reading in strings.views]
    whole = {text: whole_value_tokens(text) for text in values}
    tokens = {token for _, each in seen for token in each}
    tokens.update(token for each in whole.values() for token in each)
    tokens.difference_update(ignored)
    known = look_up(tokens) if tokens else {}
    traces: dict[str, Trace] = defaultdict(lambda: defaultdict(list))
    for reading, each in seen:
        # Ordinary words decode to short scraps that could be mistaken for a symbol.
        shortest = 4 if reading.how in ("base64", "hex") else 0
        present = {token for token in known.keys() & each if len(token) >= shortest}
        for token, spans in sorted(located(reading.text, present).items()) if present else ():
            for span in spans:
                touched, start, end = strings.place(reading, *span)
                traces[touched[0]][start, min(end, len(touched[0]))] += known[token]
    for text, own in whole.items():
        for token in own:
            if token in known:
                traces[text][0, len(text)] += known[token]
    return dict(traces)


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
