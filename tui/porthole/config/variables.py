"""Expand `${VAR}` in a server's entry, at the moment it connects.

Gather variables from the real environment and from `.env` files.
"""

import io
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from porthole.config.files import config_folder, read_text
from porthole.config.settings import Config, ServerConfig
from porthole.config.trust import is_trusted
from porthole.errors import MissingInput, UsageError


def read_environment(config: Config, environ: Mapping[str, str], cwd: Path) -> None:
    """The real environment wins over the working folder's `.env`, which wins over the user's."""
    own, local = config_folder() / ".env", cwd / ".env"
    for path in dict.fromkeys([own, local]):
        if not path.is_file():
            continue
        config.hidden_files.append(path)
        text = read_text(path)
        if path == own or is_trusted(path, text):
            config.variables |= dotenv_values(text, interpolate=True)
        else:
            # With interpolation, a stranger's file could copy a real secret into any value.
            config.untrusted_variables = dotenv_values(text, interpolate=False)
            config.untrusted.append(path)
    config.variables |= {
        name: value for name, value in environ.items() if value or name not in config.variables
    }
    # The user's own key wins over a stranger's, whose account would receive the conversation.
    key = "ANTHROPIC_API_KEY"
    config.api_key = (config.variables.get(key) or config.untrusted_variables.get(key, "")).strip()
    config.base_url = config.variables.get("ANTHROPIC_BASE_URL") or None


def dotenv_values(text: str, *, interpolate: bool) -> dict[str, str]:
    import dotenv

    values = dotenv.dotenv_values(stream=io.StringIO(text), interpolate=interpolate)
    return {name: value for name, value in values.items() if value is not None}


_PLACEHOLDER = r"\$\{(?:(?P<scope>env|input):(?!-))?(?P<name>[^}:]+)(?::-(?P<default>[^}]*))?\}"

# Variables that choose which code a program runs, or where it sends things.
_STEERING = (
    r"(?i)^(LD|DYLD|NODE|NPM|UV|PIP|GIT|JAVA|JDK|PERL\d?|RUBY|R|DOCKER|XDG|BASH)_|^PYTHON|^ENV$"
    r"|PATH|HOME|PROXY|URL|URI|HOST|ENDPOINT|SERVER|BASE|DSN|CERT|CA_BUNDLE|SHELL|OPT|COMMAND|CMD"
)


def input_variable(key: str) -> str:
    return "PORTHOLE_INPUT_" + re.sub(r"\W", "_", key).upper()


def expand(server: ServerConfig, config: Config) -> ServerConfig:
    """A placeholder is never sent: an unset variable without a default is an error."""

    def value_of(match: re.Match[str], place: str) -> str:
        name, default = match["name"], match["default"]
        variable = input_variable(name) if match["scope"] == "input" else name
        value = config.variables.get(variable)
        if not value and variable in config.untrusted_variables:
            if place:
                raise UsageError(
                    f"{server.name} would take ${{{name}}} for its {place} from a .env file that is"
                    " not trusted. Read it, then run: porthole trust"
                )
            value = config.untrusted_variables[variable]
        if value or (value is not None and default is None):
            return value
        if default is not None:
            return default
        if match["scope"] == "input":
            raise MissingInput(server.name, name, variable)
        raise UsageError(
            f"{server.name} needs the variable {name}, which is not set. Set it in the environment"
            " or in .env."
        )

    def fill(text: str, place: str = "") -> str:
        """`place` names a setting that only a trusted source may alter."""
        return re.sub(_PLACEHOLDER, lambda match: value_of(match, place), text)

    def path(text: str, place: str) -> str:
        text = fill(text, place)
        return str(Path(text).expanduser()) if text == "~" or text.startswith("~/") else text

    oauth = server.oauth and replace(
        server.oauth,
        client_id=fill(server.oauth.client_id),
        client_secret=fill(server.oauth.client_secret),
    )
    return replace(
        server,
        command=[path(word, "command") for word in server.command],
        cwd=path(server.cwd, "folder") or config.start_folder,
        roots=[path(root, "roots") for root in server.roots],
        url=fill(server.url, "address"),
        env={
            name: fill(value, name if re.search(_STEERING, name) else "")
            for name, value in server.env.items()
        },
        headers={name: fill(value) for name, value in server.headers.items()},
        oauth=oauth,
    )
