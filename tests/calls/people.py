"""Callers who answer as they are told to, and a model that reads results."""

from porthole.calls.caller import Caller
from porthole.models.calls import Actor, Approval, Call
from porthole.models.questions import Choice
from porthole.results.content import as_text
from tests.gate.scenes import ANTHROPIC

ONCE, DENY = Approval(Choice.ONCE), Approval(Choice.DENY, reason="too early")


def person(*answers, **options):
    """A caller who gives these answers in turn, and the assessments that they were shown."""
    waiting, shown = list(answers), []

    async def approve(call):
        shown.append(call.assessment)
        caller.questions.append(call.question)
        answer = waiting.pop(0)
        return answer if isinstance(answer, Approval) else Approval(answer)

    caller = Caller.granted(**options)
    caller.approve, caller.questions = approve if answers else None, []
    return caller, shown


def by_claude(server, name, /, **arguments):
    return Call(server, name, arguments, actor=Actor.CLAUDE)


class Model:
    """Makes calls as the agent does. With no answers, there is nobody to ask."""

    def __init__(self, workspace, *answers, recipient=ANTHROPIC, stored=None, **options):
        self.workspace = workspace
        self.caller, _ = person(*answers, **options)
        self.questions = self.caller.questions
        workspace.releases.set_recipient(self.caller, recipient)
        self.caller.restore(stored or {})

    async def calls(self, server, name, /, **arguments):
        """What it is told of the call."""
        self.call = await self.workspace.calls.run(
            by_claude(server, name, **arguments), self.caller
        )
        if self.call.state in ("denied", "invalid"):
            return self.call.error
        self.release = await self.workspace.releases.result(self.call, self.caller)
        return self.release.note or as_text(self.release.content)


def entries(workspace, text=""):
    """The ledger, oldest first, without the starts of open servers."""
    return [it for it in workspace.store.ledger.entries(text)[::-1] if it.kind != "start"]


def text_result(text):
    return {"content": [{"type": "text", "text": text}]}
