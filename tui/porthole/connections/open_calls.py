"""The calls in flight: their idle timers, their progress, and the questions a server asks back."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import count

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_REQUEST, URL_ELICITATION_REQUIRED

from porthole.connections import limits
from porthole.connections.errors import Broken
from porthole.connections.peer import Answer, OnProgress
from porthole.connections.session import Rejected, Session
from porthole.errors import PortholeError, ServerError
from porthole.models.calls import Kind
from porthole.models.plain import Json, JsonObject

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
    timer: asyncio.Timeout
    token: str
    answer: Answer | None
    on_progress: OnProgress | None
    progress: asyncio.Handle | None = None
    latest: tuple[float, float | None, str] = (0, None, "")


# The HTTP transport carries a request's context over to whatever comes back on its stream.
_current: ContextVar[OpenCall | None] = ContextVar("exchange", default=None)


class OpenCalls:
    def __init__(self, session: Session, answer: Answer) -> None:
        """`answer` takes the questions that belong to no call."""
        self._session, self._answer = session, answer
        self._tokens = count(1)
        self._open: dict[str, OpenCall] = {}
        self._open_questions = 0
        # An old server's own requests that wait for an answer, each with the call it is tied to.
        self._requests: dict[asyncio.Future[JsonObject], OpenCall | None] = {}
        self._reports = limits.Allowance(burst=200, per_second=20)
        self._kinds = {
            method: kind
            for method, kind in _QUESTIONS.items()
            if kind.value in session.client_capabilities
        }
        session.on_notification["notifications/progress"] = self._progressed
        for method, kind in self._kinds.items():
            session.on_request[method] = partial(self._asked, kind)

    @asynccontextmanager
    async def opened(
        self, answer: Answer | None, on_progress: OnProgress | None
    ) -> AsyncIterator[OpenCall]:
        """The block fails once the server has been silent about it for too long."""
        timer, began = asyncio.timeout(None), time.monotonic()
        exchange = OpenCall(timer, f"call-{next(self._tokens)}", answer, on_progress)
        self._open[exchange.token] = exchange
        try:
            async with timer:
                self._wind(exchange)
                yield exchange
        except BaseException as error:
            for question, owner in self._requests.items():
                if owner is exchange:
                    question.cancel()
            if isinstance(error, TimeoutError) and timer.expired():
                raise self._silence(began) from None
            raise
        finally:
            del self._open[exchange.token]
            if exchange.progress:
                exchange.progress.cancel()
                self._report(exchange)

    def _silence(self, since: float) -> Broken:
        seconds = self._session.server.timeout
        when, stray = self._session.journal.last_stray
        if when >= since:
            cause, advice = "no answer", f"Meanwhile it sent {stray}"
        else:
            cause, advice = "nothing", "To wait longer, set `timeout` in its entry"
        return Broken(
            f"sent {cause} for {seconds:g} s, so the call was cancelled; it may have run. {advice}"
        )

    async def request(
        self, exchange: OpenCall, method: str, params: JsonObject, headers: Mapping[str, str]
    ) -> JsonObject:
        """Send a request, and again with the answers for as long as a modern server asks back."""
        params = {**params, "_meta": {"progressToken": exchange.token}}
        answers: JsonObject = {}
        for rounds in range(limits.QUESTION_ROUNDS + 1):
            context = _current.set(exchange)
            try:
                result = await self._session.request(method, params | answers, headers=headers)
            except Rejected as error:
                if error.code == URL_ELICITATION_REQUIRED:
                    await self._show_pages(exchange, error)
                raise
            finally:
                _current.reset(context)
            if not (self._session.modern and result.get("resultType") == "input_required"):
                return result
            if rounds < limits.QUESTION_ROUNDS:
                answers = await self._answers(exchange, result)
                self._wind(exchange)
        raise Broken(f"asked for more input past the limit of {limits.QUESTION_ROUNDS} rounds")

    async def _answers(self, exchange: OpenCall, result: JsonObject) -> JsonObject:
        questions = result.get("inputRequests") or {}
        if not isinstance(questions, dict) or len(questions) > limits.OPEN_QUESTIONS:
            raise Broken(f"did not keep to an object of {limits.OPEN_QUESTIONS} questions at most")
        answers = {key: await self._embedded(exchange, each) for key, each in questions.items()}
        if not answers:
            await asyncio.sleep(_POLL_SECONDS)
        reply = {"inputResponses": answers or None, "requestState": result.get("requestState")}
        return {key: value for key, value in reply.items() if value is not None}

    async def _embedded(self, exchange: OpenCall, question: Json) -> JsonObject:
        method = str(question.get("method")) if isinstance(question, dict) else ""
        params = question.get("params") or {} if method else {}
        if method not in self._kinds or not isinstance(params, dict):
            setting = f" (see `{_QUESTIONS[method]}` in its entry)" if method in _QUESTIONS else ""
            message = f"The server asked for {method:.60}, which it is not offered{setting}."
            raise ServerError(message, INVALID_REQUEST)
        try:
            return await self._ask(exchange, self._kinds[method], params)
        except PortholeError as error:
            raise ServerError(str(error), _REFUSED) from None

    async def _show_pages(self, exchange: OpenCall, error: Rejected) -> None:
        """The call is not sent again: only the user knows when they are done on the page."""
        pages = error.data.get("elicitations") if isinstance(error.data, dict) else None
        for page in pages[: limits.OPEN_QUESTIONS] if isinstance(pages, list) else ():
            if isinstance(page, dict):
                with suppress(PortholeError):
                    await self._ask(exchange, Kind.ELICITATION, {**page, "mode": "url"})
                error.args = (f"{error}\nFinish at {page.get('url')}, then call again.",)

    async def _asked(self, kind: Kind, params: JsonObject) -> JsonObject:
        """A request from an old server, which says nothing of the call that it is for."""
        exchange = _current.get()
        if exchange is None or exchange.token not in self._open:
            exchange = next((each for each in self._open.values() if each.answer), None)
        if len(self._requests) >= limits.OPEN_QUESTIONS:
            raise MCPError(INVALID_REQUEST, f"{limits.OPEN_QUESTIONS} requests are open already.")
        question = asyncio.ensure_future(self._ask(exchange, kind, params))
        self._requests[question] = exchange
        try:
            await asyncio.wait([question])
            if question.cancelled():
                raise MCPError(_REFUSED, "The call was cancelled.")
            return question.result()
        except PortholeError as error:
            raise MCPError(_REFUSED, str(error)) from None
        finally:
            del self._requests[question]
            question.cancel()

    async def _ask(self, exchange: OpenCall | None, kind: Kind, params: JsonObject) -> JsonObject:
        """Every timer stops meanwhile, since a server may do one thing at a time."""
        self._count_question(+1)
        try:
            return await ((exchange and exchange.answer) or self._answer)(kind, params)
        finally:
            self._count_question(-1)

    def _count_question(self, change: int) -> None:
        self._open_questions += change
        for exchange in self._open.values():
            self._wind(exchange)

    def _wind(self, exchange: OpenCall) -> None:
        deadline = asyncio.get_running_loop().time() + self._session.server.timeout
        if not exchange.timer.expired():
            exchange.timer.reschedule(None if self._open_questions else deadline)

    def _progressed(self, params: JsonObject) -> None:
        token, progress, total = (params.get(key) for key in ("progressToken", "progress", "total"))
        exchange = self._open.get(str(token))
        if exchange is None or not isinstance(progress, int | float):
            return
        message = params.get("message")
        exchange.latest = (
            progress,
            total if isinstance(total, int | float) else None,
            message if isinstance(message, str) else "",
        )
        if exchange.progress:
            return
        self._wind(exchange)
        if self._reports.take():
            self._report(exchange)
        else:
            # In a flood, a newer report replaces the one that waits.
            exchange.progress = asyncio.get_running_loop().call_later(0.05, self._report, exchange)

    def _report(self, exchange: OpenCall) -> None:
        exchange.progress = None
        if exchange.on_progress:
            exchange.on_progress(*exchange.latest)
