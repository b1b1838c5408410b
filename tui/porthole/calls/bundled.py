"""What Porthole's own servers say of their results. No other server's word counts."""

from pathlib import Path

from porthole.config.settings import Config, ServerConfig
from porthole.models.calls import Call, CallState
from porthole.models.servers import member


def is_bundled(server: ServerConfig | None) -> bool:
    return server is not None and server.command[:1] in (["porthole-tables"], ["porthole-mofa"])


def files_read(call: Call, config: Config) -> list[Path] | None:
    """The files behind a result of the `tables` server. None if that is not known."""
    read = member(call.result, "_meta", "porthole/files_read")
    return list(map(Path, read)) if read is not None and _is_to_tables(call, config) else None


def has_only_columns(call: Call, config: Config) -> bool:
    """Whether a result holds no value of the data, but at most the names and types of columns."""
    if _is_to_tables(call, config) and call.name == "describe" and call.state is CallState.DONE:
        return True
    has_no_values = member(call.result, "_meta", "porthole/no_values")
    return bool(has_no_values) and is_bundled(config.servers.get(call.server))


def _is_to_tables(call: Call, config: Config) -> bool:
    server = config.servers.get(call.server)
    return server is not None and server.command[:1] == ["porthole-tables"]


def has_ids_for_columns(call: Call) -> bool:
    """Whether a result's columns are named after people, as in an omics matrix."""
    return bool(member(call.result, "_meta", "porthole/ids_in_columns"))
