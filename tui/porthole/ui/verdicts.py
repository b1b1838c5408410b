"""Verdicts and flagged values as styled text. A verdict is always a sign, a word and a colour."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from textual.content import Content

from porthole.models.verdicts import Leaf, Verdict
from porthole.text import has_hidden, one_line, visible

COLOURS = {
    Verdict.STAYS: "$text-success",
    Verdict.MAY_LEAVE: "$text-warning",
    Verdict.LEAVES: "$text-error",
}
# `$text-muted` is an automatic colour, which styled text cannot resolve.
MUTED = "$foreground 75%"
FAINT = "$foreground 58%"
FLAG_STYLE = "$text-error"
MATCH_STYLE = "bold underline on $error 35%"
HIDDEN_STYLE = "italic $text-accent on $accent 20%"
SIGNS = {"\n": "↵", "\t": "⇥"}

Spans = Sequence[tuple[int, int]]


def verdict_badge(verdict: Verdict) -> Content:
    return Content.styled(f"{verdict.sign} {verdict}", COLOURS[verdict])


def arguments_went(verdict: Verdict) -> Content:
    """Where an ended call's arguments went. This says nothing of its result."""
    went = {"stays": "stayed", "may-leave": "may have left", "leaves": "left"}[verdict]
    return Content.assemble(("arguments ", MUTED), (f"{verdict.sign} {went}", COLOURS[verdict]))


def result_went(words: str, verdict: Verdict | None) -> Content:
    """Where a result went, in its own colour. One that went nowhere has no verdict."""
    sign, colour = (f"{verdict.sign} ", COLOURS[verdict]) if verdict else ("", MUTED)
    return Content.assemble(("result ", MUTED), (sign + one_line(words), colour))


def worst(leaves: Iterable[Leaf]) -> Leaf:
    order = list(Verdict)
    return max(leaves, key=lambda leaf: order.index(leaf.verdict))


def shared_leaf(leaves: Iterable[Leaf]) -> Leaf | None:
    """One of the leaves, if they all have the same verdict and hosts. That is then said once."""
    phrases = {leaf.phrase: leaf for leaf in leaves}
    return next(iter(phrases.values())) if len(phrases) == 1 else None


def stands_out(leaf: Leaf, shared: str) -> bool:
    """Whether a value's verdict is said beside it: it is not the one that is said once."""
    return one_line(leaf.phrase) != one_line(shared)


def verdict_phrase(leaf: Leaf) -> Content:
    return Content.styled(one_line(leaf.phrase), COLOURS[leaf.verdict])


def flagged_spans(leaf: Leaf) -> Spans:
    """Where the leaf's flags match, in order, with overlaps joined."""
    spans: list[tuple[int, int]] = []
    for start, end in sorted(span for flag in leaf.flags for span in flag.spans):
        if spans and start < spans[-1][1]:
            start, earlier_end = spans.pop()
            end = max(end, earlier_end)
        spans.append((start, end))
    return spans


def spelled(text: str) -> Content:
    """One line in which a hidden character looks different from the same escape typed out."""
    if text.isascii() and text.isprintable():
        return Content(text)
    parts: list[str | tuple[str, str]] = []
    for piece in re.findall(r"[ -~]+|.", text, re.DOTALL):
        if piece in SIGNS:
            parts.append((SIGNS[piece], "dim"))
        else:
            parts.append((visible(piece), HIDDEN_STYLE) if has_hidden(piece) else piece)
    return Content.assemble(*parts)


def marked(text: str, spans: Spans, start: int, end: int) -> Content:
    """`text[start:end]` on one line, with the spans of `flagged_spans` highlighted."""
    parts = []
    first = bisect_right(spans, start, key=lambda span: span[1])
    for low, high in spans[first : bisect_left(spans, (end, 0))]:
        low, high = max(low, start), min(high, end)
        parts += [spelled(text[start:low]), spelled(text[low:high]).stylize(MATCH_STYLE)]
        start = high
    return Content.assemble(*parts, spelled(text[start:end]))


def highlighted(leaf: Leaf, limit: int = 300) -> Content:
    """The value on one line. One that is too long is cut so that its first match shows."""
    spans = flagged_spans(leaf)
    start = 0
    if spans and spans[0][1] >= limit and len(leaf.text) > limit:
        start = max(min(spans[0][0] - limit // 4, len(leaf.text) - limit + 1), 0)
    cut = len(leaf.text) - start > limit
    end = start + limit - cut - bool(start) if cut else len(leaf.text)
    return Content.assemble("…" * bool(start), marked(leaf.text, spans, start, end), "…" * cut)


def flag_notes(leaves: Iterable[Leaf]) -> list[str]:
    notes = (f"⚑ {flag.label} · {flag.detail}" for leaf in leaves for flag in leaf.flags)
    return list(dict.fromkeys(notes))


def source_notes(leaf: Leaf) -> list[str]:
    """The reference that brought a value in, unless a flag names it, and what it stands for."""
    unnamed = leaf.reference and not any(leaf.reference in flag.detail for flag in leaf.flags)
    return [f"◂ {note}" for note in (unnamed and f"from {leaf.reference}", leaf.note) if note]


def leaf_line(leaf: Leaf) -> Content:
    """What the gate says of a leaf: its verdict and hosts, then a line for each flag."""
    lines = [verdict_phrase(leaf)]
    lines += [Content.styled(one_line(note), FLAG_STYLE) for note in flag_notes([leaf])]
    lines += [Content.styled(one_line(note), MUTED) for note in source_notes(leaf)]
    if leaf.original is not None:
        lines.append(Content.styled(f"↻ rewritten from {one_line(leaf.original)}", MUTED))
    return Content("\n").join(lines)
