"""`login`: sign in to a server with OAuth."""

import asyncio
import os
import sys
import webbrowser

from porthole.cli.commands.list import as_json, headline
from porthole.cli.context import Context
from porthole.cli.options import SERVER, TARGET, switch, takes


@takes(SERVER, switch("--no-browser", "only print the address to open"), *TARGET)
async def login(context: Context) -> None:
    args, console = context.args, context.console
    connection = context.workspace.servers.connection(args.server)

    async def open_url(url: str) -> None:
        console.note(f"To sign in, open this address. Ctrl+C cancels.\n\n{url}\n")
        # Without a desktop, a text browser would take over the terminal.
        desktop = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
        if not args.no_browser and (sys.platform == "darwin" or any(map(os.environ.get, desktop))):
            asyncio.get_running_loop().run_in_executor(None, webbrowser.open, url)

    async def paste() -> str:
        prompt = "If the browser is on another machine, paste the address that it ends on: "
        while (line := await console.read_line(prompt if console.interactive else "")) is not None:
            if line.strip():
                return line.strip()
        # With no input left, only the browser can finish it.
        return await asyncio.Future[str]()

    await context.ask_for_inputs(args.server)
    with console.uncounted():
        await connection.login(open_url, paste)
    context.show(as_json(connection), f"Signed in.\n{headline(connection)}")
