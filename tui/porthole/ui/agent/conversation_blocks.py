"""Turn a conversation's events into blocks, as they happen or from its log."""

from collections.abc import Callable

from porthole.agent import events
from porthole.agent.conversation import Conversation
from porthole.events import CallEvent, CallProgressed, Event, LedgerWritten
from porthole.models.calls import CallState
from porthole.ui.agent.answers import Answer
from porthole.ui.agent.blocks import Block, QuestionBlock, Remark, Thinking, TurnEnd, Welcome
from porthole.ui.agent.cards import Attachment, Card
from porthole.ui.viewer.markdown import MARK_STYLES, SIGNS

LEGENDS = {
    events.MarkKind.UNSUPPORTED: "in no result: check before use",
    events.MarkKind.HELD: "filled in by Porthole: not seen by the model",
}
DISCARDED = "This reply broke off. Its numbers are unchecked, and the model will not see it again."


class ConversationBlocks:
    def __init__(self, conversation: Conversation, key_for: Callable[[str], str]) -> None:
        self.welcome = Welcome(conversation, key_for)
        self.blocks: list[Block] = [self.welcome]
        self.requests: list[events.RequestSent] = []
        self.questions = self.turns = 0
        # What the turn is busy with, and how the last one ended, if it did.
        self.activity = ""
        self.ending: events.Ending | None = None
        self._conversation = conversation
        self.cards: dict[str, Card] = {}
        self._answer = Answer()
        self._thinking: Thinking | None = None

    def add(self, block: Block) -> None:
        last = self.blocks[-1]
        if type(block) is type(last) and isinstance(block, Card | Remark):
            block.spaced = False
        if self.welcome.hints:
            self.welcome.hints = False
            self.welcome.changed()
        block.requests_before = len(self.requests)
        self.blocks.append(block)

    def request_of(self, index: int) -> int:
        """The request that first carried a block, or else the one that it answers or ends."""
        block = self.blocks[index]
        carried = isinstance(block, Welcome | QuestionBlock | Card)
        return max(min(block.requests_before + carried, len(self.requests)) - 1, 0)

    def take(self, event: Event) -> bool:
        """Whether the event was about this conversation."""
        if isinstance(event, events.AgentEvent):
            if event.conversation != self._conversation.id:
                return False
            self._follow(event)
            return True
        match event:
            case CallEvent(call):
                if card := self.cards.get(call.id):
                    waiting = call.state is CallState.WAITING
                    self.activity = "Waiting for your approval" if waiting else "Calling tools"
            case CallProgressed(call_id):
                if card := self.cards.get(call_id):
                    card.progress = event
            case LedgerWritten(entry):
                card = self.cards.get(entry.call or "")
            case _:
                card = None
        if card:
            card.changed()
        return card is not None

    def _follow(self, event: events.AgentEvent) -> None:
        match event:
            case events.QuestionAsked():
                self.questions, self.ending = self.questions + 1, None
                self.add(QuestionBlock(event.text))
            case events.Attached():
                self.cards[event.call.id] = Attachment(event, self._conversation)
                self.add(self.cards[event.call.id])
            case events.RequestSent():
                self.requests.append(event)
                self._answer, self._thinking, self.ending = Answer(), None, None
                self.activity = f"Waiting for {self._conversation.recipient.title}"
            case events.ThinkingStreamed():
                self._think(event.text)
            case events.TextStreamed():
                self._write(event.text)
            case events.ReplyFinished():
                self._finish(event.thinking, event.text)
                for mark in event.marks:
                    if mark.form is events.Form.PICTURE and (card := self.cards.get(mark.call)):
                        self._answer.pictures[mark.call] = card.hand_over_pictures()
                self._answer.finish(event.marks)
                for kind, legend in LEGENDS.items():
                    if event.quoted(kind):
                        self.add(Remark(legend, SIGNS[kind], MARK_STYLES[kind].split()[-1]))
            case events.ReplyDiscarded():
                self._finish("", event.text)
                self._answer.finish([], discarded=True)
                if event.text.strip():
                    self.add(Remark(DISCARDED))
            case events.CallProposed():
                card = self.cards[event.call.id] = Card(event.call, self._conversation)
                self.add(card)
                self.activity = "Calling tools"
            case events.ResultReturned() if event.call_id in self.cards:
                self.cards[event.call_id].returned = event
                self.cards[event.call_id].changed()
            case events.Remarked():
                self.add(Remark(event.text))
            case events.TurnEnded():
                self.turns, self.ending = self.turns + 1, event.ending
                self.add(TurnEnd(event, bool(self._answer.passages), bool(self._answer.marks)))
                self._answer = Answer()

    def _think(self, piece: str) -> None:
        if self._thinking is None:
            self._thinking = Thinking()
            self.add(self._thinking)
        self._thinking.text += piece
        self._thinking.changed()
        self.activity = "Thinking"

    def _write(self, piece: str) -> None:
        if self._thinking and self._thinking.streaming:
            self._thinking.streaming = False
            self._thinking.changed()
        for passage in self._answer.extend(piece):
            self.add(passage)
        self.activity = "Writing"

    def _finish(self, thinking: str, text: str) -> None:
        """The whole texts replace what was streamed. The log has only these."""
        if thinking.strip():
            self._think("")
            assert self._thinking
            self._thinking.text = thinking
        if not text.startswith(self._answer.text):
            stale = set(self._answer.passages)
            self.blocks[:] = [block for block in self.blocks if block not in stale]
            self._answer = Answer()
        self._write(text[len(self._answer.text) :])
