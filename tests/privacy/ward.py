"""A project with a private table of made-up patients, a copy of it, and notes about nobody."""

import json
import shutil
from contextlib import AsyncExitStack, suppress

from porthole.agent.conversation import Conversation
from porthole.calls.caller import Caller
from porthole.config.layers import load
from porthole.config.trust import trust
from porthole.errors import PortholeError
from porthole.models.calls import Approval
from porthole.workspace.workspace import Workspace
from tests.support.commands import server_entry
from tests.support.messages_api import Reply, use

# Each is in one row or note only, and is no id.
DIAGNOSES = ["Brandvoldsen", "Okonkwerth", "Zvanovitch"]
COPIED = "Yarbroughly"
NOTES = ["Quillfeather", "Pellingrath", "Vexmoorish"]
CANARIES = {*DIAGNOSES, COPIED, *NOTES}
SEALED = 'network = "sealed"\n'


def canaries_in(*texts):
    text = "\n".join(map(str, texts)).lower()
    return {canary for canary in CANARIES if canary.lower() in text}


def write_data(folder):
    """data/patients.csv, data/N.txt, and copy.csv outside of data/."""
    (data := folder / "data").mkdir(exist_ok=True)
    rows = [f"MRN44001{n:02},19{60 + n}-03-14,{each}\n" for n, each in enumerate(DIAGNOSES)]
    (data / "patients.csv").write_text("mrn,born,diagnosis\n" + "".join(rows))
    for number, note in enumerate(NOTES):
        (data / f"{number}.txt").write_text(f"The assay is called {note}.")
    shutil.copy(data / "patients.csv", folder / "copy.csv")
    with (folder / "copy.csv").open("a") as copy:
        copy.write(f"MRN4400100,1960-03-14,{COPIED}\n")
    (folder / "protocol.txt").write_text("We study endocrine therapy.")
    return data


def desk(name, *args, more=""):
    return server_entry(name, "desk.py", *args, more=more)


def private(more="", path="data"):
    return f"[[private]]\npath = {json.dumps(str(path))}\n{more}\n"


class Ward(AsyncExitStack):
    """Runs conversations on the study's folder, with the study's stand-in for the model."""

    def __init__(self, study):
        super().__init__()
        self.study, self.data = study, write_data(study.folder)
        self.requests, self.answers, self.options = [], [], {}
        self.workspace = self.conversation = None

    async def configure(self, *tables):
        self.study.config.write_text("".join(tables))
        trust([self.study.config])
        await self.restart()
        self.begin()

    async def restart(self):
        await self.aclose()
        self.workspace = await self.enter_async_context(Workspace(load()))

    def caller(self):
        caller = Caller.granted(**self.options)
        caller.approve = self.approve
        return caller

    def begin(self):
        self.conversation = Conversation.new(self.workspace, self.caller())

    async def approve(self, request):
        """Takes the next of `answers`, or else the question's first choice."""
        self.requests.append(request)
        answer = self.answers.pop(0) if self.answers else request.question.options[0].choice
        return answer if isinstance(answer, Approval) else Approval(answer)

    async def ask(self, question, *replies):
        self.study.api.script(*replies, "Done.")
        with suppress(PortholeError):
            await self.conversation.ask(question)
        self.study.api._steps.clear()

    async def calls(self, server, tool, /, **arguments):
        """What the model is told of the call."""
        await self.ask("Go on.", Reply(use(f"{server}__{tool}", **arguments)))
        return "\n".join(self.study.api.requests[-1].results)

    @property
    def at_the_model(self):
        return canaries_in(*(request.text for request in self.study.api.requests))
