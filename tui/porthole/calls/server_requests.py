"""What a server starts by itself: questions, sampling, roots, and requests to other hosts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from porthole.calls import releases
from porthole.calls.caller import Caller
from porthole.calls.recorder import contact_entry, redact_contact
from porthole.config.variables import expand
from porthole.errors import Stopped
from porthole.models.calls import Call, CallState, Kind
from porthole.models.plain import JsonObject
from porthole.models.servers import Contact

if TYPE_CHECKING:
    from porthole.calls.pipeline import Calls


class ServerRequests:
    """The peer of every connection."""

    def __init__(self, calls: "Calls") -> None:
        self._calls = calls
        self._in_flight: list[Call] = []
        # Is asked about requests that belong to no call.
        self.attendant = Caller()

    @contextmanager
    def in_flight(self, call: Call) -> Iterator[None]:
        self._in_flight.append(call)
        try:
            yield
        finally:
            self._in_flight.remove(call)

    async def contact(self, server: str, contact: Contact) -> None:
        """A request cannot be tied to one of several parallel calls, so each of them shows it."""
        redact_contact(contact, self._calls.secrets)
        running = [call for call in self._in_flight if call.server == server]
        for call in running:
            call.contacts.append(contact)
        await self._calls.record(contact_entry(server, contact, running[-1] if running else None))

    async def answer(self, server: str, kind: Kind, params: JsonObject) -> JsonObject:
        return await self.answer_during(Call(server, kind), self.attendant, kind, params)

    async def answer_during(
        self, parent: Call, caller: Caller, kind: Kind, params: JsonObject
    ) -> JsonObject:
        request = Call(parent.server, parent.name, params, kind, conversation=parent.conversation)
        # Step mode is for the model's calls. A person has just typed or configured these answers.
        caller = replace(caller, step=False)
        if kind is Kind.ELICITATION:
            return await self._elicit(request, caller, parent)
        if kind is Kind.SAMPLING:
            await releases.sample(self._calls, request, caller)
        else:
            request.arguments = {"roots": roots_of(self._calls, parent.server)}
            await self._calls.answer(request, caller)
        if request.result is None:
            parent.warnings.append(f"The server's {kind} request was refused. {request.error}")
            raise Stopped(f"Porthole refused the {kind} request.")
        return request.result

    async def _elicit(self, request: Call, caller: Caller, parent: Call) -> JsonObject:
        if caller.elicit is None:
            question = request.arguments.get("message", "")
            parent.warnings.append(
                f"The server asked a question that nobody could answer: {question}"
            )
            return {"action": "decline"}
        reply = await caller.elicit(request)
        if reply.get("action") != "accept" or not reply.get("content"):
            # Nothing but the choice goes back, since the gate has seen nothing else.
            action = reply["action"] if reply.get("action") in ("accept", "decline") else "cancel"
            empty_form = action == "accept" and "content" in reply
            return {"action": action, "content": {}} if empty_form else {"action": action}
        request.arguments = reply["content"]
        await self._calls.answer(request, caller)
        if request.state is not CallState.DONE:
            parent.warnings.append(f"The answer to the server was not sent. {request.error}")
            return {"action": "decline"}
        return {"action": "accept", "content": request.result}


def roots_of(calls: "Calls", server: str) -> list[JsonObject]:
    return [
        {
            "uri": root if root.startswith("file:") else Path(root).resolve().as_uri(),
            "name": Path(root).name,
        }
        for root in expand(calls.config.server(server), calls.config).roots
    ]
