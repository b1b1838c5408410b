"""`rehearse`: what a call would send, with nothing sent."""

from porthole.cli.arguments import given_arguments
from porthole.cli.commands.explain import show_verdicts
from porthole.cli.context import Context
from porthole.cli.options import ARGUMENTS, SERVER, TOOL, switch, takes
from porthole.cli.results import show_outcome
from porthole.errors import ExitCode
from porthole.models.calls import Call
from porthole.text import counted


@takes(
    SERVER,
    TOOL,
    *ARGUMENTS,
    switch("--allow-writes", "go on even if the copy's file writes cannot be discarded"),
)
async def rehearse(context: Context) -> ExitCode:
    args, console = context.args, context.console
    call = Call(args.server, args.tool, given_arguments(context))
    await context.ask_for_inputs(call.server)
    await _rehearse(context, call)
    assert call.assessment
    if args.json:
        fields = ("host", "method", "url", "body", "note")
        requests = [{name: getattr(each, name) for name in fields} for each in call.contacts]
        console.json(call.assessment.to_json() | {"requests": requests})
    else:
        show_verdicts(context, call, call.assessment)
        for contact in call.contacts:
            request = f"{contact.method} {contact.url}" if contact.method else contact.host
            console.out(f"\nWould send: {request}{f' ({contact.note})' if contact.note else ''}")
            for line in contact.body.splitlines():
                console.out(f"  │ {line}")
    tried, call.contacts = len(call.contacts), []
    show_outcome(console, call)
    console.note(
        f"Nothing was sent. The copy tried {counted(tried, 'request')}; a reply may lead to more."
        if tried
        else "Nothing was sent. The copy tried no request."
    )
    return ExitCode.DONE


async def _rehearse(context: Context, call: Call) -> None:
    from porthole.confine.launch import WritesNotConfined

    args, console, calls = context.args, context.console, context.workspace.calls
    try:
        await calls.rehearse(call, args.allow_writes, args.pairs)
    except WritesNotConfined as error:
        question = f"{error}\nRehearse all the same? [y] yes, [n] no: "
        answer = await console.read_line(question) if console.interactive else None
        if (answer or "").strip().lower() not in ("y", "yes"):
            error.args = (f"{error} To go on all the same, add --allow-writes",)
            raise
        await calls.rehearse(call, True, args.pairs)
