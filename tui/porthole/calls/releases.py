"""What goes the other way, from a server to the model or the gateway's client."""

import asyncio
from typing import TYPE_CHECKING

from porthole.calls.caller import Caller
from porthole.calls.clearance import clear
from porthole.calls.recorder import origin_flags, passed_entry
from porthole.errors import Stopped
from porthole.events import Events
from porthole.models.calls import Call, Kind
from porthole.models.ledger import LedgerEntry
from porthole.models.plain import JsonObject
from porthole.models.verdicts import Assessment

if TYPE_CHECKING:
    from porthole.calls.pipeline import Calls

_EDITED = {"porthole/edited": True}


async def release(calls: "Calls", call: Call, caller: Caller) -> JsonObject:
    """Raises Stopped, with a message for the reader, if the result is held back."""
    result = call.result
    if result is None:
        result = {"content": [{"type": "text", "text": call.error}], "isError": True}
    server = calls.config.servers.get(call.server)
    to_model = server.to_model if server else "never"

    async def record(entry: LedgerEntry) -> None:
        entry.call, entry.conversation = call.id, call.conversation
        await calls.record(entry)

    try:
        if to_model == "never":
            raise Stopped(f'{call.server} has to_model = "never".')
        with calls.recorder.urgent():
            mask = (caller.masker or calls.masker()).mask
            masked: JsonObject = await asyncio.to_thread(mask, result)
        if to_model == "allow":
            return masked
        held = Call(
            call.server, call.name, masked, Kind.RESULT, call.actor, call.conversation, call.id
        )
        # The call itself has ended, so listeners must not hear of it as held again.
        passed = (await _clear(calls, held, caller, caller.reader, Events())).arguments
    except Stopped as error:
        await record(LedgerEntry(Kind.RESULT, caller.reader, call.title, "", "stopped", str(error)))
        raise Stopped(
            f"The result stays with the user, and is held back from you. {error}"
        ) from None
    by = "you, after an edit" if held.edited else "you, once"
    flags = origin_flags(calls.config, [call.server])
    await record(
        await asyncio.to_thread(passed_entry, call.title, passed, caller.reader, by, flags)
    )
    return passed | {"_meta": _EDITED} if held.edited else passed


def was_edited(released: JsonObject) -> bool:
    """Whether the user changed a held result before passing it on."""
    return released.get("_meta") == _EDITED


async def sample(calls: "Calls", call: Call, caller: Caller) -> Call:
    """Put a server's sampling request to the user, and then to the model."""
    server = calls.config.server(call.server)

    async def clearance() -> Assessment:
        if not server.sampling or server.to_model == "never":
            raise Stopped(f"Sampling is off for {call.server}.")
        mask = (caller.masker or calls.masker()).mask
        call.arguments = await asyncio.to_thread(mask, call.arguments)
        return await _clear(calls, call, caller, "Anthropic", calls.events)

    async def send(_: JsonObject) -> JsonObject:
        if calls.sampler is None:
            raise Stopped("No model is available for sampling.")
        return await calls.sampler(call)

    return await calls.travel(call, clearance, send)


async def _clear(
    calls: "Calls", call: Call, caller: Caller, destination: str, events: Events
) -> Assessment:
    async def examine() -> Assessment:
        return await asyncio.to_thread(calls.gate.assess_outbound, call, destination)

    return await clear(call, caller, events, examine, grant=lambda: None)
