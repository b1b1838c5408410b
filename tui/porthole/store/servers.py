"""What is known of each server: its last catalog, and which arguments were seen to leave."""

import json

from porthole.config.settings import ServerConfig
from porthole.models.servers import Catalog
from porthole.store.database import Database


class KnownServers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def catalog(self, server: ServerConfig) -> Catalog | None:
        rows = self._database.rows(
            "SELECT catalog FROM catalogs WHERE server = ? AND identity = ?", self._key(server)
        )
        return Catalog(**json.loads(rows[0][0])) if rows else None

    def save_catalog(self, server: ServerConfig, catalog: Catalog) -> None:
        encoded = self._database.json(vars(catalog))
        with self._database.writing() as connection:
            connection.execute(
                "INSERT INTO catalogs VALUES (?, ?, ?) ON CONFLICT (server) DO UPDATE"
                " SET identity = excluded.identity, catalog = excluded.catalog"
                " WHERE (identity, catalog) != (excluded.identity, excluded.catalog)",
                (*self._key(server), encoded),
            )

    def _key(self, server: ServerConfig) -> tuple[str, str]:
        # A catalog is stored as shown: after `tools` has picked and `rename` has renamed.
        view = json.dumps([server.identity, server.tools, server.rename])
        return self._database.text(server.name), view

    def evidence(self, identity: str, tool: str) -> dict[str, list[str]]:
        hosts: dict[str, list[str]] = {}
        for path, host in self._database.rows(
            "SELECT path, host FROM evidence WHERE identity = ? AND tool = ?",
            (identity, self._database.text(tool)),
        ):
            hosts.setdefault(path, []).append(host)
        return hosts

    def add_evidence(self, identity: str, tool: str, hosts: dict[str, list[str]]) -> None:
        text = self._database.text
        with self._database.writing() as connection:
            connection.executemany(
                "INSERT OR IGNORE INTO evidence VALUES (?, ?, ?, ?)",
                [
                    (identity, text(tool), text(path), text(host))
                    for path in hosts
                    for host in hosts[path]
                ],
            )
