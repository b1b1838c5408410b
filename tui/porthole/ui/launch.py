"""Open the screen. A faulty configuration is reported before Textual is imported."""

from collections.abc import Callable

from porthole import garbage
from porthole.config.settings import Config


def run(load: Callable[[], Config]) -> int:
    """Show the screen until the user quits. `load` reads the configuration, now and at a reload."""
    # Start-up makes many objects and no garbage. The app collects again after its first frame.
    garbage.pause()
    config = load()

    import asyncio

    from porthole.ui.app import PortholeApp
    from porthole.workspace.workspace import Workspace

    return asyncio.run(PortholeApp(Workspace(config), load).serve())
