"""Answer what a server asks of its client: a question for the user, the roots, or sampling."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path

from porthole.calls.caller import Caller
from porthole.calls.live_config import LiveConfig
from porthole.config.variables import expand
from porthole.errors import Stopped
from porthole.models.calls import Call, CallState, Kind
from porthole.models.plain import JsonObject


@dataclass
class ServerQuestions:
    config: LiveConfig
    # Each answer is a call of its own, which is checked and recorded as any other.
    run: Callable[[Call, Caller], Awaitable[Call]]

    async def answer(
        self, parent: Call, caller: Caller, answers: list[Call], kind: Kind, params: JsonObject
    ) -> JsonObject:
        """The MCP result for a request that came during `parent`. It is added to `answers`."""
        request = Call(parent.server, parent.name, params, kind, conversation=parent.conversation)
        request.private_sources = parent.private_sources
        answers.append(request)
        # Step mode is for the model's calls. A person has just typed or configured these answers.
        caller = replace(caller, step=False)
        if kind is Kind.ELICITATION:
            reply = await self._elicit(request, caller, parent)
            parent.answers += [reply] if caller.elicit else []
            return reply
        if kind is Kind.ROOTS:
            request.arguments = {"roots": self._roots(parent.server)}
        await self.run(request, caller)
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
        await self.run(request, caller)
        if request.state is not CallState.DONE:
            parent.warnings.append(f"The answer to the server was not sent. {request.error}")
            return {"action": "decline"}
        return {"action": "accept", "content": request.result}

    def _roots(self, server: str) -> list[JsonObject]:
        config = self.config.current
        return [
            {
                "uri": root if root.startswith("file:") else Path(root).resolve().as_uri(),
                "name": Path(root).name,
            }
            for root in expand(config.server(server), config).roots
        ]
