"""A small app round a form, and a scripted gate."""

import json
import re
from contextlib import asynccontextmanager

from textual.containers import VerticalScroll
from textual.events import Key
from textual.widgets import Button

from porthole.calls.questions import about_call
from porthole.gate.flows import CallFlow, Grant, Reason, Ruling, Why
from porthole.gate.gate import Checked
from porthole.models.calls import Actor, Call
from porthole.models.plain import leaves, spell
from porthole.models.verdicts import Assessment, Decision, Flag, Leaf, Verdict
from porthole.ui.dialogs.approval import ApprovalScreen, Editor
from porthole.ui.form.form import SchemaForm
from porthole.ui.key_order import OrderedKeysApp

BARCODE = r"TCGA-[A-Z0-9]{2}-[A-Z0-9]{4}"


def judge(arguments):
    """`query` is seen to leave, a barcode is flagged, and an Ensembl id loses its version."""
    sent = json.loads(re.sub(r"(ENSG\d+)\.\d+", r"\1", json.dumps(arguments)))
    found = []
    for (parts, value), (_, before) in zip(leaves(sent), leaves(arguments), strict=True):
        text = value if isinstance(value, str) else json.dumps(value)
        leaf = Leaf(spell(parts), text, Verdict.MAY_LEAVE)
        leaf.original = before if before != value else None
        if parts == ("query",):
            leaf.verdict, leaf.to, leaf.seen = Verdict.LEAVES, ["eutils.example.org"], True
        if spans := [match.span() for match in re.finditer(BARCODE, text)]:
            leaf.flags = [Flag("rule:barcode", "It holds a patient barcode.", spans)]
        found.append(leaf)
    return Assessment(
        sent,
        found,
        Verdict.MAY_LEAVE,
        "pubmed (watched: eutils.example.org)",
        Decision.ASK,
        ["pubmed is not sealed."],
        [] if any(leaf.flags for leaf in found) else ["--allow pubmed.search"],
    )


async def assess(arguments):
    return judge(arguments)


class FormApp(OrderedKeysApp):
    CSS = "VerticalScroll { border: round $primary; scrollbar-size-vertical: 1; height: 1fr; }"
    AUTO_FOCUS = "Cell"
    BINDINGS = (("f4", "raw"),)

    def __init__(self, schema, values=None, **options):
        super().__init__()
        self.form = SchemaForm(schema, values, **options)
        self.form.sheet.cell.cursor_blink = False
        self.submitted = []

    def compose(self):
        yield VerticalScroll(self.form, can_focus=False)
        yield Button("Call", compact=True)

    def action_raw(self):
        self.form.toggle_raw()

    def on_schema_form_submitted(self, message):
        self.submitted.append(message.arguments)


def screen_text(app):
    return "\n".join(strip.text.rstrip() for strip in app.screen._compositor.render_strips())


def locate(app, text):
    lines = screen_text(app).split("\n")
    return next((line.index(text), y) for y, line in enumerate(lines) if text in line)


def underlined(app):
    strips = app.screen._compositor.render_strips()
    return "".join(s.text for strip in strips for s in strip if s.style and s.style.underline)


async def until(pilot, condition):
    for _ in range(3000):
        if condition():
            return
        await pilot.pause(0.02)
    raise AssertionError(screen_text(pilot.app))


async def sees(pilot, text, present=True):
    await until(pilot, lambda: (text in screen_text(pilot.app)) == present)


async def keys(pilot, *names):
    """Send keys without waiting between them, as a fast typist does."""
    for name in names:
        pilot.app.post_message(Key(name, name if len(name) == 1 else None))
    await pilot.pause()
    await until(pilot, lambda: not pilot.app.keys_pending)
    await pilot.pause()


@asynccontextmanager
async def opened(schema, values=None, size=(60, 24), **options):
    app = FormApp(schema, values, **options)
    async with app.run_test(size=size) as pilot:
        await pilot.pause()
        yield app.form, pilot


class QuestionApp(OrderedKeysApp):
    def __init__(self, question):
        super().__init__()
        self.question = question
        self.answers = []

    def on_mount(self):
        self.push_screen(self.question, self.answers.append)


def held(arguments, name="search", actor=Actor.CLAUDE, **fields):
    return Call("pubmed", name, arguments, actor=actor, assessment=judge(arguments), **fields)


def question_about(call):
    """The question for a call whose assessment is made up. With options, a grant could allow it."""
    needs = (Grant(frozenset(), call.origin),) if call.assessment.options else ()
    ruling = Ruling(Decision.ASK, (Reason(Decision.ASK, Why.NOT_GRANTED, needs=needs),))
    where = {"verdict": call.assessment.verdict, "reach": None}
    flow = CallFlow(tool=call.origin, kind=call.kind, actor=call.actor, **where)
    return about_call(call, Checked(call.assessment, flow, ruling))


def dialog_for(call, assess=assess, schema=None):
    editor = Editor(call.arguments, schema or {}, assess)
    return ApprovalScreen(question_about(call), call.assessment, editor)


@asynccontextmanager
async def asked(question, size=(80, 24)):
    async with QuestionApp(question).run_test(size=size) as pilot:
        await until(pilot, lambda: question.armed)
        await pilot.pause()
        yield pilot
