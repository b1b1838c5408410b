"""Follow a call that a server runs as a task, until its result is there.

There are two forms. In 2025-11-25 the client asks for a task, and `tasks/result` brings questions
and the result. From 2026-07-28 the server decides, and `tasks/get` brings both.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from porthole.connections.errors import Broken, HttpRefusal, NetworkTrouble, SessionLost
from porthole.connections.messages import INTERNAL_ERROR
from porthole.connections.session import META, Rejected, Session
from porthole.errors import PortholeError, ServerError
from porthole.models.plain import Json, JsonObject
from porthole.models.servers import member

RELATED = f"{META}related-task"
_ENDINGS = ("completed", "failed", "cancelled")
# Where the server suggests no pace, the pause between polls grows from the first to the last.
_FIRST_PAUSE = 0.05
_LAST_PAUSE = 2.0
_CANCEL_SECONDS = 1
# What a busy server, or a proxy before it, answers for a while.
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class Task:
    def __init__(
        self,
        session: Session,
        state: Json,
        on_status: Callable[[str], None],
        answer: Callable[[JsonObject], Awaitable[JsonObject]],
        longest_pause: float,
    ) -> None:
        """`on_status` gets each poll's status message, and `answer` each set of new questions."""
        if not isinstance(id := member(state, "taskId"), str):
            raise Broken("started a task without a taskId. The call may have run")
        self.id = id
        self._state: JsonObject = state
        self._session, self._on_status, self._answer = session, on_status, answer
        self._pause, self._longest_pause = _FIRST_PAUSE, longest_pause
        # Set when the server says that the status has changed, which brings a poll at once.
        self.changed = asyncio.Event()
        self._began = time.monotonic()
        self._last_news: list[Json] = []

    @property
    def _has_ended(self) -> bool:
        return self._state.get("status") in _ENDINGS

    async def result(self) -> JsonObject:
        """Giving up on it, for whatever reason, cancels the task."""
        try:
            self._report()
            return await (self._inlined() if self._session.modern else self._fetched())
        except SessionLost:
            raise Broken("lost the session, and with it the task. The call may have run") from None
        finally:
            can_cancel = member(self._session.capabilities, "tasks", "cancel") is not None
            if not self._has_ended and (self._session.modern or can_cancel):
                with suppress(PortholeError, Broken, TimeoutError):
                    async with asyncio.timeout(_CANCEL_SECONDS):
                        await self._request("tasks/cancel")

    async def _inlined(self) -> JsonObject:
        answered: set[str] = set()
        # The reply that announces a task need not hold its outcome, even if it has ended.
        while not self._has_ended or self._state.get("resultType") == "task":
            questions = self._state.get("inputRequests")
            if isinstance(questions, dict) and questions.keys() - answered:
                new = {key: each for key, each in questions.items() if key not in answered}
                answered |= new.keys()
                await self._request("tasks/update", inputResponses=await self._answer(new))
                await self._poll()
            else:
                await self._poll_later()
        if self._state["status"] != "completed":
            raise self._failure()
        if not isinstance(result := self._state.get("result"), dict):
            raise Broken("completed the task without a result")
        return result

    async def _fetched(self) -> JsonObject:
        while self._state.get("status") == "working":
            await self._poll_later()
        if self._state.get("status") == "cancelled":
            raise self._failure()
        # The server's questions come while this request is open. Polls show that it still works.
        polling = asyncio.create_task(self._poll_to_the_end())
        try:
            result = await self._request("tasks/result")
        finally:
            polling.cancel()
        self._state = {"status": "completed"}
        return result

    async def _poll_to_the_end(self) -> None:
        with suppress(PortholeError, Broken):
            while not self._has_ended:
                await self._poll_later()

    async def _poll_later(self) -> None:
        suggested = self._state.get("pollIntervalMs", self._state.get("pollInterval"))
        pause = suggested / 1000 if isinstance(suggested, int | float) else self._pause
        self._pause = min(self._pause * 2, _LAST_PAUSE)
        if not self._has_ended:
            await asyncio.sleep(_FIRST_PAUSE)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(pause, self._longest_pause) - _FIRST_PAUSE):
                    await self.changed.wait()
        await self._poll()

    async def _poll(self) -> None:
        self.changed.clear()
        self._state = await self._request("tasks/get") | {"resultType": "complete"}
        self._report()

    def _report(self) -> None:
        if self._state.get("status") not in ("working", "input_required", *_ENDINGS):
            raise Broken(f"gave its task the unknown status {self._state.get('status')!r:.60}")
        news = [self._state.get(key) for key in ("status", "statusMessage", "lastUpdatedAt")]
        lifetime = self._state.get("ttlMs", self._state.get("ttl"))
        age = (time.monotonic() - self._began) * 1000
        # Past the lifetime that the server gave it, a task that stands still counts as silent.
        if news != self._last_news or not isinstance(lifetime, int | float) or age < lifetime:
            self._on_status(str(self._state.get("statusMessage") or ""))
        self._last_news = news

    def _failure(self) -> ServerError:
        error, said = self._state.get("error"), self._state.get("statusMessage")
        code, message = member(error, "code"), member(error, "message")
        if isinstance(code, int) and isinstance(message, str):
            return Rejected(message, code, member(error, "data"))
        ending = "failed" if self._state["status"] == "failed" else "was cancelled by the server"
        return ServerError(f"The task {ending}" + (f": {said}" if said else "."), INTERNAL_ERROR)

    async def _request(self, method: str, **params: Json) -> JsonObject:
        """The task goes on without us, so this tries again until the call's timer ends."""
        while True:
            try:
                return await self._session.request(method, {"taskId": self.id, **params})
            except (NetworkTrouble, HttpRefusal) as error:
                if isinstance(error, HttpRefusal) and error.status not in _PASSING_STATUSES:
                    raise
                self._session.logs.note(f"It {error}. Trying {method} again.", "warning")
            await asyncio.sleep(self._pause)
            self._pause = min(self._pause * 2, _LAST_PAUSE)
