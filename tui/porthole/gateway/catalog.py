"""The joint catalog that the client sees, and the way from each name back to its server."""

from collections import Counter
from collections.abc import Callable, Mapping

from porthole.agent.tool_names import tool_names
from porthole.errors import UsageError
from porthole.gateway.addresses import Addresses
from porthole.models.plain import Json, JsonObject
from porthole.models.servers import Catalog, app_uri, is_visible_to


class JointCatalog:
    """Everything in it is masked, since descriptions and URIs go to the client too."""

    def __init__(
        self, catalogs: Mapping[str, Catalog], mask: Callable[[Json], Json], addresses: Addresses
    ) -> None:
        self._catalogs, self._mask = catalogs, mask
        self._routes: dict[tuple[str, str], tuple[str, str]] = {}
        self._masked = {
            server: Catalog(*mask([each.tools, each.resources, each.templates, each.prompts]))
            for server, each in catalogs.items()
        }
        addresses.learn(self._masked)
        # Porthole waits for a task itself, so to the client it is an ordinary call.
        tools = [
            {key: value for key, value in tool.items() if key != "execution"}
            for tool in self._named("tools", addresses.in_tool)
        ]
        self.lists = {
            "tools": tools + self._for_apps(tools),
            "prompts": self._named("prompts", lambda server, prompt: prompt),
            "resources": self._addressed("resources", "uri", addresses.of),
            "resourceTemplates": self._addressed("templates", "uriTemplate", addresses.of_template),
        }

    def route(self, kind: str, name: str) -> tuple[str, str]:
        """The server, and its own name for the item."""
        if (kind, name) not in self._routes:
            raise UsageError(f'Porthole offers no {kind.removesuffix("s")} "{name}".')
        return self._routes[kind, name]

    def servers_of(self, kind: str) -> list[str]:
        return [server for (each, _), (server, _) in self._routes.items() if each == kind]

    def _for_apps(self, named: list[JsonObject]) -> list[JsonObject]:
        """An MCP App's page calls its server's tools by their own names, so it gets them so too.

        A name that two servers with apps have is left out: nothing says whose page is calling.
        """
        tools = [(self._routes["tools", tool["name"]], tool) for tool in named]
        with_apps = {server for (server, _), tool in tools if app_uri(tool)}
        tools = [
            (to, tool) for to, tool in tools if to[0] in with_apps and is_visible_to("app", tool)
        ]
        uses, listed = Counter(name for (_, name), _ in tools), []
        for (server, name), tool in tools:
            if uses[name] == 1 and self._mask(name) == name and ("tools", name) not in self._routes:
                self._routes["tools", name] = server, name
                listed.append(tool | {"name": name, "_meta": {"ui": {"visibility": ["app"]}}})
        return listed

    def _named(self, kind: str, adapt: Callable[[str, JsonObject], JsonObject]) -> list[JsonObject]:
        masked = self._masked
        items = {
            (server, own["name"]): adapt(server, item)
            for server, catalog in self._catalogs.items()
            for own, item in zip(getattr(catalog, kind), getattr(masked[server], kind), strict=True)
        }
        names = tool_names(items, self._mask)
        self._routes |= {(kind, name): pair for pair, name in names.items()}
        return [item | {"name": names[pair]} for pair, item in items.items()]

    def _addressed(self, kind: str, key: str, place: Callable[[str, str], str]) -> list[JsonObject]:
        listed = []
        for server, catalog in self._masked.items():
            for item in getattr(catalog, kind):
                listed.append(item | {key: place(server, item[key])})
                self._routes[kind, listed[-1][key]] = server, item[key]
        return listed
