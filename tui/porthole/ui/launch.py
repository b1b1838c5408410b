"""Open the screen, and leave no server behind when it closes."""

import os
import signal
from collections.abc import Callable
from typing import TYPE_CHECKING

from porthole import garbage
from porthole.config.settings import Config

if TYPE_CHECKING:
    from porthole.ui.app import PortholeApp


def run(load: Callable[[], Config]) -> int:
    """Show the screen until the user quits. `load` reads the configuration, now and at a reload."""
    # Start-up makes many objects and no garbage. The app collects again after its first frame.
    garbage.pause()
    config = load()

    import asyncio

    from porthole.ui.app import PortholeApp
    from porthole.workspace.workspace import Workspace

    return asyncio.run(_serve(PortholeApp(Workspace(config), load)))


async def _serve(app: "PortholeApp") -> int:
    import asyncio

    def leave(number: int) -> None:
        if number == signal.SIGHUP:
            # The terminal is gone, so any last words must go elsewhere.
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, 1)
            os.dup2(nowhere, 2)
        app.exit(return_code=128 + number)

    loop = asyncio.get_running_loop()
    loop.set_exception_handler(app.report_from_loop)
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, leave, number)

    def interrupted(number: int, _: object) -> None:
        # Decided at once: Ctrl+C in a pager or an editor is meant for that program.
        if not app.lent_terminal:
            loop.call_soon_threadsafe(leave, number)

    signal.signal(signal.SIGINT, interrupted)
    app.fit_colours_to_terminal()
    async with app.workspace:
        await app.run_async()
    return app.return_code or 0
