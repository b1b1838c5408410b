"""Send requests to the model: a ledger entry before each attempt, and safe retries."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from porthole.agent.endpoint import Endpoint, model_recipient, usable_endpoint
from porthole.agent.events import Ending
from porthole.agent.local_model import LocalModel
from porthole.agent.messages.content import said
from porthole.agent.messages.reply import ModelError, ModelReply, NotConnected
from porthole.agent.messages.request import single_request
from porthole.calls.live_config import LiveConfig
from porthole.calls.recorder import Recorder
from porthole.config.settings import AgentSettings
from porthole.connections.sdk import importing
from porthole.models.ledger import LedgerEntry
from porthole.models.verdicts import Recipient, Verdict
from porthole.secrets import Secrets

if TYPE_CHECKING:
    from porthole.agent.messages.client import MessagesClient

ATTEMPTS = 3
FIRST_WAIT = 0.5
LONGEST_WAIT = 60
_OUTCOMES = {Verdict.LEAVES: "left", Verdict.MAY_LEAVE: "may-leave", Verdict.STAYS: "local"}


@dataclass
class ModelConnection:
    """An open connection to the model."""

    recorder: Recorder
    endpoint: Endpoint
    recipient: Recipient
    client: "MessagesClient"

    def entry(self, what: str, by: str, attempt: int = 1) -> LedgerEntry:
        """A request's ledger entry. Left without content, it gets the bytes that are sent."""
        again = f" (attempt {attempt})" if attempt > 1 else ""
        destination, outcome = (
            self.recipient.host or self.recipient.name,
            _OUTCOMES[self.recipient.verdict],
        )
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
            await self.recorder.add(entry)
            if note:
                await note(sent)

        try:
            await self.client.stream(body, reply.take, announce)
        except NotConnected:
            await self.recorder.unsent(entry)
            raise
        if not reply.stop_reason:
            text = "The reply broke off before its end."
            raise ModelError(text, Ending.UNREACHABLE, retry_after=0)


class Model:
    """The configured model, for one workspace."""

    def __init__(self, config: LiveConfig, secrets: Secrets, recorder: Recorder) -> None:
        self._config, self._secrets, self._recorder = config, secrets, recorder
        self._local = LocalModel()

    @property
    def settings(self) -> AgentSettings:
        return self._config.current.agent

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[ModelConnection]:
        """Starts a local model if it is not running. Raises PortholeError if nothing could go."""
        config = self._config.current
        endpoint = usable_endpoint(config)

        def make_client(socket_path: str | None) -> "MessagesClient":
            with importing():
                from porthole.agent.messages.client import MessagesClient

            return MessagesClient(endpoint, config.variables, socket_path)

        if local := self._local if config.agent.command else None:
            await local.ready(config, self._secrets, make_client)
        client = await asyncio.to_thread(make_client, local.socket_path if local else None)
        try:
            recipient = local.recipient if local else model_recipient(config)
            yield ModelConnection(self._recorder, endpoint, recipient, client)
        finally:
            await client.close()

    async def check(self) -> str:
        """Make one tiny request, and say that it was answered. Raises PortholeError if not."""
        name = self.settings.model
        async with self.connected() as model:
            body = single_request(name, 16, [said("Say OK.")])
            entry = model.entry(f"check of {name}", "you, by check --model")
            await model.request(body, reply := ModelReply(), entry)
        where = f"{model.recipient.name} ({model.recipient.verdict})"
        return f"{reply.model or name} answered at {where}: {reply.usage.phrase}."

    async def close(self) -> None:
        await self._local.stop()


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
