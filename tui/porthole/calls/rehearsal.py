"""Run a call on a throwaway copy of its server, to see what it would send."""

import asyncio
import time

from porthole.calls.caller import Caller
from porthole.calls.checks import in_words, input_schema
from porthole.calls.memory import StoredMemory
from porthole.calls.pipeline import Calls
from porthole.calls.recorder import redact_contact, redact_remarks
from porthole.connections.connection import Connection
from porthole.errors import ServerError, Stopped, Unreachable, UsageError
from porthole.events import Events
from porthole.models.calls import Call, CallState, Kind
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice, Question
from porthole.models.servers import Contact, HostRequest, Reach
from porthole.models.verdicts import Assessment, Decision
from porthole.results.content import as_text
from porthole.schema.pairs import parse_pairs
from porthole.schema.validation import problems
from porthole.store.store import Store
from porthole.text import counted

# How long a copy is watched after it has answered, since a tool may send in the background.
LINGER_SECONDS = 2.0
_LONGEST_ERROR = 2000
_UNCHECKED = (
    "A real call would send its flagged requests unchecked. To put them through the gate, set "
    'network = "watched" and inspect = true.'
)


class _RehearsalPeer:
    """The copy's peer. It notes each request, and answers no question."""

    def __init__(self) -> None:
        self.contacts: list[Contact] = []

    async def contact(self, server: str, contact: Contact) -> None:
        self.contacts.append(contact)

    async def answer(self, server: str, kind: Kind, params: JsonObject) -> JsonObject:
        raise Stopped(f"A rehearsal answers no {kind} request.")

    async def host(self, server: str, request: HostRequest) -> bool:
        return False

    async def choose(self, server: str, question: Question) -> Choice | None:
        return None

    async def unsent(self, contact: Contact) -> None:
        """Do nothing: no request of a copy's is let through, so there is no entry to correct."""

    async def starting(self, server: str, reach: Reach) -> None:
        """Do nothing: a copy has no way out, so its start is not in the ledger."""


async def rehearse(
    calls: Calls,
    memory: StoredMemory,
    store: Store,
    call: Call,
    allow_writes: bool,
    pairs: list[str],
    caller: Caller | None = None,
) -> Call:
    """Fill in the call's requests and verdicts. Its `error` is set if the copy failed.

    `pairs` are typed by the copy's schema, since the real server need not be running.
    """
    real = calls.servers.connection(call.server)
    server, peer = real.server, _RehearsalPeer()
    if not server.command:
        raise UsageError(
            f"{server.name} is a url server, so it cannot be rehearsed: all it is sent leaves."
        )
    copy = Connection(
        server,
        calls.config.current,
        calls.secrets,
        Events(),
        peer,
        known=real.state.catalog,
        rehearsal=True,
        allow_writes=allow_writes,
    )
    copy.start()
    try:
        await asyncio.gather(copy.ready(), real.probe())
        schema = input_schema(copy.state.catalog, call)
        call.arguments = parse_pairs(schema, pairs, call.arguments) if pairs else call.arguments
        call.assessment = await calls.assess(call, caller)
        if found := await asyncio.to_thread(problems, schema, call.assessment.arguments):
            raise UsageError(f"{in_words(found)}.")
        # What the copy asked for while it started is no part of this call.
        peer.contacts = call.contacts = []
        await _run(copy, call, call.assessment.arguments)
    finally:
        await copy.stop()
    requests = []
    for contact in call.contacts:
        if contact.method:
            request = await calls.requests.check(server.name, contact, [call], caller or Caller())
            if server.inspect and server.network is Reach.WATCHED:
                requests.append(request.assessment)
            else:
                contact.decision = ""
                if contact.flags and server.network is not Reach.SEALED:
                    call.warnings += [] if _UNCHECKED in call.warnings else [_UNCHECKED]
        redact_contact(contact, calls.secrets)
    redact_remarks(call, calls.secrets)
    if server.private:
        # A rehearsal is not in the history, so values from its result could not be flagged.
        call.result = None
        await asyncio.to_thread(memory.remember, server.name, call.name, call.error)
    await asyncio.to_thread(calls.recorder.keep_evidence, call, server.identity)
    if not real.state.live:
        await asyncio.to_thread(store.servers.save_catalog, server, copy.state.catalog)
    call.assessment = await calls.assess(call, caller)
    _add_decisions(call.assessment, requests)
    call.state = CallState.DONE if conclusive(call) else CallState.ERROR
    return call


async def _run(copy: Connection, call: Call, arguments: JsonObject) -> None:
    began = time.time()
    try:
        call.result = await copy.send(call.kind, call.target(arguments), arguments)
    except (ServerError, Unreachable) as error:
        call.error = str(error)
    else:
        if call.result.get("isError"):
            call.error = as_text(call.result).strip() or "It gave no reason."
    await asyncio.sleep(LINGER_SECONDS)
    # Also after a success: a tool may carry on when a socket or a file is denied.
    said = f"{call.error}\n{await copy.stderr_since(began)}"
    if (denied := copy.explain(said, began)) not in call.error:
        call.warnings.append(denied)


def _add_decisions(assessment: Assessment, requests: list[Assessment]) -> None:
    """A call whose request would be stopped is not shown as allowed."""
    for request in requests:
        if request.decision is not Decision.ALLOW:
            if assessment.decision is not Decision.DENY:
                assessment.decision = request.decision
            assessment.reasons = list(dict.fromkeys([*assessment.reasons, *request.reasons]))


def conclusive(call: Call) -> bool:
    """Whether a rehearsal showed anything. A copy that failed before any request did not."""
    return bool(call.contacts) or not call.error


def summary(call: Call) -> str:
    """What a rehearsal showed, and how far that goes."""
    if not conclusive(call):
        return (
            "This rehearsal is inconclusive: the copy failed before it made any request, so a "
            f"real call may still send the arguments. Its error: {call.error[:_LONGEST_ERROR]}"
        )
    looked = f"during the call and for {LINGER_SECONDS:g} s after it"
    if call.contacts:
        tried = counted(len(call.contacts), "request")
        more = "it then failed, and may send more" if call.error else "a reply may lead to more"
        return f"Nothing was sent. The copy tried {tried} {looked}; {more}."
    return f"Nothing was sent. The copy tried no request {looked}."
