"""One request of the client, with the questions that come up while it runs.

Up to protocol 2025-11-25 a question is a request to the client. From 2026-07-28 it is a reply,
and the client sends its request again with the answer. The call runs once, in a task, either way.
"""

import asyncio
import os
from collections.abc import Callable, Coroutine
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp_types.methods import serialize_server_result
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from porthole.errors import UsageError
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice, Question
from porthole.models.servers import member
from porthole.tasks import Tasks
from porthole.text import visible

Request = ServerRequestContext[Any, Any]
Work = Callable[["GatewayRequest"], Coroutine[Any, Any, JsonObject]]
# A question that gets no answer for this long counts as cancelled.
PATIENCE_SECONDS = 600
COMPLETE: JsonObject = {"resultType": "complete"}
# The servers behind may change at any time, and what they say may be private.
UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_PAYLOADS = {"tools/call": "content", "prompts/get": "messages", "resources/read": "contents"}
# Accepting a form means "once", and a tick widens or narrows that. Of several, the first counts.
# A client may answer by itself, so nothing that it says is saved in the configuration.
_TICKS = {
    "reference": Choice.REFERENCE,
    "columns": Choice.COLUMNS,
    "always": Choice.CONVERSATION,
    "server": Choice.SERVER,
}


def is_valid(request: Request, result: JsonObject) -> bool:
    """Whether the SDK would send this as the answer."""
    method, version = request.method, request.protocol_version
    try:
        sent = serialize_server_result(method, version, result | COMPLETE | UNCACHED)
    except ValueError:
        return False
    # In the newer era, the SDK takes a malformed result for an empty question.
    return method not in _PAYLOADS or _PAYLOADS[method] in sent


def form_of(question: Question, text: str) -> JsonObject:
    """One of the gate's questions, as the params of an elicitation."""
    fields = {
        name: {
            "type": "boolean",
            "title": visible(option.label.capitalize()),
            "description": visible(option.covers),
            "default": False,
        }
        for name, choice in _TICKS.items()
        if (option := question.option(choice))
    }
    schema = {"type": "object", "properties": fields}
    return {"mode": "form", "message": visible(text), "requestedSchema": schema}


class GatewayRequest:
    def __init__(self, request: Request, work: Work, tasks: Tasks) -> None:
        self.request = request
        self.answer: asyncio.Future[JsonObject] = asyncio.Future()
        self.question: asyncio.Future[JsonObject] = asyncio.Future()
        self.has_asked = False
        self.asking = asyncio.Lock()
        self.task = tasks.start(work(self))

    def can_ask(self, mode: str = "form") -> bool:
        capabilities = self.request.session.client_capabilities
        if (declared := capabilities.elicitation if capabilities else None) is None:
            return False
        if mode == "url":
            return declared.url is not None
        # A client that names no mode supports forms.
        return declared.form is not None or declared.url is None

    async def choose(self, question: Question, form: JsonObject) -> Choice | None:
        """What the user chose, or None if the question got no answer."""
        reply = await self.ask(form)
        if reply.get("action") != "accept":
            return Choice.DENY if reply.get("action") == "decline" else None
        ticked = (it for name, it in _TICKS.items() if member(reply, "content", name) is True)
        return next(filter(question.option, ticked), Choice.ONCE)

    async def ask(self, params: JsonObject) -> JsonObject:
        """The client's ElicitResult. If the client fails to ask, that is a cancellation."""
        self.has_asked = True
        try:
            async with self.asking, asyncio.timeout(PATIENCE_SECONDS):
                return await self._ask({"method": "elicitation/create", "params": params})
        except (MCPError, TimeoutError, ValueError):
            return {"action": "cancel"}

    async def _ask(self, question: JsonObject) -> JsonObject:
        if self.request.protocol_version in MODERN_PROTOCOL_VERSIONS:
            self.answer = asyncio.Future()
            self.question.set_result(question)
            return await self.answer
        if question["params"].get("mode") == "url":
            # The older era requires it, and a server of the newer has none to give.
            question["params"] = {"elicitationId": os.urandom(8).hex()} | question["params"]
        related = ServerMessageMetadata(related_request_id=self.request.request_id)
        reply = await self.request.session.send_request(
            types.ElicitRequest.model_validate(question), types.ElicitResult, metadata=related
        )
        return reply.model_dump(by_alias=True, exclude_none=True)


class GatewayRequests:
    def __init__(self) -> None:
        self._waiting: dict[str, GatewayRequest] = {}
        self.tasks = Tasks()

    async def serve(self, request: Request, work: Work) -> JsonObject:
        pending = self._resume(request) or GatewayRequest(request, work, self.tasks)
        try:
            waits: list[asyncio.Future[JsonObject]] = [pending.task, pending.question]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            pending.task.cancel()
            raise
        if pending.task.done():
            return pending.task.result()
        state, question = os.urandom(16).hex(), pending.question.result()
        pending.question = asyncio.Future()
        self._waiting[state] = pending
        pending.task.add_done_callback(lambda _: self._waiting.pop(state, None))
        asked = {"inputRequests": {"question": question}, "requestState": state}
        return {"resultType": "input_required", **asked}

    def _resume(self, request: Request) -> GatewayRequest | None:
        params = request.params or {}
        if not params.get("requestState"):
            return None
        pending = self._waiting.pop(params["requestState"], None)
        if pending is None or pending.answer.done():
            # Starting afresh could run a tool for the second time.
            raise UsageError("That question is no longer open. See porthole history for what ran.")
        pending.request = request
        answer = member(params, "inputResponses", "question")
        pending.answer.set_result(answer or {"action": "cancel"})
        return pending
