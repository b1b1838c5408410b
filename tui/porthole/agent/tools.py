"""Which tools Claude is offered, under which names, and at what cost."""

import asyncio
import json
from dataclasses import dataclass, field

from porthole.agent.messages.input_schema import UnfitSchema, adapt
from porthole.agent.tool_names import tool_names
from porthole.calls.pipeline import Calls
from porthole.errors import Stopped
from porthole.gate.masks import Masker
from porthole.models.calls import Actor, Call, CallState
from porthole.models.plain import JsonObject
from porthole.models.servers import Status

# Past either figure, Claude searches for tools instead of reading every definition.
DEFER_ABOVE_TOOLS = 100
DEFER_ABOVE_TOKENS = 40_000
# Even then, the smallest servers stay loaded, up to this much.
_LOADED_TOKENS = 8_000
_SEARCH = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
_CHARACTERS_PER_TOKEN = 3.5


@dataclass
class Offer:
    """One tool of a ready server."""

    server: str
    tool: str
    # As Claude sees it.
    name: str
    # An estimate, from the length of the definition.
    tokens: int = 0
    # Why it cannot be offered, if it cannot.
    problem: str = ""
    definition: JsonObject = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)


class Toolbox:
    """A switch takes effect at once for calls, and with the next request for the model."""

    def __init__(self, calls: Calls, masker: Masker, off: set[tuple[str, str]]) -> None:
        # A server with "" for a tool stands for the whole server.
        self.off = off
        self._calls = calls
        self._masker = masker
        self._listed: dict[str, list[JsonObject]] = {}
        self._offers: dict[str, Offer] = {}

    def switch(self, server: str, tool: str = "", *, on: bool) -> None:
        """Switch one tool, or the whole server. A server's switch leaves its tools' own alone."""
        (self.off.discard if on else self.off.add)((server, tool))

    def is_on(self, server: str, tool: str = "") -> bool:
        return (server, "") not in self.off and (server, tool) not in self.off

    async def offers(self) -> list[Offer]:
        """Every tool of every ready server, on or off, in the servers' own order."""
        ready = [state for state in self._calls.states() if state.status is Status.READY]
        listed = {state.name: list(state.catalog.tools) for state in ready}
        if listed != self._listed:
            self._offers = await asyncio.to_thread(self._describe, listed)
            self._listed = listed
        return list(self._offers.values())

    async def offered(self) -> list[Offer]:
        """Those that go into the next request."""
        return [o for o in await self.offers() if not o.problem and self.is_on(o.server, o.tool)]

    def call_for(self, use: JsonObject, conversation: str) -> Call:
        """The call that a `tool_use` block asks for. It is INVALID if there is no such tool."""
        call = Call("", use["name"], use["input"], actor=Actor.CLAUDE, conversation=conversation)
        if (offer := self._offers.get(use["name"])) and not offer.problem:
            call.server, call.name = offer.server, offer.tool
            call.arguments = {offer.aliases.get(k, k): v for k, v in use["input"].items()}
        else:
            call.state, call.error = CallState.INVALID, f'There is no tool "{use["name"]}".'
        return call

    def is_read_only(self, call: Call) -> bool:
        match self._calls.state(call.server).catalog.tool(call.name):
            case {"annotations": {"readOnlyHint": True}}:
                return True
        return False

    def _describe(self, listed: dict[str, list[JsonObject]]) -> dict[str, Offer]:
        tools = {(server, tool["name"]): tool for server in listed for tool in listed[server]}
        names = tool_names(tools, self._masker.mask)
        offers = {}
        for pair, tool in tools.items():
            offer = offers[names[pair]] = Offer(*pair, names[pair])
            try:
                self._define(offer, tool)
            except (UnfitSchema, Stopped) as error:
                offer.problem = str(error)
        return offers

    def _define(self, offer: Offer, tool: JsonObject) -> None:
        adapted = adapt(self._masker.mask(tool.get("inputSchema")))
        description = str(tool.get("description") or tool.get("title") or offer.tool)
        offer.aliases = self._masker.restore(adapted.aliases)
        offer.definition = {
            "name": offer.name,
            "description": self._masker.mask(description),
            "input_schema": adapted.schema,
        }
        text = json.dumps(offer.definition, ensure_ascii=False, separators=(",", ":"))
        offer.tokens = round(len(text) / _CHARACTERS_PER_TOKEN)


def deferred_servers(offered: list[Offer]) -> set[str]:
    """The servers whose definitions Claude reads, and the user pays for, only after a search."""
    costs: dict[str, int] = {}
    for offer in offered:
        costs[offer.server] = costs.get(offer.server, 0) + offer.tokens
    if len(offered) <= DEFER_ABOVE_TOOLS and sum(costs.values()) <= DEFER_ABOVE_TOKENS:
        return set()
    by_cost = sorted(costs, key=costs.__getitem__)
    loaded = 0
    while len(by_cost) > 1 and (loaded := loaded + costs[by_cost[0]]) <= _LOADED_TOKENS:
        del by_cost[0]
    return set(by_cost)


def definitions(offered: list[Offer]) -> list[JsonObject]:
    deferred = deferred_servers(offered)
    tools = [
        offer.definition | {"defer_loading": True} if offer.server in deferred else offer.definition
        for offer in offered
    ]
    return [_SEARCH, *tools] if deferred else tools
