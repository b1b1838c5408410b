"""The calls in flight: their timers, progress and tasks, and the questions a server asks back."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import count

from porthole.connections import limits
from porthole.connections.errors import Broken, Dropped, NetworkTrouble
from porthole.connections.limits import Timer, Timers
from porthole.connections.messages import INVALID_REQUEST, URL_ELICITATION_REQUIRED
from porthole.connections.peer import Answer, OnProgress
from porthole.connections.session import Rejected, Session, completed
from porthole.connections.tasks import RELATED, Task
from porthole.errors import PortholeError, ServerError
from porthole.models.calls import Kind
from porthole.models.plain import Json, JsonObject
from porthole.models.servers import member

_QUESTIONS = {
    "elicitation/create": Kind.ELICITATION,
    "sampling/createMessage": Kind.SAMPLING,
    "roots/list": Kind.ROOTS,
}
# The code that the protocol's examples give to a request that the user turned down.
_REFUSED = -1
_POLL_SECONDS = 0.25


@dataclass(eq=False)
class OpenCall:
    timer: Timer
    token: str
    answer: Answer | None
    on_progress: OnProgress | None
    progress: asyncio.Handle | None = None
    latest: tuple[float, float | None, str] = (0, None, "")
    # Whether the server reports progress in numbers of its own.
    is_measured: bool = False
    # How often the request has been sent.
    attempts: int = 0
    task: Task | None = None

    def report(self) -> None:
        self.progress = None
        if self.on_progress:
            self.on_progress(*self.latest)


# The HTTP transport carries a request's context over to whatever comes back on its stream.
_current: ContextVar[OpenCall | None] = ContextVar("call", default=None)


class OpenCalls:
    def __init__(self, session: Session, timers: Timers, answer: Answer) -> None:
        """`answer` takes the questions that belong to no call."""
        self._session, self._timers, self._answer = session, timers, answer
        self._tokens = count(1)
        self._open: dict[str, OpenCall] = {}
        # An old server's own requests that wait for an answer, each with the call it is tied to.
        self._requests: dict[asyncio.Future[JsonObject], OpenCall | None] = {}
        self._reports = limits.Allowance(burst=200, per_second=20)
        session.on_notification["notifications/progress"] = self._progressed
        session.on_notification["notifications/tasks/status"] = self._task_changed
        for method, kind in _QUESTIONS.items():
            if kind.value in session.client_capabilities:
                session.on_request[method] = partial(self._asked, kind)

    @asynccontextmanager
    async def opened(
        self, answer: Answer | None, on_progress: OnProgress | None, seconds: float
    ) -> AsyncIterator[OpenCall]:
        """The block fails once the server has been silent about it for too long."""
        silence = partial(self._silence, time.monotonic(), seconds)
        async with self._timers.limit(seconds, silence) as timer:
            call = OpenCall(timer, f"call-{next(self._tokens)}", answer, on_progress)
            self._open[call.token] = call
            try:
                yield call
            except NetworkTrouble as error:
                # Whatever became of this attempt, an earlier one has reached the server.
                raise Dropped(*error.args) if call.attempts > 1 or call.task else error from None
            finally:
                del self._open[call.token]
                for question, owner in self._requests.items():
                    if owner is call:
                        question.cancel()
                if call.progress:
                    call.progress.cancel()
                    call.report()

    def _silence(self, since: float, seconds: float) -> Broken:
        when, stray = self._session.logs.last_stray
        if when >= since:
            cause, advice = "no answer", f"Meanwhile it sent {stray}"
        else:
            cause, advice = "nothing", "To wait longer, set `timeout` in its entry"
        return Broken(
            f"sent {cause} for {seconds:g} s, so the call was cancelled; it may have run. {advice}"
        )

    async def request(
        self, call: OpenCall, method: str, params: JsonObject, headers: Mapping[str, str]
    ) -> JsonObject:
        """The final result of a request, after any rounds of questions and any task."""
        context = _current.set(call)
        try:
            result = await self._rounds(call, method, params, headers)
            is_task = method == "tools/call" and result.get("resultType") == "task"
            if is_task and self._session.modern:
                result = await self._follow(call, result)
            elif "task" in params and "task" in result:
                result = await self._follow(call, result["task"])
        except Rejected as error:
            if error.code == URL_ELICITATION_REQUIRED:
                await self._show_pages(call, error)
            raise
        finally:
            _current.reset(context)
        return completed(result)

    async def _rounds(
        self, call: OpenCall, method: str, params: JsonObject, headers: Mapping[str, str]
    ) -> JsonObject:
        """Send a request, and again with the answers for as long as a modern server asks back."""
        params = {**params, "_meta": {"progressToken": call.token}}
        answers: JsonObject = {}
        for rounds in range(limits.QUESTION_ROUNDS + 1):
            call.attempts += 1
            result = await self._session.request(method, params | answers, headers=headers)
            if not (self._session.modern and result.get("resultType") == "input_required"):
                return result
            if rounds < limits.QUESTION_ROUNDS:
                given = await self._answers(call, result.get("inputRequests") or {})
                if not given:
                    await asyncio.sleep(_POLL_SECONDS)
                answers = {"inputResponses": given} if given else {}
                if result.get("requestState") is not None:
                    answers["requestState"] = result["requestState"]
                call.timer.rewind()
        raise Broken(f"asked for more input past the limit of {limits.QUESTION_ROUNDS} rounds")

    async def _follow(self, call: OpenCall, state: Json) -> JsonObject:
        said = ""

        def heard(message: str) -> None:
            nonlocal said
            call.timer.rewind()
            if message and message != said:
                said, (progress, total, _) = message, call.latest
                self._advance(call, progress + (not call.is_measured), total, message)

        answer = partial(self._answers, call)
        call.task = Task(self._session, state, heard, answer, call.timer.seconds / 2)
        return await call.task.result()

    def _task_changed(self, params: JsonObject) -> None:
        for call in self._open.values():
            if call.task and call.task.id == params.get("taskId"):
                call.task.changed.set()

    async def _answers(self, call: OpenCall, questions: Json) -> JsonObject:
        if not isinstance(questions, dict) or len(questions) > limits.OPEN_QUESTIONS:
            raise Broken(f"did not keep to an object of {limits.OPEN_QUESTIONS} questions at most")
        return {key: await self._embedded(call, each) for key, each in questions.items()}

    async def _embedded(self, call: OpenCall, question: Json) -> JsonObject:
        method = str(question.get("method")) if isinstance(question, dict) else ""
        params = question.get("params") or {} if method else {}
        if method not in self._session.on_request or not isinstance(params, dict):
            setting = f" (see `{_QUESTIONS[method]}` in its entry)" if method in _QUESTIONS else ""
            message = f"The server asked for {method:.60}, which it is not offered{setting}."
            raise ServerError(message, INVALID_REQUEST)
        return await self._ask(call, _QUESTIONS[method], params)

    async def _show_pages(self, call: OpenCall, error: Rejected) -> None:
        """The call is not sent again: only the user knows when they are done on the page."""
        pages = error.data.get("elicitations") if isinstance(error.data, dict) else None
        for page in pages[: limits.OPEN_QUESTIONS] if isinstance(pages, list) else ():
            if isinstance(page, dict):
                with suppress(PortholeError):
                    await self._ask(call, Kind.ELICITATION, {**page, "mode": "url"})
                error.args = (f"{error}\nFinish at {page.get('url')}, then call again.",)

    async def _asked(self, kind: Kind, params: JsonObject) -> JsonObject:
        """A request from an old server. Over stdio it names no call, so it goes to the oldest."""
        related = member(params, "_meta", RELATED)
        task = member(related, "taskId")
        call = next((it for it in self._open.values() if it.task and it.task.id == task), None)
        call = call or _current.get()
        if call is None or call.token not in self._open:
            call = next((each for each in self._open.values() if each.answer), None)
        if (number := len(self._requests)) >= limits.OPEN_QUESTIONS:
            raise ServerError(f"{number} requests are open already.", INVALID_REQUEST)
        question = asyncio.ensure_future(self._ask(call, kind, params))
        self._requests[question] = call
        try:
            await asyncio.wait([question])
            if question.cancelled():
                raise ServerError("The call was cancelled.", _REFUSED)
            return question.result() | ({"_meta": {RELATED: related}} if related else {})
        finally:
            del self._requests[question]
            question.cancel()

    async def _ask(self, call: OpenCall | None, kind: Kind, params: JsonObject) -> JsonObject:
        for each in self._open.values():
            each.timer.rewind()
        try:
            return await self._timers.held(((call and call.answer) or self._answer)(kind, params))
        except PortholeError as error:
            raise ServerError(str(error), _REFUSED) from None

    def _progressed(self, params: JsonObject) -> None:
        token, progress, total = (params.get(key) for key in ("progressToken", "progress", "total"))
        call, message = self._open.get(str(token)), params.get("message")
        if call and isinstance(progress, int | float):
            call.is_measured = True
            total = total if isinstance(total, int | float) else None
            self._advance(call, progress, total, message if isinstance(message, str) else "")

    def _advance(self, call: OpenCall, progress: float, total: float | None, message: str) -> None:
        call.latest = progress, total, message
        if call.progress:
            return
        call.timer.rewind()
        if self._reports.take():
            call.report()
        else:
            # In a flood, a newer report replaces the one that waits.
            call.progress = asyncio.get_running_loop().call_later(0.05, call.report)
