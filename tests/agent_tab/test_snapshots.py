"""How a conversation looks, narrow and dark, and wide and light."""

import pytest
from textual.app import App

from porthole.agent import events
from porthole.agent.conversation import Conversation
from porthole.calls.caller import Caller
from porthole.models.calls import Call, CallState
from porthole.models.servers import Contact, Outcome
from porthole.models.verdicts import Assessment, Decision, Flag, Leaf, Verdict
from porthole.ui import themes
from porthole.ui.agent.conversation_blocks import ConversationBlocks
from porthole.ui.agent.conversation_view import ConversationView
from porthole.workspace.workspace import Workspace
from tests.support.workspaces import make_config, python_server

ANSWER = "## Result\n\n- **AGR3** leads, in 512 patients\n\n| view | r2 |\n|-|-:|\n| `rna` | 0.4 |"


def call(server, name, leaf, state, text, **fields):
    arguments = {leaf.path: leaf.text}
    assessment = Assessment(arguments, [leaf], leaf.verdict, server, Decision.ALLOW)
    assessment.result_policy = "its result goes to Anthropic"
    result = {"content": [{"type": "text", "text": text}]}
    fields |= {"state": state, "assessment": assessment, "result": result, "seconds": 0.012}
    return events.CallProposed("c", Call(server, name, arguments, **fields))


def happenings():
    flag = Flag("from:lab", '"AGR3" came from lab › genes', [(0, 4)])
    query = Leaf("query", "AGR3 cancer", Verdict.LEAVES, ["web.example"], True, [flag])
    refused = [Contact("other.example", 443, Outcome.REFUSED)]
    usage, number = events.Usage(1200, 80), ANSWER.index("512")
    return [
        events.QuestionAsked("c", "Which gene leads?"),
        events.RequestSent("c", "r", 0, "model", 1, 100),
        call("lab", "genes", Leaf("factor", "1", Verdict.STAYS), CallState.DONE, "AGR3"),
        call("web", "search", query, CallState.ERROR, '{"found":0}', contacts=refused),
        events.ReplyFinished(
            "c",
            ANSWER,
            "One gene.",
            [events.Mark(number, number + 3, events.MarkKind.UNSUPPORTED)],
            usage,
            "end_turn",
        ),
        events.TurnEnded("c", events.Ending.DONE, "", usage),
    ]


@pytest.mark.parametrize(
    ("theme", "size"), [(themes.DARK, (47, 40)), (themes.LIGHT, (114, 32))], ids=["dark", "light"]
)
def test_conversation(snap_compare, theme, size):
    config = make_config(*(python_server(n, "instant.py") for n in ("lab", "web")), api_key="key")
    workspace = Workspace(config)
    conversation = Conversation(workspace, Caller(), "c", "model")
    shown = ConversationBlocks(conversation, str)
    for event in happenings():
        shown.take(event)

    class Reading(App):
        def compose(self):
            self.register_theme(theme)
            self.theme = theme.name
            yield ConversationView(shown.blocks)

    assert snap_compare(Reading(), terminal_size=size, press=["down", "down", "down"])
    workspace.store.close()
