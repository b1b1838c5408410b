"""Every call, whoever made it, and the calls that the user saved under a name.

A call as stored JSON: write its result, and rebuild the call.
"""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from porthole.errors import StoreError, UsageError
from porthole.models.calls import Actor, Call, CallState, CallSummary, Kind, Problem
from porthole.models.plain import Json, JsonObject, leaves, plain
from porthole.models.servers import Contact, Outcome
from porthole.models.verdicts import Assessment, Decision, Flag, Leaf, Verdict
from porthole.store.database import Database
from porthole.store.removal import is_forgotten

# Characters of a string, and items of a list, that are encoded in one go.
_CHARACTERS = 1 << 20
_ITEMS = 2000
# Only containers that are this near the top, and this small, are looked into for long values.
_DEPTH = 4
_FEW = 10
_dumps = json.JSONEncoder(separators=(",", ":")).encode


def encoded(result: JsonObject) -> str:
    """Compact JSON, made in pieces: no other thread runs during one call of `json.dumps`."""
    return "".join(_pieces(result, _DEPTH))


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


def call_from(data: JsonObject) -> Call:
    call = Call(**data)
    call.kind, call.actor, call.state = Kind(call.kind), Actor(call.actor), CallState(call.state)
    call.assessment = data["assessment"] and _assessment(data["assessment"])
    call.problems = [Problem(**problem) for problem in data["problems"]]
    call.contacts = [_contact(contact) for contact in data["contacts"]]
    return call


def _assessment(data: JsonObject) -> Assessment:
    assessment = Assessment(**data)
    assessment.verdict = Verdict(assessment.verdict)
    assessment.decision = Decision(assessment.decision)
    assessment.leaves = [_leaf(leaf) for leaf in data["leaves"]]
    return assessment


def _leaf(data: JsonObject) -> Leaf:
    leaf = Leaf(**data)
    leaf.verdict = Verdict(leaf.verdict)
    leaf.flags = [
        Flag(flag["label"], flag["detail"], [(start, end) for start, end in flag["spans"]])
        for flag in data["flags"]
    ]
    return leaf


def _contact(data: JsonObject) -> Contact:
    contact = Contact(**data)
    contact.outcome = Outcome(contact.outcome)
    contact.headers = [(name, value) for name, value in contact.headers]
    return contact


# How much of a call's arguments, and of its result, a search looks at.
SEARCHED_CHARACTERS = 1000
PREVIEW_CHARACTERS = 200


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, call: Call, *, private: bool) -> None:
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
            "private": private,
            "preview": arguments[:PREVIEW_CHARACTERS],
            "details": json.dumps(details),
        }
        result_text = None if result is None else encoded(result)
        with database.writing() as connection:
            if is_forgotten(connection, call.id, call.conversation):
                raise StoreError("The call, or its conversation, has been forgotten.")
            ((seq,),) = connection.execute(
                f"INSERT INTO calls ({', '.join(row)}) VALUES (:{', :'.join(row)})"
                " ON CONFLICT (id) DO UPDATE SET state = :state, verdict = :verdict,"
                " seconds = :seconds, preview = :preview, details = :details RETURNING seq",
                row,
            ).fetchall()
            if result_text:
                connection.execute("REPLACE INTO results VALUES (?, ?)", (seq, result_text))
            if call.state.ended:
                words = [call.id, call.server, call.name, call.actor, call.state]
                words += [arguments[:SEARCHED_CHARACTERS], _opening([details["error"], result])]
                connection.execute(
                    "REPLACE INTO call_words (rowid, words) VALUES (?, ?)",
                    (seq, database.text(" ".join(words))),
                )
                if private:
                    connection.execute("REPLACE INTO unread_results (call) VALUES (?)", (seq,))

    def get(self, id: str, with_result: bool = True) -> Call:
        """The start of an id is enough, where only one call has it."""
        id = self._database.text(id)
        calls = self.where("id >= ? AND id < ? || 'g' LIMIT 2", (id, id), with_result) if id else []
        if len(calls) != 1:
            raise UsageError(f'{"More than one" if calls else "No"} call has the id "{id}".')
        return calls[0]

    def of_conversation(self, id: str) -> list[Call]:
        return self.where("conversation = ? ORDER BY seq", (id,))

    def where(
        self, condition: str, parameters: Sequence[Any], with_result: bool = True
    ) -> list[Call]:
        calls = []
        for details, process, result in self._database.rows(
            f"SELECT details, process, {'result' if with_result else 'NULL'}"
            f" FROM calls LEFT JOIN results ON call = seq WHERE {condition}",
            parameters,
        ):
            call = call_from(json.loads(details))
            call.state = _true_state(call.state, process)
            call.result = result and json.loads(result)
            calls.append(call)
        return calls

    def search(self, text: str = "", limit: int = 200, offset: int = 0) -> list[CallSummary]:
        """Newest first. Every word must occur, in any letter case."""
        words = self._database.text(text).replace("\0", " ").split()
        source, order, conditions = "calls", "seq", ["kind != 'completion'"]
        parameters: list[Any] = []
        if words:
            source, order = (
                "call_words CROSS JOIN calls ON seq = call_words.rowid",
                "call_words.rowid",
            )
        # The index is made of trigrams, so shorter words are looked for row by row.
        if indexed := [word for word in words if len(word) >= 3]:
            conditions.append("call_words MATCH ?")
            parameters.append(" ".join('"' + word.replace('"', '""') + '"' for word in indexed))
        for word in (word for word in words if len(word) < 3):
            conditions.append("instr(lower(words), lower(?))")
            parameters.append(word)
        rows = self._database.rows(
            "SELECT id, time, server, name, kind, actor, state, verdict, seconds, conversation,"
            f" preview, process FROM {source} WHERE {' AND '.join(conditions)}"
            f" ORDER BY {order} DESC LIMIT ? OFFSET ?",
            [*parameters, limit, offset],
        )
        return [_summary(row) for row in rows]

    def last_arguments(self, server: str, name: str) -> JsonObject | None:
        rows = self._database.rows(
            "SELECT details FROM calls WHERE server = ? AND name = ? AND actor = 'hand'"
            " AND kind IN ('tool', 'prompt') AND state != 'invalid' ORDER BY seq DESC LIMIT 1",
            (self._database.text(server), self._database.text(name)),
        )
        return json.loads(rows[0][0])["arguments"] if rows else None

    def name_call(self, name: str, call: Call) -> None:
        """A saved call holds no result, and outlives the history's size limit."""
        saved = Call(call.server, call.name, call.arguments, call.kind, id=call.id)
        with self._database.writing() as connection:
            connection.execute(
                "REPLACE INTO named_calls VALUES (?, ?, ?)",
                (self._database.text(name), call.id, self._database.json(plain(saved))),
            )

    def named(self) -> dict[str, Call]:
        rows = self._database.rows("SELECT name, details FROM named_calls ORDER BY name")
        return {name: call_from(json.loads(details)) for name, details in rows}

    def unname(self, name: str) -> None:
        with self._database.writing() as connection:
            sql = "DELETE FROM named_calls WHERE name = ?"
            if not connection.execute(sql, (self._database.text(name),)).rowcount:
                raise UsageError(f'No call is saved as "{name}".')


def _opening(value: Any) -> str:
    texts = (
        str(item)[:SEARCHED_CHARACTERS]
        for parts, item in leaves(value)
        if item and parts[-1] not in ("type", "data", "blob")
    )
    return " ".join(islice(texts, 100))[:SEARCHED_CHARACTERS]


def _summary(row: Sequence[Any]) -> CallSummary:
    summary = CallSummary(*row[:-1])
    summary.kind, summary.actor = Kind(summary.kind), Actor(summary.actor)
    summary.state = _true_state(CallState(summary.state), row[-1])
    summary.verdict = Verdict(summary.verdict) if summary.verdict else None
    return summary


def _true_state(state: CallState, process: int) -> CallState:
    """A call stored as running was interrupted, if the process that sent it is gone."""
    if not state.ended:
        try:
            os.kill(process, 0)
        except OSError:
            return CallState.INTERRUPTED
    return state
