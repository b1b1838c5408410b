"""Make the gate for a caller."""

from collections.abc import Callable
from dataclasses import dataclass

from porthole.calls.caller import Caller
from porthole.calls.live_config import LiveConfig
from porthole.calls.servers import Servers
from porthole.config.restrictions import Restrictions
from porthole.gate.gate import Gate, Memory
from porthole.gate.grants import FactKeeper
from porthole.models.verdicts import Recipient
from porthole.secrets import Secrets


@dataclass
class Gates:
    config: LiveConfig
    servers: Servers
    secrets: Secrets
    memory: Memory
    facts: FactKeeper
    # Says where the configured model is.
    model: Callable[[], Recipient]

    def of(self, caller: Caller) -> Gate:
        """The gate with this caller's grants, and the restrictions that hold for it now."""
        config = self.config.current
        return Gate(
            config,
            Restrictions.of(config) | caller.restrictions,
            caller.grants,
            self.servers.state,
            self.secrets,
            self.memory,
            self.facts,
            self.model,
        )
