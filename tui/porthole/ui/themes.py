"""Porthole's dark and light themes, the one that the user chose, and its nearest 256 colours."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from rich.color import Color, ColorType
from rich.segment import Segment
from rich.style import Style
from textual.app import App
from textual.filter import LineFilter
from textual.theme import Theme

from porthole.config.files import state_folder

DARK = Theme(
    "porthole-dark",
    primary="#3d9bd6",
    secondary="#7c8fd9",
    accent="#5fd0d6",
    success="#4cc38a",
    warning="#e9b44c",
    error="#f2707a",
    foreground="#dce5ee",
    background="#0e1620",
    surface="#16212e",
    panel="#213244",
    variables={"border-blurred": "#35495f", "scrollbar-background": "#16212e"},
)
LIGHT = Theme(
    "porthole-light",
    primary="#1769aa",
    secondary="#4f5fb3",
    accent="#0b7480",
    success="#15753f",
    warning="#965c00",
    error="#c0272d",
    foreground="#1b2733",
    background="#fbfcfd",
    surface="#eef2f6",
    panel="#dde5ed",
    dark=False,
    variables={
        "border-blurred": "#aab8c6",
        "scrollbar-background": "#eef2f6",
        # The derived ones are so dark that a verdict would hardly differ from other text.
        "text-success": "#12722c",
        "text-warning": "#8a5500",
        "text-error": "#b82229",
    },
)
OURS = {theme.name: theme for theme in (DARK, LIGHT)}

LEVELS = (0, 95, 135, 175, 215, 255)
FIRST_OF_CUBE, FIRST_GREY = 16, 232
# A colour whose channels differ this much never turns grey.
COLOURFUL = 64


def remembered(app: App[Any]) -> str:
    name = ""
    with suppress(OSError, ValueError):
        name = (state_folder() / "theme").read_text(encoding="utf-8")
    return name if name in app.available_themes else DARK.name


def choose(app: App[Any], name: str) -> None:
    app.theme = name
    with suppress(OSError):
        (state_folder() / "theme").write_text(name, encoding="utf-8")


@lru_cache(maxsize=4096)
def nearest(red: int, green: int, blue: int) -> int:
    """The closest of the 256 colours, but for the first 16, which each terminal sets itself."""
    wanted = (red, green, blue)
    r, g, b = (0 if value < 48 else max((value - 35) // 40, 1) for value in wanted)
    grey = min(max(round((sum(wanted) / 3 - 8) / 10), 0), 23)
    offered = {FIRST_OF_CUBE + 36 * r + 6 * g + b: (LEVELS[r], LEVELS[g], LEVELS[b])}
    if max(wanted) - min(wanted) < COLOURFUL:
        offered[FIRST_GREY + grey] = (8 + 10 * grey,) * 3
    return min(
        offered, key=lambda n: sum((x - y) ** 2 for x, y in zip(offered[n], wanted, strict=True))
    )


def _fitted(colour: Color | None) -> Color | None:
    if colour and colour.triplet:
        number = nearest(*colour.triplet)
        return Color(f"color({number})", ColorType.EIGHT_BIT, number)
    return colour


@lru_cache(maxsize=4096)
def _restyled(style: Style) -> Style:
    return style + Style.from_color(_fitted(style.color), _fitted(style.bgcolor))


class FewColours(LineFilter):
    """Draws in 256 colours. Rich's own choice turns a dark blue-grey into navy or teal."""

    def apply(self, segments: list[Segment], background: object) -> list[Segment]:
        return [Segment(text, style and _restyled(style)) for text, style, _ in segments]
