"""`add` and `remove`."""

from argparse import Namespace

from porthole.cli.context import Context
from porthole.cli.options import SERVER, TARGET, entry_of, switch, takes, value, values, word
from porthole.config import edits, new_entry
from porthole.config.entries import idle_settings, read_server
from porthole.config.layers import load
from porthole.errors import ExitCode, UsageError
from porthole.models.plain import JsonObject

PRIVACY = (
    switch("--private", "it holds private data: hold its results back, and flag their values"),
    switch("--public", "it holds no private data"),
)


@takes(
    word("name", "what to call it"),
    word("address", "its URL", nargs="?", metavar="URL"),
    value("--url", "URL", "the same"),
    *TARGET,
    *PRIVACY,
    switch("--inspect", "read a watched server's requests"),
    values("--read", "PATH", "let it read this, and no other files of yours"),
    values("--write", "PATH", "let it write this, and no other files of yours"),
    switch("--watch", "restart it when its source changes"),
    value("--description", "TEXT", "what it is for"),
    switch("--off", "list it, but do not start it"),
)
async def add(context: Context) -> ExitCode:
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
    entry = new_entry.in_its_folder(await with_confinement(context, entry), context.cwd, file)
    path = edits.add_server(context.config, args.name, entry)
    if "cwd" in entry:
        context.console.note(f"It will start in {context.cwd}, since it names a file there.")
    context.console.note(new_entry.consequences(entry))
    _tell_of_side_effects(context)
    if entry.get("network", "open") != "open" and (context.cwd / ".env").is_file():
        context.console.note(
            'It cannot read .env. Give it a variable from there as env = { NAME = "${NAME}" }.'
        )
    return done(context, f"Added {args.name} to {path}", {"added": [args.name], "file": str(path)})


def _tell_of_side_effects(context: Context) -> None:
    """A private server's files are private for every other server too."""
    before = context.config
    after = load(before.search.named if before.search else None, cwd=context.cwd)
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


async def with_confinement(context: Context, entry: JsonObject) -> JsonObject:
    """The entry as the options confine it. On a terminal, what they leave open is asked."""
    private = _privacy(context.args)
    if entry.get("network") == "watched":
        # An upload that is not read would be missing from the ledger.
        entry = entry | {"inspect": True}
        if private is None and context.console.interactive:
            private = await ask(context, new_entry.PRIVATE_QUESTION, default=False)
    if "network" in entry or not context.console.interactive:
        entry = entry if private is None else entry | {"private": private}
        return entry if "network" in entry else new_entry.confined_unasked(entry)
    if private is None:
        private = await ask(context, new_entry.PRIVATE_QUESTION, default=True)
    network = new_entry.can_be_confined(entry) and await ask(
        context, new_entry.NETWORK_QUESTION, default=not private
    )
    return new_entry.confined(entry, private=private, network=network)


def _privacy(args: Namespace) -> bool | None:
    if args.private and args.public:
        raise UsageError("Give --private or --public, not both.")
    return bool(args.private) if args.private or args.public else None


async def ask(context: Context, question: str, *, default: bool) -> bool:
    while True:
        answer = await context.console.read_line(f"{question} [{'Y/n' if default else 'y/N'}] ")
        if answer is None:
            raise UsageError("There was no answer, so nothing was added.")
        choices = {"": default, "y": True, "yes": True, "n": False, "no": False}
        if (choice := choices.get(answer.strip().lower())) is not None:
            return choice


@takes(SERVER)
async def remove(context: Context) -> ExitCode:
    name = context.args.server
    path = edits.remove_server(context.config, name)
    return done(context, f"Removed {name} from {path}", {"removed": [name], "file": str(path)})


def done(context: Context, message: str, data: JsonObject) -> ExitCode:
    if context.args.json:
        context.console.json(data)
    else:
        context.console.out(message)
    return ExitCode.DONE
