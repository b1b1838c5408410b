"""Put the gate's questions, and the servers' own, to the person at the terminal."""

import textwrap
from functools import partial

from porthole.calls.caller import Caller
from porthole.calls.checks import in_words
from porthole.cli.console import Console
from porthole.errors import UsageError
from porthole.models.calls import Approval, ApprovalRequest, Call
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice, Question
from porthole.schema.pairs import parse_pairs
from porthole.schema.phrases import choice_titles, type_name
from porthole.schema.shapes import Shape, Type
from porthole.schema.validation import answer_problems, defaults, problems
from porthole.schema.values import as_text, read_json
from porthole.text import one_line

_WORDS = {"yes": "y", "no": "n"}


def answer_at(console: Console, caller: Caller) -> None:
    """Have this terminal answer all of the caller's questions."""
    caller.approve = partial(approve, console)
    caller.elicit = partial(elicit, console)
    caller.choose = partial(choose, console)


async def approve(console: Console, request: ApprovalRequest) -> Approval:
    async with console.turn:
        if not request.question.text:
            console.show_request(request)
        return await _ask(console, request.question)


async def choose(console: Console, question: Question) -> Choice:
    async with console.turn:
        return (await _ask(console, question)).choice


async def _ask(console: Console, question: Question) -> Approval:
    extras = {"w": "no, and say why"} if question.takes_reason else {}
    extras |= {"v": "view all of it"} if question.text else {}
    extras |= {"e": "edit it"} if question.editable else {}
    choices = {option.key: option.choice for option in question.options}
    # Enter alone never lets anything go.
    default = " (Enter: no)" if question.default is Choice.DENY else ""
    prompt = f"{'Release' if question.text else 'Send' if question.for_recipient else 'Allow'} it?"
    prompt += f" [{'/'.join([*choices, *extras])}]{default}: "
    _show(console, question, extras)
    fresh = True
    while True:
        # What was typed before the question appeared is no answer to it.
        answer, fresh = await console.read_line(prompt, fresh=fresh), False
        if answer is None or (default and not answer.strip()):
            return Approval(Choice.DENY)
        letter = answer.strip().lower()
        letter = _WORDS.get(letter, letter)
        if letter == "w" and question.takes_reason:
            why = await console.read_line("A reason for the model: ")
            return Approval(Choice.DENY, reason=why or "")
        if letter in choices:
            return Approval(choices[letter])
        if letter == "v" and question.text:
            # A bar starts each line, so that none can pose as our own.
            console.note("\n".join(f"  │ {line}" for line in question.text.split("\n")))
            _show(console, question, extras)
        elif letter == "e" and question.editable and (edit := await _edited(console)) is not None:
            return Approval(Choice.ONCE, edit)


def _show(console: Console, question: Question, extras: dict[str, str]) -> None:
    lines = [f"{'! ' if question.flagged else ''}{one_line(question.title, 400)}"]
    lines += [f"  {one_line(line, 2000)}" for line in question.summary]
    for option in question.options:
        covers = f": {one_line(option.covers, 400)}" if option.covers else ""
        lines.append(f"  [{option.key}] {option.label}{covers}")
    if extras:
        lines.append("  " + "   ".join(f"[{key}] {label}" for key, label in extras.items()))
    width = max(console.traits.width - 1, 20)
    wrapped = (textwrap.fill(line, width, subsequent_indent=" " * 6) for line in lines)
    console.note("\n".join(wrapped))


async def _edited(console: Console) -> JsonObject | None:
    try:
        arguments = read_json(await console.read_line("What to send in its place, as JSON: ") or "")
    except ValueError as error:
        console.note(f"That is not JSON: {error}")
        return None
    if isinstance(arguments, dict):
        return arguments
    console.note("It must be a JSON object.")
    return None


async def elicit(console: Console, call: Call) -> JsonObject:
    async with console.turn:
        return await _answer(console, call.server, call.arguments)


async def _answer(console: Console, server: str, request: JsonObject) -> JsonObject:
    # A bar starts each further line, so that none can pose as our own.
    console.note(f"{server} asks: {request.get('message', '')}".replace("\n", "\n  │ "))
    if url := request.get("url"):
        console.note(f"It wants you to open: {one_line(str(url), 10_000)}")
    if not (agrees := await console.confirm("Will you?" if url else "Answer it?")):
        return {"action": "cancel" if agrees is None else "decline"}
    if url:
        return {"action": "accept"}
    form = Shape(request.get("requestedSchema") or {}).branches[0]
    content: JsonObject = {}
    for key, shape in form.properties.items():
        value = await _field(console, key, shape.schema, required=key in form.required)
        if value is None:
            return {"action": "cancel"}
        content |= value
    return {"action": "accept", "content": content}


async def _field(
    console: Console, key: str, field: JsonObject, required: bool
) -> JsonObject | None:
    schema = {"type": "object", "properties": {"value": field}, "required": ["value"] * required}
    prompt = _introduce(console, key, Shape(field))
    while (text := await console.read_line(prompt)) is not None:
        is_list = field.get("type") == "array" and not text.startswith("[")
        pairs = [f"value={item.strip()}" for item in text.split(",")] if is_list else None
        try:
            typed = parse_pairs(schema, pairs or [f"value={text}"]) if text else defaults(schema)
        except UsageError as error:
            console.note(f"  {error}")
            continue
        if not (found := problems(schema, typed) or answer_problems(schema, typed)):
            return {key: typed["value"]} if typed else {}
        console.note(f"  The {in_words(found)}.")
    return None


def _introduce(console: Console, key: str, shape: Shape) -> str:
    """Say what a field is for and which choices it has, and return its prompt."""
    lists = shape.of_type(Type.ARRAY)
    choices = _choices(lists[0].items if lists else shape)
    for line in (shape.description or shape.schema.get("title"), ", ".join(choices)):
        if line and str(line).lower() != key.lower():
            console.note(f"  │ {one_line(str(line), 2000)}")
    takes = "one of these" if choices else type_name(shape.branches)
    if lists:
        takes = f"{'any of these' if choices else takes}, with commas"
    if "default" in shape.schema:
        takes += f"; default {as_text(shape.schema['default'])}"
    return f"  {one_line(f'{key} ({takes})')}: "


def _choices(shape: Shape) -> list[str]:
    """Each value, with its title if it has one."""
    titles = choice_titles(shape.branches)
    words = [as_text(value) for branch in shape.of_type(Type.CHOICE) for value in branch.choices]
    return [f"{word} ({titles[word]})" if word in titles else word for word in words]
