"""`rehearse`: what a call would send, found on a copy of its server that has no way out."""

from porthole.calls.rehearsal import conclusive, summary
from porthole.cli.arguments import given_arguments
from porthole.cli.commands.explain import show_verdicts
from porthole.cli.context import Context
from porthole.cli.options import ALLOW_FROM, ARGUMENTS, SERVER, TARGET, TOOL, switch, takes
from porthole.confine.launch import WritesNotConfined
from porthole.errors import ExitCode
from porthole.models.calls import Call

_REQUEST_FIELDS = ("host", "method", "url", "body", "note", "flags", "decision")


@takes(
    SERVER,
    TOOL,
    *ARGUMENTS,
    ALLOW_FROM,
    switch("--allow-writes", "go on even if the copy's file writes cannot be discarded"),
    *TARGET,
)
async def rehearse(context: Context) -> ExitCode:
    args, console, caller = context.args, context.console, context.caller()
    call = Call(args.server, args.tool, given_arguments(context))
    await context.ask_for_inputs(call.server)
    try:
        await context.workspace.rehearse(
            call, caller.choose, args.pairs, allow_writes=args.allow_writes, caller=caller
        )
    except WritesNotConfined as error:
        error.args = (f"{error} To go on all the same, add --allow-writes",)
        raise
    assert call.assessment
    if args.json:
        requests = [{key: getattr(each, key) for key in _REQUEST_FIELDS} for each in call.contacts]
        found = {"requests": requests, "conclusive": conclusive(call), "error": call.error}
        console.json(call.assessment.to_json() | found)
    else:
        show_verdicts(context, call, call.assessment)
        _show_requests(context, call)
    for warning in call.warnings:
        console.note(f"Warning: {warning}")
    console.note(summary(call))
    return ExitCode.DONE if conclusive(call) else ExitCode.FAILED


def _show_requests(context: Context, call: Call) -> None:
    for contact in call.contacts:
        request = f"{contact.method} {contact.url}" if contact.method else contact.host
        context.console.out(f"\nWould send: {request}{f' ({contact.note})' * bool(contact.note)}")
        for line in contact.body.splitlines():
            context.console.out(f"  │ {line}")
        if contact.flags:
            context.console.out(f"Flags: {', '.join(contact.flags)}.")
        if contact.decision and (contact.flags or contact.decision != "allow"):
            context.console.out(f"Decision for this request: {contact.decision}.")
