"""Shell completion. Servers and tools come from the stored catalogs, so nothing is started."""

import os
from argparse import Action, Namespace
from collections.abc import Iterable
from typing import Any

from argcomplete.finders import CompletionFinder

from porthole.cli.parser import whole_parser
from porthole.config.files import state_folder
from porthole.config.layers import load
from porthole.errors import PortholeError
from porthole.models.servers import Catalog
from porthole.secrets import Secrets
from porthole.store.store import FILE_NAME, Store
from porthole.text import has_hidden


def complete() -> None:
    """Prints the candidates, and ends the process."""
    parser = whole_parser(os.environ.get("COMP_LINE", "").split()[1:])
    CompletionFinder()(parser, default_completer=_candidates, always_complete_options=False)  # type: ignore[arg-type]


def _candidates(action: Action, parsed_args: Namespace, **_: Any) -> list[str]:
    try:
        return [name for name in _names(action.dest, parsed_args) if not has_hidden(name)]
    except PortholeError:
        return []


def _names(wanted: str, args: Namespace) -> Iterable[str]:
    config = load(args.config)
    if wanted in ("server", "servers", "allow_from"):
        return config.servers
    store = Store(state_folder() / FILE_NAME, Secrets())
    server = config.servers.get(getattr(args, "server", None) or "")
    if server is None:
        return store.history.named() if wanted in ("name", "saved") else ()
    catalog = store.servers.catalog(server) or Catalog()
    if wanted == "pairs":
        tool = catalog.tool(getattr(args, "tool", "")) or {}
        return [f"{key}=" for key in tool.get("inputSchema", {}).get("properties", ())]
    items, key = {
        "tool": (catalog.tools, "name"),
        "name": (catalog.prompts, "name"),
        "uri": (catalog.resources, "uri"),
    }.get(wanted, ([], ""))
    return [item[key] for item in items]
