"""Every call, whoever made it, and the calls that the user saved under a name."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import is_dataclass, replace
from enum import Enum
from functools import cache
from itertools import islice
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints
from weakref import WeakKeyDictionary

import apsw

from porthole.errors import StoreError, UsageError
from porthole.models.calls import Actor, Call, CallState, CallSummary, Kind
from porthole.models.plain import Json, JsonObject, plain
from porthole.models.verdicts import Verdict
from porthole.store.database import Database
from porthole.store.search import Search

PREVIEW_CHARACTERS = 200
# Another machine's process cannot be looked up, so its call counts as running for this long.
_ELSEWHERE_SECONDS = 24 * 3600
_SEARCHED = ["id", "server", "name", "actor", "state", "result"]
_SEARCHED += [f"details -> '{field}'" for field in ("arguments", "error", "stderr")]
_SUMMARY = (
    "SELECT id, time, server, name, kind, actor, state, verdict, seconds, conversation, preview,"
    " process, machine FROM calls WHERE kind != 'completion'"
)
# Characters of a string, and items of a list, that are encoded in one go.
_CHARACTERS = 1 << 20
_ITEMS = 2000
# Only containers that are this near the top, and this small, are looked into for long values.
_DEPTH = 4
_FEW = 10
# The fields that were stored under other names before 0.3.0.
_RENAMED = {"taken": "private_sources", "fate": "result_policy"}
_dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class History:
    def __init__(self, database: Database) -> None:
        self._database = database
        join, ended = "LEFT JOIN results ON call = seq", "state NOT IN ('new', 'held', 'running')"
        self.index = Search(database, "calls", _SEARCHED, join, ended)
        # For the calls that `keep_json` named: the stored text, if it is the result exactly.
        self._json: WeakKeyDictionary[Call, str | None] = WeakKeyDictionary()

    def save(self, call: Call, *, private: bool) -> None:
        """Store a call, or its new state. A private one is queued to be read for `from:`."""
        database = self._database
        details = database.clean(plain(replace(call, result=None)))
        result = database.clean(call.result)
        arguments = database.text(json.dumps(details["arguments"], ensure_ascii=False))
        row = {
            "id": call.id,
            "time": call.started,
            "server": database.text(call.server),
            "name": database.text(call.name),
            "kind": call.kind,
            "actor": call.actor,
            "state": call.state,
            "verdict": call.assessment and call.assessment.verdict,
            "seconds": call.seconds,
            "conversation": call.conversation,
            "process": os.getpid(),
            "machine": os.uname().nodename,
            "private": private,
            "preview": arguments[:PREVIEW_CHARACTERS],
            "details": json.dumps(details),
        }
        try:
            result_text, is_strict = None if result is None else encoded(result), True
        except ValueError:
            # It holds NaN or infinity, which are stored as Python writes them.
            result_text, is_strict = json.dumps(result, separators=(",", ":")), False
        with database.writing() as connection:
            if is_forgotten(connection, call.id, call.conversation):
                raise StoreError("The call, or its conversation, has been forgotten.")
            if seq := connection.execute("SELECT seq FROM calls WHERE id = :id", row).get:
                self.index.remove(connection, seq)
                connection.execute(
                    "UPDATE calls SET state = :state, verdict = :verdict, seconds = :seconds,"
                    " private = :private, preview = :preview, details = :details WHERE id = :id",
                    row,
                )
            else:
                sql = f"INSERT INTO calls ({', '.join(row)}) VALUES (:{', :'.join(row)})"
                connection.execute(sql, row)
                seq = connection.last_insert_rowid()
            if result_text:
                connection.execute("REPLACE INTO results VALUES (?, ?)", (seq, result_text))
            if call.state.ended and private:
                connection.execute("REPLACE INTO unread (call) VALUES (?)", (seq,))
        if call in self._json and is_strict and result is call.result:
            self._json[call] = result_text

    def delete(self, connection: apsw.Connection, seq: int) -> None:
        self.index.remove(connection, seq)
        connection.execute("DELETE FROM calls WHERE seq = ?", (seq,))

    def keep_json(self, call: Call) -> None:
        """Hold on to this call's encoded result when it is stored, for `result_json`."""
        self._json[call] = None

    def result_json(self, call: Call) -> str | None:
        """The result as it was encoded for the store, if that is exact and strict JSON."""
        return self._json.pop(call, None)

    def get(self, id: str, with_result: bool = True) -> Call:
        """The call with that id. Its start is enough, where only one call has it."""
        id = self._database.text(id)
        calls = self._where("id >= ?1 AND id < ?1 || 'g' LIMIT 2", (id,), with_result) if id else []
        if len(calls) != 1:
            raise UsageError(f'{"More than one" if calls else "No"} call has the id "{id}".')
        return calls[0]

    def of_conversation(self, id: str) -> list[Call]:
        return self._where("conversation = ? ORDER BY seq", (id,))

    def _where(
        self, condition: str, parameters: Sequence[Any], with_result: bool = True
    ) -> list[Call]:
        calls = []
        for details, process, machine, result in self._database.rows(
            f"SELECT details, process, machine, {'result' if with_result else 'NULL'}"
            f" FROM calls LEFT JOIN results ON call = seq WHERE {condition}",
            parameters,
        ):
            call = _reviver(Call)(json.loads(details))
            call.state = _true_state(call.state, call.started, process, machine)
            call.result = result and json.loads(result)
            calls.append(call)
        return calls

    def search(self, text: str = "", limit: int = 200, offset: int = 0) -> list[CallSummary]:
        """The calls that hold every word of the text, newest first."""
        read = self._database.rows
        if not text.strip():
            rows = read(f"{_SUMMARY} ORDER BY seq DESC LIMIT ? OFFSET ?", (limit, offset))
        else:
            found = (read(f"{_SUMMARY} AND seq = ?", (seq,)) for seq in self.index.matches(text))
            rows = list(islice((row for each in found for row in each), offset, offset + limit))
        return [_summary(row) for row in rows]

    def last_arguments(self, server: str, name: str) -> JsonObject | None:
        """What the user last sent to that tool or prompt by hand."""
        calls = self._where(
            "server = ? AND name = ? AND actor = 'hand' AND kind IN ('tool', 'prompt')"
            " AND state != 'invalid' ORDER BY seq DESC LIMIT 1",
            (self._database.text(server), self._database.text(name)),
            with_result=False,
        )
        return calls[0].arguments if calls else None

    def recent_resources(self, server: str) -> list[str]:
        """The URIs that the user read from that server in the last thousand calls, newest first."""
        rows = self._database.rows(
            "SELECT name FROM (SELECT * FROM calls ORDER BY seq DESC LIMIT 1000) WHERE server = ?"
            " AND kind = 'resource' AND actor = 'hand' GROUP BY name ORDER BY max(seq) DESC",
            (self._database.text(server),),
        )
        return [uri for (uri,) in rows]

    def name_call(self, name: str, call: Call) -> None:
        """Save a call under a name. It holds no result, and outlives pruning."""
        saved = Call(call.server, call.name, call.arguments, call.kind, id=call.id)
        row = (self._database.text(name), call.id, self._database.json(plain(saved)))
        self._database.write("REPLACE INTO named_calls VALUES (?, ?, ?)", row)

    def named(self) -> dict[str, Call]:
        rows = self._database.rows("SELECT name, details FROM named_calls ORDER BY name")
        return {name: _reviver(Call)(json.loads(details)) for name, details in rows}

    def unname(self, name: str) -> None:
        sql = "DELETE FROM named_calls WHERE name = ?"
        if not self._database.write(sql, (self._database.text(name),)):
            raise UsageError(f'No call is saved as "{name}".')


def is_forgotten(connection: apsw.Connection, call: str | None, conversation: str | None) -> bool:
    """Whether either was erased. What is still under way must not store it again."""
    found = connection.execute("SELECT 1 FROM forgotten WHERE id IN (?, ?)", (call, conversation))
    return bool(found.fetchall())


def _summary(row: Sequence[Any]) -> CallSummary:
    summary = CallSummary(*row[:-2])
    summary.kind, summary.actor = Kind(summary.kind), Actor(summary.actor)
    summary.state = _true_state(CallState(summary.state), summary.time, *row[-2:])
    summary.verdict = Verdict(summary.verdict) if summary.verdict else None
    return summary


def _true_state(state: CallState, started: float, process: int, machine: str) -> CallState:
    """A call stored as running was interrupted, if the process that sent it is gone."""
    if state.ended:
        return state
    if machine not in ("", os.uname().nodename):
        return state if time.time() - started < _ELSEWHERE_SECONDS else CallState.INTERRUPTED
    try:
        os.kill(process, 0)
    except OSError:
        return CallState.INTERRUPTED
    return state


def encoded(result: JsonObject) -> str:
    """Compact JSON, made in pieces: no other thread runs during one call of `json.dumps`."""
    text = ""
    # CPython extends it in place, where a join would copy it all in one go.
    for piece in _pieces(result, _DEPTH):
        text += piece
    return text


def _pieces(value: Json, depth: int) -> Iterator[str]:
    if isinstance(value, str) and len(value) > _CHARACTERS:
        yield '"'
        for start in range(0, len(value), _CHARACTERS):
            yield _dumps(value[start : start + _CHARACTERS])[1:-1]
        yield '"'
    elif isinstance(value, list) and len(value) > _ITEMS:
        for start in range(0, len(value), _ITEMS):
            yield ("," if start else "[") + _dumps(value[start : start + _ITEMS])[1:-1]
        yield "]"
    elif isinstance(value, list) and depth and 0 < len(value) <= _FEW:
        for index, item in enumerate(value):
            yield "," if index else "["
            yield from _pieces(item, depth - 1)
        yield "]"
    elif isinstance(value, dict) and depth and 0 < len(value) <= _FEW:
        for index, (key, item) in enumerate(value.items()):
            yield ("," if index else "{") + _dumps(key) + ":"
            yield from _pieces(item, depth - 1)
        yield "}"
    else:
        yield _dumps(value)


@cache
def _reviver(hint: Any) -> Callable[[Json], Any]:
    """What undoes `plain` for a type. A field that the type no longer has is left out."""
    origin, inner = get_origin(hint), get_args(hint)
    if origin is UnionType and len(inner) == 2 and inner[1] is NoneType:
        return lambda value: None if value is None else _reviver(inner[0])(value)
    if origin in (list, tuple):
        return lambda items: origin(map(_reviver(inner[0]), items))
    if is_dataclass(hint) and isinstance(hint, type):
        fields = {name: _reviver(each) for name, each in get_type_hints(hint).items()}
        names = {name: name for name in fields}
        names |= {old: new for old, new in _RENAMED.items() if new in fields}
        return lambda data: hint(
            **{names[key]: fields[names[key]](data[key]) for key in data if key in names}
        )
    return hint if isinstance(hint, type) and issubclass(hint, Enum) else lambda value: value
