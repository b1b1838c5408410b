"""Drive the real screen with Textual's pilot, and read it as a user does."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual._context import visible_screen_stack
from textual.events import Key
from textual.keys import _character_to_key
from textual.pilot import Pilot

from porthole.config.settings import Config
from porthole.models.servers import Status
from porthole.ui.app import PortholeApp
from porthole.workspace.workspace import Workspace

PATIENCE = 60


class User:
    def __init__(self, pilot: Pilot, faults_expected=False):
        self._faults_expected = faults_expected
        self.pilot = pilot
        self.app = pilot.app
        self.main = pilot.app.main
        self.workspace = pilot.app.workspace

    @property
    def lines(self):
        behind = self.app._background_screens
        with self.app._context():
            token = visible_screen_stack.set(behind)
            update = self.app.screen._compositor.render_full_update()
            visible_screen_stack.reset(token)
        return ["".join(strip.text for strip in line) for line in update.strips]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def toasts(self):
        return "\n".join(toast.message for toast in self.app._notifications)

    def check_for_faults(self):
        assert self._faults_expected or not self.app.faults, next(iter(self.app.faults))

    async def until(self, condition, what="the condition"):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            self.check_for_faults()
            assert time.monotonic() < deadline, f"No {what} in:\n{self.text}\n{self.toasts}"
            await asyncio.sleep(0.02)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts), texts)

    async def sees_no(self, text):
        await self.until(lambda: text not in self.text, f"end of {text!r}")

    async def is_told(self, text):
        await self.until(lambda: text in self.toasts, f"toast with {text!r}")

    async def press(self, *keys):
        """All at once, as fast as a script types, then wait for their effect."""
        for key in keys:
            character = key if len(key) == 1 else {"space": " "}.get(key)
            self.app.post_message(Key(_character_to_key(key) if len(key) == 1 else key, character))
        await self.pilot._wait_for_screen()
        await self.until(lambda: not self.app.keys_pending, "end of typing")
        await self.pilot._wait_for_screen()

    async def type(self, text):
        await self.press(*text)

    async def laid_out(self):
        """New text shows a frame before the layout that moves its neighbours."""
        for _ in range(2):
            await self.pilot._wait_for_screen()
            drawn = asyncio.Event()
            self.app.screen.call_after_refresh(drawn.set)
            await self.until(drawn.is_set, "new frame")

    async def click(self, text, times=1):
        """On the last place where the text is."""
        await self.sees(text)
        await self.laid_out()
        y, line = [(y, line) for y, line in enumerate(self.lines) if text in line][-1]
        await self.pilot.click(offset=(line.rindex(text) + len(text) // 2, y), times=times)

    async def open(self, name):
        """Find a row of the catalog by its name, and enter its form."""
        await self.press("/", "ctrl+u", *name, "enter")

    async def command(self, words):
        await self.press("ctrl+p", *words, "enter")

    async def settled(self):
        def done():
            states = [(c.server, c.state.status) for c in self.workspace.connections.values()]
            waiting = (Status.OFF, Status.STARTING)
            starts = (
                status for server, status in states if server.enabled and not server.on_demand
            )
            return not any(status in waiting for status in starts)

        await self.until(done, "end of starting")
        await self.sees_no("starting")


@asynccontextmanager
async def screen(source, size=(100, 32), *, settle=True, faults=False, **options):
    """`source` is a configuration, or a function that loads one. Any hidden fault fails."""
    load = (lambda: source) if isinstance(source, Config) else source
    async with Workspace(load()) as workspace:
        app = PortholeApp(workspace, load)
        async with app.run_test(size=size, **options) as pilot:
            user = User(pilot, faults)
            if settle:
                await user.settled()
            yield user
            user.check_for_faults()
