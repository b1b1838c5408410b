"""`explain`: what a call would do, with nothing sent."""

from porthole.calls.checks import in_words
from porthole.cli.arguments import given_arguments, type_pairs
from porthole.cli.context import Context
from porthole.cli.options import ALLOW_FROM, ARGUMENTS, SERVER, TARGET, TOOL, takes
from porthole.errors import ExitCode, UsageError
from porthole.models.calls import Call
from porthole.models.servers import Status
from porthole.models.verdicts import Assessment
from porthole.schema.pairs import signature
from porthole.schema.validation import problems


@takes(SERVER, TOOL, *ARGUMENTS, ALLOW_FROM, *TARGET)
async def explain(context: Context) -> ExitCode:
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
        show_verdicts(context, call, assessment)
    return ExitCode.DONE


def show_verdicts(context: Context, call: Call, assessment: Assessment) -> None:
    """Print each argument's verdict and flags, and the decision."""
    context.console.show_call(call, whole=True, descriptor=1)
    context.console.out(" ".join([f"Decision: {assessment.decision}.", *assessment.reasons]))
    if assessment.result_policy:
        context.console.out(f"When the model calls it, {assessment.result_policy}.")
