"""Say in Porthole's keys what another client's entry says in its own."""

import re
from pathlib import Path
from typing import Any

from porthole.config.files import read_text
from porthole.config.programs import is_relative, needs_its_folder
from porthole.config.variables import dotenv_values
from porthole.errors import UsageError
from porthole.models.plain import JsonObject

_TRANSPORTS = {"sse": "sse", "http": None, "streamablehttp": None, "stdio": None}
_OAUTH = {"clientid": "client_id", "clientsecret": "client_secret", "callbackport": "port"}


class ForeignEntry:
    def __init__(self, foreign: Any, folder: Path) -> None:
        if not isinstance(foreign, dict):
            raise UsageError("it is not an object.")
        self.notes: list[str] = []
        self._folder = folder
        self._left = {
            plain_key(key): (key, value) for key, value in foreign.items() if value is not None
        }
        entry = {
            "description": self._take("description"),
            "command": self._filled(self._take("command")),
            "args": self._filled(self._take("args")),
            "url": self._filled(self._take("url") or self._take("serverurl")),
            "transport": self._transport(),
            "headers": self._filled(self._take("headers")),
            "env": self._environment(),
            "cwd": self._filled(self._take("cwd")),
            "oauth": self._oauth(),
        }
        self.entry: JsonObject = {key: value for key, value in entry.items() if value}
        if cwd := self.entry.get("cwd") or (self._has_relative_path() and str(folder)):
            self.entry["cwd"] = (
                str(folder / cwd) if isinstance(cwd, str) and is_relative(cwd) else cwd
            )
        self._pick_tools()
        if not all([self._switch("enabled", True), not self._switch("disabled", False)]):
            self.entry["enabled"] = False
        if self._left:
            self.notes.append(f"left out {', '.join(str(key) for key, _ in self._left.values())}.")

    def _take(self, key: str) -> Any:
        return self._left.pop(key, (key, None))[1]

    def _switch(self, key: str, default: bool) -> bool:
        value = self._take(key)
        word = str(default if value is None else value).strip().lower()
        if word not in ("true", "yes", "on", "false", "no", "off"):
            raise UsageError(f'"{key}" must be true or false.')
        return word in ("true", "yes", "on")

    def _filled(self, value: Any, depth: int = 0) -> Any:
        """An editor's own variables mean nothing outside it, so they are filled in now."""
        if isinstance(value, list) and not depth:
            return [self._filled(item, 1) for item in value]
        if isinstance(value, dict) and not depth:
            return {key: self._filled(item, 1) for key, item in value.items() if item is not None}
        known = {
            "workspaceFolder": str(self._folder),
            "workspaceFolderBasename": self._folder.name,
            "userHome": "${HOME}",
            "pathSeparator": "/",
            "/": "/",
        }
        if isinstance(value, str):
            return re.sub(r"\$\{([\w/]+)\}", lambda match: known.get(match[1], match[0]), value)
        return value

    def _transport(self) -> str | None:
        kind = plain_key(self._take("type") or self._take("transport") or "stdio")
        if kind not in _TRANSPORTS:
            raise UsageError(f'its type "{kind}" is not stdio, http or sse.')
        return _TRANSPORTS[kind]

    def _environment(self) -> Any:
        env = self._filled(self._take("env")) or {}
        if (name := self._filled(self._take("envfile"))) and isinstance(env, dict):
            path = self._folder / str(name)
            # Only the names are carried over, so that no secret is copied.
            names = dotenv_values(read_text(path), interpolate=False) if path.is_file() else {}
            env = {key: f"${{{key}}}" for key in names} | env
            self.notes.append(f"put the variables of {path} in the environment or in .env.")
        return env

    def _oauth(self) -> JsonObject:
        given = self._take("oauth") or self._take("auth")
        settings = (
            {plain_key(key): value for key, value in given.items()}
            if isinstance(given, dict)
            else {}
        )
        oauth = {ours: settings[theirs] for theirs, ours in _OAUTH.items() if theirs in settings}
        if scopes := settings.get("scopes") or settings.get("scope"):
            oauth["scope"] = " ".join(map(str, scopes)) if isinstance(scopes, list) else scopes
        return oauth

    def _has_relative_path(self) -> bool:
        """Whether the command names a file of its project, where the other client starts it."""
        parts = [self.entry.get("command", []), self.entry.get("args", [])]
        words = [word for part in parts for word in (part if isinstance(part, list) else [part])]
        return needs_its_folder([word for word in words if isinstance(word, str)])

    def _pick_tools(self) -> None:
        """Biomni calls a tool by its `biomni_name`. With a `name` beside it, that is a rename."""
        tools = self._take("tools")
        if not tools or tools == ["*"]:
            return
        picked, renamed = [], {}
        for tool in tools if isinstance(tools, list) else [tools]:
            keys = (
                {plain_key(key): value for key, value in tool.items()}
                if isinstance(tool, dict)
                else {"name": tool}
            )
            name = keys.get("mcpname") or keys.get("name") or keys.get("biomniname")
            if not isinstance(name, str):
                raise UsageError('each of its "tools" needs a "biomni_name".')
            picked.append(name)
            if keys.get("biomniname", name) != name:
                renamed[name] = keys["biomniname"]
        self.entry |= {"tools": picked} | ({"rename": renamed} if renamed else {})


def plain_key(key: Any) -> str:
    """The same for mcpServers, mcp_servers and MCP-Servers."""
    return re.sub(r"[\s_-]", "", str(key).lower())
