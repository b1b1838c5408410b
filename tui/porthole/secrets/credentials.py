"""Pick the credentials out of a configuration and its environment."""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from porthole.config.settings import Config, ServerConfig
from porthole.config.variables import expand, expand_agent
from porthole.errors import UsageError
from porthole.secrets.formats import URL_PASSWORD

# A name, a value, and for a weak password the text before it, without which it does not count.
Credential = tuple[str, str, str]

_CREDENTIAL = (
    r"(?:token|secret|passw(?:or)?d|passphrase|apikey|credentials?|authorization|cookie)s?(?:_|$)"
    r"|(?:^|_)(?:pass|pwd?|pat|auth|sig|signature|bearer)(?:_|$)"
    r"|(?:api|access|private|license|subscription)_key"
)
_ABOUT_A_CREDENTIAL = r"_(?:file|path|dir|url|uri|name|type|mode|method|sock|header|host|user)$"
_ORDINARY = (
    r"(?i:true|false|none|null|default|enabled|disabled|required|optional|password|postgres"
    r"|secret|changeme|example|unused|placeholder|localhost)"
    r"|[\d.]{,7}|[^@\s]+@[a-z\d-]+(?:\.[a-z\d-]+)+|\w+://.*|.{,5}|[A-Za-z]{,7}|[A-Z\d-]{,9}"
    r"|(?![A-Za-z\d/+]{40}$)(?:~|\.{,2})/[\w ./@-]*"
)


def is_ordinary(value: str) -> bool:
    return re.fullmatch(_ORDINARY, value) is not None


def credentials(config: Config) -> Iterator[Credential]:
    yield "ANTHROPIC_API_KEY", config.api_key, ""
    with suppress(UsageError):
        agent = expand_agent(config)
        yield "agent.api_key", agent.api_key, ""
        yield from _of_server(ServerConfig("agent", agent.command, url=agent.base_url), config)
    for name, value in sorted([*config.variables.items(), *config.untrusted_variables.items()]):
        yield from _of_setting(name, name, value)
    for server in config.servers.values():
        yield from _of_server(server, config)


def _of_server(server: ServerConfig, config: Config) -> Iterator[Credential]:
    # A server with an unset variable cannot start, but its written secrets still count.
    with suppress(UsageError):
        server = expand(server, config)
    for key, value in (server.env | server.headers).items():
        yield from _of_setting(key if key in server.env else f"{server.name}.{key}", key, value)
    yield from _of_setting(f"{server.name}.url", "", server.url)
    for previous, argument in zip(server.command, server.command[1:], strict=False):
        option = previous if previous.startswith("-") and "=" not in previous else ""
        if not argument.startswith("--"):
            name = f"{server.name}.{option.lstrip('-') or 'argument'}"
            yield from _of_setting(name, option, argument, f"{option} ")
        # Such as --token=X, NAME=X or "Authorization: Bearer X".
        if pair := re.fullmatch(r"-*([\w-]+)(?:=|: ?(?!//))(.+)", argument):
            yield from _of_setting(f"{server.name}.{pair[1]}", pair[1], pair[2])
    if server.oauth:
        yield from _of_setting(f"{server.name}.client_secret", "secret", server.oauth.client_secret)


def _of_setting(name: str, key: str, value: str, before: str = "") -> Iterator[Credential]:
    """`before` is how the text just ahead of the value is written."""
    if not value or "${" in value:
        return
    if _names_credential(key, value):
        yield name, re.sub(r"(?i)^(?:bearer|basic|token|apikey) +", "", value), ""
        if is_ordinary(value) and re.search("(?i)pass|pwd|secret|token$", key):
            yield name, value, before or f"{key}="
    if "://" in value:
        # A key can also stand in the place of the user's name.
        for user in re.findall(r"://([\w-]{12,}):?@", value):
            yield from _of_setting(f"{name}.user", "key", user)
        for password in re.findall(URL_PASSWORD, value):
            yield from ((f"{name}.password", each, "") for each in (unquote(password), password))
    for field, item in re.findall(r"[?&; ]([\w-]+)=([^&;#\s]+)", value):
        if _names_credential(field, item) or "cookie" in key.lower():
            yield from ((f"{name}.{field}", each, "") for each in (unquote(item), item))


def _names_credential(key: str, value: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", key).strip("_").lower()
    if re.search(_ABOUT_A_CREDENTIAL, words) or (key == "PWD" and value[0] == "/"):
        return False
    if re.search(_CREDENTIAL, words):
        return True
    # A plain "key" is as often a column's name (--batch-key sample_id), so the value decides.
    return bool(re.search(r"(?:^|_)keys?$", words) and re.search(r"\d.*\d|[^\W_]{16}", value))
