"""Markdown as lines. Links, images, HTML and entities stay as written, so nothing hides or acts."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from rich.cells import cell_len
from textual.content import Content, Span

from porthole.agent.events import Form, Mark, MarkKind
from porthole.text import has_hidden, visible
from porthole.ui.pane import clickable
from porthole.ui.verdicts import FAINT, HIDDEN_STYLE, MUTED
from porthole.ui.viewer import syntax
from porthole.ui.viewer.layout import BLANK, flowed, hanging, tinted

SIGNS = {MarkKind.UNSUPPORTED: "†", MarkKind.HELD: "‡", MarkKind.SUPPORTED: ""}
MARK_STYLES = {
    MarkKind.UNSUPPORTED: "bold underline $text-warning",
    MarkKind.HELD: "$text-success",
    MarkKind.SUPPORTED: "underline",
}
# Control codes carry marks and hidden characters through the parser. The text's own are spelled
# out first. A marked text goes in hexadecimal, so that no value is read as Markdown.
_MARK, _HIDDEN, _END = "\x01", "\x02", "\x03"
_MARKED = re.compile(f"([{_MARK}{_HIDDEN}])([^{_END}]*){_END}")
_EMPHASIS = {"em": "italic", "strong": "bold"}
_ADDRESS = re.compile(r"\bhttps?://[^\s<>)\]]+")
_LINK = re.compile(r"\[([^\[\]]+)\]\([^()\s]+\)")


def prepared(text: str, marks: Iterable[tuple[int, int, Mark]] = ()) -> str:
    """Safe source for the parser. Each mark comes with its start and end in this text, in order."""
    parts, done = [], 0
    for start, end, mark in marks:
        value = text[start:end].replace("\\|", "|") if mark.form is Form.TABLE else text[start:end]
        hexadecimal = visible(value).expandtabs(4).encode().hex()
        code = f"{_MARK}{mark.kind},{mark.form},{mark.start},{hexadecimal}{_END}"
        parts += [_spelled(text[done:start]), code]
        done = end
    return "".join([*parts, _spelled(text[done:])]).expandtabs(4)


def _marked(code: str) -> Content:
    name, form, start, hexadecimal = code.split(",")
    kind, text = MarkKind(name), Content(bytes.fromhex(hexadecimal).decode())
    if form == Form.INLINE:
        text = (text + SIGNS[kind]).stylize(MARK_STYLES[kind])
    elif form == Form.PARAGRAPH:
        text = text.stylize(MUTED) + Content.styled(SIGNS[kind], MARK_STYLES[kind])
    return clickable(text, f"owner('sources', {start})")


def _spelled(text: str) -> str:
    def spell(match: re.Match[str]) -> str:
        return f"{_HIDDEN}{visible(match[0])}{_END}" if has_hidden(match[0]) else match[0]

    return re.sub(r"[^ -~\n\t]", spell, text.replace("\r\n", "\n"))


def literal(source: str) -> Content:
    """Prepared text as it is, with its marks."""
    first, *rest = _MARKED.split(source)
    parts: list[str | Content] = [visible(first)]
    for kind, inside, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        marked = _marked(inside) if kind == _MARK else Content.styled(inside, HIDDEN_STYLE)
        parts += [marked, visible(after)]
    return Content.assemble(*parts)


def inline(parent: SyntaxTreeNode) -> Content:
    parts: list[Content] = []
    for node in parent.children:
        if node.type in ("softbreak", "hardbreak"):
            parts.append(Content("\n"))
        elif node.type == "code_inline":
            parts.append(literal(node.content).stylize_before("$text-accent"))
        elif node.type == "inline":
            parts.append(inline(node))
        elif node.type not in _EMPHASIS:
            parts.append(_with_addresses(literal(node.content)))
        elif parts and re.search(r"[^\W_][†‡]?\Z", parts[-1].plain[-2:]):
            # 2*3*4 is a product, and must not read as 234.
            parts.append(Content.assemble(node.markup, inline(node), node.markup))
        else:
            parts.append(inline(node).stylize_before(_EMPHASIS[node.type]))
    return Content.assemble(*parts)


def _with_addresses(text: Content) -> Content:
    spans = [Span(*match.span(), "$text-primary") for match in _ADDRESS.finditer(text.plain)]
    for link in _LINK.finditer(text.plain):
        spans += [Span(*link.span(1), "$text-primary"), Span(link.end(1), link.end(), FAINT)]
        spans.append(Span(link.start(), link.start(1), FAINT))
    return text.add_spans(spans)


GAP = "  "


def table(node: SyntaxTreeNode, width: int) -> list[Content]:
    rows = [row for part in node.children for row in part.children]
    head, *body = [[inline(cell) for cell in row.children] for row in rows]
    widths = _widths([head, *body], width - len(GAP) * (len(head) - 1))
    if widths is None:
        return _records(head, body, width)
    right = [cell.attrs.get("style") == "text-align:right" for cell in rows[0].children]
    lines = _row([cell.stylize_before("bold") for cell in head], widths, right)
    lines.append(Content.styled(GAP.join("─" * each for each in widths), FAINT))
    return lines + [line for row in body for line in _row(row, widths, right)]


def _widths(rows: list[list[Content]], room: int) -> list[int] | None:
    """The widest column gives way first, but no word or number is broken."""
    columns = list(zip(*rows, strict=True))
    words = ([word for cell in column for word in cell.plain.split()] for column in columns)
    least = [max(map(cell_len, each), default=1) or 1 for each in words]
    if sum(least) > room:
        return None
    widths = [min(max(1, *(cell.cell_length for cell in column)), room) for column in columns]
    for _ in range(sum(widths) - room):
        loose = (at for at, each in enumerate(widths) if each > least[at])
        widths[max(loose, key=widths.__getitem__)] -= 1
    return widths


def _row(cells: list[Content], widths: list[int], right: list[bool]) -> list[Content]:
    columns = [
        [line.pad_left((width - line.cell_length) * is_right) for line in flowed(cell, width)]
        for cell, width, is_right in zip(cells, widths, right, strict=True)
    ]
    return [
        Content(GAP).join(part.truncate(w, pad=True) for part, w in zip(parts, widths, strict=True))
        for parts in zip_longest(*columns, fillvalue=BLANK)
    ]


def _records(head: list[Content], body: list[list[Content]], width: int) -> list[Content]:
    lines: list[Content] = []
    for row in body:
        lines += [BLANK] * bool(lines)
        for name, value in zip(head, row, strict=True):
            label = (name + ": ").stylize_before(FAINT) if name else BLANK
            lines += flowed(label + value, width)
    return lines


_BLOCK_RULES = ["blockquote", "code", "fence", "heading", "hr", "list", "table"]
_PARSER = MarkdownIt("zero").enable([*_BLOCK_RULES, "backticks", "emphasis", "escape", "newline"])
_HEADINGS = {"h1": "bold underline $text-primary", "h2": "bold $text-primary"}
_MARKUP = re.compile(r"[\s*_`~#>|:+\\-]+")
NARROWEST = 8
MOST_CELLS = 3000


def markdown(text: str, width: int, marks: Iterable[tuple[int, int, Mark]] = ()) -> list[Content]:
    source = prepared(text, marks)
    plain = literal(source.strip("\n"))
    rows = [line.count("|") for line in source.split("\n")]
    # The parser pads every row of a table to the length of its header.
    if len(rows) * max(rows) > MOST_CELLS:
        return flowed(plain, width)
    try:
        lines = _blocks(SyntaxTreeNode(_PARSER.parse(source)), width)
    except RecursionError:
        lines = []
    # The parser drops some text, such as a row's cells beyond those of the table's header.
    if _characters(plain.plain) - _characters("".join(line.plain for line in lines)):
        return flowed(plain, width)
    return lines


def _characters(text: str) -> Counter[str]:
    return Counter(_MARKUP.sub("", text))


def _blocks(parent: SyntaxTreeNode, width: int) -> list[Content]:
    if width < NARROWEST:
        raise RecursionError("It is nested so deeply that no text would fit.")
    lines: list[Content] = []
    for node in parent.children:
        lines += [BLANK] * (bool(lines) and parent.type != "list_item") + _block(node, width)
    return lines


def _block(node: SyntaxTreeNode, width: int) -> list[Content]:
    match node.type:
        case "heading":
            return flowed(inline(node).stylize_before(_HEADINGS.get(node.tag, "bold")), width)
        case "bullet_list" | "ordered_list":
            return [line for item in node.children for line in _item(item, width)]
        case "blockquote":
            return [Content.styled("▏ ", FAINT) + line for line in _blocks(node, width - 2)]
        case "fence" | "code_block":
            language = [literal(node.info).stylize(FAINT)] if node.info.strip() else []
            body = literal(node.content.rstrip("\n"))
            body = body.add_spans(syntax.code(body.plain, node.info)) if language else body
            code = Content("\n").join([*language, body])
            return tinted([" " + line for line in flowed(code, width - 2)], width)
        case "hr":
            return [Content.styled("─" * width, FAINT)]
        case "table":
            return table(node, width)
    return flowed(inline(node), width)


def _item(item: SyntaxTreeNode, width: int) -> list[Content]:
    sign = Content.styled(f"{item.info}{item.markup} " if item.info else "• ", "$text-primary")
    return hanging(sign, _blocks(item, width - sign.cell_length))
