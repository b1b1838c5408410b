"""What a command prints and reads. Standard output is data, and all else goes to standard error."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from porthole.cli.terminal import MAX_INPUT_BYTES, Traits, Typing
from porthole.errors import UsageError
from porthole.models.calls import ApprovalRequest, Call
from porthole.models.plain import Json
from porthole.models.verdicts import Assessment, Leaf, Verdict
from porthole.text import as_json, one_line, visible

_STYLES = {
    "bold": "1",
    "dim": "2",
    "mark": "7",
    Verdict.STAYS: "32",
    Verdict.MAY_LEAVE: "33",
    Verdict.LEAVES: "31",
}
# Beyond these, only flagged leaves are shown with a call. An approval shows them all.
_SHOWN_LEAVES = 20
_SHOWN_CHARACTERS = 2_000
_SLICE = 1 << 18
_TICK_SECONDS = 0.25


class Console:
    def __init__(
        self,
        traits: Traits,
        write: Callable[[int, bytes], None],
        read: Callable[[bytes, Typing], Awaitable[bytes]],
        fetch: Callable[[str], Awaitable[bytes]],
    ) -> None:
        self.traits = traits
        self.interactive = traits.input_is_terminal and traits.errors_are_terminal
        # Replaces secrets in notes and verdicts, once the configuration has told what they are.
        self.redact: Callable[[str], str] = str
        # Held through a question, so that two are never put at once.
        self.turn = asyncio.Lock()
        self._write = write
        self._read = read
        self._fetch = fetch
        self._status_shown = self._is_counting = self._line_open = False
        self._waits, self._silent_since = ["Working"], time.monotonic()
        # Whether any input has been taken, so that the command cannot be started over.
        self.has_read = False

    def out(self, text: str, end: str = "\n") -> None:
        self._put(1, visible(text) + end)

    def raw(self, text: str) -> None:
        """A document, exactly as it is, unless a terminal would act on its control codes."""
        self._put(1, visible(text) if self.traits.output_is_terminal else text)

    def painted(self, text: str) -> None:
        """Porthole's own drawing, with its colour codes."""
        self._put(1, text)

    def json(self, data: Json, encoded: str | None = None) -> None:
        """Print one line of JSON. `encoded` is that line, if it is at hand."""
        self._put(1, encoded or as_json(data))
        self._put(1, "\n")

    def note(self, text: str, end: str = "\n") -> None:
        self._put(2, visible(self.redact(text)) + end)

    def quote(self, text: str) -> None:
        """Another program's lines. A bar starts each, so that none can pose as our own."""
        self.note("\n".join(f"  │ {line}" for line in text.splitlines()))

    def status(self, text: str) -> None:
        """Report progress. On a terminal, each report replaces the one before."""
        line = one_line(self.redact(text), self.traits.width - 1)
        self._put(2, line if self.traits.errors_are_terminal else line + "\n")
        self._status_shown = self.traits.errors_are_terminal
        self._is_counting = self._line_open = False

    @contextmanager
    def counting(self) -> Iterator[None]:
        """On a terminal, count the seconds of each wait in which nothing else is reported."""

        async def count_seconds() -> None:
            while self.traits.errors_are_terminal and not self.traits.in_background:
                await asyncio.sleep(_TICK_SECONDS)
                seconds = int(time.monotonic() - self._silent_since)
                is_free = not (self._line_open or self.turn.locked() or "" in self._waits)
                if seconds and is_free and (self._is_counting or not self._status_shown):
                    since = self._silent_since
                    self.status(f"{self._waits[-1]}: {seconds} s")
                    self._is_counting, self._silent_since = True, since

        counting = asyncio.create_task(count_seconds())
        try:
            yield
        finally:
            counting.cancel()
            self._clear_status()

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        """Name what the count is about."""
        self._waits.append(what)
        try:
            yield
        finally:
            self._waits.remove(what)
            self._silent_since = time.monotonic()
            self._clear_status()

    def uncounted(self) -> AbstractContextManager[None]:
        """For a wait that is up to the user: no seconds are shown while it lasts."""
        return self.waiting("")

    def table(self, rows: Sequence[Sequence[str]], indent: str = "") -> None:
        """Aligned columns. On a terminal, the last is cut to fit."""
        cells = [[one_line(cell, 400) for cell in row] for row in rows]
        widths = [min(max(map(len, column)), 44) for column in zip(*cells, strict=True)]
        lines = [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]
        if self.traits.output_is_terminal:
            room = self.traits.width
            lines = [line if len(line) <= room else line[: room - 1] + "…" for line in lines]
        self._put(1, "".join(line + "\n" for line in lines))

    def show_call(self, call: Call, *, whole: bool = False, descriptor: int = 2) -> None:
        """Where a call goes, and each argument with its verdict and flags."""
        text = self._verdicts(call.title, call.assessment, whole, descriptor)
        self._put(descriptor, self.redact(text))

    def show_request(self, request: ApprovalRequest) -> None:
        """The same for a question. A person who is asked to approve a secret has to see it."""
        self._put(2, self._verdicts(request.title, request.assessment, True, 2))

    def _verdicts(
        self, title: str, assessment: Assessment | None, whole: bool, descriptor: int
    ) -> str:
        lines = [self._paint(one_line(title), "bold", descriptor)]
        if assessment:
            verdict = assessment.verdict
            lines[0] += "  " + self._paint(f"{verdict.sign} {verdict}", verdict, descriptor)
            lines[0] += self._paint(f"  {one_line(assessment.destination)}", "dim", descriptor)
            lines += self._leaf_lines(assessment, whole, descriptor)
        return "\n".join(lines) + "\n"

    async def read_line(
        self, prompt: str = "", *, hidden: bool = False, fresh: bool = False
    ) -> str | None:
        """Read one line of input, or None at its end. `fresh` drops what was typed ahead."""
        self.has_read = True
        self._clear_status()
        typing = Typing.HIDDEN if hidden else Typing.FRESH if fresh else Typing.PLAIN
        try:
            with self.uncounted():
                line = await self._read(visible(self.redact(prompt)).encode(), typing)
        except asyncio.CancelledError:
            # Whatever ended the question is told next, and needs a line of its own.
            self._put(2, "\n" if prompt else "")
            raise
        return _decoded(line, "A line of input").rstrip("\r\n") if line else None

    async def read_file(self, path: str) -> str:
        """The text of one of the user's files, or all of standard input for "-"."""
        self.has_read = True
        with self.uncounted():
            return _decoded(await self._fetch(path), "The input" if path == "-" else path)

    async def confirm(self, question: str) -> bool | None:
        """Ask a yes or no question. None at the end of the input."""
        answer = await self.read_line(f"{question} [y] yes, [n] no: ")
        return None if answer is None else answer.strip().lower() in ("y", "yes")

    def _leaf_lines(self, assessment: Assessment, whole: bool, descriptor: int) -> list[str]:
        shown = [
            leaf
            for index, leaf in enumerate(assessment.leaves)
            if whole or leaf.flags or index < _SHOWN_LEAVES
        ]
        lines = []
        for leaf in shown:
            # What a reference brought in may be a whole table.
            is_whole = whole and not (leaf.reference and len(leaf.text) > _SHOWN_CHARACTERS)
            value = self._marked(leaf, descriptor) if is_whole else self._short(leaf.text)
            phrase = self._paint(one_line(leaf.phrase), leaf.verdict, descriptor)
            lines.append(f"  {visible(leaf.path)} = {value}  {phrase}")
            if leaf.reference:
                lines.append(f"    {len(leaf.text):,} characters, from {one_line(leaf.reference)}")
            if leaf.note:
                lines.append(f"    {one_line(leaf.note, 400)}")
            if leaf.original is not None:
                lines.append(f"    rewritten from {self._short(leaf.original)}")
            lines += [f"    ! {one_line(f'{flag.label}: {flag.detail}')}" for flag in leaf.flags]
        if more := len(assessment.leaves) - len(shown):
            lines.append(f"  and {more:,} more")
        return lines

    def _short(self, text: str) -> str:
        """A value's start on one line, with its spaces. A secret is replaced before the cut."""
        line = visible(self.redact(text[:20_000])[:81]).replace("\n", "\\n").replace("\t", "\\t")
        return line if len(line) <= 80 else line[:79] + "…"

    def _marked(self, leaf: Leaf, descriptor: int) -> str:
        """The whole value. A bar starts each further line, so that none can pose as our own."""
        text, done = "", 0
        for start, end in sorted(span for flag in leaf.flags for span in flag.spans):
            if end > done:
                start = max(start, done)
                text += visible(leaf.text[done:start])
                text += self._paint(visible(leaf.text[start:end]), "mark", descriptor)
                done = end
        return (text + visible(leaf.text[done:])).replace("\n", "\n    │ ")

    def _paint(self, text: str, style: str, descriptor: int) -> str:
        if self.traits.colour and self.traits[descriptor]:
            return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
        return text

    def _clear_status(self) -> None:
        if self._status_shown:
            self._status_shown = False
            self._write(2, b"\r\x1b[K")

    def _put(self, descriptor: int, text: str) -> None:
        self._clear_status()
        if text and self.traits[descriptor]:
            self._silent_since, self._line_open = time.monotonic(), not text.endswith("\n")
        # In slices, so that a large result is not copied whole.
        for start in range(0, len(text), _SLICE):
            self._write(descriptor, text[start : start + _SLICE].encode(errors="backslashreplace"))


def _decoded(data: bytes, what: str) -> str:
    if len(data) >= MAX_INPUT_BYTES:
        raise UsageError(f"{what} is over the limit of {MAX_INPUT_BYTES // 2**20} MiB.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{what} is not UTF-8 text. Save it as UTF-8, or as base64.") from None
