"""Porthole's dark and light themes, and the memory of which theme was chosen.

Pick the nearest of 256 colours. Rich's own choice turns a dark blue-grey into navy or teal.
"""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from rich.color import Color, ColorSystem, ColorType
from rich.segment import Segment
from rich.style import Style
from textual.app import App
from textual.filter import LineFilter
from textual.reactive import Initialize, Reactive
from textual.theme import Theme

from porthole.config.files import state_folder

LEVELS = (0, 95, 135, 175, 215, 255)
FIRST_OF_CUBE, FIRST_GREY = 16, 232
# A colour whose channels differ this much never turns grey.
COLOURFUL = 64


@lru_cache(maxsize=4096)
def nearest(red: int, green: int, blue: int) -> int:
    """Never one of the first 16, which each terminal sets to its own taste."""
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
    def apply(self, segments: list[Segment], background: object) -> list[Segment]:
        return [Segment(text, style and _restyled(style)) for text, style, _ in segments]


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


class ThemedApp(App[None]):
    """It has its theme from the start: setting one later would work out every colour twice."""

    @property
    def available_themes(self) -> dict[str, Theme]:
        return {**OURS, **super().available_themes}

    def get_theme(self, theme_name: str) -> Theme | None:
        """Textual asks for each line that it draws, and would copy the whole table each time."""
        return OURS.get(theme_name) or super().get_theme(theme_name)

    def _remembered_theme(self) -> str:
        name = ""
        with suppress(OSError, ValueError):
            name = (state_folder() / "theme").read_text(encoding="utf-8")
        return name if name in self.available_themes else DARK.name

    theme: Reactive[str] = Reactive(Initialize(_remembered_theme), init=False)

    def fit_colours_to_terminal(self) -> None:
        """One that claims 16, as TERM=screen does, gets 256 too: a cursor's tint needs them."""
        if self.console.color_system in ("256", "standard"):
            self.console._color_system = ColorSystem.EIGHT_BIT
            self._filters.append(FewColours())


def choose(app: App[Any], name: str) -> None:
    app.theme = name
    with suppress(OSError):
        (state_folder() / "theme").write_text(name, encoding="utf-8")
