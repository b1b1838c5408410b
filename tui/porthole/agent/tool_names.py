"""Stable, unique tool names that the Messages API and every MCP client accept."""

import re
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from itertools import count

LIMIT = 64


def legal(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def tool_names(
    tools: Iterable[tuple[str, str]], mask: Callable[[str], str] = str
) -> dict[tuple[str, str], str]:
    """A name for each (server, tool): `server__tool` where that is legal and unambiguous.

    Other names carry a digest, so that no name changes when another tool comes or goes. Route a
    name back by looking it up, never by splitting it.
    """
    names: dict[tuple[str, str], str] = {}
    taken: set[str] = set()
    for pair in sorted(set(tools)):
        name = next(n for n in _candidates(mask(pair[0]), mask(pair[1])) if n not in taken)
        names[pair] = name
        taken.add(name)
    return names


def _candidates(server: str, tool: str) -> Iterator[str]:
    simple = f"{server}__{tool}"
    if simple == legal(simple) and len(simple) <= LIMIT and simple.index("__") == len(server):
        yield simple
    for attempt in count():
        digest = sha256(ascii((server, tool, attempt)).encode()).hexdigest()[:6]
        # The tool's own name is kept whole if it can be, at the cost of the server's.
        ending = legal(tool) if len(tool) <= LIMIT and not attempt else legal(tool)[:44]
        room = max(LIMIT - len(ending) - len(digest) - 3, 0)
        yield f"{legal(server)[:room]}-{digest}__{ending}"[-LIMIT:]
