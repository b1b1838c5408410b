"""`add`, `remove`, `import`, `trust` and `completion`."""

from porthole.cli.context import Context
from porthole.cli.options import SERVER, switch, takes, value, values, word
from porthole.config import edits
from porthole.config.entries import idle_settings, read_server
from porthole.config.programs import imports_from, needs_its_folder
from porthole.errors import ExitCode, UsageError
from porthole.models.plain import JsonObject


@takes(
    word("name", "what to call it"),
    word("address", "its URL", nargs="?", metavar="URL"),
    value("--url", "URL", "the same"),
    value("--network", "MODE", "sealed, watched or open", dest="reach"),
    values("--host", "HOST", "a host that a watched server may contact"),
    switch("--inspect", "read a watched server's requests"),
    switch("--private", "flag values that came from it"),
    values("--env", "NAME=VALUE", "a variable for the program"),
    values("--header", "NAME:VALUE", "a header for the URL"),
    value("--description", "TEXT", "what it is for"),
    switch("--off", "list it, but do not start it"),
)
async def add(context: Context) -> ExitCode:
    args = context.args
    url = args.url or args.address
    if bool(url) == bool(args.program):
        raise UsageError(
            "Give a URL or a program: porthole add NAME URL, or porthole add NAME -- CMD"
        )
    entry = {
        "description": args.description,
        "command": args.program,
        "url": url,
        "env": _table(args.env, "=", "--env"),
        "headers": _table(args.header, ":", "--header"),
        "network": args.reach or ("watched" if args.host or args.inspect else None),
        "hosts": args.host,
        "inspect": args.inspect,
        "private": args.private,
    }
    entry = {key: value for key, value in entry.items() if value}
    if args.off:
        entry["enabled"] = False
    edits.check_entry(args.name, entry)
    if idle := idle_settings(read_server(args.name, entry, context.cwd)):
        raise UsageError(idle[0])
    if needs_its_folder(args.program) or imports_from(context.cwd, args.program):
        beside = edits.file_to_edit(context.config).parent.resolve() == context.cwd.resolve()
        entry["cwd"] = "." if beside else str(context.cwd)
        context.console.note(f"It will start in {context.cwd}, since it names a file there.")
    path = edits.add_server(context.config, args.name, entry)
    return _done(context, f"Added {args.name} to {path}", {"added": [args.name], "file": str(path)})


def _table(pairs: list[str], separator: str, option: str) -> dict[str, str]:
    if any(separator not in pair[1:] for pair in pairs):
        raise UsageError(f"{option} takes NAME{separator}VALUE.")
    halves = (pair.partition(separator) for pair in pairs)
    return {name.strip(): value.lstrip() for name, _, value in halves}


@takes(SERVER)
async def remove(context: Context) -> ExitCode:
    name = context.args.server
    path = edits.remove_server(context.config, name)
    return _done(context, f"Removed {name} from {path}", {"removed": [name], "file": str(path)})


def _done(context: Context, message: str, data: JsonObject, *, raw: bool = False) -> ExitCode:
    if context.args.json:
        context.console.json(data)
    elif raw:
        context.console.raw(message)
    else:
        context.console.out(message)
    return ExitCode.DONE
