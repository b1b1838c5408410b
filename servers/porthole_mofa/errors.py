"""The one error that is shown to users, and the wording that messages share."""

import sys
from collections.abc import Collection, Iterable


class MofaError(Exception):
    """Bad input, or something absent. The message names the cause and the way out.

    `private` quotes ids or values. It is printed on standard error, and never put in a result.
    """

    def __init__(self, message: str, private: str = "") -> None:
        super().__init__(f"{message} {private}".strip())
        self.public = message


class ChoiceError(MofaError):
    """A wrong choice. Its public text names columns, views or factors, and holds no value."""


def listing(names: Iterable[str], limit: int = 50) -> str:
    shown = list(names)
    more = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more or "none"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def choose(what: str, wanted: str, names: Collection[str]) -> str:
    """The name that was meant: the exact one, or the only one that differs in case alone."""
    if wanted in names:
        return wanted
    close = [name for name in names if name.casefold() == wanted.strip().casefold()]
    if len(close) != 1:
        error = ChoiceError(f"There is no {what} {wanted[:80]!r}. Choose from: {listing(names)}.")
        # What was asked for may have come from a private result.
        error.public = f"There is no such {what}. Choose from: {listing(names)}."
        raise error
    return close[0]


def split_names(texts: Iterable[str], names: Collection[str]) -> list[str]:
    """Each text is one of the names, or a list with commas."""
    parts = (part for text in texts for part in ([text] if text in names else text.split(",")))
    return [part.strip() for part in parts if part.strip()]


def say(message: str) -> None:
    """Print to standard error. Text from a file cannot act as an escape sequence."""
    print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in message), file=sys.stderr)
