"""A table or a picture as plain lines, to stand inside a page such as Claude's answer."""

from textual.content import Content
from textual.style import Style

from porthole.results.tables import Table, is_number
from porthole.text import counted
from porthole.ui.verdicts import FAINT
from porthole.ui.viewer.table_view import HEADING_STYLE, cell, fitted_widths

GAP = "  "


def table_lines(table: Table, width: int, most_rows: int = 12) -> list[Content]:
    """The first rows, in as many whole columns as fit. The last line counts what is left out."""
    rows = table.rows[:most_rows]
    cells = [[cell(value, width) for value in row] for row in [table.columns, *rows]]
    numeric = [any(is_number(row[at]) for row in rows) for at in range(len(table.columns))]
    wanted = [max(each.cell_length for each in column) for column in zip(*cells, strict=True)]
    widths = fitted_widths(list(zip(wanted, numeric, strict=True)), width + len(GAP), len(GAP))
    # Half a number would be read as another number.
    while len(widths) > 1 and sum(widths) + len(GAP) * (len(widths) - 1) > width:
        widths.pop()

    def aligned(text: Content, room: int, is_right: bool) -> Content:
        text = text.truncate(min(room, width), ellipsis=True)
        return (text.pad_left if is_right else text.pad_right)(min(room, width) - text.cell_length)

    heading, *lines = (Content(GAP).join(map(aligned, row, widths, numeric)) for row in cells)
    hidden = {"row": len(table.rows) - len(rows), "column": len(table.columns) - len(widths)}
    if more := [counted(number, f"more {noun}") for noun, number in hidden.items() if number]:
        lines.append(Content.styled(f"… {', '.join(more)}", FAINT).truncate(width, ellipsis=True))
    return [heading.stylize(f"bold {HEADING_STYLE}"), *lines]


def picture_lines(data: bytes, width: int, most_rows: int = 24) -> list[Content]:
    """A picture in block characters. A plot's words may take more rows. Raises PortholeError."""
    from porthole.ui.viewer.picture import decode, lettered, strips

    image, _, labels = decode(data)
    if labels:
        drawn = lettered(image, labels, width, most_rows)
    else:
        across = max(image.width / width, image.height / most_rows / 2, 1)
        size = max(round(image.width / across), 1), max(round(image.height / across / 2), 1)
        drawn = strips(image, (0, 0, *image.size), *size)
    return [
        Content.assemble(*((text, Style.from_rich_style(style)) for text, style, _ in row if style))
        for row in drawn
    ]
