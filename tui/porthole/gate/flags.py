"""Flag the leaves of a call: secrets, rules and values from private results."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from porthole.config.settings import Rule
from porthole.gate.decisions import Concerns
from porthole.gate.decodings import Span
from porthole.gate.matcher import RuleMatch, Strings, scan
from porthole.gate.tokens import mentions, whole_value_tokens
from porthole.models.plain import Parts
from porthole.models.verdicts import Flag, Leaf, Origin
from porthole.secrets import Secrets
from porthole.text import one_line

LookUp = Callable[[Collection[str]], dict[str, list[Origin]]]
Traces = dict[str, dict[Span, list[Origin]]]

# How many of a leaf's private values its flag names.
_NAMED = 3


def flag_leaves(
    leaves: list[tuple[Parts, Leaf]],
    rules: Sequence[Rule],
    secrets: Secrets,
    look_up: LookUp | None,
    target: str,
) -> Concerns:
    """Set each leaf's flags, from its text, its text before rewrites and the keys above it."""
    values = {leaf.text: None for _, leaf in leaves}
    values.update({leaf.original: None for _, leaf in leaves if leaf.original is not None})
    keys = {part: None for parts, _ in leaves for part in parts if isinstance(part, str)}
    strings = Strings(values | keys)
    matches = scan(strings, rules, secrets)
    traces = _trace(strings, values, look_up) if look_up else {}
    concerns = Concerns()
    for parts, leaf in leaves if matches or traces else ():
        own_keys = [part for part in parts if isinstance(part, str)]
        places = [(leaf.text, "")]
        places += [] if leaf.original is None else [(leaf.original, " before a rewrite")]
        places += [(key, " in a key") for key in own_keys]
        # Reasons go to the model, and a path would show what a flagged key holds.
        risky = any(key in matches or key in traces for key in own_keys)
        subject = "An argument" if risky else one_line(leaf.path, 80)
        flags: dict[str, Flag] = {}
        for text, where in places:
            for match in matches.get(text, ()):
                _flag_match(flags, match, where, subject, concerns)
            if text in traces:
                _flag_origins(flags, text, traces[text], where)
                for origins in traces[text].values():
                    if all(origin.server != target for origin in origins):
                        for origin in origins:
                            sentence = f"{subject} holds a value from {origin.server}."
                            concerns.origins.setdefault(origin.server, sentence)
        leaf.flags = list(flags.values())
        for flag in leaf.flags:
            flag.spans = _merged(flag.spans)
    return concerns


def _flag_match(
    flags: dict[str, Flag], match: RuleMatch, where: str, subject: str, concerns: Concerns
) -> None:
    secret = match.kind == "secret"
    label = "secret" if secret else f"rule:{match.name}"
    if label not in flags or not secret:
        what = f"holds the secret {match.name}" if secret else f'matches the rule "{match.name}"'
        what += where + (f", through {match.how}" if match.how else "")
        flags.setdefault(label, Flag(label, what))
        if match.kind == "deny":
            concerns.denials.setdefault(label, f"{subject} {what}, which denies it.")
        else:
            concerns.questions.setdefault(label, f"{subject} {what}. No grant covers that.")
    if not where:
        flags[label].spans.append((match.start, match.end))


def _flag_origins(
    flags: dict[str, Flag], text: str, trace: dict[Span, list[Origin]], where: str
) -> None:
    by_server: dict[str, dict[Span, str]] = defaultdict(dict)
    for span, origins in trace.items():
        for origin in origins:
            by_server[origin.server].setdefault(span, origin.tool)
    for server, tools in by_server.items():
        if f"from:{server}" not in flags:
            spans = _merged(list(tools))
            values = list(dict.fromkeys(text[start:end] for start, end in spans))
            named = ", ".join(f'"{one_line(value, 40)}"' for value in values[:_NAMED])
            more = f" and {len(values) - _NAMED:,} more" if len(values) > _NAMED else ""
            source = ", ".join(list(dict.fromkeys(tools.values()))[:_NAMED])
            detail = f"{named}{more}{where} came from {server} › {source}"
            flags[f"from:{server}"] = Flag(f"from:{server}", detail, [] if where else spans)


def _trace(strings: Strings, values: Collection[str], look_up: LookUp) -> Traces:
    """For each string, the spans that came from private results."""
    seen = [(view, mentions(view.text)) for view in strings.views]
    whole = {text: whole_value_tokens(text) for text in values}
    tokens = {token for _, each in seen for token in each}.union(*whole.values())
    known = look_up(tokens) if tokens else {}
    traces: Traces = defaultdict(lambda: defaultdict(list))
    for view, each in seen:
        for token in sorted(known.keys() & each.keys()):
            # Ordinary words decode to short scraps that could be mistaken for a symbol.
            for span in each[token] if len(token) > 3 or view.how not in ("base64", "hex") else ():
                touched, start, end = strings.place(view, *span)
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
