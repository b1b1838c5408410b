"""`porthole ask`: one turn of a conversation, without the screen."""

import asyncio
from fnmatch import fnmatchcase
from pathlib import Path

from porthole.agent import events
from porthole.agent.conversation import Conversation
from porthole.agent.endpoint import usable_endpoint
from porthole.agent.filling import pictures
from porthole.agent.messages.reply import GOING_ON
from porthole.cli.context import Context
from porthole.cli.options import GRANTS, positive, switch, takes, value, values, word
from porthole.cli.results import save_media
from porthole.errors import ExitCode, UsageError
from porthole.events import (
    CallEnded,
    CallEvent,
    CallProgressed,
    CallSent,
    CallWaiting,
    Event,
    LedgerWritten,
)
from porthole.models.calls import Call, CallState
from porthole.models.plain import JsonObject
from porthole.results.amounts import duration
from porthole.schema.derived import prompt_schema
from porthole.schema.pairs import parse_pairs
from porthole.text import counted, one_line


@takes(
    word("question", "what to ask", nargs="?"),
    *GRANTS,
    value("--resume", "ID", 'continue a conversation; "last" is the newest'),
    value("--model", "MODEL", "use this model"),
    value("--prompt", "WORD", "run a server's prompt: SERVER NAME [key=value...]", nargs="+"),
    values("--resource", "WORD", "attach a resource: [SERVER] URI", nargs="+"),
    values("--off", "GLOB", "do not offer SERVER.TOOL to the model"),
    value("--max-steps", "N", "stop after N rounds of tool calls", type=positive),
    value("--media", "DIR", "save the pictures and other files of results here", type=Path),
    switch("--step", "pause before every call"),
)
async def ask(context: Context) -> ExitCode:
    args, console = context.args, context.console
    resources, question = _resources_and_question(context)
    if not (question or args.prompt or args.resume):
        raise UsageError("Give a question, or --prompt, or --resume.")
    if args.step and not console.interactive:
        raise UsageError("--step asks before every call, so it needs a terminal.")
    usable_endpoint(context.config)
    if args.media:
        (context.cwd / args.media).mkdir(parents=True, exist_ok=True)
    conversation = await _open(context)
    wanted = [name for name in context.config.servers if conversation.tools.is_on(name)]
    await asyncio.gather(context.start(wanted), conversation.connect())
    console.note(conversation.disclosure)
    await _switch_off(context, conversation)
    with context.workspace.events.listening(Narrator(context, conversation).tell):
        for server, uri in resources:
            await conversation.attach(server or _server_with(conversation, uri), uri)
        if args.prompt:
            await conversation.attach_prompt(*await _prompt(conversation, args.prompt))
        ended = await (conversation.ask(question) if question else conversation.proceed())
    return ended.ending.exit_code


class Narrator:
    """Prints a turn as it happens: the answer on standard output, all else on standard error."""

    def __init__(self, context: Context, conversation: Conversation) -> None:
        self._context, self._console = context, context.console
        self._conversation = conversation
        # Text before a tool call is not the answer, and that is known only when its reply ends.
        self._streams = context.console.traits.output_is_terminal
        self._line_open = False
        self._stopped_calls = 0

    def tell(self, event: Event) -> None:
        if not self._is_ours(event):
            return
        if self._context.args.json:
            self._console.json(self._conversation.services.secrets.redact_json(_line(event)))
        else:
            self._show(event)
        if isinstance(event, CallEnded) and (folder := self._context.args.media):
            save_media(self._console, event.call, self._context.cwd / folder)
        self._advise(event)

    def _is_ours(self, event: Event) -> bool:
        """Whether it is about this conversation: the background process serves others too."""
        match event:
            case events.AgentEvent(conversation=id) | CallEvent(call=Call(conversation=id)):
                return id == self._conversation.id
            case LedgerWritten():
                return event.entry.conversation == self._conversation.id
            case CallProgressed():
                return event.call_id in self._conversation.open_calls
        return False

    def _show(self, event: Event) -> None:
        console = self._console
        match event:
            case events.TextStreamed() if self._streams:
                console.out(event.text, end="")
                self._line_open = True
            case events.ReplyFinished():
                self._end_line()
                if event.text and not self._streams:
                    goes_on = event.stop_reason in GOING_ON
                    (console.note if goes_on else console.out)(event.text)
                self._explain(event)
            case events.ReplyDiscarded():
                self._end_line()
            case CallSent():
                console.show_call(event.call)
            case CallProgressed():
                total = f" of {event.total:g}" if event.total else ""
                console.status(f"  {event.progress:g}{total} {event.message}")
            case CallEnded(call=call) if call.state is not CallState.DENIED:
                error = f": {one_line(call.error, 400)}" if call.error else ""
                took = f" in {duration(call.seconds)}" if call.seconds is not None else ""
                console.note(f"  {one_line(call.name)}: {call.state}{took}{error}")
                for warning in call.warnings:
                    console.note(f"  {warning}")
            case CallEnded():
                console.show_call(event.call)
            case events.ResultReturned() if event.fate:
                # `stays` speaks of the arguments alone, so the result's fate is said too.
                known = self._conversation.open_calls.get(event.call_id)
                name = one_line(known.name) if known else event.reference
                console.note(f"  {name}: result {event.fate}{', cut short' * event.cut}")
                if event.withheld or event.cut:
                    console.note(f"  To see it: porthole history {event.call_id}")
            case events.Remarked():
                console.note(event.text)
            case events.TurnEnded():
                console.note(f"Conversation {event.conversation}: {event.usage.phrase}.")

    def _explain(self, reply: events.ReplyFinished) -> None:
        """Draw a reply's pictures, and say what its marks would."""
        console = self._console
        for id in dict.fromkeys(it.call for it in reply.marks if it.form is events.Form.PICTURE):
            if self._streams and console.traits.colour:
                # Only this loads Textual.
                from porthole.ui.agent.ansi import picture_as_ansi

                for data in pictures(self._context.workspace.records.call(id).result):
                    console.painted(picture_as_ansi(data, min(console.traits.width, 100)))
            elif not self._context.args.media:
                how = f"porthole export {reply.conversation} --format html --reveal"
                console.note(f"To see the picture, add --media DIR, or run: {how}")
        if unsupported := reply.quoted(events.MarkKind.UNSUPPORTED):
            console.note(f"Check these. They are in no result: {', '.join(unsupported)}")
        if held := {it.call for it in reply.marks if it.kind is events.MarkKind.HELD}:
            results = counted(len(held), "result")
            console.note(f"Porthole filled this in from {results} that the model did not see.")

    def _advise(self, event: Event) -> None:
        """Say on standard error what a person must act on, with --json too."""
        match event:
            case CallEnded(call=call) if call.state is CallState.DENIED:
                self._stopped_calls += 1
                self._console.note(f"{one_line(call.title)} was stopped. {call.error}")
            case events.TurnEnded() if event.ending is not events.Ending.DONE:
                self._console.note(event.message)
                self._console.note(f"To go on: porthole ask --resume {event.conversation}")
            case events.TurnEnded() if self._stopped_calls:
                stopped = counted(self._stopped_calls, "call")
                self._console.note(f"The answer came without {stopped} that the gate stopped.")

    def _end_line(self) -> None:
        if self._line_open:
            self._line_open = False
            self._console.out("")


def _line(event: Event) -> JsonObject:
    line = event.to_json()
    if isinstance(event, CallWaiting):
        # The name that scripts know it by.
        line["event"] = "call_held"
    if isinstance(event, CallEvent) and (assessment := event.call.assessment):
        arguments = [leaf.to_json() for leaf in assessment.leaves]
        line |= {"conversation": event.call.conversation, "arguments": arguments}
        line |= {"verdict": assessment.verdict, "flags": assessment.labels}
    return line


async def _open(context: Context) -> Conversation:
    args, workspace, caller = context.args, context.workspace, context.caller()
    caller.step = args.step
    if args.resume:
        conversation = await Conversation.resume(workspace, caller, args.resume)
    else:
        conversation = Conversation.new(workspace, caller)
    conversation.model = args.model or conversation.model
    conversation.max_steps = args.max_steps or conversation.max_steps
    for glob in args.off:
        for server in context.config.servers:
            if glob in (server, f"{server}.*"):
                conversation.tools.switch(server, on=False)
    return conversation


async def _switch_off(context: Context, conversation: Conversation) -> None:
    """Apply --off. A glob that matches nothing is refused: it would leave the wrong tools on."""
    offers = await conversation.tools.offers()
    for glob in context.args.off:
        if glob.removesuffix(".*") not in context.config.servers:
            matched = [o for o in offers if fnmatchcase(f"{o.server}.{o.tool}", glob)]
            if not matched:
                raise UsageError(f"--off {glob} matches no SERVER.TOOL. See: porthole list")
            for offer in matched:
                conversation.tools.switch(offer.server, offer.tool, on=False)


def _resources_and_question(context: Context) -> tuple[list[tuple[str, str]], str]:
    """Part the two: --resource takes one word or two, and so a question that follows it."""
    resources, questions = [], [context.args.question] if context.args.question else []
    for words in context.args.resource:
        named = len(words) > 1 and ":" not in words[0]
        server, uri, *rest = words if named else ["", *words]
        resources.append((server and context.config.server(server).name, uri))
        questions += rest
    if len(questions) > 1:
        raise UsageError("Give one question, in quotes, and one URI for each --resource.")
    return resources, "".join(questions)


def _server_with(conversation: Conversation, uri: str) -> str:
    """The one server that lists the URI, or else its scheme."""
    states = conversation.services.servers.states()
    listed = {s.name: [item.get("uri") for item in s.catalog.resources] for s in states}
    scheme = uri.partition(":")[0] + ":"
    found = [name for name in listed if uri in listed[name]] or [
        state.name
        for state in states
        if any(item["uriTemplate"].startswith(scheme) for item in state.catalog.templates)
    ]
    if len(found) != 1:
        who = f"{' and '.join(found)} both offer" if found else "No ready server offers"
        raise UsageError(f"{who} {uri}. Name the server: --resource SERVER URI")
    return found[0]


async def _prompt(conversation: Conversation, words: list[str]) -> tuple[str, str, JsonObject]:
    if len(words) < 2:
        raise UsageError(
            "--prompt takes a server and a prompt: --prompt SERVER NAME [key=value...]"
        )
    server, name, *pairs = words
    prompt = (await conversation.services.servers.ready(server)).catalog.prompt(name)
    # For an unknown prompt, the call itself gives the better message.
    return server, name, parse_pairs(prompt_schema(prompt), pairs) if prompt else {}
