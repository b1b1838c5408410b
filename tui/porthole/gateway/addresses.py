"""The address under which the client knows each resource, and the way back to its server.

A resource keeps its own URI while that names one server alone. Otherwise it gets an alias,
`porthole://SERVER/URI`. An address that was handed out keeps its meaning until the gateway stops.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote, unquote

from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate

from porthole.errors import UsageError
from porthole.models.plain import Json, JsonObject
from porthole.models.servers import Catalog, app_uri, member

_ALIAS = "porthole://"
# Clients know an MCP App's page by its scheme, so its alias keeps that.
_APP_ALIAS = "ui://porthole/"


class Addresses:
    def __init__(self) -> None:
        # The server of each URI that the client was given as it is.
        self._owners: dict[str, str] = {}
        # By URI, or by a template without its variables' names: the servers that list it.
        self._listers: dict[str, set[str]] = {}
        self._templates: list[tuple[str, UriTemplate]] = []

    def learn(self, catalogs: Mapping[str, Catalog]) -> None:
        """Take the servers' current lists, as the client may have them."""
        listers, templates = defaultdict(set), []
        for server, catalog in catalogs.items():
            for uri in (*(each["uri"] for each in catalog.resources), *map(app_uri, catalog.tools)):
                listers[uri].add(server)
            for each in catalog.templates:
                listers[_without_names(each["uriTemplate"])].add(server)
                with suppress(InvalidUriTemplate):
                    templates.append((server, UriTemplate.parse(each["uriTemplate"])))
        self._listers, self._templates = dict(listers), templates

    def of(self, server: str, uri: str) -> str:
        """The address to give the client for a server's URI."""
        is_alone = not self._claimants(uri) - {server} and not uri.startswith((_ALIAS, _APP_ALIAS))
        owner = self._owners.setdefault(uri, server) if is_alone else self._owners.get(uri)
        return uri if owner == server else _alias(server, uri)

    def of_template(self, server: str, template: str) -> str:
        others = self._listers.get(_without_names(template), set()) - {server}
        is_alone = not others and not template.startswith((_ALIAS, _APP_ALIAS))
        return template if is_alone else _alias(server, template)

    def route(self, address: str) -> tuple[str, str]:
        """The server and its own URI. Trying servers in turn would tell them all."""
        for prefix in (_ALIAS, _APP_ALIAS):
            if address.startswith(prefix):
                server, _, own = address.removeprefix(prefix).partition("/")
                return unquote(server), own
        servers = {self._owners[address]} if address in self._owners else self._claimants(address)
        if len(servers) != 1:
            cause = "More than one server offers" if servers else "No server offers"
            advice = f"To name the server, read {_ALIAS}SERVER/{address}"
            raise UsageError(f'{cause} "{address}". {advice}')
        return servers.pop(), address

    def in_tool(self, server: str, tool: JsonObject) -> JsonObject:
        """The tool, with the address of its app's page in place of the URI."""
        if not (uri := app_uri(tool)) or (address := self.of(server, uri)) == uri:
            return tool
        meta = tool["_meta"]
        app = meta["ui"] if isinstance(meta.get("ui"), dict) else {}
        old_key = {"ui/resourceUri": address} if "ui/resourceUri" in meta else {}
        return tool | {"_meta": meta | old_key | {"ui": app | {"resourceUri": address}}}

    def in_result(self, server: str, result: JsonObject) -> JsonObject:
        """A tool's, prompt's or resource's result, with addresses in place of its URIs."""

        def addressed(item: Json) -> Json:
            uri = member(item, "uri")
            return item | {"uri": self.of(server, uri)} if isinstance(uri, str) else item

        def block(item: Json) -> Json:
            if member(item, "type") == "resource" and "resource" in item:
                return item | {"resource": addressed(item["resource"])}
            return addressed(item) if member(item, "type") == "resource_link" else item

        def message(item: Json) -> Json:
            return item | {"content": block(item["content"])} if member(item, "content") else item

        return result | {
            key: [change(item) for item in result[key]]
            for key, change in (("content", block), ("contents", addressed), ("messages", message))
            if isinstance(result.get(key), list)
        }

    def _claimants(self, uri: str) -> set[str]:
        fitting = {server for server, it in self._templates if it.match(uri) is not None}
        return fitting | self._listers.get(uri, set())


def _alias(server: str, uri: str) -> str:
    return f"{_APP_ALIAS if uri.startswith('ui://') else _ALIAS}{quote(server, safe='')}/{uri}"


def _without_names(template: str) -> str:
    return re.sub(r"\{[^{}]*\}", "{}", template)
