"""Read the requests of a conversation, exactly as they were sent."""

import asyncio
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content

from porthole.agent.conversation import Conversation
from porthole.agent.events import RequestSent
from porthole.errors import PortholeError
from porthole.results.content import laid_out
from porthole.text import counted, one_line, when
from porthole.ui.dialog import Dialog
from porthole.ui.keys import action, key_for
from porthole.ui.pane import button
from porthole.ui.rows import Lines, spread
from porthole.ui.verdicts import FAINT
from porthole.ui.viewer.reports import said
from porthole.ui.viewer.text_view import TextView


class RequestScreen(Dialog[None]):
    HELP = """The body of a request, rebuilt from the stored conversation and checked against the
    digest of what was sent. The API key travels in a header, and is not shown."""
    AUTO_FOCUS = "TextView"
    DEFAULT_CSS = """
    RequestScreen {
        #box { width: 120; padding: 0 1; }
        Lines { height: 2; margin-bottom: 1; }
        TextView { height: 65vh; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        action("request.earlier", "left_square_bracket", "go(-1)", "Earlier", "The request before"),
        action("request.later", "right_square_bracket", "go(1)", "Later", "The next request"),
        action("request.raw", "f4", "raw", "As sent", "The bytes themselves, or indented again"),
    ]

    def __init__(
        self, conversation: Conversation, requests: list[RequestSent], chosen: int
    ) -> None:
        super().__init__(f"What {conversation.recipient.title} was sent", cancel="Close")
        self._conversation = conversation
        self._requests = requests
        self._index = chosen
        self._raw = False
        self._heading_lines = Lines(self._draw_heading)
        self.view = TextView()

    def body(self) -> ComposeResult:
        yield from (self._heading_lines, self.view)

    def on_mount(self) -> None:
        self.action_go(0)

    def _draw_heading(self, width: int) -> list[Content]:
        sent = self._requests[self._index]
        title = said(f"Request {self._index + 1:,} of {len(self._requests):,}", "bold")
        buttons = [
            button(f"{label} {key_for(self, f'request.{name}')}", f"screen.{run}")
            for label, name, run in (
                ("Earlier", "earlier", "go(-1)"),
                ("Later", "later", "go(1)"),
                ("Indent" if self._raw else "As sent", "raw", "raw"),
            )
        ]
        facts = [one_line(sent.model), when(sent.time), counted(sent.size, "byte")]
        facts += [f"attempt {sent.attempt}"] * (sent.attempt > 1)
        facts.append("as sent" if self._raw else "indented")
        return [spread(title, Content(" ").join(buttons), width), said(" · ".join(facts), FAINT)]

    def action_go(self, step: int) -> None:
        self._index = min(max(self._index + step, 0), len(self._requests) - 1)
        self._heading_lines.refresh()
        self._load()

    def action_raw(self) -> None:
        self._raw = not self._raw
        self.action_go(0)

    @work(exclusive=True)
    async def _load(self) -> None:
        request, text, problem = self._requests[self._index].request, "", ""
        try:
            text = (await self._conversation.request_body(request)).decode()
        except PortholeError as error:
            problem = str(error)
        self.view.show(text if self._raw else await asyncio.to_thread(laid_out, text))
        self.view.stem = f"request-{request}"
        self.complain(problem)
