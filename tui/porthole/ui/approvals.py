"""Put the questions of the core to the person at the screen, one at a time."""

import asyncio
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from textual.app import App

from porthole.calls.caller import Caller
from porthole.models.calls import Approval, ApprovalRequest, Call, Kind
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice, Question
from porthole.models.verdicts import Assessment
from porthole.ui.catalog import Entry
from porthole.workspace.workspace import Workspace

if TYPE_CHECKING:
    from porthole.ui.dialogs.approval import Editor
    from porthole.ui.dialogs.question import QuestionDialog

Answer = TypeVar("Answer")

# Every caller of one app waits in the same queue.
_queues: WeakKeyDictionary[App[Any], asyncio.Lock] = WeakKeyDictionary()


async def _ask(app: App[Any], dialog: "QuestionDialog[Answer]") -> Answer | None:
    async with _queues.setdefault(app, asyncio.Lock()):
        answered: asyncio.Future[Answer | None] = asyncio.get_running_loop().create_future()

        def settle(answer: Answer | None) -> None:
            if not answered.done():
                answered.set_result(answer)

        def show() -> None:
            if not answered.done():
                app.push_screen(dialog, settle)

        # The asking task may have begun outside the app, as a server's reader does.
        app.call_later(show)
        try:
            return await answered
        except asyncio.CancelledError:
            app.call_later(dialog.withdraw)
            raise


def _editor(workspace: Workspace, request: ApprovalRequest) -> "Editor | None":
    from porthole.ui.detail.entry_form import schema_of
    from porthole.ui.dialogs.approval import Editor

    if request.reassess is None:
        return None
    call, assessment, schema = request.call, request.assessment, {}
    # An edit is sent as it stands, so it starts from the values that references put in.
    is_filled = any(leaf.reference for leaf in assessment.leaves)
    arguments = call.arguments if call and not is_filled else assessment.arguments
    if call and call.kind is not Kind.RESOURCE and (entry := Entry.of_call(call)):
        connection = workspace.connections.get(call.server)
        found = entry.found_in(connection.state.catalog) if connection else None
        schema = schema_of(found) if found else {}
    return Editor(arguments, schema, request.reassess)


def screen_caller(
    app: App[Any], workspace: Workspace, stop: Callable[[], None] | None = None
) -> Caller:
    """A caller whose questions open as dialogs. `stop` ends the turn that asks them."""

    async def approve(request: ApprovalRequest) -> Approval:
        from porthole.ui.dialogs.approval import ApprovalScreen

        editor = _editor(workspace, request)
        dialog = ApprovalScreen(request.question, request.assessment, editor, stop)
        return await _ask(app, dialog) or Approval(Choice.DENY)

    async def choose(question: Question) -> Choice:
        from porthole.ui.dialogs.approval import ApprovalScreen

        approval = await _ask(app, ApprovalScreen(question, stop=stop))
        return approval.choice if approval else Choice.DENY

    async def elicit(call: Call) -> JsonObject:
        from porthole.ui.dialogs.elicitation import ElicitationScreen

        async def assess(arguments: JsonObject) -> Assessment:
            draft = dataclasses.replace(call, arguments=arguments, assessment=None, edited=True)
            return await workspace.calls.assess(draft, caller)

        return await _ask(app, ElicitationScreen(call, assess)) or {"action": "cancel"}

    caller = Caller(approve=approve, elicit=elicit, choose=choose)
    return caller
