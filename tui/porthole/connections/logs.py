"""A server's log and its wire log: bounded, without secrets, and kept across restarts."""

import asyncio
import json
import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby, islice, takewhile
from operator import attrgetter
from typing import Literal

from porthole.connections.limits import Allowance
from porthole.events import Events, Logged, WireSeen
from porthole.models.plain import Json, JsonObject
from porthole.models.servers import LogLine, WireMessage
from porthole.secrets import Secrets
from porthole.text import counted, one_line

LOG_LINES = 5_000
LINE_LENGTH = 4_000
WIRE_MESSAGES = 2_000
WIRE_LENGTH = 64_000
_WIRE_TOTAL = 16_000_000
# Text is redacted this far past a cut, so that a cut never leaves the start of a secret.
_MARGIN = 16_384
_BATCH_SECONDS = 0.05
# How many lines are quoted of a process that ended, with a traceback, and how many are looked at.
_LAST_WORDS, _LAST_TRACE, _READ_BACK = 12, 40, 1_000
_BATCH_LENGTH = 500_000

Source = Literal["stderr", "stdout", "mcp", "porthole"]
WireKind = Literal["request", "result", "error", "notification", "http", "sign-in"]


class ServerLogs:
    def __init__(self, server: str, secrets: Secrets, events: Events) -> None:
        self.log: deque[LogLine] = deque(maxlen=LOG_LINES)
        self.wire: deque[WireMessage] = deque()
        self.redact = secrets.redact
        self.last_stray = 0.0, ""
        self._server, self._events = server, events
        # When the calls in flight began, and the latest call.
        self._calls: list[float] = []
        self._last_call = 0.0
        self._batch: deque[LogLine] = deque()
        self._batch_length = self._skipped = self._wire_length = self._unrecorded = 0
        self._timer: asyncio.TimerHandle | None = None
        self._notifications = Allowance(burst=1_000, per_second=100)
        # Direction and id of a request, to its method and time.
        self._requests: dict[tuple[bool, str], tuple[str, float]] = {}

    def write(self, source: Source, text: str, level: str = "") -> None:
        """Add whole lines to the log. They are batched, so a flood costs little."""
        if len(text) > _BATCH_LENGTH:
            start = text[:_BATCH_LENGTH]
            text = start.rpartition("\n")[0] or start
        text = text.removesuffix("\n").removesuffix("\r")
        self._batch.append(LogLine(time.time(), source, text, level))
        self._batch_length += len(text)
        while self._batch_length > _BATCH_LENGTH or len(self._batch) > LOG_LINES:
            dropped = self._batch.popleft().text
            self._batch_length -= len(dropped)
            self._skipped += dropped.count("\n") + 1
        self._flush_soon()

    def note(self, text: str, level: str = "info") -> None:
        self.write("porthole", text, level)
        self.flush()

    def stray(self, what: str) -> None:
        """Note a message that reached no call. It may be why one is never answered."""
        self.last_stray = time.monotonic(), one_line(self.redact(what[:_MARGIN]), 300)
        self.write("porthole", f"Skipped {self.last_stray[1]}", "warning")

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        lines: list[LogLine] = []
        # Neighbours are redacted together, since a private key spans several lines.
        for (source, level), group in groupby(self._batch, attrgetter("source", "level")):
            entries = list(group)
            block = self._shown("\n".join(entry.text for entry in entries))
            for text in map(_unpadded, f"{block}\n".splitlines()[-LOG_LINES:]):
                cut = text if len(text) <= LINE_LENGTH else text[:LINE_LENGTH] + "…"
                lines.append(LogLine(entries[0].time, source, cut, level))
        del lines[:-LOG_LINES]
        for number, what, where in (
            (self._skipped, "line", "this log"),
            (self._unrecorded, "notification", "the wire log"),
        ):
            if number:
                text = f"Left out of {where}, having come too fast: {counted(number, what)}."
                lines.append(LogLine(time.time(), "porthole", text, "warning"))
        self._batch.clear()
        self._batch_length = self._skipped = self._unrecorded = 0
        if lines:
            self.log.extend(lines)
            self._events.emit(Logged(self._server, lines))

    def clear(self) -> None:
        for kept in (self.log, self.wire, self._batch):
            kept.clear()
        self._batch_length = self._skipped = self._wire_length = self._unrecorded = 0
        self.last_stray = 0.0, ""

    @contextmanager
    def during_call(self) -> Iterator[float]:
        """A crash quotes only what came since the calls in flight began, or else the last one."""
        # Lines that are flushed together share a time.
        self.flush()
        began = self._last_call = time.time()
        self._calls.append(began)
        try:
            yield began
        finally:
            self._calls.remove(began)

    def tail(self, source: Source, since: float, count: int) -> list[str]:
        """The last lines from one source since a time, with tracebacks condensed."""
        from porthole.connections.tracebacks import condensed

        self.flush()
        recent = takewhile(lambda line: line.time >= since, reversed(self.log))
        texts = [*islice((line.text for line in recent if line.source == source), _READ_BACK)]
        return [text[:500] for text in condensed("\n".join(reversed(texts)))[-count:]]

    def with_last_words(self, ending: str, since: float) -> str:
        """How the process ended, its cause, and the end of its standard error or other output."""
        from porthole.connections.tracebacks import cause_of

        since = max(since, min(self._calls, default=self._last_call))
        lines = self.tail("stderr", since, _LAST_TRACE) or self.tail("stdout", since, _LAST_TRACE)
        if cause := cause_of("\n".join(lines)):
            ending = f"{ending}. {cause}"
        quoted = "".join(f"\n  {line}" for line in (lines if cause else lines[-_LAST_WORDS:]))
        return f"{ending}. Its last lines:{quoted}" if lines else ending

    def record(self, message: JsonObject, size: int, *, outgoing: bool) -> None:
        """Add a JSON-RPC message, whose JSON is `size` long, to the wire log."""
        now, id = time.time(), message.get("id")
        method, seconds = message.get("method", ""), None
        kind: WireKind
        if "method" not in message:
            kind = "error" if "error" in message else "result"
            if request := self._requests.pop((not outgoing, str(id)), None):
                method, seconds = request[0], now - request[1]
            elif not outgoing:
                cause = f": {message['error'].get('message')}" if kind == "error" else ""
                self.stray(f"a reply with the id {json.dumps(id)}, which no request has{cause}")
        elif id is not None:
            kind = "request"
            self._requests[outgoing, str(id)] = (method, now)
            if len(self._requests) > WIRE_MESSAGES:
                del self._requests[next(iter(self._requests))]
        elif outgoing or self._notifications.take():
            kind = "notification"
        else:
            self._unrecorded += 1
            self._flush_soon()
            return
        self.add(kind, method, id, message, size, outgoing=outgoing, seconds=seconds)

    def add(
        self,
        kind: WireKind,
        title: str,
        id: Json,
        content: JsonObject,
        size: int = 0,
        *,
        outgoing: bool,
        seconds: float | None = None,
    ) -> None:
        """Add a message, or the head of an HTTP request or response, to the wire log."""
        now, size = time.time(), size or len(json.dumps(content))
        is_cut = size > WIRE_LENGTH
        start = _start_of(content, WIRE_LENGTH + _MARGIN)[0] if is_cut else content
        text, title = self._shown(json.dumps(start, ensure_ascii=False)), self._shown(title)[:200]
        text = text[:WIRE_LENGTH] + "…" if is_cut else text
        seen = WireMessage(now, self._server, outgoing, kind, title, id, text, size, seconds)
        self.wire.append(seen)
        self._wire_length += len(text)
        while len(self.wire) > WIRE_MESSAGES or self._wire_length > _WIRE_TOTAL:
            self._wire_length -= len(self.wire.popleft().text)
        self._events.emit(WireSeen(seen))

    def _shown(self, text: str) -> str:
        """Without secrets, and with half a surrogate pair spelled out so that it can be saved."""
        return self.redact(text).encode(errors="backslashreplace").decode()

    def _flush_soon(self) -> None:
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self.flush)


def _unpadded(line: str) -> str:
    """Python's SDKs log through Rich, which fills each line out to the columns of a table."""
    if line.endswith(" "):
        line = re.sub("^ {20,29}", "", line.rstrip(" "))
    if len(line) > 200 and line.endswith(("│", "╮", "╯")):
        line = re.sub("─{20,}", "───", line.removesuffix("│").strip(" "))
    return re.sub(r"(?<=\S) {40,}", "  ", line)


def _start_of(value: Json, room: int) -> tuple[Json, int]:
    """As much of the value as fills `room` characters of JSON, and the room that is left."""
    if isinstance(value, str):
        return value[: max(room, 0)], room - len(value) - 2
    if not isinstance(value, dict | list):
        return value, room - 3
    kept = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if room <= 0:
            break
        if isinstance(key, str):
            key, room = _start_of(key, room)
        kept[key], room = _start_of(item, room - 2)
    return kept if isinstance(value, dict) else list(kept.values()), room
