"""The panel's conversation: start, stop and resume its turns, and draw what they emit.

The Agent tab: its parts, its keys, and the dialogs that they open.
"""

import asyncio
import gc
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.widget import Widget

from porthole.agent.conversation import Conversation
from porthole.agent.endpoint import warm_up
from porthole.calls.caller import Caller
from porthole.errors import PortholeError
from porthole.events import CatalogChanged, Event, ServerChanged, ServerRemoved
from porthole.models.calls import Call, ConversationSummary, Kind
from porthole.models.plain import JsonObject
from porthole.ui import desktop
from porthole.ui.agent.answers import Passage
from porthole.ui.agent.bars import activity_line, control_line
from porthole.ui.agent.blocks import Remark, Welcome
from porthole.ui.agent.cards import Card
from porthole.ui.agent.conversation_blocks import ConversationBlocks
from porthole.ui.agent.conversation_view import ConversationView
from porthole.ui.agent.pickers import (
    BringScreen,
    ExportScreen,
    ModelScreen,
    PastScreen,
    SwitchesScreen,
)
from porthole.ui.agent.question_box import QuestionBox
from porthole.ui.agent.request_dialog import RequestScreen
from porthole.ui.approvals import screen_caller
from porthole.ui.keys import action, key_for, short_key
from porthole.ui.messages import OpenInForm
from porthole.ui.rows import Lines
from porthole.ui.viewer.reports import BAD, UNSURE
from porthole.ui.workers import restart
from porthole.workspace.workspace import Workspace

# Seconds between two drawings, however fast text streams, and between two turns of the spinner.
FRAME, SPIN = 1 / 30, 1 / 10
# How long the app waits at its end for a stopped turn to be stored.
PARTING = 3


class Driving(Widget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.chat = Conversation.new(workspace.calls, self._new_caller())
        self.story = self._story_for(self.chat)
        self.transcript = ConversationView(self.story.blocks)
        self.box = QuestionBox()
        # How many tools the next request offers, and what their definitions cost.
        self.offered = (0, 0)
        self._work: asyncio.Task[None] | None = None
        self._stale = False
        # Whether the user has sent something, and so has had the disclosure in view.
        self._disclosed = False
        self._warmed = False

    @property
    def busy(self) -> bool:
        return self._work is not None

    def draw_bars(self) -> None:
        raise NotImplementedError

    def on_mount(self) -> None:
        self._unsubscribe = self.workspace.events.subscribe(self._hear)
        self._spinner = self.set_interval(SPIN, self._spin, pause=True)

    async def on_unmount(self) -> None:
        self._unsubscribe()
        if work := self._work:
            self.stop()
            await asyncio.wait([work], timeout=PARTING)

    def on_show(self) -> None:
        self.transcript.redraw()
        self.count_tools()
        if not self._warmed:
            self._warmed = True
            restart(self, "warm", self._warm_up)

    async def _warm_up(self) -> None:
        with suppress(PortholeError):
            await warm_up(self.workspace.config)
            if gc.get_freeze_count():
                # The SDK's types stay for good. Scanning them would stall the stream.
                gc.freeze()

    def _hear(self, event: Event) -> None:
        if isinstance(event, ServerChanged | ServerRemoved | CatalogChanged):
            self.story.welcome.changed()
            self.call_later(self.count_tools)
        elif self.story.take(event) and not self._stale:
            self._stale = True
            # The event may come from a task that began outside the app.
            self.call_later(self.set_timer, FRAME, self._draw)

    def _draw(self) -> None:
        self._stale = False
        self.transcript.redraw()
        self.draw_bars()

    def _spin(self) -> None:
        """Not under a dialog, all of which would be drawn again."""
        if self.app.screen is self.screen:
            self.draw_bars()

    def count_tools(self) -> None:
        async def count() -> None:
            offered = await self.chat.tools.offered()
            self.offered = len(offered), sum(offer.tokens for offer in offered)
            self.transcript.redraw()
            self.draw_bars()

        if self.display:
            restart(self, "count", count)

    def ask(self) -> None:
        """A question that could not be asked goes back into the box."""
        question = self.box.text

        async def turn() -> None:
            self.box.clear()
            asked = self.story.questions
            try:
                await self.chat.ask(question.strip())
            finally:
                if self.story.questions == asked and self.is_attached:
                    self.box.insert(question, (0, 0))

        if question.strip():
            self._start(turn, "Starting", sends=True)

    def proceed(self) -> None:
        self._start(self.chat.proceed, "Starting", sends=True)

    def run_prompt(self, server: str, name: str, arguments: JsonObject) -> None:
        """As the very first message, it waits to be sent, so that the disclosure can be read."""
        fetch = self.chat.run_prompt if self._disclosed else self.chat.attach_prompt
        self._start(partial(fetch, server, name, arguments), "Getting the prompt")

    def attach(self, server: str, uri: str) -> None:
        self._start(partial(self.chat.attach, server, uri), "Reading the resource")

    def resume(self, id: str) -> None:
        async def load() -> None:
            caller = self._new_caller()
            await self._retell(await Conversation.resume(self.workspace.calls, caller, id))

        self._start(load, "Opening the conversation")

    async def _retell(self, chat: Conversation) -> None:
        story, events = self._story_for(chat), await chat.transcript()
        await asyncio.to_thread(list, map(story.take, events))
        if chat.can_proceed and story.ending is None and story.requests:
            story.add(Remark("This turn did not reach its end.", "‖", UNSURE))
        self._turn_to(chat, story)

    def begin_anew(self) -> None:
        """The model and the switches carry over. Approvals do not."""
        if self.is_free():
            chat = Conversation.new(self.workspace.calls, self._new_caller(), self.chat.model)
            chat.tools.off.update(self.chat.tools.off)
            self._turn_to(chat, self._story_for(chat))

    def stop(self) -> None:
        if self._work and not self._work.cancelling():
            self._work.cancel()

    def is_free(self) -> bool:
        if self.busy:
            self.notify(f"Claude is still at work. Wait, or press {key_for(self, 'agent.stop')}.")
        return not self.busy

    def keep_choices(self) -> None:
        """A turn that is under way stores them itself."""
        self.count_tools()
        self.draw_bars()
        if not self.busy:
            self.run_worker(self.chat.save_choices())

    def _new_caller(self) -> Caller:
        return screen_caller(self.app, self.workspace, self.stop)

    def _story_for(self, chat: Conversation) -> ConversationBlocks:
        welcome = Welcome(lambda: self.workspace.config, partial(key_for, self))
        return ConversationBlocks(chat.id, self.workspace.calls, welcome)

    def _turn_to(self, chat: Conversation, story: ConversationBlocks) -> None:
        chat.caller.step = self.chat.caller.step
        self.chat, self.story = chat, story
        self.transcript.show(story.blocks)
        self.count_tools()
        self._announce()
        if self.has_focus_within:
            self.screen.set_focus(self.box)

    def _start(
        self, work: Callable[[], Awaitable[object]], activity: str, sends: bool = False
    ) -> None:
        async def run() -> None:
            chat, journal = self.chat, self.chat.journal
            try:
                await work()
                if chat.journal is not journal:
                    # It was read again, so another process may have added turns.
                    await self._retell(chat)
            except PortholeError as error:
                self._complain(self.workspace.secrets.redact(str(error)))

        if self.is_free():
            self._disclosed |= sends
            self.story.activity = activity
            self._work = asyncio.create_task(run())
            self._work.add_done_callback(self._finished)
            # The worker reports a fault. Its cancelling must not cut the storing of a stop short.
            self.run_worker(asyncio.shield(self._work))
            self._spinner.resume()
            self.transcript.action_last()
            self._announce()

    def _complain(self, text: str) -> None:
        if self.story.blocks[-1].text != text:
            self.story.add(Remark(text, "✗", BAD))

    def _finished(self, _: asyncio.Task[None]) -> None:
        self._work = None
        self._spinner.pause()
        self.call_later(self._announce)

    def _announce(self) -> None:
        self.transcript.redraw()
        self.draw_bars()
        self.refresh_bindings()


MOST_CONVERSATIONS = 5000


class AgentPanel(Driving):
    HELP = (
        "Ask, and Claude calls the servers' tools. A call waits for your approval unless it only "
        "reads from a sealed server. Your messages and every result go to Anthropic. A number "
        "with † is in no tool result. Up or Tab goes from the question to the cards."
    )
    DEFAULT_CSS = "AgentPanel { height: 1fr; & > Lines { height: 1; padding: 0 1; } }"
    BINDINGS: ClassVar[list[BindingType]] = [
        action("agent.stop", "escape", "stop", "Stop", "Stop Claude and its running calls", True),
        action("agent.back", "escape", "back", "Question", "Go back to the question box"),
        action("agent.go-on", "f5", "go_on", "Go on", "After a stop, a limit or an error", True),
        action("agent.new", "ctrl+n", "new", "New", "Start a new conversation", True),
        action("agent.past", "ctrl+r", "past", "Past", "Resume a past conversation", True),
        action("agent.model", "f3", "model", "Model", "Choose the model, or type any name"),
        action("agent.tools", "f4", "tools", "Tools", "Switch them on or off, and see costs"),
        action(
            "agent.step", "f10,ctrl+b", "step", "Step mode", "Switch the pause before every call"
        ),
        action("agent.bring", "ctrl+t", "bring", "Attach", "Run a prompt, or attach a resource"),
        action("agent.copy", "ctrl+y", "copy_answer", "Copy answer", "As Claude wrote it"),
        action(
            "agent.request", "ctrl+f", "request", "Full request", "Exactly what Claude was sent"
        ),
        action("agent.export", "f12", "export", "Export", "Save as Markdown, JSON or HTML"),
        action("agent.latest", "ctrl+end", "latest", "Latest", "Go to the end, and follow it"),
        action("row.next-page", "pagedown", "page(1)", "Next page", "Scroll the conversation"),
        action("row.previous-page", "pageup", "page(-1)", "Previous page", "Scroll it back"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._activity = Lines(self._activity_lines)
        self._controls = Lines(lambda width: [control_line(self.chat, self.offered, width)])
        self.box.placeholder = "Ask Claude"

    def compose(self) -> ComposeResult:
        yield from (self.transcript, self._activity, self.box, self._controls)

    def _activity_lines(self, width: int) -> list[Content]:
        state = {"busy": self.busy, "following": self.transcript.following}
        return [activity_line(self.chat, self.story, partial(short_key, self), width, **state)]

    def draw_bars(self) -> None:
        self._activity.refresh()
        self._controls.refresh()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "stop":
                return self.busy
            case "back":
                return not self.busy and self.transcript.has_focus
            case "go_on":
                return not self.busy and self.chat.can_proceed
            case "request":
                return bool(self.story.requests)
            case "copy_answer":
                return self._passage() is not None
            case "latest":
                return not self.transcript.following
        return True

    def on_question_box_sent(self) -> None:
        self.ask()

    def on_question_box_left(self) -> None:
        self.transcript.cursor = len(self.story.blocks)
        self.screen.set_focus(self.transcript)

    def on_transcript_left(self) -> None:
        self.action_back()

    def on_scrolled_blocks_moved(self) -> None:
        self.draw_bars()

    def action_back(self) -> None:
        self.screen.set_focus(self.box)

    def action_stop(self) -> None:
        self.stop()

    def action_go_on(self) -> None:
        self.proceed()

    def action_new(self) -> None:
        self.begin_anew()

    def action_page(self, step: int) -> None:
        self.transcript.page(step)

    def action_latest(self) -> None:
        self.transcript.action_last()

    def action_step(self) -> None:
        self.chat.caller.step = not self.chat.caller.step
        self.draw_bars()

    def _chosen(self) -> int:
        """The block that an action is about: the cursor's, or from the question box the last."""
        return self.transcript.cursor if self.transcript.has_focus else len(self.story.blocks) - 1

    def _passage(self) -> Passage | None:
        earlier = reversed(self.story.blocks[: self._chosen() + 1])
        return next((block for block in earlier if isinstance(block, Passage)), None)

    def action_copy_answer(self) -> None:
        if passage := self._passage():
            desktop.copy(self.app, passage.answer.text)

    def action_form(self) -> None:
        if isinstance(card := self.transcript.current, Card):
            self.post_message(OpenInForm(card.call))

    def action_request(self) -> None:
        chosen = self.story.request_of(self._chosen())
        self.app.push_screen(RequestScreen(self.chat, self.story.requests, chosen))

    def action_model(self) -> None:
        def choose(model: str | None) -> None:
            if model:
                self.chat.model = model
                self.keep_choices()

        known = [self.chat.model, self.workspace.config.agent.model]
        self.app.push_screen(ModelScreen(known), choose)

    def action_tools(self) -> None:
        self.app.push_screen(SwitchesScreen(self.chat), lambda _: self.keep_choices())

    async def action_past(self) -> None:
        def choose(summary: ConversationSummary | None) -> None:
            if summary:
                self.resume(summary.id)

        if self.is_free():
            read = self.workspace.store.conversations.summaries
            summaries = await asyncio.to_thread(read, MOST_CONVERSATIONS)
            self.app.push_screen(PastScreen(summaries, self.chat.id), choose)

    def action_bring(self) -> None:
        if self.is_free():
            self.app.push_screen(BringScreen(self.workspace.calls.states()), self._bring)

    def _bring(self, call: Call | None) -> None:
        if call is None:
            return
        if call.kind is Kind.RESOURCE:
            self.attach(call.server, call.name)
        elif (self.workspace.calls.state(call.server).catalog.prompt(call.name) or {}).get(
            "arguments"
        ):
            self.post_message(OpenInForm(call))
            self.notify(f"Fill it in, and press {key_for(self, 'call.to-claude')}.")
        else:
            self.run_prompt(call.server, call.name, {})

    def action_export(self) -> None:
        async def save(suffix: str) -> None:
            from porthole.agent.export.formats import export

            id = self.chat.id
            text = await export(self.workspace.calls, id, suffix)
            desktop.save(self.app, text, f"conversation-{id}.{suffix}")

        def choose(suffix: str | None) -> None:
            if suffix:
                self.run_worker(save(suffix))

        if self.chat.started:
            self.app.push_screen(ExportScreen(), choose)
        else:
            self.notify("There is nothing to export yet.")
