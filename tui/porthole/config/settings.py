"""The configuration, as read. `${VAR}` stays unexpanded here, so no secret is ever saved.

A table's keys are the fields of its class. Those after `KW_ONLY` are Porthole's own, which no file
can set.
"""

from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from porthole.errors import UsageError
from porthole.models.servers import Reach

ToModel = Literal["allow", "ask", "never"]
MIN_GROUP = 10
OLD_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_VERSIONS = ("2026-07-28",)
PROTOCOLS = ("auto", "legacy", *OLD_VERSIONS, *MODERN_VERSIONS)


@dataclass
class OAuthSettings:
    """A server's `oauth` table."""

    client_id: str = ""
    client_secret: str = ""
    client_metadata_url: str = ""
    scope: str = ""
    # The loopback port of the redirect URI. With 0, any free one.
    port: int = 0
    redirect_host: Literal["127.0.0.1", "localhost"] = "127.0.0.1"
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    issuer: str = ""
    # The path of a PEM file, to prove the client's identity without a secret.
    private_key: str = ""


@dataclass
class ServerConfig:
    """One `[servers.NAME]` table."""

    name: str
    # The program and its arguments. Empty for a server that Porthole does not start.
    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    transport: Literal["auto", "http", "sse"] = "auto"
    oauth: OAuthSettings | None = None
    # "auto", "legacy", or one version's date.
    protocol: str = "auto"
    # What is asked for: sealed, watched or open. What is enforced is in the server's state.
    network: Reach = Reach.OPEN
    fallback: Literal["", "open"] = ""
    # None means any public host.
    hosts: list[str] | None = None
    inspect: bool = False
    # With either list, the server sees no other files of the user's.
    read: list[str] | None = None
    write: list[str] | None = None
    # Restart it when its source changes, or when a file that matches one of these globs does.
    watch: bool | list[str] = False
    enabled: bool = True
    description: str = ""
    # Seconds of silence that fail a call, and seconds that a start may take.
    timeout: float = 120
    start_timeout: float = 60
    tools: list[str] | None = None
    hide_tools: list[str] = field(default_factory=list)
    rename: dict[str, str] = field(default_factory=dict)
    private: bool = False
    # In a file, the default is "ask" where the server is private.
    to_model: ToModel = "allow"
    to_model_allow: list[str] = field(default_factory=list)
    # Whether the model may learn the columns of a held result.
    share_columns: bool = False
    allow: list[str] = field(default_factory=list)
    sampling: bool = False
    roots: list[str] = field(default_factory=list)
    log_level: str = "info"
    _: KW_ONLY
    # What is wrong with the entry. Such a server shows as failed, and the others still work.
    problem: str = ""
    # The private paths that it may read, those that must be hidden from it, and those of the hidden
    # ones that this machine could not hide.
    readable: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    exposed: tuple[str, ...] = ()
    # The bundled `tables` server, which starts at its first call.
    on_demand: bool = False

    @property
    def lists_files(self) -> bool:
        return self.read is not None or self.write is not None

    @property
    def is_private_or_held(self) -> bool:
        """Whether values from its results are remembered, and flagged on their way elsewhere."""
        return self.private or self.to_model != "allow"

    @property
    def identity(self) -> str:
        """Names the program or address, so that what is stored about it follows a change."""
        from hashlib import sha256

        parts = (self.command, self.url, self.cwd, sorted(self.env.items()))
        return sha256(ascii(parts).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Rule:
    """One `[[rules]]` table. It has a pattern, or a file of values."""

    name: str
    pattern: str = ""
    action: Literal["ask", "deny", "mask"] = "ask"
    # An absolute path, and the columns to take if the file is a table.
    values: str = ""
    columns: tuple[str, ...] = ()
    _: KW_ONLY
    # Whether the values are the ids of people in private tables, from a `[[private]]` entry.
    of_people: bool = False
    # The file that states the rule, for errors.
    source: str = field(default="", compare=False)


@dataclass(frozen=True)
class PrivateData:
    """One `[[private]]` table, or a path that a private server's entry names."""

    # A file or a folder, with its links resolved.
    path: str
    to_model: ToModel = "ask"
    # The columns that identify a person, the main id first. With None, Porthole proposes them.
    ids: tuple[str, ...] | None = None
    share_columns: bool = False
    min_group: int = MIN_GROUP
    _: KW_ONLY
    # Whether the `tables` server reads it. That takes a trusted file.
    is_served: bool = False
    # Whether another project declares it. Only a server that names it can then read it.
    is_elsewhere: bool = False
    # The server whose entry names it, or else the file that declares it.
    owner: str = ""
    source: str = ""

    @property
    def rule(self) -> Rule:
        """The rule that masks its ids."""
        source = "" if self.is_elsewhere else self.source
        return Rule("id", "", "mask", self.path, self.ids or (), of_people=True, source=source)

    def restricting(self) -> "PrivateData":
        """Without all that it loosens."""
        most = max(self.min_group, MIN_GROUP)
        return replace(self, share_columns=False, min_group=most, is_served=False)


@dataclass
class Rewrite:
    """One `[[rewrites]]` table."""

    pattern: str
    replace: str
    # Globs.
    server: str = "*"
    tool: str = "*"


@dataclass
class AgentSettings:
    """The `[agent]` table."""

    model: str = "claude-haiku-5-5"
    provider: Literal["anthropic", "bedrock", "vertex", "foundry"] = "anthropic"
    base_url: str = ""
    # A local model's program, which Porthole starts with no way out.
    command: list[str] = field(default_factory=list)
    start_timeout: float = 120
    api_key: str = ""
    # Bedrock's or Vertex's region, Vertex's project, Foundry's resource.
    region: str = ""
    project: str = ""
    resource: str = ""
    max_steps: int = 20
    max_tokens: int = 16_000
    system: str = ""
    thinking: bool = False


@dataclass
class StoreSettings:
    """The `[store]` table."""

    max_megabytes: int | None = None


class FileSearch(NamedTuple):
    """The places where configuration files may be, and how each looked when it was read."""

    named: Path | None
    cwd: Path
    stamps: dict[Path, object]


@dataclass
class Config:
    """The file in use, joined with every other file's restrictions and the environment."""

    servers: dict[str, ServerConfig] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    rewrites: list[Rewrite] = field(default_factory=list)
    private: list[PrivateData] = field(default_factory=list)
    agent: AgentSettings = field(default_factory=AgentSettings)
    store: StoreSettings = field(default_factory=StoreSettings)
    # Action id to keys, for the screen.
    keys: dict[str, str] = field(default_factory=dict)
    # None for the packed default, or for one server named on the command line.
    path: Path | None = None
    one_server: bool = False
    # Where servers without a `cwd` start, if not in this process's working folder.
    start_folder: str = ""
    # The real environment, over what a trusted `.env` supplies, and any typed inputs.
    variables: dict[str, str] = field(default_factory=dict)
    # What a `.env` that is not trusted yet supplies. These never reach a command or an address.
    untrusted_variables: dict[str, str] = field(default_factory=dict)
    # From the environment or any `.env`. The base URL is never taken from an untrusted file.
    api_key: str = ""
    base_url: str | None = None
    # Files in the working folder that are ignored or held back until they are trusted.
    untrusted: list[Path] = field(default_factory=list)
    # The restrictions that match no server or file. Nothing is sent while there is one.
    problems: list[str] = field(default_factory=list)
    # Why no model may be used, if none may.
    model_problem: str = ""
    # The `.env` files that were read, which confined servers should not see.
    hidden_files: list[Path] = field(default_factory=list)
    # Where the files were looked for, so that a saved change can be noticed.
    search: FileSearch | None = field(default=None, compare=False, repr=False)

    def server(self, name: str) -> ServerConfig:
        if name in self.servers:
            return self.servers[name]
        known = ", ".join(self.servers) or "none"
        said = f'There is no server "{name}". The configured servers are: {known}.'
        if self.untrusted:
            said += f" {self.untrusted[0]} is not trusted. Read it, then run: porthole trust"
        raise UsageError(said)
