"""`explain` and `rehearse`: what a call would do, and what it would send, with nothing sent."""

from porthole.calls.checks import in_words
from porthole.calls.rehearsal import conclusive, summary
from porthole.cli.arguments import given_arguments, type_pairs
from porthole.cli.context import Context
from porthole.cli.options import ALLOW_FROM, ARGUMENTS, SERVER, TARGET, TOOL, switch, takes
from porthole.confine.launch import WritesNotConfined
from porthole.errors import ExitCode, UsageError
from porthole.models.calls import Call
from porthole.models.servers import Status
from porthole.models.verdicts import Assessment
from porthole.schema.pairs import signature
from porthole.schema.validation import problems

_REQUEST_FIELDS = ("host", "method", "url", "body", "note", "flags", "decision")
_WRITES = switch("--allow-writes", "go on even if the copy's file writes cannot be discarded")


@takes(SERVER, TOOL, *ARGUMENTS, ALLOW_FROM, *TARGET)
async def explain(context: Context) -> None:
    args, workspace, caller = context.args, context.workspace, context.caller()
    call = Call(args.server, args.tool, given_arguments(context))
    await context.start([call.server])
    connection = workspace.servers.connection(call.server)
    if connection.state.status is Status.OFF and connection.state.catalog.tools:
        # Its stored catalog is enough to type the arguments.
        await connection.probe()
    else:
        await workspace.servers.ready(call.server)
    schema = type_pairs(context, call)
    # With a recipient, the assessment also says what would happen to the result.
    workspace.releases.set_recipient(caller, workspace.recipient)
    assessment = call.assessment = await workspace.calls.assess(call, caller)
    if found := problems(schema, assessment.arguments):
        raise UsageError(f"{in_words(found)}.\nIt takes: {signature(call.name, schema)}")
    if args.json:
        context.console.json(assessment.to_json())
    else:
        _show_verdicts(context, call, assessment)


def _show_verdicts(context: Context, call: Call, assessment: Assessment) -> None:
    context.console.show_call(call, whole=True, descriptor=1)
    context.console.out(" ".join([f"Decision: {assessment.decision}.", *assessment.reasons]))
    if assessment.result_policy:
        context.console.out(f"When the model calls it, {assessment.result_policy}.")


@takes(SERVER, TOOL, *ARGUMENTS, ALLOW_FROM, _WRITES, *TARGET)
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
        _show_verdicts(context, call, call.assessment)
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
