"""`explain`: what a call would do, with nothing sent."""

from porthole.calls.checks import in_words
from porthole.cli.arguments import given_arguments, type_pairs
from porthole.cli.context import Context
from porthole.cli.options import ARGUMENTS, SERVER, TOOL, takes
from porthole.errors import ExitCode, UsageError
from porthole.models.calls import Call
from porthole.models.servers import Status
from porthole.models.verdicts import Assessment
from porthole.schema.pairs import signature
from porthole.schema.validation import problems


@takes(SERVER, TOOL, *ARGUMENTS)
async def explain(context: Context) -> ExitCode:
    args, calls = context.args, context.workspace.calls
    call = Call(args.server, args.tool, given_arguments(context))
    await context.start([call.server])
    connection = calls.connection(call.server)
    if connection.state.status is Status.OFF and connection.state.catalog.tools:
        # Its stored catalog is enough to type the arguments.
        await connection.probe()
    else:
        await calls.ready(call.server)
    schema = type_pairs(context, call)
    call.assessment = await calls.assess(call)
    if found := problems(schema, call.assessment.arguments):
        raise UsageError(f"{in_words(found)}.\nIt takes: {signature(call.name, schema)}")
    if args.json:
        context.console.json(call.assessment.to_json())
    else:
        show_verdicts(context, call, call.assessment)
    return ExitCode.DONE


def show_verdicts(context: Context, call: Call, assessment: Assessment) -> None:
    context.console.show_call(call, whole=True, descriptor=1)
    context.console.out(" ".join([f"Decision: {assessment.decision}.", *assessment.reasons]))
