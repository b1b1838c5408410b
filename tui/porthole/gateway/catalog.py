"""The joint catalog that the client sees, and the way from each name back to its server."""

from collections import Counter
from contextlib import suppress
from urllib.parse import quote, unquote

from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate

from porthole.agent.tool_names import tool_names
from porthole.calls.pipeline import Calls
from porthole.errors import UsageError
from porthole.gate.masks import Masker
from porthole.models.plain import JsonObject
from porthole.models.servers import Catalog, Status

# Goes before a URI that more than one server offers: porthole://SERVER/URI
_ALIAS = "porthole://"


class JointCatalog:
    """Everything in it is masked, since descriptions and URIs go to the client too."""

    def __init__(self, calls: Calls, masker: Masker) -> None:
        self._masker = masker
        catalogs = {
            state.name: state.catalog
            for state in calls.states()
            if state.status in (Status.READY, Status.STARTING)
        }
        # A resource's name is as much the server's data as its contents are.
        readable = {
            name: catalog
            for name, catalog in catalogs.items()
            if calls.config.servers[name].to_model != "never"
        }
        self._routes: dict[tuple[str, str], tuple[str, str]] = {}
        self.lists = {
            "tools": self._named("tools", catalogs),
            "prompts": self._named("prompts", catalogs),
            "resources": self._addressed("resources", "uri", readable),
            "resourceTemplates": self._addressed("templates", "uriTemplate", readable),
        }

    def route(self, kind: str, name: str) -> tuple[str, str]:
        """The server, and its own name for the item."""
        if (kind, name) not in self._routes:
            raise UsageError(f'Porthole offers no {kind.removesuffix("s")} "{name}".')
        return self._routes[kind, name]

    def servers_of(self, kind: str) -> list[str]:
        return [server for (each, _), (server, _) in self._routes.items() if each == kind]

    def route_uri(self, uri: str, linked: dict[str, str]) -> tuple[str, str]:
        """Servers are never tried in turn: the URI would then reach ones it was not meant for."""
        if uri.startswith(_ALIAS):
            server, _, own = uri.removeprefix(_ALIAS).partition("/")
            return unquote(server), own
        if ("resources", uri) in self._routes:
            return self._routes["resources", uri]
        if uri in linked:
            return linked[uri], uri
        servers = {
            server
            for (kind, _), (server, template) in self._routes.items()
            if kind == "templates" and _matches(template, uri)
        }
        if len(servers) != 1:
            cause = "More than one server offers" if servers else "No server offers"
            raise UsageError(f'{cause} "{uri}". To name the server, read {_ALIAS}SERVER/{uri}')
        return servers.pop(), uri

    def _named(self, kind: str, catalogs: dict[str, Catalog]) -> list[JsonObject]:
        items = {
            (server, item["name"]): item
            for server, catalog in catalogs.items()
            for item in getattr(catalog, kind)
        }
        names = tool_names(items, self._masker.mask)
        self._routes |= {(kind, name): pair for pair, name in names.items()}
        masked = self._masker.mask(list(items.values()))
        return [item | {"name": names[pair]} for pair, item in zip(items, masked, strict=True)]

    def _addressed(self, kind: str, key: str, catalogs: dict[str, Catalog]) -> list[JsonObject]:
        items = [
            (server, item)
            for server, catalog in catalogs.items()
            for item in self._masker.mask(getattr(catalog, kind))
        ]
        offered = Counter(item[key] for _, item in items)
        listed = []
        for server, item in items:
            own = item[key]
            alias = f"{_ALIAS}{quote(server, safe='')}/{own}"
            address = alias if offered[own] > 1 or own.startswith(_ALIAS) else own
            self._routes[kind, address] = server, own
            listed.append(item | {key: address})
        return listed


def _matches(template: str, uri: str) -> bool:
    with suppress(InvalidUriTemplate):
        return UriTemplate.parse(template).match(uri) is not None
    return False
