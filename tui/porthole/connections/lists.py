"""Fetch a server's lists, page by page, and fetch them again when they change or expire."""

import asyncio
import json
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial

from porthole.connections import catalogs, limits
from porthole.connections.errors import Broken, Ended
from porthole.connections.messages import METHOD_NOT_FOUND
from porthole.connections.session import Session, completed
from porthole.errors import PortholeError, ServerError
from porthole.models.plain import Json, JsonObject
from porthole.models.servers import Catalog

# A catalog's field, to its capability, its method, and the member of the result that holds it.
_LISTS = {
    "tools": ("tools", "tools/list", "tools"),
    "resources": ("resources", "resources/list", "resources"),
    "templates": ("resources", "resources/templates/list", "resourceTemplates"),
    "prompts": ("prompts", "prompts/list", "prompts"),
}
CAPABILITIES = ("tools", "resources", "prompts")
# Once the tools are there, a slower list gets this long before the server is ready without it.
STRAGGLER_SECONDS = 5
_PAUSE_SECONDS = 0.2
# How long a use of an expired list waits for the new one. After that, the old one serves.
EXPIRED_SECONDS = 2


class Lists:
    def __init__(
        self, session: Session, publish: Callable[[Catalog], None], warn: Callable[[str], None]
    ) -> None:
        self.catalog = Catalog()
        self._session, self._publish = session, publish
        # A list is fetched again and again, and each of its faults is told once.
        self._warn = lru_cache(warn)
        self._stale = {field: asyncio.Event() for field in _LISTS}
        self._fetched = {field: asyncio.Event() for field in _LISTS}
        self._problems: dict[str, dict[str, str]] = {}
        self._expiries = dict.fromkeys(_LISTS, math.inf)
        # The expired lists that are being fetched, and until when they are waited for.
        self._renewing: tuple[list[str], float] = [], 0
        self._complete = False
        for capability in CAPABILITIES:
            method = f"notifications/{capability}/list_changed"
            session.on_notification[method] = partial(self._changed, capability)

    async def begin(self, introduction: Catalog) -> None:
        """Returns with the first catalog. Later ones are published."""
        self.catalog = introduction
        for field in _LISTS:
            self._session.spawn(self._follow(field))
        await self._fetched["tools"].wait()
        try:
            async with asyncio.timeout(STRAGGLER_SECONDS):
                for fetched in self._fetched.values():
                    await fetched.wait()
        except TimeoutError:
            self._session.logs.note("Its resources or prompts are still being listed.")
        self._complete = True

    def refresh(self, introduction: Catalog | None = None) -> None:
        if introduction:
            lists = {field: getattr(self.catalog, field) for field in (*_LISTS, "problems")}
            self.catalog = replace(introduction, **lists)
            self._publish(self.catalog)
        for stale in self._stale.values():
            stale.set()

    async def renew_expired(self) -> None:
        """Fetch the lists whose `ttlMs` has passed. They are never polled, only checked on use."""
        expired = [field for field, expiry in self._expiries.items() if expiry <= time.monotonic()]
        for field in expired:
            self._expiries[field] = math.inf
            self._fetched[field].clear()
            self._stale[field].set()
        if expired:
            self._renewing = expired, asyncio.get_running_loop().time() + EXPIRED_SECONDS
        fields, deadline = self._renewing
        if waits := [self._fetched[field] for field in fields if not self._fetched[field].is_set()]:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    for fetched in waits:
                        await fetched.wait()

    async def fetch(self, field: str) -> None:
        items, problems = catalogs.tidy(field, await self._pages(field))
        if field == "tools":
            if self._session.modern and self._session.transport == "http":
                items = [tool for tool in items if _has_sound_headers(tool, problems)]
            items, problems = catalogs.select(self._session.server, items, problems)
        else:
            problems = {f"{field[:-1]} {name}": problem for name, problem in problems.items()}
        self._problems[field] = problems
        everything = {name: text for each in self._problems.values() for name, text in each.items()}
        changes: JsonObject = {field: items, "problems": everything}
        before, self.catalog = self.catalog, replace(self.catalog, **changes)
        if self._complete and self.catalog != before:
            self._publish(self.catalog)

    def _changed(self, capability: str, params: JsonObject) -> None:
        for field, (its_capability, _, _) in _LISTS.items():
            if its_capability == capability:
                self._stale[field].set()

    async def _follow(self, field: str) -> None:
        while True:
            self._stale[field].clear()
            try:
                await self.fetch(field)
                if not self._complete and self._stale[field].is_set():
                    # It changed while it was being listed, and one command may be all there is.
                    self._stale[field].clear()
                    await self.fetch(field)
            except Ended:
                return
            except (PortholeError, Broken) as error:
                if field == "tools" and not self._complete:
                    raise
                self._warn(f"Its {field} could not be listed: {error}")
                if self._session.modern:
                    self._expiries[field] = time.monotonic() + self._session.server.timeout
            self._fetched[field].set()
            await asyncio.sleep(_PAUSE_SECONDS)
            await self._stale[field].wait()

    async def _pages(self, field: str) -> list[Json]:
        capability, method, member = _LISTS[field]
        session = self._session
        declared = any(session.offers(each) for each in CAPABILITIES)
        # A server that declares nothing at all has most likely forgotten to declare its tools.
        if not session.offers(capability) and (declared or field != "tools"):
            return []
        items: list[Json] = []
        cursors: set[str] = set()
        params: JsonObject = {}
        began, lifetime, size = time.monotonic(), math.inf, 0
        while True:
            try:
                async with asyncio.timeout(session.server.timeout if self._complete else None):
                    page = completed(await session.request(method, params))
            except TimeoutError:
                raise Broken(f"did not answer {method}") from None
            except ServerError as error:
                if not params and (error.code == METHOD_NOT_FOUND or not declared):
                    return []
                raise Broken(f"answered {method} with an error: {error}") from None
            listed, cursor = page.get(member) or [], page.get("nextCursor")
            if not isinstance(listed, list):
                raise Broken(f'answered {method} with a "{member}" that is not an array')
            items += listed
            if len(items) > limits.LISTED_ITEMS or len(cursors) >= limits.PAGES:
                raise Broken(
                    f"lists more {field} than the limit of {limits.LISTED_ITEMS:,} "
                    f"on {limits.PAGES:,} pages"
                )
            if isinstance(hint := page.get("ttlMs"), int | float):
                lifetime = min(lifetime, hint / 1000)
            # SDKs say 0 unless told otherwise, so a promise to announce changes counts for more.
            if lifetime > 0 or not session.offers(capability, "listChanged"):
                # However short its life, fetching a list must not be most of a server's work.
                now = time.monotonic()
                self._expiries[field] = now + max(lifetime, _PAUSE_SECONDS, 10 * (now - began))
            if cursor is None:
                return items
            if str(cursor) in cursors:
                self._warn(f"It repeated a cursor of {method}, so that list may be incomplete.")
                return items
            if (size := size + len(json.dumps(page))) > limits.MESSAGE_BYTES:
                raise Broken(f"lists more {field} than fit in {limits.MESSAGE_BYTES // 2**20} MiB")
            cursors.add(str(cursor))
            params = {"cursor": cursor}


def _has_sound_headers(tool: JsonObject, problems: dict[str, str]) -> bool:
    """The protocol forbids offering a tool whose `x-mcp-header` marks are invalid."""
    from mcp.shared.inbound import find_invalid_x_mcp_header

    if fault := find_invalid_x_mcp_header(tool["inputSchema"]):
        problems[tool["name"]] = f"It is left out: {fault}."
    return not fault
