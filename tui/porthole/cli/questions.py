"""Put approvals and servers' questions to the person at the terminal."""

from porthole.agent.disclosure import RESULT_FATES
from porthole.calls.checks import in_words
from porthole.cli.console import Console
from porthole.config.settings import Config
from porthole.errors import UsageError
from porthole.models.calls import Actor, Approval, Call, Choice, Kind
from porthole.models.plain import JsonObject
from porthole.schema.pairs import parse_pairs
from porthole.schema.phrases import choice_titles, type_name
from porthole.schema.shapes import Shape, Type
from porthole.schema.validation import answer_problems, defaults, problems
from porthole.schema.values import as_text, read_json
from porthole.text import one_line


async def approve(console: Console, config: Config, call: Call) -> Approval:
    async with console.turn:
        console.show_call(call, whole=True)
        if call.actor is Actor.CLAUDE and call.kind in (Kind.TOOL, Kind.RESOURCE, Kind.PROMPT):
            console.note(f"  Afterwards, {RESULT_FATES[config.server(call.server).to_model]}.")
        return await _approval(console, call)


async def _approval(console: Console, call: Call) -> Approval:
    assessment = call.assessment
    for reason in assessment.reasons if assessment else ():
        console.note(f"  {reason}")
    can_grant = bool(assessment and assessment.options) and call.actor is not Actor.HAND
    choices = (
        "[y] once, " + ("[c] for this conversation, " if can_grant else "") + "[e] edit, [n] no"
    )
    while True:
        answer = await console.read_line(f"Send it? {choices}: ")
        letter = "n" if answer is None else answer.strip().lower()
        if letter in ("y", "yes"):
            return Approval(Choice.ONCE)
        if letter == "c" and can_grant:
            return Approval(Choice.CONVERSATION)
        if letter in ("n", "no"):
            told = answer is not None and call.actor is Actor.CLAUDE
            why = await console.read_line("A reason for Claude (optional): ") if told else ""
            return Approval(Choice.DENY, reason=why or "")
        if letter == "e" and (arguments := await _edited(console)) is not None:
            return Approval(Choice.ONCE, arguments)


async def _edited(console: Console) -> JsonObject | None:
    try:
        arguments = read_json(await console.read_line("The arguments to send, as JSON: ") or "")
    except ValueError as error:
        console.note(f"That is not JSON: {error}")
        return None
    if isinstance(arguments, dict):
        return arguments
    console.note("The arguments must be a JSON object.")
    return None


async def elicit(console: Console, call: Call) -> JsonObject:
    async with console.turn:
        return await _answer(console, call.server, call.arguments)


async def _answer(console: Console, server: str, request: JsonObject) -> JsonObject:
    # A bar starts each further line, so that none can pose as our own.
    console.note(f"{server} asks: {request.get('message', '')}".replace("\n", "\n  │ "))
    if url := request.get("url"):
        console.note(f"It wants you to open: {one_line(str(url), 10_000)}")
    answer = await console.read_line(f"{'Will you' if url else 'Answer it'}? [y] yes, [n] no: ")
    if answer is None:
        return {"action": "cancel"}
    if answer.strip().lower() not in ("y", "yes"):
        return {"action": "decline"}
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
