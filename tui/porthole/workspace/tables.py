"""The connection to the bundled `tables` server, which starts at its first call."""

import asyncio
import json
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from porthole.config.settings import ServerConfig
from porthole.connections.connection import Connection
from porthole.models.servers import Catalog

if TYPE_CHECKING:
    from porthole.confine.launch import Process


def tables_catalog() -> Catalog:
    """What the server offers, without starting or importing it."""
    spec = find_spec("porthole_tables")
    assert spec and spec.origin, "it is installed with Porthole"
    return Catalog(**json.loads(Path(spec.origin).with_name("tools.json").read_bytes()))


class TablesConnection(Connection):
    async def _launch(self, server: ServerConfig) -> "Process":
        """Give it its paths only now, since proposing their ids means reading their tables."""
        from porthole.gate.people import propose_ids

        command = list(server.command)
        for data in (data for data in self.config.private if data.is_served):
            ids = data.ids
            if ids is None:
                ids = tuple(await asyncio.to_thread(propose_ids, Path(data.path)))
            source = {"path": data.path, "ids": ids, "min_group": data.min_group}
            command += ["--source", json.dumps(source)]
        return await super()._launch(replace(server, command=command))
