"""A running server's flaws: those of its catalog, and those of its MCP Apps' pages."""

import asyncio

from porthole.calls.caller import Caller
from porthole.connections.lint import app_flaws, lint
from porthole.models.calls import Call, CallState, Kind
from porthole.models.servers import Flaw, app_uri
from porthole.workspace.workspace import Workspace


async def flaws(workspace: Workspace, server: str) -> list[Flaw]:
    """Each app's page is read like any resource, since a server need not list it."""
    catalog = workspace.servers.state(server).catalog
    found = await asyncio.to_thread(lint, catalog)
    reads: dict[str, Call] = {}
    for tool in catalog.tools:
        if not (uri := app_uri(tool)).startswith("ui://"):
            continue
        if uri not in reads:
            read = Call(server, uri, {"uri": uri}, Kind.RESOURCE)
            reads[uri] = await workspace.calls.run(read, Caller())
        read = reads[uri]
        if read.state is CallState.DENIED:
            message = f"Its app's page was not checked. {read.error}"
            found.append(Flaw(f"tool {tool['name']}", message, "advice"))
        else:
            found += app_flaws(tool, read.result, read.error)
    return found
