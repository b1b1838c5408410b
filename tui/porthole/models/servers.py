"""What is known about a server: its reach, its state, its catalog and its traffic."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from porthole.models.plain import Json, JsonObject


class Reach(StrEnum):
    SEALED = "sealed"
    WATCHED = "watched"
    OPEN = "open"
    REMOTE = "remote"


class Status(StrEnum):
    OFF = "off"
    STARTING = "starting"
    READY = "ready"
    FAILED = "failed"


@dataclass
class Catalog:
    """What a server offers. The lists hold MCP objects as they came, with wire names."""

    tools: list[JsonObject] = field(default_factory=list)
    resources: list[JsonObject] = field(default_factory=list)
    templates: list[JsonObject] = field(default_factory=list)
    prompts: list[JsonObject] = field(default_factory=list)
    # Tool name to what is wrong with its definition.
    problems: dict[str, str] = field(default_factory=dict)
    instructions: str = ""
    protocol: str = ""
    transport: str = ""
    capabilities: JsonObject = field(default_factory=dict)
    info: JsonObject = field(default_factory=dict)
    # Whether the entry's `protocol` chose the version, which then says nothing of the server.
    is_pinned: bool = False

    @property
    def is_modern(self) -> bool:
        """Whether it came over the stateless protocol, which has no `initialize`."""
        return self.protocol >= "2026-07-28"

    def tool(self, name: str) -> JsonObject | None:
        return next((tool for tool in self.tools if tool["name"] == name), None)

    def prompt(self, name: str) -> JsonObject | None:
        return next((prompt for prompt in self.prompts if prompt["name"] == name), None)


def member(value: Json, *keys: str) -> Json:
    """What a server's object holds under these nested keys, or None if it has another shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def is_read_only(tool: JsonObject) -> bool:
    """Whether the tool says that it changes nothing. Only a real `true` says so."""
    return member(tool, "annotations", "readOnlyHint") is True


def needs_task(tool: JsonObject) -> bool:
    """Whether the tool can only be called as a task."""
    return bool(member(tool, "execution", "taskSupport") == "required")


def app_uri(tool: JsonObject) -> str:
    """The resource that holds the page of the tool's MCP App, or "" if it has none."""
    uri = member(tool, "_meta", "ui", "resourceUri") or member(tool, "_meta", "ui/resourceUri")
    return uri if isinstance(uri, str) else ""


def is_visible_to(user: Literal["model", "app"], tool: JsonObject) -> bool:
    """Whether a model, or its server's MCP App, may be offered the tool."""
    visibility = member(tool, "_meta", "ui", "visibility")
    return not isinstance(visibility, list) or user in visibility


@dataclass(frozen=True)
class Flaw:
    """Something in a catalog that its author must fix (an error) or could improve (advice)."""

    # Names the item, such as `tool search`.
    path: str
    message: str
    level: Literal["error", "advice"] = "error"


@dataclass(frozen=True)
class FileAccess:
    """What is enforced on a server's use of files."""

    # Credentials and Porthole's own files cannot be read.
    hidden: bool = False
    # Start-up files cannot be changed.
    protected: bool = False
    # None if it is not limited to a list.
    read: tuple[str, ...] | None = None
    write: tuple[str, ...] | None = None
    summary: str = "It can read and change all your files."
    # Those of the entry's `hidden` paths that the probe found to be out of its reach.
    private: tuple[str, ...] = ()


@dataclass(frozen=True)
class Confinement:
    """What a probe found to be enforced on a server."""

    reach: Reach
    # Why the reach is less than the configuration asks for.
    note: str = ""
    files: FileAccess = FileAccess()


@dataclass(frozen=True)
class HostRequest:
    """A watched server's wish to reach a host that its entry does not list."""

    host: str
    port: int


@dataclass
class ServerState:
    """A server as it is now. Its connection changes it in place."""

    name: str
    status: Status = Status.OFF
    # What is enforced, never what is merely configured. None until a probe has answered.
    reach: Reach | None = None
    # Why the reach is less than the configuration asks for.
    reach_note: str = ""
    error: str = ""
    catalog: Catalog = field(default_factory=Catalog)
    # False while the catalog is the stored one from an earlier run.
    live: bool = False
    # None until a probe has answered.
    files: FileAccess | None = None


class Outcome(StrEnum):
    FORWARDED = "forwarded"
    REFUSED = "refused"
    REHEARSED = "rehearsed"


@dataclass
class Contact:
    """One attempt by a watched server to reach a host. Without a method, only the host was seen."""

    host: str
    port: int
    outcome: Outcome
    method: str = ""
    url: str = ""
    headers: list[tuple[str, str]] = field(default_factory=list)
    body: str = ""
    # Why it was refused, or why its contents are unread.
    note: str = ""
    # The proxy could not read all of its body.
    unread: bool = False
    # The host is this machine.
    local: bool = False
    # What the gate found in the request, and what it decided.
    flags: list[str] = field(default_factory=list)
    decision: str = ""


@dataclass
class LogLine:
    time: float
    source: Literal["stderr", "stdout", "mcp", "porthole"]
    text: str
    level: str = ""


@dataclass
class WireMessage:
    """One JSON-RPC message, or the head of an HTTP request or response.

    A reply carries the method of its request, and the time it took. For the kinds `http` and
    `sign-in`, the method is a line such as `POST /mcp` or `401 Unauthorized · POST /mcp`.
    """

    time: float
    server: str
    outgoing: bool
    kind: Literal["request", "result", "error", "notification", "http", "sign-in"]
    method: str
    id: str | int | None
    # The JSON, without secrets, and cut if it is very long. `size` is its whole length.
    text: str
    size: int
    seconds: float | None = None
