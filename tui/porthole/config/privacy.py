"""Work out which servers can read the private files, and which must have them hidden.

The data decides: a server that can read private files is private, with their strictest `to_model`.
"""

from collections.abc import Collection, Iterable
from pathlib import Path

from porthole.config.entries import TABLES, is_local
from porthole.config.files import state_folder
from porthole.config.programs import runs_container
from porthole.config.restrictions import stricter
from porthole.config.settings import Config, PrivateData, ServerConfig
from porthole.config.variables import named_data
from porthole.models.servers import Reach

# Every program needs these, so an entry that names one does not make it private.
_SYSTEM = ("/bin", "/dev", "/etc", "/lib", "/opt", "/proc", "/sys", "/tmp", "/usr", "/var")


def named_by(server: ServerConfig, config: Config, folder: Path) -> list[PrivateData]:
    """The files that a private server's entry names. They may hold rows, whatever it returns."""
    common = {Path(it).resolve() for it in _SYSTEM} | set(Path.home().resolve().parents)
    to_model = stricter(server.to_model, "ask")
    return [
        PrivateData(str(path), to_model, share_columns=server.share_columns, owner=server.name)
        for path in named_data(server, config, folder)
        if path not in common
    ]


def apply(config: Config, folder: Path, declared: Collection[str]) -> None:
    """Tighten the servers and add the rules that `config.private` calls for, in place.

    `declared` names the servers that some file makes private.
    """
    with_ids = [
        data for data in config.private if data.ids != () and Path(data.path) != Path.home()
    ]
    config.rules = list(dict.fromkeys([*config.rules, *(data.rule for data in with_ids)]))
    is_held = any(server.to_model != "allow" for server in config.servers.values())
    lists = [rule.values for rule in config.rules if rule.values and not rule.of_people]
    for server in config.servers.values():
        if is_local(server) and not server.on_demand and config.private:
            is_declared = server.name.casefold() in map(str.casefold, declared)
            _divide_paths(server, config, folder, is_declared)
        if not server.command:
            continue
        # The store holds private results, and a rule's list holds ids.
        if (config.private or is_held) and not server.private:
            server.hidden = tuple(dict.fromkeys([*server.hidden, str(state_folder()), *lists]))
        elif server.network is Reach.WATCHED:
            server.hidden = tuple(dict.fromkeys([*server.hidden, *lists]))


def _divide_paths(server: ServerConfig, config: Config, folder: Path, is_declared: bool) -> None:
    """Divide the private paths into those that this server may read and those that it must not."""
    named = named_data(server, config, folder)
    others = [data for data in config.private if data.owner != server.name]
    # Naming private files makes it private, and opens only those to it.
    server.private |= any(_is_within(path, [data.path]) for data in others for path in named)
    own = [data.path for data in config.private if data.owner == server.name]
    readable = [data for data in others if _can_read(server, named, data, is_declared)]
    hidden = [data for data in others if data not in readable and data.path not in own]
    server.readable = tuple(dict.fromkeys([*own, *(data.path for data in readable)]))
    server.hidden = tuple(dict.fromkeys(data.path for data in hidden))
    for data in readable:
        server.to_model = stricter(server.to_model, data.to_model)
    sharing = [data.path for data in readable if data.share_columns]
    if named and all(_is_within(it, sharing) for it in [*named, *map(Path, server.readable)]):
        server.share_columns = True
    if not server.command or runs_container(server.command):
        hold_unless_hidden(server, config, ())


def _can_read(
    server: ServerConfig, named: list[Path], data: PrivateData, is_declared: bool
) -> bool:
    if any(_is_within(path, [data.path]) for path in named):
        return True
    # The packed entry serves a public cohort, and refuses to serve any other.
    is_example = server.command[:2] == ["porthole-mofa", "--example"]
    if not is_declared or data.is_elsewhere or is_example:
        return False
    if data.owner and server.network is Reach.WATCHED:
        # It has a way out, and nobody has said that it needs another server's files.
        return False
    return not server.lists_files or _is_within(Path(data.path), map(str, named))


def hold_unless_hidden(server: ServerConfig, config: Config, hidden: Iterable[str]) -> bool:
    """Treat a server as if it had read each private path that is not really hidden from it.

    Returns whether that changed anything.
    """
    exposed = set(server.hidden) - set(hidden) - set(server.exposed)
    for data in (data for data in config.private if data.path in exposed):
        server.private, server.to_model = True, stricter(server.to_model, data.to_model)
        server.exposed += (data.path,)
        server.share_columns &= data.share_columns
    return bool(exposed & set(server.exposed))


def tables_server(config: Config) -> ServerConfig | None:
    """The entry of the bundled `tables` server, if there is anything for it to work on."""
    served = [data for data in config.private if data.is_served]
    if not served and all(server.to_model == "allow" for server in config.servers.values()):
        return None
    paths = [data.path for data in served]
    is_never = served and all(data.to_model == "never" for data in served)
    return ServerConfig(
        TABLES,
        ["porthole-tables"],
        network=Reach.SEALED,
        private=True,
        on_demand=True,
        description="Your private tables, and SQL over other tools' results",
        read=paths,
        readable=tuple(paths),
        to_model="never" if is_never else "ask",
        share_columns=all(data.share_columns for data in served),
    )


def _is_within(path: Path, places: Iterable[str]) -> bool:
    return any(path.is_relative_to(place) for place in places)
