"""Turn the text of one TOML file into a configuration. Each error names the file and line."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli

from porthole.config import entries, settings, values
from porthole.config.settings import Config, ServerConfig
from porthole.config.values import BadValue, T, normal_key, one_of, read_table, reader_of
from porthole.errors import UsageError

SECTIONS = ("servers", "private", "rules", "rewrites", "agent", "store", "keys")


def parse_toml(path: Path, text: str, advice: str = "") -> dict[str, Any]:
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        place = f"{path}, line {error.lineno}, column {error.colno}"
        # A no-break space or a curly quote, pasted from a web page, looks right in an editor.
        found = text.replace("\r\n", "\n")[error.pos : error.pos + 1]
        odd = "" if found.isascii() else f" (found U+{ord(found):04X})"
        raise UsageError(f"{place}: {error.msg}{odd}.{advice}") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply.") from None


class ConfigFile:
    """A parsed file. `sections` are the tables that it may have."""

    def __init__(self, path: Path, text: str, sections: Sequence[str] = SECTIONS) -> None:
        self.path, self.text = path, text
        advice = f" For another client's JSON file, run: porthole import {path}"
        tables = parse_toml(path, text, advice if text.lstrip().startswith("{") else "")
        readers = dict.fromkeys(sections, lambda section: section)
        self._tables = self._read(lambda table: read_table(table, readers), tables, "")

    @property
    def names_servers(self) -> bool:
        """Whether it lists servers of its own, and does more than restrict another file's."""
        tables = self._tables.get("servers")
        if isinstance(tables, dict) and tables:
            return not all(map(entries.only_restricts, tables, tables.values()))
        return tables is not None

    def sets(self, section: str, *keys: str) -> bool:
        """Whether it has this section, with one of the keys if any are given."""
        if section not in self._tables:
            return False
        return not keys or any(normal_key(key) in keys for key in self._tables[section])

    def config(self) -> Config:
        return Config(
            servers=self._servers(),
            rules=self.each("rules", self._rule),
            private=self.each("private", self._private),
            rewrites=self.each("rewrites", reader_of(settings.Rewrite)),
            agent=self._section("agent", _agent),
            store=self._section("store", reader_of(settings.StoreSettings)),
            keys=self._section("keys", values.text_table),
        )

    def _servers(self) -> dict[str, ServerConfig]:
        tables = self._tables.get("servers", {})
        if not isinstance(tables, dict):
            raise self._error(BadValue("write each server as [servers.NAME]."), "servers")
        servers, names_servers = {}, self.names_servers
        for name, table in tables.items():
            restricts_tables = name == entries.TABLES and entries.only_restricts(name, table)
            try:
                if names_servers and not restricts_tables:
                    servers[name] = entries.read_server(name, table, self.path.parent)
                else:
                    servers[name] = ServerConfig(name, **entries.read_keys(table))
            except BadValue as error:
                problem = self._error(error, f'server "{name}"', header=name)
                servers[name] = ServerConfig(name, problem=str(problem))
        return servers

    def _beside(self, value: Any) -> str:
        """A path as this file means it."""
        return str(self.path.absolute().parent / os.path.expanduser(values.text(value)))

    def _rule(self, table: Any) -> settings.Rule:
        rule = reader_of(settings.Rule, values=self._beside)(table)
        given = set(map(normal_key, table))
        if ("pattern" in given) == ("values" in given):
            raise BadValue('it needs "pattern" or "values", and not both.')
        if "columns" in given and "values" not in given:
            raise BadValue('"columns" goes with "values".', "columns")
        return replace(rule, source=str(self.path))

    def _private(self, table: Any) -> settings.PrivateData:
        read = reader_of(settings.PrivateData, path=self._beside, to_model=one_of("ask", "never"))
        data = read(table)
        return replace(
            data, path=os.path.realpath(data.path), is_served=True, source=str(self.path)
        )

    def _section(self, name: str, read: Callable[[Any], T]) -> T:
        return self._read(read, self._tables.get(name, {}), f"[{name}]", name)

    def each(self, name: str, read: Callable[[Any], T]) -> list[T]:
        tables = self._tables.get(name, [])
        if not isinstance(tables, list):
            raise self._error(BadValue(f"write each one as [[{name}]]."), name, name)
        return [
            self._read(read, table, f"[[{name}]] number {index + 1}", name, index)
            for index, table in enumerate(tables)
        ]

    def _read(self, read: Callable[[Any], T], table: Any, *place: Any) -> T:
        """`place` is what `_error` needs to say where the table is."""
        try:
            return read(table)
        except BadValue as error:
            raise self._error(error, *place) from None

    def _error(self, error: BadValue, subject: str, header: str = "", skip: int = 0) -> UsageError:
        # tomli keeps no positions, so look for the table's header, and then for the key.
        offset = 0
        for name in filter(None, [header] * (skip + 1) + [error.key]):
            key = re.compile(rf"""(?im)^[^#=\n]*?(?<![\w-]){re.escape(name)}["']?\s*[]=.]""")
            if found := key.search(self.text, offset):
                offset = found.end()
        line = self.text.count("\n", 0, offset) + 1
        return UsageError(f"{self.path}, line {line}: {f'{subject}: ' if subject else ''}{error}")


def _agent(table: Any) -> settings.AgentSettings:
    agent = reader_of(settings.AgentSettings, base_url=entries.SERVER_KEYS["url"])(table)
    if agent.base_url and not agent.base_url.lower().startswith(("http://", "https://", "${")):
        raise BadValue('"base_url" must start with http:// or https://.', "base_url")
    if agent.command and not (
        entries.is_loopback(agent.base_url) and agent.provider == "anthropic"
    ):
        needs = 'the "base_url" where that program listens, such as http://127.0.0.1:8080'
        raise BadValue(f'"command" needs {needs}, and no "provider".', "command")
    return agent
