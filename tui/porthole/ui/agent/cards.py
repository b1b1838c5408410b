"""A call as a card: where it went, with what, and what came back."""

import json
import re
from dataclasses import replace
from functools import cached_property
from itertools import islice

from textual.content import Content

from porthole.agent.conversation import Conversation
from porthole.agent.events import Attached, MarkKind, ResultReturned
from porthole.agent.filling import pictures
from porthole.events import CallProgressed
from porthole.models.calls import Call, CallState, Kind
from porthole.models.plain import JsonObject, leaves, spell
from porthole.models.verdicts import Leaf, Verdict
from porthole.results.amounts import duration
from porthole.results.content import as_text, blocks, cell_text, looks_like_json, mime_of, texts
from porthole.results.result import LIGHT, weight
from porthole.results.tables import table_of
from porthole.text import one_line
from porthole.ui import verdicts
from porthole.ui.agent.blocks import Folding, drawn_picture, excerpt, link
from porthole.ui.pane import button, clickable
from porthole.ui.rows import spread
from porthole.ui.verdicts import COLOURS, FAINT, FLAG_STYLE, MUTED, highlighted, leaf_line
from porthole.ui.viewer.inline import table_lines
from porthole.ui.viewer.layout import flowed, packed, tinted
from porthole.ui.viewer.markdown import MARK_STYLES, SIGNS
from porthole.ui.viewer.reports import STATES, UNSENT, UNSURE, ending, notices, said, sent_verdict
from porthole.ui.viewer.status import progress_lines
from porthole.ui.viewer.syntax import coloured

MOST_LEAVES = 12
MOST_LINES = 6
PREVIEW = 1500
INDENT = "    "


class Card(Folding):
    """Open while it runs, if it fails, and for a picture. Folded, it still says what went where."""

    def __init__(self, call: Call, conversation: Conversation) -> None:
        self.call = call
        self.progress: CallProgressed | None = None
        self.returned: ResultReturned | None = None
        self._conversation = conversation
        self._secrets = conversation.services.secrets
        self._is_in_answer = False

    @property
    def opens_itself(self) -> bool:
        if self.call.state is CallState.DONE:
            mimes = (mime_of(block) for _, block in blocks(self.call.result))
            return not self._is_in_answer and any(it.startswith("image/") for it in mimes)
        return self.call.state not in (CallState.NEW, CallState.CANCELLED)

    @property
    def can_release(self) -> bool:
        return self._conversation.can_release(self.call)

    @cached_property
    def _pictures(self) -> list[bytes]:
        """Decoded once, when the result is there."""
        return pictures(self.call.result)

    def hand_over_pictures(self) -> list[bytes]:
        """Its pictures, for an answer. The card then folds, so that they are shown once."""
        self._is_in_answer = True
        self.changed()
        return self._pictures

    def draw(self, width: int) -> list[Content]:
        room = width - len(INDENT) - 1
        summary = packed(self._summary(), room)
        heading_width = max(len(self.call.title), 30) + 20
        beside = len(summary) == 1 and summary[0].cell_length + heading_width < width
        heading = self._heading(summary.pop() if beside else Content(), width - 1)
        body = summary + self._fitted(notices(self.call), room)
        if self.progress and self.call.state is CallState.RUNNING:
            body += self._fitted(progress_lines(self.progress, room), room)
        if self.is_open:
            body += self.details(room)
        return tinted([clickable(heading, "fold"), *(INDENT + line for line in body)], width)

    def details(self, width: int) -> list[Content]:
        lines = self._arguments(width) + self._fitted(ending(self.call), width)
        if self.call.result is not None:
            lines += self._result(self.call.result, width)
        notes = ["edited by you"] * self.call.edited
        notes += [f"allowed by {self.call.allowed_by}"] * bool(self.call.allowed_by)
        return lines + packed([*(said(note, FAINT) for note in notes), self.buttons()], width)

    def buttons(self) -> Content:
        form = button("Form", "form") + " " if self.call.server else Content()
        release = " " + button("Release", "release") if self.can_release else Content()
        return form + button("Result", "result") + release

    def _heading(self, summary: Content, width: int) -> Content:
        call = self.call
        sign, colour, _ = STATES[call.state]
        done = call.state is CallState.DONE
        word = "queued" if call.state is CallState.NEW else call.state
        right = said(duration(call.seconds).rjust(6), FAINT) if done else said(word, colour)
        right = Content("  ").join(filter(None, [summary, right]))
        room = width - right.cell_length - len(INDENT) - 1
        server = said(f"{one_line(call.server, 20)} › " if call.server else "", MUTED)
        left = server + said(one_line(call.name), "bold")
        if not self.is_open and call.kind is not Kind.RESOURCE and left.cell_length + 8 < room:
            pairs = (f"{path}={text}" for path, text in self._pairs())
            left += said(f"  {one_line(' '.join(pairs))}", FAINT)
        return spread(self.arrow + said(f"{sign} ", colour) + left, right, width)

    def _summary(self) -> list[Content]:
        call, assessment = self.call, self.call.assessment
        if assessment is None:
            return []
        flags = [said(f"⚑ {one_line(label)}", FLAG_STYLE) for label in assessment.labels[:8]]
        if call.state in UNSENT:
            return flags
        hosts = dict.fromkeys(host for leaf in assessment.leaves for host in leaf.to)
        verdict = assessment.worst_verdict
        to = f" to {one_line(', '.join(hosts))}" if hosts and verdict is not Verdict.STAYS else ""
        sent = verdicts.arguments_went(verdict) if call.state.ended else sent_verdict(call)
        parts = [sent + said(to, COLOURS[verdict])]
        if call.state is CallState.INTERRUPTED:
            parts.append(said("no result came", MUTED))
        elif (returned := self.returned) and returned.fate:
            went = None if returned.withheld else self._conversation.recipient.verdict
            parts.append(verdicts.result_went(returned.fate + ", cut short" * returned.cut, went))
        elif assessment.result_policy:
            parts.append(said(assessment.result_policy, MUTED))
        return [said(" · ", FAINT).join(parts), *flags]

    def _pairs(self) -> list[tuple[str, str]]:
        arguments, assessment = self.call.arguments, self.call.assessment
        # A reference stays as the model wrote it, or its value would read as the model's own.
        if assessment and not any(leaf.reference for leaf in assessment.leaves):
            arguments = assessment.arguments
        found = islice(leaves(arguments), MOST_LEAVES)
        return [(spell(parts), self._safe(cell_text(value))) for parts, value in found]

    def _safe(self, text: str) -> str:
        """The start of a text, without secrets. The margin holds one that the cut would split."""
        return self._secrets.redact(text[: PREVIEW * 4])[:PREVIEW]

    def _arguments(self, width: int) -> list[Content]:
        if self.call.assessment is None:
            pairs = [_named(path, said(one_line(text))) for path, text in self._pairs()]
            return self._fitted(pairs, width)
        # Flagged values come first, so that none is among those left out.
        found = sorted(self.call.assessment.leaves, key=lambda leaf: not leaf.flags)
        lines = [line for leaf in found[:MOST_LEAVES] for line in self._leaf(leaf, width)]
        if len(found) > MOST_LEAVES:
            lines.append(link(f"… and {len(found) - MOST_LEAVES:,} more", "result"))
        return lines

    def _leaf(self, leaf: Leaf, width: int) -> list[Content]:
        secret = any(flag.label == "secret" for flag in leaf.flags)
        value = highlighted(replace(leaf, text=self._safe(leaf.text), flags=[]) if secret else leaf)
        verdict, *notes = leaf_line(leaf).split()
        # The card's first lines say of a sealed call that all of it stays.
        if self.call.state in UNSENT or leaf.verdict is Verdict.STAYS:
            verdict = Content()
        elif not leaf.seen:
            verdict = said(f"{leaf.verdict.sign} {leaf.verdict}", COLOURS[leaf.verdict])
        if leaf.reference and self.call.private_sources:
            held = MarkKind.HELD
            value += said(f"{SIGNS[held]} not seen by the model", MARK_STYLES[held])
        return packed([_named(leaf.path, value), verdict], width) + self._fitted(notes, width)

    def _result(self, result: JsonObject, width: int) -> list[Content]:
        if drawn := [line for it in self._pictures[:3] for line in drawn_picture(it, width)]:
            return [clickable(line, "result") for line in drawn]
        # A larger result would hold up the screen while it is read.
        is_light = weight(result, LIGHT) <= LIGHT
        if is_light and (table := table_of(self._secrets.redact_json(result))):
            notes = self._fitted([said(note, UNSURE) for note in table.notes], width)
            return [clickable(it, "result") for it in table_lines(table, width, MOST_LINES)] + notes
        text = self._safe(_start_of(result))
        text = _on_one_line(text) if looks_like_json(text) else text.strip()
        lines = flowed(coloured(text) or said("no output", FAINT), width - 2)
        if len(lines) > MOST_LINES:
            lines[MOST_LINES:] = [link("… all of it", "result")]
        return [said("▏ ", FAINT) + line for line in lines]

    def _fitted(self, paragraphs: list[Content], width: int) -> list[Content]:
        shown = (paragraph.truncate(PREVIEW, ellipsis=True) for paragraph in paragraphs[:20])
        return [line for paragraph in shown for line in flowed(paragraph, width)]


class Attachment(Card):
    """A resource or a server's prompt, with the text that the model gets."""

    def __init__(self, event: Attached, conversation: Conversation) -> None:
        super().__init__(event.call, conversation)
        self.text = event.text
        self.returned = ResultReturned(
            event.conversation, event.call.id, event.withheld, fate=event.fate
        )

    @property
    def opens_itself(self) -> bool:
        return True

    def details(self, width: int) -> list[Content]:
        return [said("▏ ", UNSURE) + line for line in excerpt(self.text, width - 2, 3, MUTED)]


def _named(path: str, value: Content) -> Content:
    return Content.assemble((one_line(path), "$text-primary"), ": ", value)


def _on_one_line(text: str) -> str:
    """JSON, whole or cut, with a space after each comma and colon, where a line can break."""
    pieces = re.findall(r'"(?:[^"\\]|\\.)*"?|[,:]|[^",:\n]+|\n(?=[{\[])', text)
    return "".join(f"{p} " if p in ",:" else p if p == "\n" else p.strip() for p in pieces)


def _start_of(result: JsonObject) -> str:
    """The text of a result. Structured data, which may be huge, is written only as far as shown."""
    unstructured = result.keys() & {"content", "contents", "messages"}
    text = as_text({key: result[key] for key in unstructured})
    if (structured := result.get("structuredContent")) is not None and not texts(result):
        written = json.JSONEncoder(ensure_ascii=False).iterencode(structured)
        text = "".join(islice(written, PREVIEW // 2)) + f"\n{text}"
    return text
