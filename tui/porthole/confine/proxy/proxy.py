"""One watched server's proxy: it takes the server's connections, and serves each one."""

import asyncio
import socket
from functools import cached_property
from importlib import import_module

from porthole.config.network import canonical
from porthole.confine.proxy.admission import Admission
from porthole.models.servers import Contact, Outcome
from porthole.tasks import Tasks

MOST_CONNECTIONS = 256
_LAST_WORDS_SECONDS = 0.25


class Proxy(Admission):
    @cached_property
    def _tasks(self) -> Tasks:
        return Tasks()

    def accept(self, connection: socket.socket, host: str, port: int) -> None:
        """Serve a server's connection. With no host, its requests say where they are going."""
        connection.setblocking(False)
        if len(self._tasks) < MOST_CONNECTIONS:
            self._tasks.start(self._serve(connection, canonical(host), port))
        else:
            connection.close()

    def blocked(self, address: str, port: int) -> None:
        """Record a connection to a port of this machine on which nothing listens."""
        if refusal := self.policy.refusal(host := canonical(address)):
            self._note_denial(host, port)
        if len(self._tasks) < MOST_CONNECTIONS:
            contact = Contact(host, port, Outcome.REFUSED)
            self._tasks.start(self.report_refusal(contact, refusal or "Nothing listens there."))

    async def close(self) -> None:
        """The server has ended. What it sent last is still read, for a moment."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_LAST_WORDS_SECONDS)
        await self._tasks.stop()

    @cached_property
    def _imported(self) -> "asyncio.Future[object]":
        """h11 and urllib load with the first connection, and off the event loop."""
        loop = asyncio.get_running_loop()
        return loop.run_in_executor(None, import_module, f"{__package__}.visit")

    async def _serve(self, connection: socket.socket, host: str, port: int) -> None:
        with connection:
            await asyncio.shield(self._imported)
            from porthole.confine.proxy.visit import Visit

            await Visit(self, connection).run(host, port)
