"""Put the questions of the core to the person at the screen, one at a time."""

import asyncio
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from textual.app import App

from porthole.calls.caller import Caller
from porthole.models.calls import Approval, Call, Choice, Kind
from porthole.models.plain import JsonObject
from porthole.models.verdicts import Assessment
from porthole.workspace.workspace import Workspace

if TYPE_CHECKING:
    from porthole.ui.dialogs.question import QuestionDialog
    from porthole.ui.form.form import Assess

Answer = TypeVar("Answer")

# Every caller of one app waits in the same queue.
_queues: WeakKeyDictionary[App[Any], asyncio.Lock] = WeakKeyDictionary()


async def _ask(app: App[Any], question: "QuestionDialog[Answer]") -> Answer | None:
    async with _queues.setdefault(app, asyncio.Lock()):
        answered: asyncio.Future[Answer | None] = asyncio.get_running_loop().create_future()

        def settle(answer: Answer | None) -> None:
            if not answered.done():
                answered.set_result(answer)

        def show() -> None:
            if not answered.done():
                app.push_screen(question, settle)

        # The asking task may have begun outside the app, as a server's reader does.
        app.call_later(show)
        try:
            return await answered
        except asyncio.CancelledError:
            app.call_later(question.withdraw)
            raise


def _schema(workspace: Workspace, call: Call) -> JsonObject | None:
    from porthole.schema.derived import prompt_schema

    if call.kind not in (Kind.TOOL, Kind.PROMPT):
        return None
    catalog = workspace.calls.state(call.server).catalog
    if call.kind is Kind.PROMPT:
        return prompt_schema(catalog.prompt(call.name) or {})
    return (catalog.tool(call.name) or {}).get("inputSchema")


def screen_caller(
    app: App[Any], workspace: Workspace, stop: Callable[[], None] | None = None
) -> Caller:
    def assessor(call: Call) -> "Assess":
        async def assess(arguments: JsonObject) -> Assessment:
            draft = dataclasses.replace(call, arguments=arguments, assessment=None)
            if call.assessment and call.kind in (Kind.RESULT, Kind.SAMPLING):
                # These go to a model, whatever the reach of their server.
                outbound = workspace.calls.gate.assess_outbound
                return await asyncio.to_thread(outbound, draft, call.assessment.destination)
            return await workspace.calls.assess(draft, caller)

        return assess

    async def approve(call: Call) -> Approval:
        from porthole.ui.dialogs.approval import ApprovalScreen

        question = ApprovalScreen(call, assessor(call), _schema(workspace, call), stop)
        return await _ask(app, question) or Approval(Choice.DENY)

    async def elicit(call: Call) -> JsonObject:
        from porthole.ui.dialogs.elicitation import ElicitationScreen

        return await _ask(app, ElicitationScreen(call, assessor(call))) or {"action": "cancel"}

    caller = Caller(approve=approve, elicit=elicit)
    return caller
