"""`add`, `remove`, `import` and `trust`: choose the servers that the configuration has."""

import shlex
from dataclasses import replace
from pathlib import Path

from porthole.cli.context import Context
from porthole.cli.options import SERVER, TARGET, switch, takes, value, values, word
from porthole.cli.parser import entry_of
from porthole.config import edits, new_entry
from porthole.config.entries import NETWORKS, idle_settings, read_server
from porthole.config.files import read_text
from porthole.config.imports import Import, NoServers
from porthole.config.layers import effects
from porthole.config.other_clients import find_files
from porthole.config.trust import trust as trust_files
from porthole.errors import ExitCode, UsageError
from porthole.models.plain import JsonObject
from porthole.secrets import Secrets
from porthole.text import counted, one_line

_PRIVACY = (
    switch("--private", "it holds private data: hold its results back, and flag their values"),
    switch("--public", "it holds no private data"),
)


@takes(
    word("name", "what to call it"),
    word("address", "its URL", nargs="?", metavar="URL"),
    value("--url", "URL", "the same"),
    *TARGET,
    *_PRIVACY,
    switch("--inspect", "read a watched server's requests"),
    values("--read", "PATH", "let it read this, and no other files of yours"),
    values("--write", "PATH", "let it write this, and no other files of yours"),
    switch("--watch", "restart it when its source changes"),
    value("--description", "TEXT", "what it is for"),
    switch("--off", "list it, but do not start it"),
)
async def add(context: Context) -> None:
    args, file = context.args, edits.file_to_edit(context.config)
    url = args.url or args.address
    if not (url or args.program):
        raise UsageError(
            "Give a URL or a program: porthole add NAME URL, or porthole add NAME -- CMD"
        )
    entry = {
        "description": args.description,
        "command": args.program,
        "url": url,
        "network": args.inspect and "watched",
        **entry_of(args),
        "inspect": args.inspect,
        "read": [_from_here(context, path) for path in args.read],
        "write": [_from_here(context, path) for path in args.write],
        "watch": args.watch,
    }
    entry = {key: value for key, value in entry.items() if value}
    if args.off:
        entry["enabled"] = False
    edits.check_entry(args.name, entry)
    edits.check_name_is_free(context.config, args.name)
    if idle := idle_settings(read_server(args.name, entry, context.cwd)):
        raise UsageError(idle[0])
    entry = new_entry.in_its_folder(await _with_confinement(context, entry), context.cwd, file)
    path = edits.add_server(context.config, args.name, entry)
    if "cwd" in entry:
        context.console.note(f"It will start in {context.cwd}, since it names a file there.")
    context.console.note(new_entry.consequences(entry))
    _tell_of_side_effects(context)
    if entry.get("network", "open") != "open" and (context.cwd / ".env").is_file():
        context.console.note(
            'It cannot read .env. Give it a variable from there as env = { NAME = "${NAME}" }.'
        )
    context.show({"added": [args.name], "file": str(path)}, f"Added {args.name} to {path}")


def _tell_of_side_effects(context: Context) -> None:
    """A private server's files are private for every other server too."""
    before, after = context.config, context.saved_config()
    known = {data.path for data in before.private}
    for path in dict.fromkeys(data.path for data in after.private if data.path not in known):
        context.console.note(f"{path} is private now, and hidden from servers that do not name it.")
    for name, server in before.servers.items():
        if name in after.servers and after.servers[name].to_model != server.to_model:
            context.console.note(f"The results of {name} are held now. See: porthole private")


def _from_here(context: Context, path: str) -> str:
    if path.startswith(("~", "$")):
        return path
    if not (context.cwd / path).exists():
        raise UsageError(f"{context.cwd / path} does not exist.")
    return str(context.cwd / path)


async def _with_confinement(context: Context, entry: JsonObject) -> JsonObject:
    """The entry as the options confine it. On a terminal, what they leave open is asked."""
    args = context.args
    if args.private and args.public:
        raise UsageError("Give --private or --public, not both.")
    private = args.private if args.private or args.public else None
    if entry.get("network") == "watched":
        # An upload that is not read would be missing from the ledger.
        entry = entry | {"inspect": True}
        if private is None and context.console.interactive:
            private = await _confirm(context, new_entry.PRIVATE_QUESTION, default=False)
    if "network" in entry or not context.console.interactive:
        entry = entry if private is None else entry | {"private": private}
        return entry if "network" in entry else new_entry.confined_unasked(entry)
    if private is None:
        private = await _confirm(context, new_entry.PRIVATE_QUESTION, default=True)
    network = new_entry.can_be_confined(entry) and await _confirm(
        context, new_entry.NETWORK_QUESTION, default=not private
    )
    return new_entry.confined(entry, private=private, network=network)


async def _confirm(context: Context, question: str, *, default: bool) -> bool:
    while True:
        answer = await context.console.read_line(f"{question} [{'Y/n' if default else 'y/N'}] ")
        if answer is None:
            raise UsageError("There was no answer, so nothing was added.")
        choices = {"": default, "y": True, "yes": True, "n": False, "no": False}
        if (choice := choices.get(answer.strip().lower())) is not None:
            return choice


@takes(SERVER)
async def remove(context: Context) -> None:
    name = context.args.server
    path = edits.remove_server(context.config, name)
    context.show({"removed": [name], "file": str(path)}, f"Removed {name} from {path}")


@takes(
    word("file", "that client's file; with none, look for them", type=Path, nargs="?"),
    value("--network", "MODE", "for every program: sealed, watched or open", choices=NETWORKS),
    *_PRIVACY,
)
async def import_servers(context: Context) -> ExitCode:
    console, config, chosen = context.console, context.config, Import()
    if context.args.file:
        chosen.take(config, context.cwd / context.args.file)
    else:
        offers = _offers(context)
        if not (offers and console.interactive):
            _list(context, offers)
            return ExitCode.DONE
        for path, (client, names) in offers.items():
            console.note(one_line(f"{client}, in {path}: {', '.join(names)}", 1000))
            if await _confirm(context, f"Import {counted(len(names), 'server')}?", default=True):
                chosen.take(config, path)
    for name, entry in chosen.entries.items():
        if context.args.network and entry.get("command"):
            entry = entry | {"network": context.args.network}
        if console.interactive:
            target = " ".join(new_entry.command_of(entry)) or entry["url"]
            alone = replace(config, servers={name: read_server(name, entry, context.cwd)})
            console.note(one_line(f"{name}: {Secrets.of(alone).redact(target)}", 300))
        entry = chosen.entries[name] = await _with_confinement(context, entry)
        chosen.notes.append(f'"{name}": {new_entry.consequences(entry)}')
    if chosen.entries:
        edits.add_servers(config, chosen.entries)
    if any(entry.get("command") for entry in chosen.entries.values()):
        chosen.notes.append("Each program gets only its own env, and a few basic variables.")
    # Without a file, each error was said before the offer.
    for note in chosen.notes + (chosen.errors if context.args.file else []):
        console.note(note)
    path, added = edits.file_to_edit(config), list(chosen.entries)
    context.show(
        {"added": added, "errors": chosen.errors, "notes": chosen.notes, "file": str(path)},
        f"Added {counted(len(added), 'server')} to {path}{': ' * bool(added)}{', '.join(added)}",
    )
    return ExitCode.USAGE if chosen.errors and not added else ExitCode.DONE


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


def _list(context: Context, offers: dict[Path, tuple[str, list[str]]]) -> None:
    lines = [
        f"porthole import {shlex.quote(str(path))}  # {client}: {one_line(', '.join(names))}"
        for path, (client, names) in offers.items()
    ]
    found = [
        {"file": str(path), "client": client, "servers": names}
        for path, (client, names) in offers.items()
    ]
    nothing = "No new server is in the usual files of other clients. Name one: porthole import FILE"
    context.show({"added": [], "found": found}, "\n".join(lines) or nothing)


async def trust(context: Context) -> None:
    config, redact = context.config, Secrets.of(context.config).redact
    trust_files(config.untrusted)
    lines = []
    for path in config.untrusted:
        lines.append(f"Trusted {path}, until it changes.")
        lines += ["  " + one_line(redact(line), 1000) for line in effects(path, read_text(path))]
    trusted = {"trusted": [str(path) for path in config.untrusted]}
    context.show(trusted, "\n".join(lines) or "Nothing in this folder needs trust.")
