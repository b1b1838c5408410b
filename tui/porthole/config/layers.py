"""Find the configuration files, and join them: one names the servers, and all of them restrict."""

import os
import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from porthole.config import privacy
from porthole.config.config_file import ConfigFile
from porthole.config.entries import NETWORKS, TABLES, read_server
from porthole.config.files import config_folder, read_text, stamp
from porthole.config.programs import name_of
from porthole.config.restrictions import BARCODE_RULE, Restrictions
from porthole.config.settings import Config, FileSearch, PrivateData, ServerConfig
from porthole.config.trust import has_been, is_trusted, private_files, remember, remember_private
from porthole.config.values import BadValue
from porthole.config.variables import dotenv_values, read_environment
from porthole.errors import Stopped, UsageError
from porthole.models.plain import JsonObject

# Many programs keep a config.toml. One with servers, or with tables like ours, is Porthole's.
_MEANT_FOR_PORTHOLE = (
    r"""(?im)^\s*\[?\s*["']?servers["']?\s*(\]|\.|=\s*\{)"""
    r"""|^\s*(\[\[?\s*["']?private["']?\s*\]|private\s*=\s*\[)[^\0]*?\b(paths?|ids|to.model)["']?\s*="""
    r"""|^\s*(\[\[?\s*["']?(rules?|rewrites)["']?\s*\]|(rules|rewrites)\s*=)"""
    r"""[^\0]*?\b(name|pattern|values|action)["']?\s*="""
    r"""|^\s*\[?\s*["']?agent["']?\s*[].=][^\0]*?\b(base.url|provider|command|model)["']?\s*="""
)
# The keys of [agent] that say where a conversation goes, and those that only mean something there.
_DESTINATION = ("provider", "base_url", "command")
_AT_DESTINATION = ("model", "start_timeout", "api_key", "region", "project", "resource")
# Copies of an earlier default file hold this, and must not narrow the built-in rule.
_COPIED_BARCODE_RULE = replace(BARCODE_RULE, pattern="TCGA-[A-Z0-9]{2}-[A-Z0-9]{4}")


class _Layer(ConfigFile):
    """One file, and how far it counts. Its restrictions always do."""

    trusted = True
    # Whether its servers and settings may be the ones in use.
    offered = True
    # The user named it, or it is their own. It is then in use even if it lists no server.
    chosen = True
    # It belongs to another working folder, and counts only for the data that it makes private.
    is_elsewhere = False

    def __init__(self, path: Path, text: str | None = None) -> None:
        super().__init__(path, read_text(path) if text is None else text)
        self.stated = self.config()

    @property
    def replaces_barcode_rule(self) -> bool:
        rules = [rule for rule in self.stated.rules if rule.name.lower() == BARCODE_RULE.name]
        return any(rule != _COPIED_BARCODE_RULE for rule in rules)

    @property
    def needs_trust(self) -> bool:
        changes_settings = any(map(self.sets, ("agent", "rewrites", "keys", "private")))
        loosens = self.names_servers or changes_settings or self.replaces_barcode_rule
        return loosens and not self.trusted


def user_file() -> Path:
    return config_folder() / "config.toml"


def site_file() -> Path:
    """The file that restricts every user of this machine."""
    import platformdirs

    return platformdirs.site_config_path("porthole") / "config.toml"


def default_file() -> Path:
    packed = Path(__file__).with_name("default.toml")
    return packed if packed.exists() else Path(__file__).parents[3] / "config.toml"


def load(
    path: Path | None = None,
    *,
    environ: Mapping[str, str] = os.environ,
    cwd: Path | None = None,
    only: ServerConfig | None = None,
) -> Config:
    """The servers come from the named file, the project's, the user's own or the packed default.

    With `only`, that server takes their place.
    """
    search = _search(path, cwd or Path.cwd())
    layers = _layers(search)
    problems = _problems(layers)
    config = _joined(layers)
    project = config.path.parent if config.path and not path else search.cwd
    if search.cwd.is_relative_to(project) and project not in (search.cwd, config_folder()):
        # Trust was given to programs as they are named from that folder.
        config.start_folder = str(project)
    read_environment(config, environ, [Path(config.start_folder or search.cwd), search.cwd])
    if only:
        config = replace(config, servers={only.name: only}, path=None, start_folder="")
        config.one_server, config.untrusted = True, []
    _restrict(config, layers, search)
    for name, problem in problems.items():
        if name in config.servers:
            config.servers[name].problem = config.servers[name].problem or problem
    config.search = search
    return config


def for_one_server(
    target: list[str],
    network: str | None,
    path: Path | None = None,
    *,
    is_url: bool = False,
    entry: JsonObject | None = None,
) -> Config:
    """The user's rules and settings, with one server from the command line in place of theirs."""
    entry = {**(entry or {}), **({"url": target[0]} if is_url else {"command": target})}
    if network:
        entry |= {"network": network, "inspect": network == "watched"}
    host = re.sub(r"^.*?://([^/?#]*@)?|[/?#].*", "", target[0])
    name = (host or target[0]) if is_url else name_of(target)
    try:
        server = read_server(name, entry, Path.cwd())
    except BadValue as error:
        raise UsageError(f"Cannot open {name}: {error}") from None
    return load(path, only=server)


def was_saved(config: Config) -> bool:
    """Whether a configuration file has changed, appeared or gone since this one was read."""
    stamps = config.search.stamps if config.search else {}
    return any(stamp(path) != seen for path, seen in stamps.items())


def take_up_restrictions(config: Config, check: Callable[[Config], None] | None = None) -> bool:
    """Tighten a running configuration by what has been saved since. Returns whether it changed.

    Nothing is loosened: that takes a reload. While a file cannot be used, or `check` refuses its
    rules, this raises Stopped and takes nothing up, so that a slip of the keys does not stick.
    """
    old = config.search
    if not old or not was_saved(config):
        return False
    search = _search(old.named, old.cwd)
    try:
        layers = _layers(search)
        if check:
            rules = list(_restrictions(layers).rules)
            check(Config(rules=rules, problems=_unmatched(config, layers)))
        for name, problem in _problems(layers).items():
            if name in config.servers and not config.servers[name].problem:
                raise UsageError(problem)
    except UsageError as error:
        raise Stopped(f"{error} Nothing is sent until that is mended.") from None
    joined = _joined(layers)
    has_moved = any(getattr(joined.agent, k) != getattr(config.agent, k) for k in _DESTINATION)
    if has_moved or (joined.model_problem and not config.model_problem):
        raise _needs_reload("names another place for the model")
    entries = {} if config.one_server else joined.servers
    narrowed = [
        _narrow(it, entries[name]) for name, it in config.servers.items() if name in entries
    ]
    before = Restrictions.of(config), list(config.private)
    _restrict(config, layers, search)
    changed = before != (Restrictions.of(config), config.private) or any(narrowed)
    config.search = search
    return changed


def effects(path: Path, text: str) -> list[str]:
    """What trusting a file with this text would let it do."""
    import shlex

    if path.name == ".env":
        return [f"It sets {', '.join(dotenv_values(text, interpolate=False)) or 'nothing'}."]
    layer = _Layer(path, text)
    agent = layer.stated.agent
    model = ServerConfig("The model", agent.command, url=agent.base_url)
    lines = []
    for server in (*layer.stated.servers.values(), model):
        name = server.name + " (off)" * (not server.enabled)
        if server.command:
            lines.append(f"{name} runs {shlex.join(server.command)}")
        elif server.url:
            lines.append(f"{name} connects to {server.url}")
    if agent.provider != "anthropic":
        lines.append(f"Conversations go to {agent.provider}.")
    for data in layer.stated.private:
        shares = ", and shares its columns" if data.share_columns else ""
        lines.append(f"The tables server reads {data.path}{shares}.")
    if layer.replaces_barcode_rule:
        lines.append(f'It replaces the built-in rule "{BARCODE_RULE.name}".')
    return lines


def _narrow(running: ServerConfig, saved: ServerConfig) -> bool:
    """Drop the grants that the entry no longer holds. Tighter confinement needs a new start."""
    if running.problem or not (saved.command or saved.url):
        return False
    if (
        NETWORKS.index(saved.network) < NETWORKS.index(running.network)
        or (saved.inspect and not running.inspect)
        or (saved.hosts is not None and running.hosts is None)
        or any(_is_shorter(_files(saved, key), _files(running, key)) for key in ("read", "write"))
        or (running.enabled and not saved.enabled)
        or not set(saved.hide_tools) <= set(running.hide_tools)
        or _is_shorter(saved.tools, running.tools)
    ):
        raise _needs_reload(f"confines {running.name} more tightly than it runs")
    changed = running.sampling and not saved.sampling
    running.sampling &= saved.sampling
    running.share_columns &= saved.share_columns
    for key in ("allow", "to_model_allow", "hosts"):
        grants, still = getattr(running, key), getattr(saved, key)
        if grants and still is not None and not set(grants) <= set(still):
            grants[:], changed = [grant for grant in grants if grant in still], True
    return changed


def _needs_reload(change: str) -> Stopped:
    advice = "Reload the configuration, or start Porthole again."
    return Stopped(f"The configuration now {change}, so nothing is sent. {advice}")


def _is_shorter(saved: list[str] | None, running: list[str] | None) -> bool:
    """Whether a list lacks something that it had. None stands for everything."""
    return saved is not None and (running is None or not set(running) <= set(saved))


def _files(server: ServerConfig, key: str) -> list[str] | None:
    return (getattr(server, key) or []) if server.lists_files else None


def _search(named: Path | None, cwd: Path) -> FileSearch:
    named = named and cwd / named
    above = [folder / "config.toml" for folder in (cwd, *cwd.parents)]
    # Stamped before they are read, so that a save in between is noticed.
    paths = (named, *above, site_file(), *private_files(), user_file())
    return FileSearch(named, cwd, {path: stamp(path) for path in paths if path})


def _layers(search: FileSearch) -> list[_Layer]:
    """The files that apply, nearest first. The user's own, if there is one, is the last."""
    own = user_file()
    layers = [_Layer(search.named)] if search.named else []
    read = {None, search.stamps[own], search.named and search.stamps[search.named]}
    for path, seen in search.stamps.items():
        if seen in read or not path.is_file():
            continue
        read.add(seen)
        if path.name == "config.toml" and search.cwd.is_relative_to(path.parent):
            layers += _project_layer(path, search)
        else:
            layers.append(layer := _Layer(path))
            layer.trusted = layer.offered = layer.chosen = False
            layer.is_elsewhere = path != site_file()
    return layers + ([_Layer(own)] if search.stamps[own] else [])


def _project_layer(path: Path, search: FileSearch) -> list[_Layer]:
    """A file above the working folder always restricts. Its servers take an earlier trust."""
    here = path.parent == search.cwd
    try:
        text = read_text(path)
    except UsageError:
        if here or has_been(path, "applied") or has_been(path, "trusted"):
            raise
        return []
    if not re.search(_MEANT_FOR_PORTHOLE, text):
        return []
    layer, trusted = _Layer(path, text), is_trusted(path, text)
    remember(path, "trusted" if trusted else "applied")
    layer.trusted, layer.chosen = trusted or (here and text == read_text(default_file())), False
    layer.offered = not search.named and (here or has_been(path, "trusted"))
    return [layer]


def _joined(layers: list[_Layer]) -> Config:
    """The servers and settings in use, as yet without restrictions."""
    own = layers[-1] if layers and layers[-1].path == user_file() else None
    offered = [layer for layer in layers if layer.offered]
    in_use = next((layer for layer in offered if layer.names_servers or layer.chosen), None)
    nearer = offered[: offered.index(in_use) + 1] if in_use else offered
    listing = in_use or _Layer(default_file())
    config = Config(path=in_use.path if in_use else None)
    config.untrusted = [layer.path for layer in nearer if layer.needs_trust]
    for name, server in listing.stated.servers.items() if listing.names_servers else ():
        if server.command or server.url or server.problem:
            config.servers[name] = deepcopy(server)
    # One project's file must not erase another project's history.
    config.store = own.stated.store if own else config.store
    # What an untrusted file asks for is not done. Nor is it left out: it may be what protects.
    for layer in (layer for layer in nearer if layer.needs_trust):
        path, advice = layer.path, "and is not trusted. Read it, then run: porthole trust"
        if layer is in_use or layer.sets("rewrites"):
            power = "can start programs" if layer is in_use else "rewrites arguments"
            for server in config.servers.values():
                server.problem = server.problem or f"{path} {power}, {advice}"
        if layer.sets("agent", *_DESTINATION):
            config.model_problem = f"{path} says where the model is, {advice}"
    trusted = [layer for layer in (*nearer, own) if layer and layer.trusted]
    for section in ("rewrites", "agent", "keys"):
        if source := next((layer for layer in trusted if layer.sets(section)), None):
            setattr(config, section, getattr(source.stated, section))
    # A file that only sets max_steps must not send the conversation somewhere else.
    if source := next((each for each in trusted if each.sets("agent", *_DESTINATION)), None):
        keys = (*_DESTINATION, *_AT_DESTINATION)
        config.agent = replace(config.agent, **{k: getattr(source.stated.agent, k) for k in keys})
    return config


def _restrict(config: Config, layers: list[_Layer], search: FileSearch) -> None:
    """Apply every file's restrictions and private data, and add the `tables` server."""
    restrictions, folder = _restrictions(layers), Path(config.start_folder or search.cwd)
    restrictions.apply(config)
    found = [it for layer in layers for it in _private_data(layer, config, restrictions, folder)]
    # In a running configuration, what is no longer declared stays private until a reload.
    gone = [data.restricting() for data in config.private if data not in found]
    config.private = list(dict.fromkeys([*found, *gone]))
    # At the first load no server is private yet for the files that it names.
    written = restrictions if config.search else Restrictions.of(config)
    privacy.apply(config, folder, written.private)
    entries = (layer.stated.servers.get(TABLES) for layer in layers if not layer.is_elsewhere)
    is_off = config.one_server or any(entry and not entry.enabled for entry in entries)
    if not is_off and (tables := privacy.tables_server(config)):
        if config.search is None:
            config.servers.setdefault(TABLES, tables)
        elif (running := config.servers.get(TABLES)) and running.on_demand:
            running.share_columns &= tables.share_columns
        restrictions.apply(config)
    config.problems = _unmatched(config, layers)


def _private_data(
    layer: _Layer, config: Config, restrictions: Restrictions, folder: Path
) -> list[PrivateData]:
    """What a file declares private, and what the entries of its private servers name."""
    path, is_in_use = layer.path, layer.path == config.path
    declared = [data for data in layer.stated.private if Path(data.path).exists()]
    found = declared if layer.trusted else [data.restricting() for data in declared]
    servers = deepcopy(layer.stated.servers)
    if is_in_use:
        restrictions.apply(Config(servers))
    for server in (server for server in servers.values() if server.private):
        for data in privacy.named_by(server, config, folder if is_in_use else path.parent):
            found.append(data if is_in_use else replace(data.restricting(), is_elsewhere=True))
    if found and path not in (user_file(), site_file()):
        remember_private(path)
    return [replace(data, is_elsewhere=True) for data in found] if layer.is_elsewhere else found


def _unmatched(config: Config, layers: list[_Layer]) -> list[str]:
    """A sentence for each restriction that protects nothing, as after a slip of the keys."""
    known, found = {TABLES, *map(str.casefold, config.servers)}, []
    for layer in layers:
        path = layer.path
        if layer.is_elsewhere or path == site_file():
            continue
        missing = (data.path for data in layer.stated.private if not Path(data.path).exists())
        found += [f"{path}: [[private]] names {each}, which does not exist." for each in missing]
        if not (layer.names_servers or config.one_server or path == user_file()):
            found += [
                f'{path} restricts "{name}", but the servers are: {", ".join(config.servers)}.'
                for name in layer.stated.servers
                if name.casefold() not in known
            ]
    return found


def _restrictions(layers: list[_Layer]) -> Restrictions:
    replaced = any(layer.trusted and layer.replaces_barcode_rule for layer in layers)
    total = Restrictions(() if replaced else (BARCODE_RULE,))
    for layer in reversed(layers):
        total |= Restrictions() if layer.is_elsewhere else Restrictions.of(layer.stated)
    return replace(total, rules=tuple(rule for rule in total.rules if rule != _COPIED_BARCODE_RULE))


def _problems(layers: list[_Layer]) -> dict[str, str]:
    """What is wrong with each bad entry. It may have been meant to restrict its namesake."""
    here = (layer for layer in layers if not layer.is_elsewhere)
    servers = [server for layer in here for server in layer.stated.servers.values()]
    return {server.name: server.problem for server in servers if server.problem}
