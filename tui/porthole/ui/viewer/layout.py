"""Set styled lines side by side, behind a sign, or on a tint."""

from textual.content import Content

BLANK = Content()
TINT = "on $foreground 6%"


def flowed(text: Content, width: int) -> list[Content]:
    """Wrap a text that is safe already (`text.visible`), at any width."""
    return text.wrap(max(width, 2))


def hanging(sign: Content, lines: list[Content]) -> list[Content]:
    """The sign before the first line, and as much space before the others."""
    space = " " * sign.cell_length
    return [(space if at else sign) + line for at, line in enumerate(lines or [BLANK])]


def signed(sign: str, text: Content, width: int, style: str = "") -> list[Content]:
    return hanging(Content.styled(sign, style), flowed(text, width - len(sign)))


def tinted(lines: list[Content], width: int, tint: str = TINT) -> list[Content]:
    return [line.truncate(width, pad=True).stylize_before(tint) for line in lines]


def packed(parts: list[Content], width: int, gap: int = 2) -> list[Content]:
    """Side by side as far as they fit."""
    lines: list[Content] = []
    for part in filter(None, parts):
        if lines and lines[-1].cell_length + gap + part.cell_length <= width:
            lines[-1] += " " * gap + part
        else:
            lines += flowed(part, width)
    return lines
