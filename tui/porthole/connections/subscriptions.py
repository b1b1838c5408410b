"""Hear of changes to a server's lists and resources, in whichever way its era has for that."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from porthole.connections.errors import Broken
from porthole.connections.limits import Allowance
from porthole.connections.lists import CAPABILITIES
from porthole.connections.messages import METHOD_NOT_FOUND
from porthole.connections.session import META, Session
from porthole.errors import PortholeError, ServerError
from porthole.events import Events, ResourceUpdated
from porthole.models.plain import JsonObject
from porthole.models.servers import member

_ACKNOWLEDGEMENT_SECONDS = 1
_FIRST_RETRY_SECONDS = 0.5
_LAST_RETRY_SECONDS = 60
_ENDED = "ended the subscription"


class Subscriptions:
    def __init__(self, session: Session, events: Events, missed: Callable[[], None]) -> None:
        """`missed` is called when a stream is back after a gap, which may hide a list change."""
        self._session, self._events, self._missed = session, events, missed
        self._numbers = count(1)
        self._updates = Allowance(burst=100, per_second=10)
        self._delayed: set[str] = set()
        # By the id of a stream's request: its task, and what takes its acknowledgement.
        self._listening: dict[str, tuple[asyncio.Task[None], Callable[[JsonObject], None]]] = {}
        # By URI, with "" for the lists. Only a modern session has streams to cancel.
        self._streams: dict[str, asyncio.Task[None] | None] = {}
        session.on_notification["notifications/resources/updated"] = self._resource_updated
        session.on_notification["notifications/subscriptions/acknowledged"] = self._acknowledged

    async def begin(self) -> None:
        """Start to listen for list changes, and take up the subscriptions of a lost session."""
        session = self._session
        wanted = {
            f"{capability}ListChanged": True
            for capability in CAPABILITIES
            if session.offers(capability, "listChanged")
        }
        self._close("")
        for uri in list(self._streams):
            with suppress(ServerError):
                await self.subscribe(uri)
        if session.modern and wanted:
            await asyncio.wait([self._open("", wanted)], timeout=_ACKNOWLEDGEMENT_SECONDS)

    async def subscribe(self, uri: str) -> JsonObject:
        if not self._session.modern:
            result = await self._session.request("resources/subscribe", {"uri": uri})
            self._streams[uri] = None
            return result
        try:
            granted = await self._open(uri, {"resourceSubscriptions": [uri]})
            if isinstance(granted, Exception):
                raise granted
            if not granted.get("resourceSubscriptions"):
                raise ServerError("It sends no updates for this resource.", METHOD_NOT_FOUND)
        except BaseException:
            self._close(uri)
            raise
        return {}

    async def unsubscribe(self, uri: str) -> JsonObject:
        self._close(uri)
        if self._session.modern:
            return {}
        return await self._session.request("resources/unsubscribe", {"uri": uri})

    def _close(self, uri: str) -> None:
        if stream := self._streams.pop(uri, None):
            stream.cancel()

    def _open(self, uri: str, wanted: JsonObject) -> asyncio.Future[JsonObject | Exception]:
        """The future holds what the server granted, or why the stream ended before that."""
        self._close(uri)
        granted = asyncio.get_running_loop().create_future()
        task = self._streams[uri] = self._session.spawn(self._listen(uri, wanted, granted))
        ended = Broken(_ENDED)
        task.add_done_callback(lambda _: None if granted.done() else granted.set_result(ended))
        return granted

    async def _listen(
        self, uri: str, wanted: JsonObject, granted: asyncio.Future[JsonObject | Exception]
    ) -> None:
        def acknowledge(notifications: JsonObject) -> None:
            if not granted.done():
                granted.set_result(notifications)
            elif not uri:
                self._missed()

        delay, task, params = _FIRST_RETRY_SECONDS, self._streams[uri], {"notifications": wanted}
        assert task
        while True:
            id, opened = f"listen-{next(self._numbers)}", time.monotonic()
            self._listening[id] = task, acknowledge
            ending: Exception = Broken(_ENDED)
            try:
                await self._session.request("subscriptions/listen", params, id=id)
            except (PortholeError, Broken) as error:
                ending = error
            finally:
                del self._listening[id]
            if not granted.done():
                granted.set_result(ending)
                return
            if time.monotonic() - opened > _LAST_RETRY_SECONDS:
                delay = _FIRST_RETRY_SECONDS
            await asyncio.sleep(delay)
            delay = min(delay * 2, _LAST_RETRY_SECONDS)

    def _listener(self, params: JsonObject) -> Callable[[JsonObject], None] | None:
        """What takes acknowledgements for the stream that a notification came on, if it is open."""
        id = str(member(params, "_meta", f"{META}subscriptionId"))
        task, acknowledge = self._listening.get(id, (None, None))
        return acknowledge if task and not task.cancelling() else None

    def _acknowledged(self, params: JsonObject) -> None:
        granted = params.get("notifications")
        if isinstance(granted, dict) and (acknowledge := self._listener(params)):
            acknowledge(granted)

    def _resource_updated(self, params: JsonObject) -> None:
        uri = params.get("uri")
        if isinstance(uri, str) and (not self._session.modern or self._listener(params)):
            if self._updates.take():
                self._announce(uri)
            elif uri not in self._delayed:
                # In a flood, one late event stands for all of a resource's updates until then.
                self._delayed.add(uri)
                asyncio.get_running_loop().call_later(1, self._announce_late, uri)

    def _announce_late(self, uri: str) -> None:
        self._delayed.remove(uri)
        self._announce(uri)

    def _announce(self, uri: str) -> None:
        self._events.emit(ResourceUpdated(self._session.server.name, uri))
