"""What is known of each server: its last catalog, and which arguments were seen to leave."""

import json

from porthole.config.settings import ServerConfig
from porthole.models.servers import Catalog
from porthole.store.database import Database


class KnownServers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def catalog(self, server: ServerConfig) -> Catalog | None:
        sql = "SELECT catalog FROM catalogs WHERE server = ? AND identity = ?"
        stored = self._database.value(sql, self._key(server))
        return Catalog(**json.loads(stored)) if stored else None

    def save_catalog(self, server: ServerConfig, catalog: Catalog) -> None:
        self._database.write(
            "INSERT INTO catalogs VALUES (?, ?, ?) ON CONFLICT (server) DO UPDATE"
            " SET identity = excluded.identity, catalog = excluded.catalog"
            " WHERE (identity, catalog) != (excluded.identity, excluded.catalog)",
            (*self._key(server), self._database.json(vars(catalog))),
        )

    def _key(self, server: ServerConfig) -> tuple[str, str]:
        # A catalog is stored as shown: after `tools` has picked and `rename` has renamed.
        view = json.dumps([server.identity, server.tools, server.rename])
        return self._database.text(server.name), view

    def evidence(self, identity: str, tool: str) -> dict[str, list[str]]:
        hosts: dict[str, list[str]] = {}
        sql = "SELECT path, host FROM evidence WHERE identity = ? AND tool = ?"
        for path, host in self._database.rows(sql, (identity, self._database.text(tool))):
            hosts.setdefault(path, []).append(host)
        return hosts

    def add_evidence(self, identity: str, tool: str, hosts: dict[str, list[str]]) -> None:
        seen = ((tool, path, host) for path in hosts for host in hosts[path])
        rows = [(identity, *map(self._database.text, each)) for each in seen]
        with self._database.writing() as connection:
            connection.executemany("INSERT OR IGNORE INTO evidence VALUES (?, ?, ?, ?)", rows)
