"""Put a host that a watched server's entry does not list to the user."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable

from porthole.config.network import is_this_machine
from porthole.config.settings import Config
from porthole.confine.proxy.policy import Policy
from porthole.errors import PortholeError
from porthole.events import Events, Noticed
from porthole.models.questions import Choice, Option, Question
from porthole.models.servers import HostRequest, Reach


class Hosts:
    """Asks one question at a time for each server, and remembers the answers."""

    def __init__(
        self, choose: Callable[[str, Question], Awaitable[Choice | None]], events: Events
    ) -> None:
        """`choose` puts a question about a server, and returns None if nobody is there."""
        self._choose, self._events = choose, events
        self._asking: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # For each server: the latest occasion, and the answer for each host on it.
        self._answers: dict[str, tuple[Hashable, dict[str, bool]]] = {}

    async def allow(
        self, config: Config, server: str, request: HostRequest, occasion: Hashable
    ) -> bool:
        """Whether the server may go on. An answer lasts as long as `occasion` stays the same."""
        if self._answers.get(server, (None,))[0] != occasion:
            self._answers[server] = occasion, {}
        answers = self._answers[server][1]

        def known() -> bool | None:
            entry = config.server(server)
            policy = Policy(entry.hosts if entry.network is Reach.WATCHED else [])
            return not policy.refusal(request.host) or answers.get(request.host)

        if known() is None:
            async with self._asking[server]:
                if known() is None:
                    choice = await self._choose(server, host_question(config, server, request))
                    if choice is None:
                        return False
                    answers[request.host] = choice is not Choice.DENY
                    if choice is Choice.ALWAYS:
                        await self._save(config, server, request)
        return bool(known())

    async def _save(self, config: Config, server: str, request: HostRequest) -> None:
        from porthole.config.edits import add_to_entry

        # With no list it may reach any public host, and it still may afterwards.
        anything = ["*"] if config.server(server).hosts is None else []
        try:
            for host in (*anything, request.host):
                await asyncio.to_thread(add_to_entry, config, server, "hosts", host)
        except PortholeError as error:
            self._events.emit(Noticed(f"It is allowed only this once. {error}", server))


def host_question(config: Config, server: str, request: HostRequest) -> Question:
    entry, host = config.server(server), request.host
    sealed = entry.network is Reach.SEALED
    if sealed:
        title = f"The download of {server} wants to contact {host}"
        once = "for this start"
        summary = [
            "The download can read your code here, but no data. The server then starts sealed."
        ]
    else:
        title = f"{server} wants to contact {host}, on port {request.port}"
        once = "until its next call"
        where = "is this machine" if is_this_machine(host) else "is outside this machine"
        summary = [
            f"That host {where}, and is not in its `hosts`. This request is waiting.",
            "If you allow it, the server can send that host whatever it knows.",
        ]
    options = [Option(Choice.ONCE, "y", "Allow once", f"Allows {host} {once}.")]
    if not (sealed or config.one_server):
        options.append(Option(Choice.ALWAYS, "a", "Always", f"Adds {host} to its `hosts`."))
    options.append(Option(Choice.DENY, "n", "Refuse", f"Refuses {host} {once}."))
    return Question(title, summary, options, flagged=entry.private and not sealed)
