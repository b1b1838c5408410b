"""The line above the question box, which says what is going on, and the controls below it."""

import time
from collections.abc import Callable

from textual.content import Content

from porthole.agent.conversation import Conversation
from porthole.agent.events import Ending
from porthole.text import counted, one_line
from porthole.ui.agent.cards import Attachment
from porthole.ui.agent.conversation_blocks import ConversationBlocks
from porthole.ui.pane import button, clickable
from porthole.ui.rows import spread
from porthole.ui.verdicts import FAINT, MUTED
from porthole.ui.viewer.reports import UNSURE, said
from porthole.ui.viewer.status import SPINNER

KeyFor = Callable[[str], str]
ROOMY = 84
_WAYS_ON = {
    Ending.CONTEXT_FULL: "Cut old results",
    Ending.UNREACHABLE: "Try again",
    Ending.FAILED: "Try again",
    Ending.REFUSED: "Try again",
}


def _button(label: str, action: str, key_for: KeyFor, main: bool = False) -> Content:
    key = key_for(f"agent.{action.replace('_', '-')}")
    return button(f"{label} {key}".strip(), f"owner({action!r})", main)


def activity_line(
    conversation: Conversation,
    shown: ConversationBlocks,
    key_for: KeyFor,
    width: int,
    *,
    busy: bool,
    following: bool,
    covered: bool,
) -> Content:
    right = [] if following else [button("↓ Latest", "owner('latest')")]
    left = Content()
    if busy:
        sign = SPINNER[int(time.monotonic() * 10) % len(SPINNER)]
        left = said(f"{sign} ", "$text-primary") + said(shown.activity, MUTED)
        # While a dialog is open, the same key answers it.
        right += [_button("Stop", "stop", key_for)] * (not covered)
    elif conversation.can_proceed:
        unsent = isinstance(shown.blocks[-1], Attachment) or not shown.requests
        label = _WAYS_ON.get(shown.ending or Ending.DONE, "Go on")
        label = f"Send to {conversation.recipient.title}" if unsent else label
        left = _button(label, "go_on", key_for, main=True)
        if shown.ending is Ending.CONTEXT_FULL:
            left += " " + _button("New", "new", key_for)
    elif shown.turns > 1:
        left = said(f"In all: {conversation.usage.phrase}", FAINT)
    return spread(left, Content(" ").join(right), width)


def control_line(conversation: Conversation, offered: tuple[int, int], width: int) -> Content:
    roomy = width >= ROOMY
    count, tokens = offered
    tools = counted(count, "tool") + f", about {tokens:,} tokens" * roomy
    step = said("● Step", f"bold {UNSURE}") if conversation.caller.step else said("○ Step", MUTED)
    choices = {"tools": said(tools, MUTED), "step": step}
    verbs = {"bring": "Attach", "new": "New", "past": "Past", "export": "Export"}
    if width < 62:
        del verbs["bring"]
    gap = "   " if roomy else "  "
    links = {name: said(verb, "$text-primary") for name, verb in verbs.items()}
    right = _linked(links, gap if "bring" in verbs else " ")
    rest = _linked(choices, gap)
    room = max(width - rest.cell_length - right.cell_length - len(gap) - 1, 6)
    name = one_line(conversation.model)
    model = said(name if len(name) <= room else name.removeprefix("claude-"), "$text-accent")
    left = _linked({"model": model.truncate(room, ellipsis=True), **choices}, gap)
    return spread(left, right, width)


def _linked(labels: dict[str, Content], gap: str) -> Content:
    return Content(gap).join(clickable(text, f"owner({name!r})") for name, text in labels.items())
