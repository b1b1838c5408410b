"""`private`: declare which files are private, and say what can leave."""

import asyncio
from textwrap import TextWrapper

from porthole.cli.context import Context, attach
from porthole.cli.options import switch, takes, value, word
from porthole.errors import UsageError
from porthole.text import one_line
from porthole.workspace.workspace import Workspace


@takes(
    word("path", "a file or a folder to make private", nargs="?"),
    value(
        "--to-model",
        "WHEN",
        "whether what comes from it may be released: ask (the default) or never",
        choices=("ask", "never"),
    ),
    value("--ids", "A,B", "the columns that identify a person, the main id first"),
    switch("--share-columns", "let the model learn the names and types of its columns"),
)
async def private(context: Context) -> None:
    args, config = context.args, context.config
    entry = {"to_model": args.to_model, "share_columns": args.share_columns}
    entry = {key: given for key, given in entry.items() if given}
    if args.ids is not None:
        entry["ids"] = [name.strip() for name in args.ids.split(",") if name.strip()]
    if args.path is None and entry:
        raise UsageError("Name the file or folder: porthole private PATH")
    if args.path is not None:
        entry = {"path": str(context.cwd / args.path), **entry}
        async with Workspace(config) as workspace:
            attach(context.console, workspace, args)
            file = await workspace.declare_private(entry)
        context.console.note(f"{args.path} is private now. The entry is in {file}.")
        if args.ids is None and entry.get("ids"):
            ids = one_line(", ".join(entry["ids"]), 1000)
            context.console.note(f"Its id columns are: {ids}. To choose others, add --ids.")
        config = context.saved_config()
    async with Workspace(config) as workspace:
        attach(context.console, workspace, args)
        await workspace.check_rules()
        statement = await workspace.statement()
        if args.json:
            context.console.json(await asyncio.to_thread(statement.to_json))
            return
        sections = await asyncio.to_thread(list, statement.sections())
    if not config.private:
        context.console.out("No file is private. To declare one, run: porthole private PATH\n")
    width = max(context.console.traits.width - 1, 40)
    wrapper = TextWrapper(width, "  ", "    ", break_long_words=False, break_on_hyphens=False)
    for heading, sentences in sections:
        lines = (wrapper.fill(one_line(sentence, 4000)) for sentence in sentences)
        context.console.out("\n".join([one_line(heading, 4000), *lines]))
