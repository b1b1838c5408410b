"""Say in Porthole's keys what another client's entries say in its own, and which can be added."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from porthole.config.edits import check_entry, file_to_edit
from porthole.config.entries import read_server
from porthole.config.files import read_text
from porthole.config.new_entry import command_of
from porthole.config.other_clients import Listed, listed_in
from porthole.config.programs import is_relative, needs_its_folder
from porthole.config.settings import Config
from porthole.config.values import plain_key, plain_keys
from porthole.config.variables import dotenv_values
from porthole.errors import UsageError
from porthole.models.plain import JsonObject

_UNSAID_TRANSPORTS = ("stdio", "local", "http", "streamablehttp", "remote")
_OAUTH = {"clientid": "client_id", "clientsecret": "client_secret", "callbackport": "port"}
_PROJECT_VARIABLES = ("workspaceFolder", "workspaceRoot", "workspacePath", "CLAUDE_PROJECT_DIR")


class NoServers(UsageError):
    """The file can be read, but lists no server."""


@dataclass
class Import:
    """The entries to add. The good ones are kept even if others are bad."""

    entries: dict[str, JsonObject] = field(default_factory=dict)
    # Entries that could not be read, and settings that were left out.
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def take(self, config: Config, path: Path) -> None:
        """Add the servers of one file, which is only read."""
        found = listed_in(path, Path(config.variables.get("HOME") or Path.home()))
        if not found:
            raise NoServers(f'{path} lists no server, under "mcpServers", "servers" or the like.')
        for listed in found:
            name = listed.name
            try:
                foreign = _ForeignEntry(listed)
                check_entry(name, foreign.entry)
            except UsageError as error:
                cause = str(error).removeprefix(f'Server "{name}": ')
                self.errors.append(f'{path}: "{name}" was skipped: {cause}')
                continue
            if name in config.servers or name in self.entries:
                self.notes.append(self._already(config, name, foreign.entry))
            else:
                self.entries[name] = foreign.entry
                self.notes += [f'"{name}": {note}' for note in foreign.notes]

    def _already(self, config: Config, name: str, entry: JsonObject) -> str:
        folder = file_to_edit(config).parent
        first = config.servers.get(name) or read_server(name, self.entries[name], folder)
        same = first.identity == read_server(name, entry, folder).identity
        advice = "" if same else f" To replace it, first run: porthole remove {name}"
        return f'"{name}" is already configured, and is left as it is.{advice}'


class _ForeignEntry:
    """`entry` is the table for config.toml, and `notes` say what it does not carry over."""

    def __init__(self, listed: Listed) -> None:
        if not isinstance(listed.entry, dict):
            raise UsageError("it is not an object.")
        self.notes = list(listed.notes)
        self._listed, self._folder = listed, listed.folder
        self._left: dict[str, tuple[Any, Any]] = {}
        self._offer(listed.entry)
        # Zed used to keep these in a table under "command".
        if isinstance(self._left.get("command", (0, 0))[1], dict):
            self._offer(self._take("command"))
        if self._take("source") == "extension" or self._take("settings"):
            if not {"command", "path", "url"} & self._left.keys():
                raise UsageError("it is an editor's extension, and only that editor can start it.")
            self.notes.append("left out settings.")
        entry = {
            "description": self._take("description"),
            "command": self._filled(self._take("command", "path")),
            "args": self._filled(self._take("args")),
            "url": self._filled(self._take("httpurl", "url", "serverurl")),
            "transport": self._transport(),
            "headers": self._headers(),
            "env": self._environment(),
            "cwd": self._filled(self._take("cwd")),
            "oauth": self._oauth(),
            "timeout": self._seconds("tooltimeoutsec", "timeout"),
            "start_timeout": self._seconds("startuptimeoutsec", "startuptimeoutms"),
            "hide_tools": self._take("disabledtools", "excludetools"),
        }
        if listed.hidden:
            own = entry["hide_tools"] or []
            entry["hide_tools"] = [*(own if isinstance(own, list) else [own]), *listed.hidden]
        self.entry: JsonObject = {key: value for key, value in entry.items() if value}
        self._place()
        self._pick_tools()
        if not all([self._switch("enabled", True), not self._switch("disabled", False)]):
            self.entry["enabled"] = False
        elif listed.off:
            self.entry["enabled"] = False
            self.notes.append("it is off, as that client's settings say.")
        if left := [str(key) for key, value in self._left.values() if value not in ([], False)]:
            self.notes.append(f"left out {', '.join(left)}.")

    def _offer(self, table: dict[Any, Any]) -> None:
        self._left |= {plain_key(key): (key, it) for key, it in table.items() if it is not None}

    def _take(self, *keys: str) -> Any:
        """The value of the first of these keys that the entry has."""
        return next((self._left.pop(key)[1] for key in keys if key in self._left), None)

    def _switch(self, key: str, default: bool) -> bool:
        value = self._take(key)
        word = str(default if value is None else value).strip().lower()
        if word not in ("true", "yes", "on", "false", "no", "off"):
            raise UsageError(f'"{key}" must be true or false.')
        return word in ("true", "yes", "on")

    def _seconds(self, *keys: str) -> float | None:
        for key in keys:
            value = self._left.get(key, (key, None))[1]
            if type(value) in (int, float) and value > 0:
                del self._left[key]
                # Clients differ on the unit of a bare "timeout". Nobody means 1,000 seconds.
                in_milliseconds = key.endswith("ms") or (key == "timeout" and value >= 1000)
                return value / 1000 if in_milliseconds else float(value)
        return None

    def _filled(self, value: Any, depth: int = 0) -> Any:
        """A client's own variables mean nothing outside it, so they are filled in now."""
        if isinstance(value, list) and not depth:
            return [self._filled(item, 1) for item in value]
        if isinstance(value, dict) and not depth:
            return {key: self._filled(item, 1) for key, item in value.items() if item is not None}
        if not isinstance(value, str):
            return value
        if file := re.search(r"\{file:[^}]*\}", value):
            raise UsageError(f"it reads {file[0]}. Put that value in a variable, and import again.")
        # A file that belongs to no project means the folder in which the server is started.
        roams, folder = self._listed.roams or self._listed.is_add_on, str(self._folder)
        known = {name: f"${{{name}:-.}}" if roams else folder for name in _PROJECT_VARIABLES}
        known |= {"extensionPath": folder, "CLAUDE_PLUGIN_ROOT": folder, "userHome": "${HOME}"}
        known |= {"workspaceFolderBasename": self._folder.name, "pathSeparator": "/", "/": "/"}
        # opencode's spelling, for which an unset variable is empty.
        value = re.sub(r"(?<!\$)\{env:(\w+)\}", r"${\1:-}", value)
        if self._listed.bare_variables:
            value = re.sub(r"\$([A-Za-z_]\w*)", r"${\1}", value)
        return re.sub(r"\$\{([\w/]+)\}", lambda match: known.get(match[1], match[0]), value)

    def _transport(self) -> str | None:
        kind = plain_key(self._take("type", "transport") or "stdio")
        if kind not in ("sse", *_UNSAID_TRANSPORTS):
            raise UsageError(f'its type "{kind}" is not stdio, http or sse.')
        return "sse" if kind == "sse" else None

    def _headers(self) -> Any:
        headers = self._filled(self._take("headers", "httpheaders")) or {}
        if isinstance(headers, dict):
            if isinstance(names := self._take("envhttpheaders"), dict):
                headers |= {header: f"${{{name}}}" for header, name in names.items()}
            if name := self._take("bearertokenenvvar"):
                headers["Authorization"] = f"Bearer ${{{name}}}"
        return headers

    def _environment(self) -> Any:
        env = self._filled(self._take("env", "environment")) or {}
        if not isinstance(env, dict):
            return env
        if isinstance(passed := self._take("envvars"), list):
            names = [each.get("name") if isinstance(each, dict) else each for each in passed]
            env = {str(name): f"${{{name}:-}}" for name in names} | env
        if name := self._filled(self._take("envfile")):
            path = self._folder / str(name)
            # Only the names are carried over, so that no secret is copied.
            keys = dotenv_values(read_text(path), interpolate=False) if path.is_file() else {}
            env = {key: f"${{{key}}}" for key in keys} | env
            self.notes.append(f"put the variables of {path} in the environment or in .env.")
        return env

    def _oauth(self) -> JsonObject:
        given = self._take("oauth", "auth")
        items = given.items() if isinstance(given, dict) else ()
        settings = {plain_key(key): self._filled(value) for key, value in items}
        oauth = {ours: settings.pop(key) for key, ours in _OAUTH.items() if key in settings}
        scopes = settings.pop("scopes", None) or settings.pop("scope", None) or self._take("scopes")
        if scopes:
            oauth["scope"] = " ".join(map(str, scopes)) if isinstance(scopes, list) else scopes
        is_remote = self._listed.entry.get("type") == "remote"
        if "port" in oauth and "callbackPort" in given and not is_remote:
            # Claude Code's clients are registered for this name.
            oauth["redirect_host"] = "localhost"
        address = str(settings.get("redirecturi", ""))
        if here := re.fullmatch(r"http://(localhost|127\.0\.0\.1):(\d+)(.*)", address):
            oauth |= {"redirect_host": here[1], "port": int(here[2])}
            del settings["redirecturi"]
            if here[3] != "/callback":
                self.notes.append(f"register http://{here[1]}:{here[2]}/callback for its client.")
        settings.pop("enabled", None)
        if left := [key for key, _ in items if plain_key(key) in settings]:
            self.notes.append(f"left out oauth's {', '.join(left)}.")
        return oauth

    def _place(self) -> None:
        """Start it where the other client does."""
        cwd, command = self.entry.get("cwd"), command_of(self.entry)
        there = self._listed.starts_there
        if isinstance(cwd, str) and is_relative(cwd):
            self.entry["cwd"] = str(self._folder / cwd)
        elif command and not cwd and (there or needs_its_folder(command, self._folder)):
            if self._listed.roams:
                self.notes.append("it names a relative path, and starts in the working folder.")
            else:
                self.entry["cwd"] = str(self._folder)

    def _pick_tools(self) -> None:
        """Biomni calls a tool by its `biomni_name`. With a `name` beside it, that is a rename."""
        # Codex's "tools" is a table of approvals, which picks nothing.
        own = () if isinstance(self._listed.entry.get("tools"), dict) else ("tools",)
        tools = self._take("enabledtools", "includetools", *own)
        if tools is None or tools == ["*"] or (not tools and "tools" in self._listed.entry):
            return
        picked, renamed = [], {}
        for tool in tools if isinstance(tools, list) else [tools]:
            keys = plain_keys(tool) or {"name": tool}
            name = keys.get("mcpname") or keys.get("name") or keys.get("biomniname")
            if not isinstance(name, str):
                raise UsageError('each of its "tools" needs a "biomni_name".')
            picked.append(name)
            if keys.get("biomniname", name) != name:
                renamed[name] = keys["biomniname"]
        self.entry |= {"tools": picked} | ({"rename": renamed} if renamed else {})
