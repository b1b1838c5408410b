"""`completion`: for shells. Names come from the stored catalogs, so nothing is started."""

import os
from argparse import Action, Namespace
from collections.abc import Iterable
from typing import Any

from argcomplete.finders import CompletionFinder
from argcomplete.shell_integration import shellcode

from porthole.cli.context import Context
from porthole.cli.options import takes, word
from porthole.cli.parser import whole_parser
from porthole.config.layers import load
from porthole.errors import PortholeError
from porthole.models.servers import Catalog
from porthole.text import has_hidden
from porthole.workspace.records import saved_names, stored_catalog


@takes(word("shell", "bash, zsh or fish", choices=("bash", "zsh", "fish")))
async def completion(context: Context) -> None:
    script = shellcode(["porthole"], shell=context.args.shell)
    context.console.json({"script": script}) if context.args.json else context.console.raw(script)


def complete() -> None:
    """Print the candidates for the shell's line, and end the process."""
    parser = whole_parser(os.environ.get("COMP_LINE", "").split()[1:])
    CompletionFinder()(parser, default_completer=_candidates, always_complete_options=False)  # type: ignore[arg-type]


def _candidates(action: Action, parsed_args: Namespace, **_: Any) -> list[str]:
    try:
        return [name for name in _names(action.dest, parsed_args) if not has_hidden(name)]
    except PortholeError:
        return []


def _names(wanted: str, args: Namespace) -> Iterable[str]:
    config = load(args.config)
    if wanted in ("server", "servers", "allow_from", "to_model"):
        return config.servers
    server = config.servers.get(getattr(args, "server", None) or "")
    if server is None:
        return saved_names() if wanted in ("name", "saved") else ()
    catalog = stored_catalog(server) or Catalog()
    if wanted == "pairs":
        tool = catalog.tool(getattr(args, "tool", "")) or {}
        return [f"{key}=" for key in tool.get("inputSchema", {}).get("properties", ())]
    items, key = {
        "tool": (catalog.tools, "name"),
        "name": (catalog.prompts, "name"),
        "uri": (catalog.resources, "uri"),
    }.get(wanted, ([], ""))
    return [item[key] for item in items]
