"""Find the configuration in use, and join it with the user's rules and the environment."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from porthole.config.config_file import ConfigFile
from porthole.config.entries import read_server
from porthole.config.files import config_folder, read_text
from porthole.config.settings import Config
from porthole.config.trust import is_trusted
from porthole.config.values import BadValue
from porthole.config.variables import read_environment
from porthole.errors import UsageError

_SERVERS_TABLE = r"""(?im)^\s*\[?\s*["']?servers["']?\s*(\]|\.|=\s*\{)"""


def user_file() -> Path:
    return config_folder() / "config.toml"


def default_file() -> Path:
    packed = Path(__file__).with_name("default.toml")
    return packed if packed.exists() else Path(__file__).parents[3] / "config.toml"


def load(
    path: Path | None = None, *, environ: Mapping[str, str] = os.environ, cwd: Path | None = None
) -> Config:
    """Search order: the given file, ./config.toml, the user's own, the packed default."""
    cwd = cwd or Path.cwd()
    own = _read(user_file()) if user_file().exists() else None
    config = _read(cwd / path) if path else _read_working_folder(cwd / "config.toml", own)
    if config is None:
        config = own or _read_default()
    elif own:
        config.rules = own.rules + [rule for rule in config.rules if rule not in own.rules]
    read_environment(config, environ, cwd)
    return config


def for_one_server(
    target: list[str], network: str | None, path: Path | None = None, *, is_url: bool = False
) -> Config:
    """The user's rules and settings, with one server from the command line in place of theirs."""
    from porthole.config.programs import name_of

    entry: dict[str, object] = {"url": target[0]} if is_url else {"command": target}
    if network:
        entry |= {"network": network, "inspect": network == "watched"}
    host = re.sub(r"^.*?://([^/?#]*@)?|[/?#].*", "", target[0])
    name = (host or target[0]) if is_url else name_of(target)
    try:
        server = read_server(name, entry, Path.cwd())
    except BadValue as error:
        raise UsageError(f"Cannot open {name}: {error}") from None
    return replace(load(path), servers={name: server}, path=None, one_server=True, untrusted=[])


def _read(path: Path) -> Config:
    return replace(ConfigFile(path, read_text(path)).config(), path=path)


def _read_default() -> Config:
    return replace(_read(default_file()), path=None)


def _read_working_folder(path: Path, own: Config | None) -> Config | None:
    # Many programs keep a config.toml. Only one with a `servers` table is meant for Porthole.
    if not path.is_file() or (own and path.samefile(user_file())):
        return None
    text = read_text(path)
    if not re.search(_SERVERS_TABLE, text):
        return None
    config = replace(ConfigFile(path, text).config(), path=path)
    if text == read_text(default_file()) or is_trusted(path, text):
        return config
    for server in config.servers.values():
        server.problem = server.problem or (
            f"{path} can start programs, and is not trusted. Read it, then run: porthole trust"
        )
    return replace(own or _read_default(), servers=config.servers, path=path, untrusted=[path])
