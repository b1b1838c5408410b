"""Read the tracebacks of Python, Rich and Node: what went wrong, and on which line."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

_PLACE = r"(?P<url>file://)?(?P<path>/.+?|node:\S+?|<.+?>|[^\s(]+?\.[cm]?[jt]sx?)"
_PYTHON_FRAME = re.compile(r'File "(?P<path>.+)", line (?P<line>\d+)(?:,? in .+)?')
_RICH_FRAME = re.compile(rf"{_PLACE}:(?P<line>\d+)(?P<name> in \S+)?")
_NODE_FRAME = re.compile(rf"at (?:async )?(?:.*? \()?{_PLACE}:(?P<line>\d+):\d+\)?(?: \{{)?")
# Node puts a place above the line that it quotes. A compiler puts its message after one.
_QUOTED = re.compile(
    rf"{_PLACE}[:(](?P<line>\d+)(?:[:,]\d+\)?(?::| -) (?i:error):? (?P<message>.+))?"
)
_PYTHON_ERROR = re.compile(r"(?:[\w.<>]+\.)?([A-Z]\w*(?:: .*)?)")
_NODE_ERROR = re.compile(r"\b\w*(?:Error|Exception)(?: \[\w+\])?: .+")
_CHAINED = ("The above exception was the", "During handling of the above", "[cause]")
_LIBRARY = re.compile(
    r"^(node:|<)|/(site-packages|dist-packages|node_modules|lib/python3[\d.t]*)/|/bin/[^./]+$"
)
# An exception group and Rich's box each draw a margin.
_MARGIN = " \t|│"
_FILLER = re.compile(r"|Node\.js v[\d.]+|╰─+╯|╭─+╮")
_LONGEST_LINE = 600


class Cause(NamedTuple):
    """An error, and the innermost line outside libraries that led to it, if there is one."""

    message: str
    path: str = ""
    line: int = 0
    code: str = ""

    @property
    def place(self) -> str:
        """The line and its file: from the working folder, or else with its own folder alone."""
        path = self.path.removeprefix(f"{Path.cwd()}/")
        return f"{'/'.join(path.split('/')[-2:]) if path.startswith('/') else path}:{self.line}"

    def taken_from(self, error: str) -> str:
        """An error without the sentence that names this cause, for a page that leads with it."""
        return error.replace(f" {self}.", "", 1)

    def __str__(self) -> str:
        return f"{self.message}, at {self.path}:{self.line}" if self.path else self.message


class _Line(NamedTuple):
    whole: str
    text: str
    indent: int
    is_boxed: bool
    frame: re.Match[str] | None

    @property
    def is_own_frame(self) -> bool:
        return self.frame is not None and not _LIBRARY.search(self.frame["path"])

    @property
    def place(self) -> Cause:
        assert self.frame
        found = self.frame.groupdict()
        path = unquote(found["path"]) if found.get("url") else found["path"]
        return Cause("", path, int(found["line"]))

    @property
    def code(self) -> str:
        """The source that it quotes. Rich also quotes the lines around, and marks this one."""
        if not self.is_boxed:
            return self.text
        if not self.text.startswith("❱"):
            return ""
        return self.text.lstrip("❱ ").partition(" ")[2].strip(_MARGIN)


def _lines(text: str) -> Iterator[_Line]:
    for whole in text.split("\n"):
        rest = whole.lstrip(_MARGIN)
        bare, is_boxed = rest.rstrip(" │")[:_LONGEST_LINE], whole.lstrip().startswith("│")
        patterns = (_RICH_FRAME,) if is_boxed else (_PYTHON_FRAME, _NODE_FRAME, _QUOTED)
        frame = next(filter(None, (pattern.fullmatch(bare) for pattern in patterns)), None)
        if not _FILLER.fullmatch(bare):
            yield _Line(whole, bare, len(whole) - len(rest), is_boxed, frame)


def _errors(text: str) -> Iterator[Cause | None]:
    """Each error that has a frame, and None before one that follows from the last.

    Python names the innermost frame last, and then the error. Node starts with the error.
    """
    found, python_indent, wants_code, has_stack = Cause(""), None, False, False
    for line in _lines(f"{text}\n."):
        if line.frame and line.frame.re is _NODE_FRAME:
            has_stack = True
            if line.is_own_frame and not found.path:
                found = line.place._replace(message=found.message)
            continue
        if has_stack and found.message:
            yield found
            found = Cause("")
        has_stack = False
        if line.text.startswith(_CHAINED):
            yield None
        if line.frame:
            python_indent = None if line.frame.re is _QUOTED else line.indent
            message = line.frame.groupdict().get("message")
            wants_code = line.is_own_frame and not message
            found = line.place if line.is_own_frame else found
            if message:
                found, has_stack = found._replace(message=message), True
        elif python_indent is not None and line.indent < python_indent:
            # A group only wraps the errors that are listed after it.
            error = _PYTHON_ERROR.fullmatch(line.text)
            if error and "ExceptionGroup:" not in error[1]:
                yield found._replace(message=error[1])
                found, python_indent, wants_code = Cause(""), None, False
        elif wants_code and line.code:
            found, wants_code = found._replace(code=line.code), False
        elif python_indent is None and (error := _NODE_ERROR.search(line.text)):
            found, has_stack = found._replace(message=error[0]), bool(found.path)


def cause_of(text: str) -> Cause | None:
    """The last failure in a server's output, without the errors that a library wrapped it in."""
    chain: list[Cause] = []
    follows = False
    for error in _errors(text):
        if error:
            chain = [*chain, error] if follows else [error]
        follows = error is None
    return next((error for error in reversed(chain) if error.path), chain[0] if chain else None)


def condensed(text: str) -> list[str]:
    """The lines without Rich's box, and without the frames of libraries if there are others."""
    lines = list(_lines(text))
    has_own = any(line.is_own_frame for line in lines)
    kept: list[str] = []
    frame: _Line | None = None
    for line in lines:
        is_inside = frame and (line.is_boxed if frame.is_boxed else line.indent > frame.indent)
        # Of a stack that is all Node's own, one frame is enough to show that it is one.
        is_repeat = frame and frame.text.startswith("at ") and line.text.startswith("at ")
        frame = line if line.frame else frame if is_inside else None
        if frame and not frame.is_own_frame and (has_own or is_repeat):
            continue
        if not frame:
            kept.append(re.sub(r"^ *╭─+ (Traceback.*?) ─+╮$", r"\1:", line.whole))
        elif not line.is_boxed:
            kept.append(line.whole)
        elif line.frame:
            kept.append('  File "{path}", line {line}{name}'.format(**line.frame.groupdict("")))
        elif line.code:
            kept.append(f"    {line.code}")
    return kept
