"""`import`: add the servers that other clients have."""

import shlex
from dataclasses import replace
from pathlib import Path

from porthole.cli.commands.add import PRIVACY, ask, done, with_confinement
from porthole.cli.context import Context
from porthole.cli.options import takes, value, word
from porthole.config import edits, new_entry
from porthole.config.entries import NETWORKS, read_server
from porthole.config.imports import Import, NoServers
from porthole.config.other_clients import find_files
from porthole.errors import ExitCode, UsageError
from porthole.models.plain import JsonObject
from porthole.secrets import Secrets
from porthole.text import counted, one_line


@takes(
    word("file", "that client's file; with none, look for them", type=Path, nargs="?"),
    value("--network", "MODE", "for every program: sealed, watched or open", choices=NETWORKS),
    *PRIVACY,
)
async def import_servers(context: Context) -> ExitCode:
    console, config, chosen = context.console, context.config, Import()
    if context.args.file:
        chosen.take(config, context.cwd / context.args.file)
    else:
        offers = _offers(context)
        if not (offers and console.interactive):
            return _list(context, offers)
        for path, (client, names) in offers.items():
            console.note(one_line(f"{client}, in {path}: {', '.join(names)}", 1000))
            if await ask(context, f"Import {counted(len(names), 'server')}?", default=True):
                chosen.take(config, path)
    for name, entry in chosen.entries.items():
        if context.args.network and entry.get("command"):
            entry = entry | {"network": context.args.network}
        if console.interactive:
            target = " ".join(new_entry.command_of(entry)) or entry["url"]
            console.note(one_line(f"{name}: {_without_secrets(context, name, entry, target)}", 300))
        entry = chosen.entries[name] = await with_confinement(context, entry)
        chosen.notes.append(f'"{name}": {new_entry.consequences(entry)}')
    if chosen.entries:
        edits.add_servers(config, chosen.entries)
    if any(entry.get("command") for entry in chosen.entries.values()):
        chosen.notes.append("Each program gets only its own env, and a few basic variables.")
    # Without a file, each error was said before the offer.
    for note in chosen.notes + (chosen.errors if context.args.file else []):
        console.note(note)
    path, added = edits.file_to_edit(config), list(chosen.entries)
    done(
        context,
        f"Added {counted(len(added), 'server')} to {path}{': ' * bool(added)}{', '.join(added)}",
        {"added": added, "errors": chosen.errors, "notes": chosen.notes, "file": str(path)},
    )
    return ExitCode.USAGE if chosen.errors and not added else ExitCode.DONE


def _without_secrets(context: Context, name: str, entry: JsonObject, text: str) -> str:
    servers = {name: read_server(name, entry, context.cwd)}
    return Secrets.of(replace(context.config, servers=servers)).redact(text)


def _offers(context: Context) -> dict[Path, tuple[str, list[str]]]:
    """Each file with servers that are not configured yet: its client, and their names."""
    offers = {}
    for path, client in find_files(context.config.variables, context.cwd).items():
        found = Import()
        try:
            found.take(context.config, path)
        except NoServers:
            continue
        except UsageError as error:
            found.errors.append(str(error))
        if found.entries:
            offers[path] = client, list(found.entries)
        for problem in found.errors:
            context.console.note(problem)
    return offers


def _list(context: Context, offers: dict[Path, tuple[str, list[str]]]) -> ExitCode:
    lines = [
        f"porthole import {shlex.quote(str(path))}  # {client}: {one_line(', '.join(names))}"
        for path, (client, names) in offers.items()
    ]
    found = [
        {"file": str(path), "client": client, "servers": names}
        for path, (client, names) in offers.items()
    ]
    nothing = "No new server is in the usual files of other clients. Name one: porthole import FILE"
    return done(context, "\n".join(lines) or nothing, {"added": [], "found": found})
