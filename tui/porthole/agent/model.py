"""Send requests to the model: a ledger entry before each attempt, and safe retries."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from porthole.agent.endpoint import Endpoint, model_reader, usable_endpoint
from porthole.agent.events import Ending
from porthole.agent.local_model import started_model
from porthole.agent.messages.content import said
from porthole.agent.messages.reply import ModelError, ModelReply, NotConnected
from porthole.agent.messages.request import single_request
from porthole.calls.core import Core
from porthole.connections.sdk import importing
from porthole.models.ledger import LedgerEntry
from porthole.models.verdicts import Reader, Verdict

if TYPE_CHECKING:
    from porthole.agent.messages.client import MessagesClient

ATTEMPTS = 3
FIRST_WAIT = 0.5
LONGEST_WAIT = 60
_OUTCOMES = {Verdict.LEAVES: "left", Verdict.MAY_LEAVE: "may-leave", Verdict.STAYS: "local"}


@dataclass
class ModelConnection:
    """An open connection to the model."""

    core: Core
    endpoint: Endpoint
    reader: Reader
    client: "MessagesClient"

    def entry(self, what: str, by: str, attempt: int = 1) -> LedgerEntry:
        """A request's ledger entry. Left without content, it gets the bytes that are sent."""
        again = f" (attempt {attempt})" if attempt > 1 else ""
        destination, outcome = self.reader.host or self.reader.name, _OUTCOMES[self.reader.verdict]
        return LedgerEntry("model", destination, what + again, "", outcome, by)

    async def request(
        self,
        body: bytes,
        reply: ModelReply,
        entry: LedgerEntry,
        note: Callable[[bytes], Awaitable[None]] | None = None,
    ) -> None:
        """Fill `reply`, or raise ModelError. `note` gets the exact bytes just before they go."""

        async def announce(sent: bytes) -> None:
            entry.content = entry.content or sent.decode()
            await self.core.recorder.add(entry)
            if note:
                await note(sent)

        try:
            await self.client.stream(body, reply.take, announce)
        except NotConnected:
            await self.core.recorder.unsent(entry)
            raise
        if not reply.stop_reason:
            text = "The reply broke off before its end."
            raise ModelError(text, Ending.UNREACHABLE, retry_after=0)


@asynccontextmanager
async def connected(core: Core) -> AsyncIterator[ModelConnection]:
    """Starts a local model if it is not running. Raises PortholeError if no request could go."""
    config = core.config
    endpoint = usable_endpoint(config)

    def make_client(socket_path: str | None) -> "MessagesClient":
        with importing():
            from porthole.agent.messages.client import MessagesClient

        return MessagesClient(endpoint, config.variables, socket_path)

    local = await started_model(core, make_client) if config.agent.command else None
    client = await asyncio.to_thread(make_client, local.socket_path if local else None)
    try:
        yield ModelConnection(
            core, endpoint, local.reader if local else model_reader(config), client
        )
    finally:
        await client.close()


async def with_retries(
    attempt: Callable[[int], Awaitable[ModelReply]], tell: Callable[[str], Awaitable[None]]
) -> ModelReply:
    """Try again after a passing fault. No tool runs until a reply is whole, so none repeats."""
    number = 1
    while True:
        try:
            return await attempt(number)
        except ModelError as error:
            if error.retry_after is None:
                raise
            if error.retry_after > LONGEST_WAIT:
                text = f"{error} Try again in {error.retry_after:,.0f} s."
                raise ModelError(text, error.ending) from None
            if number == ATTEMPTS:
                raise ModelError(f"{error} It was tried {ATTEMPTS} times.", error.ending) from None
            wait = error.retry_after or FIRST_WAIT * 4 ** (number - 1)
            await tell(f"{error} Trying again in {wait:g} s.")
        await asyncio.sleep(wait)
        number += 1


async def check_model(core: Core) -> str:
    """Make one tiny request, and say that it was answered. Raises PortholeError with the cause."""
    name = core.config.agent.model
    async with connected(core) as model:
        body = single_request(name, 16, [said("Say OK.")])
        entry = model.entry(f"check of {name}", "you, by check --model")
        await model.request(body, reply := ModelReply(), entry)
    where = f"{model.reader.name} ({model.reader.verdict})"
    return f"{reply.model or name} answered at {where}: {reply.usage.phrase}."
