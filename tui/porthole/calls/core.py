"""What the layers below the workspace may use of it."""

from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from porthole.calls.caller import Caller
    from porthole.calls.memory import StoredMemory
    from porthole.calls.pipeline import Calls
    from porthole.calls.recorder import Recorder
    from porthole.calls.releases import Releases
    from porthole.calls.server_requests import ServerRequests
    from porthole.calls.servers import Servers
    from porthole.config.settings import Config
    from porthole.events import Events
    from porthole.gate.gate import Gate
    from porthole.models.calls import Call
    from porthole.models.plain import JsonObject
    from porthole.models.verdicts import Reader
    from porthole.secrets import Secrets
    from porthole.store.store import Store


class Core(Protocol):
    config: "Config"
    secrets: "Secrets"
    store: "Store"
    events: "Events"
    memory: "StoredMemory"
    servers: "Servers"
    # Closed with the workspace.
    closers: AsyncExitStack

    @property
    def calls(self) -> "Calls":
        """The one path to a server."""

    @property
    def recorder(self) -> "Recorder":
        """Writes the history and the ledger."""

    @property
    def releases(self) -> "Releases":
        """The checkpoint for all that goes to a reader."""

    @property
    def peer(self) -> "ServerRequests":
        """Answers what the servers start by themselves."""

    @property
    def model(self) -> "Reader":
        """Where the configured model is."""

    def gate(self, caller: "Caller | None" = None) -> "Gate":
        """The gate with this caller's grants, and the restrictions that hold for it now."""

    async def refresh(self) -> None:
        """Take up restrictions that have been saved since. Raises Stopped for a broken file."""

    async def sample(self, call: "Call") -> "JsonObject":
        """The model's answer to a server's sampling request, which has passed the gate."""
