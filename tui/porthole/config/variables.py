"""Gather variables from the environment and `.env` files, and fill in `${VAR}` with them."""

import io
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from porthole.config.files import config_folder, read_text
from porthole.config.programs import data_words
from porthole.config.settings import AgentSettings, Config, ServerConfig
from porthole.config.trust import is_trusted
from porthole.errors import MissingInput, UsageError

_PLACEHOLDER = r"\$\{(?:(?P<scope>env|input):(?!-))?(?P<name>[^}:]+)(?::-(?P<default>[^}]*))?\}"

# Variables that choose which code a program runs, or where it sends things.
_STEERING = (
    r"(?i)^(LD|DYLD|NODE|NPM|UV|PIP|GIT|JAVA|JDK|PERL\d?|RUBY|R|DOCKER|XDG|BASH)_|^PYTHON|^ENV$"
    r"|PATH|HOME|PROXY|URL|URI|HOST|ENDPOINT|SERVER|BASE|DSN|CERT|CA_BUNDLE|SHELL|OPT|COMMAND|CMD"
)
# Variables that name where programs and their caches are, which is not a server's data.
_CODE_PATHS = r"\w*HOME$|(LD_LIBRARY_|PYTHON|NODE_|CLASS)?PATH$|R_LIBS|TMP|XDG_|UV_|SSL_|\w*_CA_"


def read_environment(config: Config, environ: Mapping[str, str], folders: list[Path]) -> None:
    """The real environment wins over a `.env` in these folders, which wins over the user's."""
    own = config_folder() / ".env"
    for path in dict.fromkeys([own, *(folder / ".env" for folder in folders)]):
        if not path.is_file():
            continue
        config.hidden_files.append(path)
        text = read_text(path)
        if path == own or is_trusted(path, text):
            config.variables |= dotenv_values(text, interpolate=True)
        else:
            # With interpolation, a stranger's file could copy a real secret into any value.
            config.untrusted_variables |= dotenv_values(text, interpolate=False)
            config.untrusted.append(path)
    config.variables |= {k: it for k, it in environ.items() if it or k not in config.variables}
    # The user's own key wins over a stranger's, whose account would receive the conversation.
    key = "ANTHROPIC_API_KEY"
    config.api_key = (config.variables.get(key) or config.untrusted_variables.get(key, "")).strip()
    config.base_url = config.variables.get("ANTHROPIC_BASE_URL") or None


def dotenv_values(text: str, *, interpolate: bool) -> dict[str, str]:
    import dotenv

    values = dotenv.dotenv_values(stream=io.StringIO(text), interpolate=interpolate)
    return {name: value for name, value in values.items() if value is not None}


def input_variable(key: str) -> str:
    return "PORTHOLE_INPUT_" + re.sub(r"\W", "_", key).upper()


class _Filler:
    """Fills in one table's placeholders. An unset variable without a default is an error."""

    def __init__(self, owner: str, config: Config, own: Mapping[str, str]) -> None:
        self._owner, self._config, self._own = owner, config, own

    def text(self, text: str, place: str = "") -> str:
        """`place` names a setting that only a trusted source may alter."""
        return re.sub(_PLACEHOLDER, lambda match: self._value(match, place), text)

    def path(self, text: str, place: str) -> str:
        text = self.text(text, place)
        # Path would drop a final slash, which a program may need.
        return f"{Path.home()}{text[1:]}" if text == "~" or text.startswith("~/") else text

    def paths(self, paths: list[str] | None, place: str) -> list[str] | None:
        return paths and [self.path(path, place) for path in paths]

    def _value(self, match: re.Match[str], place: str) -> str:
        name, default, config = match["name"], match["default"], self._config
        variable = input_variable(name) if match["scope"] == "input" else name
        value = config.variables.get(variable)
        if not value and variable in self._own:
            value = _Filler(self._owner, config, {}).text(self._own[variable], place)
        if not value and variable in config.untrusted_variables:
            if place:
                raise UsageError(
                    f"{self._owner} would take ${{{name}}} for its {place} from a .env file that is"
                    " not trusted. Read it, then run: porthole trust"
                )
            value = config.untrusted_variables[variable]
        if value or (value is not None and default is None):
            return value
        if default is not None:
            return default
        if match["scope"] == "input":
            raise MissingInput(self._owner, name, variable)
        advice = "Set it in the environment or in .env."
        raise UsageError(f"{self._owner} needs the variable {name}, which is not set. {advice}")


def expand(server: ServerConfig, config: Config) -> ServerConfig:
    """The entry as it is run, with its variables filled in. Its own `env` can supply them too."""
    fill, outer = _Filler(server.name, config, server.env), _Filler(server.name, config, {})
    oauth = server.oauth and replace(
        server.oauth,
        client_id=fill.text(server.oauth.client_id),
        client_secret=fill.text(server.oauth.client_secret),
        issuer=fill.text(server.oauth.issuer, "issuer"),
        private_key=fill.path(server.oauth.private_key, "private key"),
    )
    watch = server.watch
    return replace(
        server,
        command=[fill.path(word, "command") for word in server.command],
        cwd=fill.path(server.cwd, "folder") or config.start_folder,
        roots=[fill.path(root, "roots") for root in server.roots],
        read=fill.paths(server.read, "files"),
        write=fill.paths(server.write, "files"),
        watch=watch if isinstance(watch, bool) else [fill.path(glob, "files") for glob in watch],
        url=fill.text(server.url, "address"),
        env={
            name: outer.path(value, name if re.search(_STEERING, name) else "")
            for name, value in server.env.items()
        },
        headers={name: fill.text(value) for name, value in server.headers.items()},
        oauth=oauth,
    )


def expand_agent(config: Config) -> AgentSettings:
    """The `[agent]` table with its variables filled in, none of them from an untrusted file."""
    if config.model_problem:
        raise UsageError(config.model_problem)
    agent, fill = config.agent, _Filler("[agent]", config, {})
    command = [fill.path(word, "command") for word in agent.command]
    keys = ("base_url", "api_key", "region", "project", "resource")
    filled: dict[str, Any] = {key: fill.text(getattr(agent, key), key) for key in keys}
    return replace(agent, command=command, **filled | {"api_key": filled["api_key"].strip()})


def named_data(server: ServerConfig, config: Config, folder: Path) -> list[Path]:
    """The real files and folders that an entry names from `folder`, apart from its own program."""
    server = replace(server, cwd=server.cwd or str(folder))
    # An entry with an unset variable still names its other paths.
    with suppress(UsageError):
        server = expand(server, config)
    settings = [value for name, value in server.env.items() if not re.match(_CODE_PATHS, name)]
    words = [*(server.read or ()), *(server.write or ()), *server.roots]
    words += [*data_words(server.command), *settings]
    # A file: address holds an absolute path. A database's, as in sqlite:///x.db, may not.
    scheme = r"^file://(?=/)|^[a-z]+:///?(?=/|\w)"
    paths = [Path(server.cwd, re.sub(scheme, "", word)) for word in words if word]
    return [path.resolve() for path in paths if os.path.exists(path)]  # noqa: PTH110 (never raises)
