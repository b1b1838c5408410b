"""The Agent tab: it starts, stops and resumes a conversation's turns, and draws what they emit."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.widget import Widget

from porthole import garbage
from porthole.agent.conversation import Conversation
from porthole.agent.endpoint import describe_model, names_anthropic
from porthole.agent.events import Ending
from porthole.agent.messages.setup import MODELS
from porthole.calls.caller import Caller
from porthole.errors import PortholeError, UsageError
from porthole.events import CatalogChanged, Event, RestrictionsChanged, ServerChanged, ServerRemoved
from porthole.models.calls import Call, Kind
from porthole.models.plain import JsonObject
from porthole.models.servers import member
from porthole.text import counted, one_line
from porthole.ui import desktop
from porthole.ui.agent import pickers
from porthole.ui.agent.answers import Passage
from porthole.ui.agent.blocks import Remark, drawn_picture
from porthole.ui.agent.cards import Attachment, Card
from porthole.ui.agent.conversation_blocks import ConversationBlocks
from porthole.ui.agent.conversation_view import ConversationView
from porthole.ui.agent.question_box import QuestionBox
from porthole.ui.agent.request_dialog import RequestScreen
from porthole.ui.approvals import screen_caller
from porthole.ui.keys import action, key_for, short_key
from porthole.ui.messages import OpenInForm, ShowCall
from porthole.ui.pane import button, clickable
from porthole.ui.rows import Lines, spread
from porthole.ui.verdicts import FAINT, MUTED
from porthole.ui.viewer.reports import BAD, UNSURE, said
from porthole.ui.viewer.status import SPINNER
from porthole.workspace.workspace import Workspace

# Seconds between two drawings, however fast text streams, and between two turns of the spinner.
FRAME, SPIN = 1 / 30, 1 / 10
# How long the app waits at its end for a stopped turn to be stored.
PARTING = 3
MOST_CONVERSATIONS = 5000
ROOMY = 84
WAYS_ON = dict.fromkeys([Ending.UNREACHABLE, Ending.FAILED, Ending.REFUSED], "Try again")
WAYS_ON[Ending.CONTEXT_FULL] = "Cut old results"


class AgentPanel(Widget):
    HELP = """Ask, and the model calls the servers' tools. A call waits for your approval unless it
    only reads from a sealed server. The top of the conversation says where your messages and the
    results go. † marks a number in no result, and ‡ a value that the model did not see. Up or Tab
    goes from the question to the cards."""
    DEFAULT_CSS = "AgentPanel { height: 1fr; & > Lines { height: 1; padding: 0 1; } }"
    BINDINGS: ClassVar[list[BindingType]] = [
        action("agent.stop", "escape", "stop", "Stop", "Stop the turn and its running calls", True),
        action("agent.back", "escape", "back", "Question", "Go back to the question box"),
        action(
            "agent.go-on", "f5,ctrl+j", "go_on", "Go on", "After a stop, a limit or an error", True
        ),
        action("agent.new", "ctrl+n", "new", "New", "Start a new conversation", True),
        action("agent.past", "alt+h", "past", "Past", "Resume a past conversation", True),
        action("agent.model", "alt+m", "model", "Model", "Choose the model, or type any name"),
        action("agent.tools", "alt+t", "tools", "Tools", "Switch them on or off, and see costs"),
        action("agent.step", "alt+p", "step", "Step mode", "Switch the pause before every call"),
        action("agent.bring", "ctrl+t", "bring", "Attach", "Run a prompt, or attach a resource"),
        action("agent.copy", "alt+y", "copy_answer", "Copy answer", "As it was written"),
        action("agent.request", "f3", "request", "Full request", "Exactly what was sent"),
        action("agent.export", "alt+s", "export", "Export", "Save as Markdown, JSON or HTML"),
        action("agent.sources", "alt+i", "sources", "Sources", "Where the numbers come from"),
        action("agent.latest", "ctrl+end", "latest", "Latest", "Go to the end, and follow it"),
        action("row.next-page", "pagedown", "page(1)", "Next page", "Scroll the conversation"),
        action("row.previous-page", "pageup", "page(-1)", "Previous page", "Scroll it back"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self._key_for = partial(key_for, self)
        self.conversation = Conversation.new(workspace, self._new_caller())
        self.shown = ConversationBlocks(self.conversation, self._key_for)
        self.view = ConversationView(self.shown.blocks)
        self.box = QuestionBox()
        self.box.placeholder = f"Ask {self.conversation.recipient.title}"
        # How many tools the next request offers, and what their definitions cost.
        self.offered = (0, 0)
        self._work: asyncio.Task[None] | None = None
        self._stale = False
        # Whether the user has sent something, and so has had the disclosure in view.
        self._disclosed = False
        self._warmed = False
        # Whether a dialog is open over the tab.
        self._covered = False
        self._activity = Lines(lambda width: [self._activity_line(width)])
        self._controls = Lines(lambda width: [self._control_line(width)])

    @property
    def busy(self) -> bool:
        return self._work is not None

    def on_mount(self) -> None:
        self._unsubscribe = self.workspace.events.subscribe(self._hear)
        self._spinner = self.set_interval(SPIN, self._spin, pause=True)

    async def on_unmount(self) -> None:
        self._unsubscribe()
        if self._work:
            self.action_stop()
            await asyncio.wait([self._work], timeout=PARTING)

    def on_show(self) -> None:
        self.view.redraw()
        self.count_tools()
        if not self._warmed:
            self._warmed = True
            self._warm_up()

    @work(group="warm", exclusive=True)
    async def _warm_up(self) -> None:
        """Load the SDK and start a local model while the user types."""
        try:
            await self.conversation.connect()
        except PortholeError as error:
            if describe_model(self.workspace.config)[0]:
                self._complain(error)
        # The SDK's types stay for good. Scanning them would stall the stream.
        garbage.settle()
        self.shown.welcome.changed()
        self.count_tools()

    def _hear(self, event: Event) -> None:
        if isinstance(event, ServerChanged | ServerRemoved | CatalogChanged | RestrictionsChanged):
            self.shown.welcome.changed()
            self.call_later(self.count_tools)
        elif self.shown.take(event) and not self._stale:
            self._stale = True
            # The event may come from a task that began outside the app.
            self.call_later(self.set_timer, FRAME, self._draw)

    def _draw(self) -> None:
        self._stale = False
        self.view.redraw()
        self.draw_bars()

    def _spin(self) -> None:
        """Turn the spinner, but not under a dialog, all of which would be drawn again."""
        was_covered, self._covered = self._covered, self.app.screen is not self.screen
        if not (was_covered and self._covered):
            self.draw_bars()

    @work(group="count", exclusive=True)
    async def count_tools(self) -> None:
        if self.display:
            offered = await self.conversation.tools.offered()
            self.offered = len(offered), sum(offer.tokens for offer in offered)
            self._draw()

    def ask(self) -> None:
        """Ask what is in the box. A question that could not be asked goes back into it."""
        question = self.box.text

        async def turn() -> None:
            self.box.clear()
            asked = self.shown.questions
            try:
                await self.conversation.ask(question.strip())
            finally:
                if self.shown.questions == asked and self.is_attached:
                    self.box.insert(question, (0, 0))

        self._start(turn, "Starting", sends=True)

    def run_prompt(self, server: str, name: str, arguments: JsonObject) -> None:
        """Run a prompt. As the very first message it waits, so that the banner can be read."""
        fetch = self.conversation.run_prompt if self._disclosed else self.conversation.attach_prompt
        self._start(partial(fetch, server, name, arguments), "Getting the prompt")

    def attach(self, server: str, uri: str) -> None:
        self._start(partial(self.conversation.attach, server, uri), "Reading the resource")

    def resume(self, id: str) -> None:
        async def load() -> None:
            caller = self._new_caller()
            await self._retell(await Conversation.resume(self.workspace, caller, id))

        self._start(load, "Opening the conversation")

    async def _retell(self, conversation: Conversation) -> None:
        shown = ConversationBlocks(conversation, self._key_for)
        await asyncio.to_thread(list, map(shown.take, await conversation.events()))
        if conversation.can_proceed and shown.ending is None and shown.requests:
            shown.add(Remark("This turn did not reach its end.", "‖", UNSURE))
        self._turn_to(conversation, shown)

    def forget(self, conversation: str) -> None:
        """Take a conversation off the screen, once its turn has been stopped."""
        drawn_picture.cache_clear()
        if conversation == self.conversation.id and self._work:
            self.action_stop()
            self._work.add_done_callback(lambda _: self.call_later(self.forget, conversation))
        elif conversation == self.conversation.id:
            self.action_new()

    def action_new(self) -> None:
        """Start a conversation with the same model and switches, and without the approvals."""
        if self.is_free():
            new = Conversation.new(self.workspace, self._new_caller(), self.conversation.model)
            new.tools.off.update(self.conversation.tools.off)
            self._turn_to(new, ConversationBlocks(new, self._key_for))

    def action_stop(self) -> None:
        if self._work and not self._work.cancelling():
            self._work.cancel()

    def is_free(self) -> bool:
        if self.busy:
            self.notify(f"The turn is not over. Wait, or press {self._key_for('agent.stop')}.")
        return not self.busy

    def keep_choices(self) -> None:
        """Store the model and the switches, unless a turn is under way, which does so itself."""
        self.count_tools()
        self.draw_bars()
        if not self.busy:
            self.run_worker(self.conversation.save_choices())

    def _new_caller(self) -> Caller:
        return screen_caller(self.app, self.workspace, self.action_stop)

    def _turn_to(self, conversation: Conversation, shown: ConversationBlocks) -> None:
        self._disclosed &= conversation.disclosure == self.conversation.disclosure
        conversation.caller.step = self.conversation.caller.step
        self.conversation, self.shown = conversation, shown
        self.view.show(shown.blocks)
        self.box.placeholder = f"Ask {conversation.recipient.title}"
        if conversation.services.config.agent.command:
            self._warm_up()
        self.count_tools()
        self._announce()
        if self.has_focus_within:
            self.screen.set_focus(self.box)

    def _start(self, job: Callable[[], Awaitable[object]], doing: str, sends: bool = False) -> None:
        async def run() -> None:
            conversation, journal = self.conversation, self.conversation.journal
            try:
                await job()
                if conversation.journal is not journal:
                    # It was read again, so another process may have added turns.
                    await self._retell(conversation)
            except PortholeError as error:
                self._complain(error)

        if self.is_free() and self._banner_holds():
            self._disclosed |= sends
            self.shown.activity = doing
            self._work = asyncio.create_task(run())
            self._work.add_done_callback(self._finished)
            # The worker reports a fault. Its cancelling must not cut the storing of a stop short.
            self.run_worker(asyncio.shield(self._work))
            self._spinner.resume()
            self.view.action_last()
            self._announce()

    def _banner_holds(self) -> bool:
        """Nothing starts under a banner that names a destination which the model no longer has."""
        welcome, now = self.shown.welcome, self.conversation.recipient
        if welcome.recipient in (None, now) or self.workspace.config.agent.command:
            return True
        welcome.recipient = now
        welcome.changed()
        self._complain(UsageError(f"The model is now at {now.name}. To go on there, send again."))
        self._announce()
        return False

    def _complain(self, error: PortholeError) -> None:
        text = self.workspace.secrets.redact(str(error))
        if self.shown.blocks[-1].text != text:
            self.shown.add(Remark(text, "✗", BAD))

    def _finished(self, _: asyncio.Task[None]) -> None:
        self._work = None
        self.shown.welcome.changed()
        self._spinner.pause()
        self.call_later(self._announce)

    def _announce(self) -> None:
        self._draw()
        self.refresh_bindings()

    def compose(self) -> ComposeResult:
        yield from (self.view, self._activity, self.box, self._controls)

    def _button(self, label: str, action: str, main: bool = False) -> Content:
        key = short_key(self, f"agent.{action.replace('_', '-')}")
        return button(f"{label} {key}".strip(), f"owner({action!r})", main)

    def _activity_line(self, width: int) -> Content:
        """What is going on, above the question box."""
        conversation, shown, left = self.conversation, self.shown, Content()
        right = [] if self.view.following else [button("↓ Latest", "owner('latest')")]
        if self.busy:
            sign = SPINNER[int(time.monotonic() / SPIN) % len(SPINNER)]
            left = said(f"{sign} ", "$text-primary") + said(shown.activity, MUTED)
            # While a dialog is open, the same key answers it.
            right += [self._button("Stop", "stop")] * (not self._covered)
        elif conversation.can_proceed:
            label = WAYS_ON.get(shown.ending or Ending.DONE, "Go on")
            if isinstance(shown.blocks[-1], Attachment) or not shown.requests:
                label = f"Send to {conversation.recipient.title}"
            left = self._button(label, "go_on", main=True)
            if shown.ending is Ending.CONTEXT_FULL:
                left += " " + self._button("New", "new")
        elif shown.turns > 1:
            left = said(f"In all: {conversation.usage.phrase}", FAINT)
        return spread(left, Content(" ").join(right), width)

    def _control_line(self, width: int) -> Content:
        """The model, the tools and what can be done, below the question box."""
        roomy, (count, tokens) = width >= ROOMY, self.offered
        gap = "   " if roomy else "  "
        tools = said(counted(count, "tool") + f", about {tokens:,} tokens" * roomy, MUTED)
        is_stepping = self.conversation.caller.step
        step = said("● Step", f"bold {UNSURE}") if is_stepping else said("○ Step", MUTED)
        verbs = {"bring": "Attach"} if width >= 62 else {}
        verbs |= {"new": "New", "past": "Past", "export": "Export"}
        links = {name: said(verb, "$text-primary") for name, verb in verbs.items()}
        right = _linked(gap if "bring" in verbs else " ", **links)
        rest = Content(gap) + _linked(gap, tools=tools, step=step)
        room = max(width - rest.cell_length - right.cell_length - 1, 6)
        name = one_line(self.conversation.model)
        model = said(name if len(name) <= room else name.removeprefix("claude-"), "$text-accent")
        return spread(_linked("", model=model.truncate(room, ellipsis=True)) + rest, right, width)

    def draw_bars(self) -> None:
        self._activity.refresh()
        self._controls.refresh()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "stop":
                return self.busy
            case "back":
                return not self.busy and self.view.has_focus
            case "go_on":
                return not self.busy and self.conversation.can_proceed
            case "request":
                return bool(self.shown.requests)
            case "copy_answer":
                return self._passage() is not None
            case "sources":
                return bool((passage := self._passage()) and passage.answer.marks)
            case "latest":
                return not self.view.following
        return True

    def on_question_box_sent(self) -> None:
        self.ask()

    def on_question_box_left(self) -> None:
        self.view.cursor = len(self.shown.blocks)
        self.screen.set_focus(self.view)

    def on_conversation_view_left(self) -> None:
        self.action_back()

    def on_scroller_moved(self) -> None:
        self.draw_bars()

    def action_back(self) -> None:
        self.screen.set_focus(self.box)

    def action_go_on(self) -> None:
        self._start(self.conversation.proceed, "Starting", sends=True)

    def action_page(self, step: int) -> None:
        self.view.page(step)

    def action_latest(self) -> None:
        self.view.action_last()

    def action_step(self) -> None:
        self.conversation.caller.step = not self.conversation.caller.step
        self.draw_bars()

    def _chosen(self) -> int:
        """The block that an action is about: the cursor's, or from the question box the last."""
        return self.view.cursor if self.view.has_focus else len(self.shown.blocks) - 1

    def _passage(self) -> Passage | None:
        earlier = reversed(self.shown.blocks[: self._chosen() + 1])
        return next((block for block in earlier if isinstance(block, Passage)), None)

    def action_copy_answer(self) -> None:
        if passage := self._passage():
            desktop.copy(self.app, passage.answer.text)

    @work
    async def action_sources(self, start: int = 0) -> None:
        """`start` is the place of the mark that was clicked."""
        if passage := self._passage():
            titles = {id: card.call.title for id, card in self.shown.cards.items()}
            picker = pickers.SourcesScreen(passage.answer, titles, start)
            mark = await self.app.push_screen_wait(picker)
            if mark and (card := self.shown.cards.get(mark.call)):
                self.post_message(ShowCall(card.call))

    def action_release(self) -> None:
        if isinstance(card := self.view.current, Card):
            self._start(partial(self.conversation.release, card.call), "Waiting for your answer")

    def action_request(self) -> None:
        chosen = self.shown.request_of(self._chosen())
        self.app.push_screen(RequestScreen(self.conversation, self.shown.requests, chosen))

    @work
    async def action_model(self) -> None:
        known = [self.conversation.model, self.workspace.config.agent.model]
        known += MODELS * names_anthropic(self.workspace.config)
        if model := await self.app.push_screen_wait(pickers.ModelScreen(known)):
            self.conversation.model = model
            self.keep_choices()

    def action_tools(self) -> None:
        picker = pickers.SwitchesScreen(self.conversation)
        self.app.push_screen(picker, lambda _: self.keep_choices())

    async def action_past(self) -> None:
        if self.is_free():
            read = self.workspace.records.conversations
            summaries = await asyncio.to_thread(read, MOST_CONVERSATIONS)
            picker = pickers.PastScreen(summaries, self.conversation.id)
            self.app.push_screen(picker, lambda chosen: self.resume(chosen.id) if chosen else None)

    def action_bring(self) -> None:
        if self.is_free():
            self.app.push_screen(pickers.BringScreen(self.workspace.servers.states()), self._bring)

    def _bring(self, call: Call | None) -> None:
        if call is None:
            return
        catalog = self.workspace.servers.state(call.server).catalog
        if call.kind is Kind.RESOURCE:
            self.attach(call.server, call.name)
        elif member(catalog.prompt(call.name), "arguments"):
            self.post_message(OpenInForm(call))
            self.notify(f"Fill it in, and press {self._key_for('call.to-claude')}.")
        else:
            self.run_prompt(call.server, call.name, {})

    @work
    async def action_export(self) -> None:
        from porthole.agent.export.formats import export

        if not self.conversation.started:
            self.notify("There is nothing to export yet.")
        elif suffix := await self.app.push_screen_wait(pickers.ExportScreen()):
            id = self.conversation.id
            text = await export(self.workspace, id, suffix)
            desktop.save(self.app, text, f"conversation-{id}.{suffix}")


def _linked(gap: str, **labels: Content) -> Content:
    return Content(gap).join(clickable(text, f"owner({name!r})") for name, text in labels.items())
