"""What a conversation needs of the workspace. It hands each of its parts only their share."""

from typing import Protocol

from porthole.agent.model import Model
from porthole.calls.pipeline import Calls
from porthole.calls.releases import Releases
from porthole.calls.servers import Servers
from porthole.config.settings import Config
from porthole.events import Events
from porthole.secrets import Secrets
from porthole.store.store import Store


class Services(Protocol):
    secrets: Secrets
    store: Store
    events: Events
    servers: Servers

    @property
    def config(self) -> Config: ...

    @property
    def calls(self) -> Calls: ...

    @property
    def releases(self) -> Releases: ...

    @property
    def model(self) -> Model: ...
