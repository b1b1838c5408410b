"""Get permission for one flow: from the gate's ruling, or else from a person."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Self

from porthole.calls import sources
from porthole.calls.caller import Caller
from porthole.calls.gates import Gates
from porthole.errors import Stopped, UsageError
from porthole.events import CallWaiting, Events, Noticed
from porthole.gate.flows import CallFlow, GivenBy, Grant, Lasts, ResultFlow
from porthole.gate.gate import Checked
from porthole.gate.globs import literal
from porthole.gate.wording import FOR_THE_CONVERSATION, origin_names
from porthole.models.calls import ApprovalRequest, Call, CallState, Kind
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice, Question
from porthole.models.verdicts import Assessment, Decision

_ALLOWED_BY = {Choice.ONCE: "you, once", Choice.ALWAYS: "you, always"}


class Consent:
    """Use it as a context manager around a loop: check the flow, and `ask` until `is_given`.

    The flow is checked again after each answer. Its arguments may have been edited, and its server
    or the history may have changed while the question was open.
    """

    def __init__(self, caller: Caller, gates: Gates, events: Events, *, step: bool = False) -> None:
        self._caller, self._gates, self._events, self._step = caller, gates, events, step
        self._has_lock = False
        # What the person last said yes to, and how.
        self._approved: tuple[Assessment, Choice] | None = None
        # Who or what allowed the flow, once it is allowed.
        self.allowed_by = ""
        self.was_asked = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._has_lock:
            self._caller.question_lock.release()

    async def is_given(self, checked: Checked, *, is_valid: bool = True) -> bool:
        """Whether the flow may go now. Raises Stopped if it never may, or nobody can be asked."""
        assessment = checked.assessment
        if checked.ruling.decision is Decision.DENY:
            raise Stopped(" ".join(assessment.reasons))
        if is_valid and self._approved and self._approved[0].covers(assessment):
            choice = self._approved[1]
            self.allowed_by = _ALLOWED_BY.get(choice, FOR_THE_CONVERSATION)
            await self._keep(choice, checked)
            return True
        if is_valid and checked.ruling.is_allowed and not self._step:
            self.allowed_by = assessment.allowed_by
            return True
        if self._caller.approve is None:
            raise Stopped(refusal(checked, self._caller))
        return False

    async def ask(
        self,
        checked: Checked,
        question: Question,
        kind: Kind,
        title: str,
        call: Call | None = None,
        reassess: Callable[[JsonObject], Awaitable[Assessment]] | None = None,
    ) -> JsonObject | None:
        """Put the question, and return the person's edit if they made one. Raises Stopped at a no.

        If another question is open, this only waits for it, since its answer may cover this flow.
        """
        caller, assessment = self._caller, checked.assessment
        if not self._has_lock:
            had_to_wait = caller.question_lock.locked()
            self._has_lock = await caller.question_lock.acquire()
            if had_to_wait:
                return None
        if call:
            call.state = CallState.WAITING
            self._events.emit(CallWaiting(call))
        assert caller.approve
        request = ApprovalRequest(question, assessment, kind, title, call, reassess)
        approval = await caller.approve(request)
        self.was_asked = True
        if approval.choice in (Choice.REFERENCE, Choice.COLUMNS):
            await self._keep(approval.choice, checked)
            columns = ", with its columns" * (approval.choice is Choice.COLUMNS)
            raise Stopped(f"The user chose by reference only{columns}.")
        if approval.choice is Choice.DENY:
            reason = await self._without_held_values(approval.reason)
            raise Stopped(f"The user denied it{f': {reason}' if reason.strip() else '.'}")
        choice = approval.choice if question.option(approval.choice) else Choice.ONCE
        self._approved = assessment, choice
        is_edit = question.editable and approval.arguments not in (None, assessment.arguments)
        return approval.arguments if is_edit else None

    async def _keep(self, choice: Choice, checked: Checked) -> None:
        """Keep the grants that an answer makes."""
        grants, flow = self._gates.of(self._caller).grants, checked.flow
        for grant in checked.answers.get(choice, ()):
            grants.add(grant, flow.kind if isinstance(flow, CallFlow) else Kind.TOOL)
            if grant.lasts is Lasts.ALWAYS:
                await self._save(grant)
                await asyncio.to_thread(grants.renew, grant)
        # A yes also accepts a changed tool as the one that its entry means.
        for reason in checked.ruling.reasons if choice.is_yes else ():
            if reason.grant and reason.grant.given_by is GivenBy.ENTRY:
                await asyncio.to_thread(grants.renew, reason.grant)

    async def _save(self, grant: Grant) -> None:
        from porthole.config.edits import add_to_entry

        [tool], config = grant.source, self._gates.config.current
        try:
            await asyncio.to_thread(
                add_to_entry, config, tool.server, "to_model_allow", literal(tool.tool)
            )
        except (UsageError, OSError) as error:
            said = f"That holds for this conversation only. {error}"
            self._events.emit(Noticed(said, tool.server))

    async def _without_held_values(self, reason: str) -> str:
        """The user's reason for a refusal, or nothing if it holds a value that is not released."""
        gate, caller = self._gates.of(self._caller), self._caller
        if reason and (held := await asyncio.to_thread(sources.unreleased, reason, caller, gate)):
            said = f"Your reason is left out: it holds a value from {origin_names(held)[0]}."
            self._events.emit(Noticed(said))
            return ""
        return reason


def refusal(checked: Checked, caller: Caller) -> str:
    """Why something that needs approval is denied when nobody can be asked."""
    if isinstance(checked.flow, ResultFlow):
        return (
            f"Nobody can be asked to release it. {caller.how_to_allow(checked.assessment.options)}"
        )
    said = ["It needs approval, and there is nobody to ask.", *checked.assessment.reasons]
    needs_values = any(need.source for it in checked.ruling.reasons for need in it.needs)
    if caller.recipient and checked.ruling.is_grantable and needs_values and checked.is_to_server:
        title = caller.recipient.title
        said.append(f'--allow-from also releases to {title}, unless to_model is "never".')
    return " ".join([*said, caller.how_to_allow(checked.assessment.options)])
