"""`call`, `read`, `prompt` and `run`: one call by hand.

`call --batch`: calls as JSON Lines in, one line out for each, over one connection a server.
"""

import asyncio
import time
from itertools import count

from porthole.cli.arguments import given_arguments, json_object, type_pairs
from porthole.cli.context import Context
from porthole.cli.options import ARGUMENTS, OUTPUT, SERVER, TARGET, switch, takes, value, word
from porthole.cli.results import show_outcome, show_result
from porthole.errors import ExitCode, UsageError
from porthole.events import CallProgressed, CallSent, Event
from porthole.models.calls import Call, CallState, Kind
from porthole.models.plain import JsonObject
from porthole.schema.derived import expand_template, template_schema
from porthole.schema.pairs import parse_pairs, signature
from porthole.schema.validation import problems

# A log or a pipe keeps every line, so it hears of progress less often than a terminal does.
_SECONDS_BETWEEN_REPORTS = {True: 0.05, False: 0.5}


@takes(
    word("server", "a configured server", nargs="?"),
    word("tool", "one of its tools", nargs="?"),
    *ARGUMENTS,
    switch("--no-validate", "send the arguments even if they are wrong"),
    switch("--batch", "read calls as JSON Lines from standard input"),
    value("--save", "NAME", "also save the call under a name, for `porthole run`"),
    *OUTPUT,
    *TARGET,
)
async def call(context: Context) -> ExitCode:
    args = context.args
    if args.batch:
        return await run_batch(context)
    if not args.tool:
        raise UsageError("Name a server and a tool: porthole call SERVER TOOL [key=value...]")
    request = Call(args.server, args.tool, given_arguments(context))
    status = await _make(context, request, validate=not args.no_validate)
    if args.save and request.state is not CallState.INVALID:
        await asyncio.to_thread(context.workspace.store.history.name_call, args.save, request)
        context.console.note(f"Saved. To run it again: porthole run {args.save}")
    return status


@takes(SERVER, word("name", "one of its prompts"), *ARGUMENTS, *OUTPUT, *TARGET)
async def prompt(context: Context) -> ExitCode:
    args = context.args
    return await _make(context, Call(args.server, args.name, given_arguments(context), Kind.PROMPT))


@takes(SERVER, word("uri", "its URI, or a template to fill in"), *ARGUMENTS, *OUTPUT, *TARGET)
async def read(context: Context) -> ExitCode:
    args = context.args
    uri = args.uri
    if args.pairs or args.args or "{" in uri:
        schema = template_schema({"uriTemplate": uri})
        values = parse_pairs(schema, args.pairs, given_arguments(context))
        if found := problems(schema, values):
            raise UsageError(f"In {uri}, {found[0].path} {found[0].message}.")
        uri, args.pairs = expand_template(uri, values), []
    return await _make(context, Call(args.server, uri, {"uri": uri}, Kind.RESOURCE))


@takes(word("name", "a saved call's name, or a call's id"), *ARGUMENTS, *OUTPUT)
async def run(context: Context) -> ExitCode:
    name, history = context.args.name, context.workspace.store.history
    saved = await asyncio.to_thread(history.named)
    try:
        earlier = saved.get(name) or await asyncio.to_thread(history.get, name)
    except UsageError:
        known = ", ".join(saved) or "none"
        raise UsageError(f'No call is saved as "{name}" or has that id. Saved: {known}.') from None
    if earlier.kind not in (Kind.TOOL, Kind.PROMPT, Kind.RESOURCE):
        raise UsageError(f"That is a {earlier.kind} entry, which cannot be run by itself.")
    request = context.workspace.calls.again(earlier)
    request.arguments |= given_arguments(context)
    return await _make(context, request)


async def _make(context: Context, request: Call, *, validate: bool = True) -> ExitCode:
    if context.args.media:
        # Before the call, which should not run if its files have nowhere to go.
        (context.cwd / context.args.media).mkdir(parents=True, exist_ok=True)
    await context.start([request.server])
    await context.workspace.calls.ready(request.server)
    schema = type_pairs(context, request, strict=validate)
    await run_by_hand(context, request, validate=validate)
    show_result(context, request)
    if request.problems:
        context.console.note(f"It takes: {signature(request.name, schema)}")
    return request.state.exit_code


async def run_by_hand(context: Context, request: Call, *, validate: bool = True) -> None:
    """Shows the verdicts before the call goes out, and its progress while it runs."""
    console, reported = context.console, 0.0

    def follow(event: Event) -> None:
        nonlocal reported
        if isinstance(event, CallSent) and event.call is request:
            console.show_call(request)
        elif isinstance(event, CallProgressed) and event.call_id == request.id:
            pause = _SECONDS_BETWEEN_REPORTS[console.traits.errors_are_terminal]
            if time.monotonic() - reported >= pause or event.progress == event.total:
                reported = time.monotonic()
                figures = (event.progress, event.total) if event.total else (event.progress,)
                done = "/".join(f"{round(each, 3):,}".removesuffix(".0") for each in figures)
                console.status(f"Progress: {done} {event.message}")

    unsubscribe = context.workspace.events.subscribe(follow)
    try:
        await context.workspace.calls.run(request, context.caller(), validate=validate)
    finally:
        unsubscribe()
    if request.state is CallState.DENIED and not console.interactive:
        console.show_call(request)


_SHAPE = '{"server": ..., "tool": ..., "arguments": {...}}'


async def run_batch(context: Context) -> ExitCode:
    """A bad line does not stop the rest. The exit status is the highest of them all."""
    args, console = context.args, context.console
    if args.pairs or args.args or args.save or args.csv or args.media:
        raise UsageError("--batch takes its arguments from standard input, and prints JSON Lines.")
    started: set[str] = set()
    worst = ExitCode.DONE
    for number in count(1):
        line = await console.read_line()
        if line is None:
            break
        if not line.strip():
            continue
        if not started and line.lstrip().startswith("["):
            # Of an indented array, only the last call would parse, and would run alone.
            raise UsageError(f"The input is a JSON array. Write one call on each line: {_SHAPE}")
        try:
            call = _call_on(json_object(line, f"Line {number}"), number, args.server, args.tool)
            if call.server not in started:
                await context.start([call.server])
                started.add(call.server)
            await run_by_hand(context, call, validate=not args.no_validate)
        except UsageError as error:
            call = Call("", "", id="", state=CallState.INVALID, error=str(error))
        show_outcome(console, call)
        report: JsonObject = {"line": number, "id": call.id or None, "state": call.state}
        console.json(report | {"result": call.result, "error": call.error or None})
        worst = max(worst, call.state.exit_code)
    return worst


def _call_on(line: JsonObject, number: int, server: str | None, tool: str | None) -> Call:
    given = {key.lower(): value for key, value in line.items()}
    server = given.pop("server", server)
    tool = given.pop("tool", given.pop("name", tool))
    arguments = given.pop("arguments", given.pop("args", {}))
    if given:
        raise UsageError(
            f'Line {number} has the unknown key "{next(iter(given))}". Write: {_SHAPE}'
        )
    if not (isinstance(server, str) and isinstance(tool, str) and isinstance(arguments, dict)):
        raise UsageError(f"Line {number} is not a call. Write: {_SHAPE}")
    return Call(server, tool, arguments)
