"""Run a call on a throwaway copy of its server, to see what it would send."""

import asyncio
from typing import TYPE_CHECKING

from porthole.calls.checks import in_words, input_schema
from porthole.calls.recorder import redact_contact, redact_remarks
from porthole.connections.connection import Connection
from porthole.errors import ServerError, Stopped, Unreachable, UsageError
from porthole.events import Events
from porthole.models.calls import Call, CallState, Kind
from porthole.models.plain import JsonObject
from porthole.models.servers import Contact
from porthole.schema.pairs import parse_pairs
from porthole.schema.validation import problems
from porthole.secrets import Secrets

if TYPE_CHECKING:
    from porthole.calls.pipeline import Calls


class _Audience:
    """Notes each request of the copy, and answers none of its questions."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.contacts: list[Contact] = []

    async def contact(self, server: str, contact: Contact) -> None:
        redact_contact(contact, self._secrets)
        self.contacts.append(contact)

    async def answer(self, server: str, kind: Kind, params: JsonObject) -> JsonObject:
        raise Stopped(f"A rehearsal answers no {kind} request.")


async def rehearse(calls: "Calls", call: Call, allow_writes: bool, pairs: list[str]) -> Call:
    """`pairs` are typed by the copy's schema, since the real server need not be running."""
    real = calls.connection(call.server)
    server = real.server
    if server.url:
        raise UsageError(
            f"{server.name} is a url server, so it cannot be rehearsed: all it is sent leaves."
        )
    audience = _Audience(calls.secrets)
    copy = Connection(
        server,
        calls.config,
        calls.secrets,
        Events(),
        audience,
        known=real.state.catalog,
        rehearsal=True,
        allow_writes=allow_writes,
    )
    copy.start()
    try:
        await asyncio.gather(copy.ready(), real.probe())
        schema = input_schema(copy.state.catalog, call)
        call.arguments = parse_pairs(schema, pairs, call.arguments) if pairs else call.arguments
        arguments = (await calls.assess(call)).arguments
        if found := await asyncio.to_thread(problems, schema, arguments):
            raise UsageError(f"{in_words(found)}.")
        # What the copy asked for while it started is no part of this call.
        audience.contacts = call.contacts = []
        try:
            result = await copy.send(call.kind, call.target(arguments), arguments)
            # A rehearsal is not in the history, so values from its result could not be flagged.
            call.result = None if server.private else result
        except (ServerError, Unreachable) as error:
            call.warnings.append(f"The copy did not finish the call, so it may send more: {error}")
    finally:
        await copy.stop()
    redact_remarks(call, calls.secrets)
    call.assessment = await calls.assess(call)
    await asyncio.to_thread(calls.recorder.keep_evidence, call, server.identity)
    if not real.state.live:
        await asyncio.to_thread(calls.store.servers.save_catalog, server, copy.state.catalog)
    call.assessment, call.state = await calls.assess(call), CallState.DONE
    return call
