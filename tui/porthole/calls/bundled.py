"""What Porthole's own servers say of their results. No other server's word counts."""

import json
from importlib.util import find_spec
from pathlib import Path

from porthole.config.settings import Config, ServerConfig
from porthole.models.calls import Call
from porthole.models.servers import Catalog, member


def is_bundled(server: ServerConfig | None) -> bool:
    return server is not None and server.command[:1] in (["porthole-tables"], ["porthole-mofa"])


def tables_catalog() -> Catalog | None:
    """What the `tables` server offers, without starting or importing it."""
    spec = find_spec("porthole_tables")
    if spec is None or spec.origin is None:
        return None
    return Catalog(**json.loads(Path(spec.origin).with_name("tools.json").read_bytes()))


def files_read(call: Call, config: Config) -> list[Path] | None:
    """The files behind a result of the `tables` server. None if that is not known."""
    server, read = (
        config.servers.get(call.server),
        member(call.result, "_meta", "porthole/files_read"),
    )
    return list(map(Path, read)) if server and server.on_demand and read is not None else None


def has_only_columns(call: Call, config: Config) -> bool:
    """Whether a result holds no value of the data, but at most the names and types of columns."""
    if not is_bundled(server := config.servers.get(call.server)):
        return False
    is_description = (
        server and server.on_demand and call.name == "describe" and call.state == "done"
    )
    return bool(is_description or member(call.result, "_meta", "porthole/no_values"))


def has_ids_for_columns(call: Call) -> bool:
    """Whether a result's columns are named after people, as in an omics matrix."""
    return bool(member(call.result, "_meta", "porthole/ids_in_columns"))
