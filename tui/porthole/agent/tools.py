"""Which tools the model is offered, under which names, and at what cost.

A new list holds from the next request. Newer models tie their thinking to the list, so earlier
thinking and tool searches are left out from then on.
"""

import asyncio
import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from porthole.agent.endpoint import Endpoint, names_anthropic
from porthole.agent.messages.input_schema import UnfitSchema, adapt, unquoted
from porthole.agent.messages.setup import setup_of, tool_definition
from porthole.agent.system_prompt import DEFAULT_SYSTEM, about_server, system_prompt
from porthole.agent.tool_names import tool_names
from porthole.calls.caller import Caller
from porthole.calls.releases import Releases
from porthole.config.files import stamp
from porthole.errors import Stopped
from porthole.gate.masks import Masker
from porthole.models.calls import Actor, Call, CallState
from porthole.models.plain import JsonObject
from porthole.models.servers import is_read_only, is_visible_to
from porthole.models.verdicts import Verdict

# Past either figure, the model searches for tools instead of reading every definition.
DEFER_ABOVE_TOOLS = 100
DEFER_ABOVE_TOKENS = 40_000
# Even then, the smallest servers stay loaded, up to this much.
_LOADED_TOKENS = 8_000
_CHARACTERS_PER_TOKEN = 3.5

# Porthole's own tool. A server's tools have its name and two underscores in front.
RELEASE_TOOL = "request_release"
_RELEASE_DEFINITION = tool_definition(
    RELEASE_TOOL,
    "Ask the person to let you see a held result, also after they chose by reference only. Use it"
    " only if they have said that you may, or if references cannot do the task.",
    {
        "type": "object",
        "properties": {
            "reference": {"type": "string", "description": "Such as [result:1]."},
            "reason": {"type": "string", "description": "Why you need it, for the person."},
        },
        "required": ["reference", "reason"],
    },
)


def is_release_request(call: Call) -> bool:
    """Whether it is a call of Porthole's own tool that has yet to be put to the user."""
    return (call.server, call.name) == ("", RELEASE_TOOL) and not call.state.ended


@dataclass
class Offer:
    """One tool of a ready server."""

    server: str
    tool: str
    # As the model sees it.
    name: str
    # An estimate, from the length of the definition.
    tokens: int = 0
    # Why it cannot be offered, if it cannot.
    problem: str = ""
    definition: JsonObject = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)


class Toolbox:
    """A switch takes effect at once for calls, and with the next request for the model."""

    def __init__(self, releases: Releases, caller: Caller) -> None:
        # A server with "" for a tool stands for the whole server.
        self.off: set[tuple[str, str]] = set()
        self._releases, self._caller = releases, caller
        self._config, self._servers = releases.config, releases.servers
        # What the offers and the system prompt were last made from.
        self._listed: object = None
        self._told: object = None
        self._offers: dict[str, Offer] = {}
        self._system = ""
        self._can_request = False

    @property
    def masker(self) -> Masker:
        assert self._caller.masker
        return self._caller.masker

    @property
    def masking_state(self) -> object:
        """A value that changes whenever the masker may come to mask other text."""
        rules = tuple(self.masker.rules)
        return self.masker, rules, [stamp(Path(rule.values)) for rule in rules if rule.values]

    def switch(self, server: str, tool: str = "", *, on: bool) -> None:
        """Switch one tool, or the whole server. A server's switch leaves its tools' own alone."""
        (self.off.discard if on else self.off.add)((server, tool))

    def is_on(self, server: str, tool: str = "") -> bool:
        return (server, "") not in self.off and (server, tool) not in self.off

    async def offers(self) -> list[Offer]:
        """Every tool of every ready server, on or off, in the servers' own order."""
        ready = [state.name for state in self._servers.offered()]
        listed = {
            name: (await self._releases.catalog(name, self._caller)).tools[:] for name in ready
        }
        if (basis := (listed, self.masking_state)) != self._listed:
            self._offers = await asyncio.to_thread(self._describe, listed)
            self._listed = basis
        return list(self._offers.values())

    async def setup(self, model: str, endpoint: Endpoint) -> JsonObject:
        """All of the next request but its messages."""
        config, masker, offered = self._config.current, self.masker, await self.offered()
        deferred = self.deferred(offered)
        parts = [config.agent.system.strip() or DEFAULT_SYSTEM]
        servers = dict.fromkeys(it.server for it in offered)
        to_model = {name: self._to_model(name) for name in servers}
        for name in servers:
            notes = self._servers.state(name).catalog.instructions
            about = config.server(name).description
            parts += [about_server(name, about, notes, to_model[name], deferred=name in deferred)]
        if (basis := (parts, self.masking_state)) != self._told:
            masked = await asyncio.to_thread(masker.mask, parts)
            has_private = any(it != "allow" for it in to_model.values())
            self._system = system_prompt(*masked, has_private=has_private)
            self._told = basis
        tools = [(offer.definition, offer.server in deferred) for offer in offered]
        self._can_request = "ask" in to_model.values()
        tools += [(_RELEASE_DEFINITION, False)] * self._can_request
        return setup_of(model, config.agent, endpoint, self._system, tools)

    def _to_model(self, name: str) -> str:
        """As configured, and not as granted since: a changed prompt would lose the cache."""
        server, recipient = self._config.current.server(name), self._caller.recipient
        # Without files, the tables server has no data of its own.
        has_no_data = server.on_demand and not server.read
        if has_no_data or (recipient and recipient.verdict is Verdict.STAYS):
            return "allow"
        return self._releases.gates.of(self._caller).policy.to_model_of(name)

    def deferred(self, offered: list[Offer]) -> set[str]:
        """The servers whose definitions the model reads, and the user pays for, after a search."""
        costs: Counter[str] = Counter()
        for offer in offered:
            costs[offer.server] += offer.tokens
        few = len(offered) <= DEFER_ABOVE_TOOLS and costs.total() <= DEFER_ABOVE_TOKENS
        if few or not names_anthropic(self._config.current):
            return set()
        by_cost = sorted(costs, key=costs.__getitem__)
        loaded = 0
        while len(by_cost) > 1 and (loaded := loaded + costs[by_cost[0]]) <= _LOADED_TOKENS:
            del by_cost[0]
        return set(by_cost)

    async def offered(self) -> list[Offer]:
        """Those that go into the next request."""
        return [o for o in await self.offers() if not o.problem and self.is_on(o.server, o.tool)]

    def call_for(self, use: JsonObject, conversation: str) -> Call:
        """The call that a `tool_use` block asks for. It is INVALID if there is no such tool."""
        call = Call("", use["name"], use["input"], actor=Actor.CLAUDE, conversation=conversation)
        if (offer := self._offers.get(use["name"])) and not offer.problem:
            call.server, call.name = offer.server, offer.tool
            given = unquoted(use["input"], offer.definition["input_schema"])
            call.arguments = {offer.aliases.get(k, k): v for k, v in given.items()}
        elif not (self._can_request and call.name == RELEASE_TOOL):
            call.state, call.error = CallState.INVALID, f'There is no tool "{use["name"]}".'
        return call

    def is_read_only(self, call: Call) -> bool:
        return is_read_only(self._servers.state(call.server).catalog.tool(call.name) or {})

    def _describe(self, listed: dict[str, list[JsonObject]]) -> dict[str, Offer]:
        tools = {
            (server, tool["name"]): tool
            for server in listed
            for tool in listed[server]
            if is_visible_to("model", tool)
        }
        names = tool_names(tools, self.masker.mask)
        offers = {}
        for pair, tool in tools.items():
            offer = offers[names[pair]] = Offer(*pair, names[pair])
            try:
                self._define(offer, tool)
            except (UnfitSchema, Stopped) as error:
                offer.problem = str(error)
        return offers

    def _define(self, offer: Offer, tool: JsonObject) -> None:
        schema, aliases = adapt(self.masker.mask(tool.get("inputSchema")))
        description = str(tool.get("description") or tool.get("title") or offer.tool)
        offer.aliases = self.masker.restore(aliases)
        offer.definition = tool_definition(offer.name, self.masker.mask(description), schema)
        text = json.dumps(offer.definition, ensure_ascii=False, separators=(",", ":"))
        offer.tokens = round(len(text) / _CHARACTERS_PER_TOKEN)
