"""Send a request to the model: a ledger entry before each attempt, and safe retries."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from porthole.agent.disclosure import model_host, require_key
from porthole.agent.events import Ending
from porthole.agent.messages.reply import ModelError, ModelReply
from porthole.config.settings import Config
from porthole.connections.sdk import importing
from porthole.models.ledger import LedgerEntry

if TYPE_CHECKING:
    from porthole.agent.messages.client import MessagesClient

ATTEMPTS = 3
FIRST_WAIT = 0.5
LONGEST_WAIT = 60


def _make_api(config: Config) -> "MessagesClient":
    with importing():
        from porthole.agent.messages.client import MessagesClient

    return MessagesClient(config)


async def warm_up(config: Config) -> None:
    """Load the SDK ahead of the first request. Without a usable key, raises UsageError."""
    async with connected(config):
        pass


@asynccontextmanager
async def connected(config: Config) -> AsyncIterator["MessagesClient"]:
    require_key(config)
    api = await asyncio.to_thread(_make_api, config)
    try:
        yield api
    finally:
        await api.close()


def ledger_entry(config: Config, what: str, content: str, by: str, attempt: int) -> LedgerEntry:
    again = f" (attempt {attempt})" if attempt > 1 else ""
    return LedgerEntry("model", model_host(config), what + again, content, "left", by)


async def receive(api: "MessagesClient", body: bytes, reply: ModelReply) -> None:
    await api.stream(body, reply.take)
    if not reply.stop_reason:
        raise ModelError("The reply broke off before its end.", Ending.UNREACHABLE, retry_after=0)


async def with_retries(
    attempt: Callable[[int], Awaitable[ModelReply]], tell: Callable[[str], Awaitable[None]]
) -> ModelReply:
    """No tool runs until a reply is whole, so another attempt never repeats one."""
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
