"""`call`, `read`, `prompt` and `run`: calls by hand, one at a time or as a batch of JSON Lines."""

import asyncio
import time
from contextlib import aclosing, suppress
from itertools import count
from pathlib import Path

from porthole.calls.checks import input_schema
from porthole.cli import options
from porthole.cli.arguments import given_arguments, json_object, type_pairs
from porthole.cli.context import Context
from porthole.cli.options import SERVER, TARGET, seconds, switch, takes, value, word
from porthole.cli.results import show_outcome, show_result
from porthole.errors import ExitCode, PortholeError, UsageError
from porthole.events import CallProgressed, CallSent, CallWaiting, Event
from porthole.models.calls import WITH_RESULTS, Call, CallState, Kind
from porthole.models.plain import JsonObject
from porthole.schema.derived import expand_template, template_schema
from porthole.schema.pairs import parse_pairs, signature, usage
from porthole.schema.validation import problems

# A log or a pipe keeps every line, so it hears of progress less often than a terminal does.
_SECONDS_BETWEEN_REPORTS = {True: 0.05, False: 0.5}
_SHAPE = '{"server": ..., "tool": ..., "arguments": {...}}'
_BY_HAND = [
    *options.ARGUMENTS,
    options.ALLOW_FROM,
    switch("--no-validate", "check neither the arguments nor the result against their schemas"),
    value("--timeout", "SECONDS", "cancel the call after this long", type=seconds),
    (("-q", "--quiet"), {"help": "print only the result and errors", "action": "store_true"}),
    switch("--csv", "print a table result as CSV"),
    value("--media", "DIR", "save images and other files of the result here", type=Path),
    *options.TRACE,
]


@takes(
    word("server", "a configured server", nargs="?"),
    word("tool", "one of its tools; with --help, its arguments are shown", nargs="?"),
    *_BY_HAND,
    switch("--batch", "read calls as JSON Lines from standard input"),
    value("--save", "NAME", "also save the call under a name, for `porthole run`"),
    switch("--watch", "call again whenever the server's source is saved"),
    *TARGET,
)
async def call(context: Context) -> ExitCode:
    args = context.args
    if args.batch:
        return await _batch(context)
    if not args.tool and args.target:
        raise UsageError("Name a tool too. To see them, run the same with list in place of call.")
    if not args.tool:
        raise UsageError("Name a server and a tool: porthole call SERVER TOOL [key=value...]")
    request = Call(args.server, args.tool, given_arguments(context))
    if "help" in args:
        return await _describe(context, request)
    if args.watch:
        return await _make_on_each_save(context, request)
    status = await _make(context, request)
    if args.save and request.state is not CallState.INVALID:
        await asyncio.to_thread(context.workspace.records.save, args.save, request)
        context.console.note(f"Saved. To run it again: porthole run {args.save}")
    return status


@takes(SERVER, word("name", "one of its prompts"), *_BY_HAND, *TARGET)
async def prompt(context: Context) -> ExitCode:
    args = context.args
    return await _make(context, Call(args.server, args.name, given_arguments(context), Kind.PROMPT))


@takes(SERVER, word("uri", "its URI, or a template to fill in"), *_BY_HAND, *TARGET)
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


@takes(word("name", "a saved call's name, or a call's id"), *_BY_HAND)
async def run(context: Context) -> ExitCode:
    name, records = context.args.name, context.workspace.records
    saved = await asyncio.to_thread(records.saved)
    try:
        earlier = saved.get(name) or await asyncio.to_thread(records.call, name, with_result=False)
    except UsageError:
        known = ", ".join(saved) or "none"
        raise UsageError(f'No call is saved as "{name}" or has that id. Saved: {known}.') from None
    if earlier.kind not in WITH_RESULTS:
        raise UsageError(f"That is a {earlier.kind} entry, which cannot be run by itself.")
    request = context.workspace.calls.again(earlier)
    request.arguments |= given_arguments(context)
    return await _make(context, request)


async def _describe(context: Context, request: Call) -> ExitCode:
    await context.start([request.server])
    catalog = (await context.workspace.servers.ready(request.server)).catalog
    input_schema(catalog, request)
    tool = catalog.tool(request.name) or {}
    context.show(tool, usage(tool))
    return ExitCode.DONE


async def _make(context: Context, request: Call) -> ExitCode:
    args = context.args
    if args.media:
        # Before the call, which should not run if its files have nowhere to go.
        (context.cwd / args.media).mkdir(parents=True, exist_ok=True)
    # The first use of `calls` imports the gate, which can be done while the server starts.
    context.workspace.servers.connection(request.server).meanwhile = lambda: context.workspace.calls
    await context.start([request.server])
    await context.workspace.servers.ready(request.server)
    schema = type_pairs(context, request, strict=not args.no_validate)
    if args.json:
        context.workspace.records.keep_json(request)
    status = await _send(context, request)
    show_result(context, request)
    if request.problems and request.state is CallState.INVALID:
        context.console.note(f"It takes: {signature(request.name, schema)}")
    return status


async def _make_on_each_save(context: Context, template: Call) -> ExitCode:
    from porthole.workspace.watch import is_safe_to_repeat, repetition

    console, last = context.console, None
    async with aclosing(context.reloads([template.server])) as reloads:
        async for _ in reloads:
            if last and not is_safe_to_repeat(context.workspace, last):
                console.note("Only a read-only call to a sealed server is repeated unasked.")
                if await console.read_line("To call again, press Enter. ") is None:
                    continue
            request = Call(template.server, template.name, template.arguments)
            try:
                await _make(context, request)
            except PortholeError as error:
                console.note(str(error))
            if request.seconds is not None:
                if last:
                    console.note((await asyncio.to_thread(repetition, last, request)).text)
                last = request
    return ExitCode.DONE


async def _send(context: Context, request: Call) -> ExitCode:
    """Shows the verdicts before the call goes out, and its progress while it runs."""
    args, console, reported = context.args, context.console, 0.0
    is_shown = args.quiet
    request.timeout, deadline = args.timeout, asyncio.timeout(None)

    def follow(event: Event) -> None:
        nonlocal reported, is_shown
        if isinstance(event, CallWaiting) and event.call is request:
            # The question shows it.
            is_shown = is_shown or console.interactive
        elif isinstance(event, CallSent) and event.call is request:
            if args.timeout:
                deadline.reschedule(asyncio.get_running_loop().time() + args.timeout)
            if not is_shown or (request.edited and not args.quiet):
                console.show_call(request)
        elif isinstance(event, CallProgressed) and event.call_id == request.id and not args.quiet:
            pause = _SECONDS_BETWEEN_REPORTS[console.traits.errors_are_terminal]
            if time.monotonic() - reported >= pause or event.progress == event.total:
                reported = time.monotonic()
                figures = (event.progress, event.total) if event.total else (event.progress,)
                done = "/".join(f"{round(each, 3):,}".removesuffix(".0") for each in figures)
                console.status(f"Progress: {done} {event.message}")

    waiting = console.waiting(f"Waiting for {request.title}")
    with context.workspace.events.listening(follow), waiting, suppress(TimeoutError):
        async with deadline:
            await context.workspace.calls.run(
                request, context.caller(), validate=not args.no_validate
            )
    if deadline.expired() and request.state is CallState.INTERRUPTED:
        request.error = f"It was cancelled after {args.timeout:g} s, and may have run."
        return ExitCode.UNREACHABLE
    if request.state is CallState.DENIED and not (console.interactive or args.quiet):
        console.show_call(request)
    return request.state.exit_code


async def _batch(context: Context) -> ExitCode:
    """A bad line does not stop the rest. The exit status is the highest of them all."""
    args, console = context.args, context.console
    if args.pairs or args.args or args.save or args.csv or args.media or args.watch:
        raise UsageError("--batch takes its arguments from standard input, and prints JSON Lines.")
    started: set[str] = set()
    worst = ExitCode.DONE
    for number in count(1):
        if (line := await console.read_line()) is None:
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
            status = await _send(context, call)
        except UsageError as error:
            call = Call("", "", id="", state=CallState.INVALID, error=str(error))
            status = error.exit_code
        show_outcome(console, call, quiet=args.quiet)
        report: JsonObject = {"line": number, "id": call.id or None, "state": call.state}
        console.json(report | {"result": call.result, "error": call.error or None})
        worst = max(worst, status)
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
