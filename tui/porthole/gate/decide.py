"""Every rule of what may go where. Nothing here reads or changes anything.

Each rule gives a reason to allow, ask or deny, and the strictest counts. docs/gate.md has the same
rules as a table.
"""

from collections.abc import Iterator, Sequence

from porthole.gate.flows import (
    CallFlow,
    Flow,
    Found,
    GivenBy,
    Grant,
    Lasts,
    MessageFlow,
    Policy,
    PrivateValue,
    Reason,
    RequestFlow,
    ResultFlow,
    Ruling,
    SamplingFlow,
    To,
    Why,
    server_of,
)
from porthole.models.calls import Actor, Kind
from porthole.models.questions import Choice
from porthole.models.servers import Reach
from porthole.models.verdicts import Decision, Origin, Verdict

ALLOW, ASK, DENY = Decision.ALLOW, Decision.ASK, Decision.DENY


def decide(flow: Flow, policy: Policy, grants: Sequence[Grant]) -> Ruling:
    """Whether a flow may go, must be asked about, or is denied."""
    match flow:
        case CallFlow():
            reasons = list(_call(flow, policy, grants))
        case RequestFlow():
            reasons = list(_request(flow, policy, grants))
        case ResultFlow():
            reasons = list(_result(flow, policy, grants))
        case MessageFlow():
            reasons = list(_message(flow, policy, grants))
        case SamplingFlow():
            reasons = list(_sampling(flow, policy))
        case _:
            raise TypeError(f"There is no rule for {type(flow).__name__}.")
    decisions = {reason.decision for reason in reasons}
    strictest = DENY if DENY in decisions else ASK if ASK in decisions else ALLOW
    return Ruling(strictest, tuple(reason for reason in reasons if reason.decision is strictest))


def _call(flow: CallFlow, policy: Policy, grants: Sequence[Grant]) -> Iterator[Reason]:
    """A call needs permission to run, and permission for each private value that may leave."""
    yield from _findings(flow, policy)
    if flow.kind is Kind.ROOTS:
        yield Reason(ALLOW, Why.CONFIGURED_ROOTS)
        return
    yield _permission_to_call(flow, grants)
    # To send a form that shows the flags is to answer the question.
    if not (flow.actor is Actor.HAND and flow.was_shown):
        yield from _private_values(flow, flow.tool.server, (flow.tool,), policy, grants)


def _permission_to_call(flow: CallFlow, grants: Sequence[Grant]) -> Reason:
    if flow.actor is Actor.HAND:
        return Reason(ALLOW, Why.BY_HAND)
    if flow.reach is Reach.SEALED and flow.only_reads:
        return Reason(ALLOW, Why.SEALED_AND_READ_ONLY)
    given = [it for it in grants if not it.source and _covers(it.destination, flow.tool)]
    for grant in given:
        if not grant.expired:
            return Reason(ALLOW, Why.GRANTED, grant=grant)
    needs = (Grant(frozenset(), flow.tool),)
    if given:
        return Reason(ASK, Why.GRANT_EXPIRED, grant=given[-1], needs=needs)
    return Reason(ASK, Why.NOT_GRANTED, needs=needs)


def _request(flow: RequestFlow, policy: Policy, grants: Sequence[Grant]) -> Iterator[Reason]:
    """A request goes under its call's permission, unless it carries more than the call did."""
    yield from _findings(flow, policy)
    yield from _private_values(flow, flow.server, flow.during, policy, grants)


def _findings(flow: Flow, policy: Policy) -> Iterator[Reason]:
    """Secrets and rules count wherever something may leave, whatever has been granted."""
    if flow.verdict is Verdict.STAYS:
        return
    for finding in flow.findings:
        if finding.kind is Found.UNREAD and not policy.restricts:
            continue
        # A watched server cannot open such a file.
        is_watched = isinstance(flow, CallFlow) and flow.reach is Reach.WATCHED
        if finding.kind is Found.CREDENTIAL_FILE and is_watched:
            continue
        yield Reason(DENY if finding.kind is Found.DENY_RULE else ASK, Why.FINDING, found=finding)


def _private_values(
    flow: Flow, server: str, tools: tuple[Origin, ...], policy: Policy, grants: Sequence[Grant]
) -> Iterator[Reason]:
    """A private value may leave only if it returns to its own server, or under a grant."""
    if flow.verdict is Verdict.STAYS:
        return
    given = [
        grant
        for grant in grants
        if grant.source
        and not grant.expired
        and (
            grant.destination is To.ANY_SERVER or any(_covers(grant.destination, t) for t in tools)
        )
    ]
    for value in flow.values:
        # A server that only repeated another's value does not become its owner.
        if all(origin.server == server for origin in value.origins):
            continue
        # A grant covers a value that is in the results of every tool in the grant's source.
        fitting = (it for it in given if _covers_people(it) or not value.about_people)
        if grant := next((it for it in fitting if it.source <= value.origins), None):
            yield Reason(ALLOW, Why.GRANTED, grant=grant)
            continue
        # Suppose AGR3 is in the results of both `top_genes` and `patients`. A grant of both
        # covers AGR3, and not a name that is only in `patients`. Where no result is held, there is
        # no such table to protect, and each tool is granted by itself.
        origins = _configured(value, policy)
        is_held = any(policy.is_held(origin.server) for origin in origins)
        sources = [origins] if is_held else [frozenset([origin]) for origin in sorted(origins)]
        needs = tuple(Grant(source, To.ANY_SERVER) for source in sources)
        yield Reason(ASK, Why.PRIVATE_VALUE, origins, value, needs=needs)


def _result(flow: ResultFlow, policy: Policy, grants: Sequence[Grant]) -> Iterator[Reason]:
    """A result goes to the recipient only if each of its sources may."""
    if flow.verdict is Verdict.STAYS:
        yield Reason(ALLOW, Why.RECIPIENT_STAYS)
        return
    reasons = [_source(flow, source, policy, grants) for source in flow.sources]
    if any(reason.why is not Why.TO_MODEL_ALLOW for reason in reasons):
        yield from _findings(flow, policy)
    yield from reasons


def _source(flow: ResultFlow, source: Origin, policy: Policy, grants: Sequence[Grant]) -> Reason:
    """What holds for one source of a result. The first rule that fits counts."""
    about = frozenset([source])
    if not policy.is_held(source.server):
        return Reason(ALLOW, Why.TO_MODEL_ALLOW, about)
    if flow.only_columns and source.server in policy.share_columns:
        return Reason(ALLOW, Why.SHARED_COLUMNS, about)
    if policy.to_model_of(source.server) == "never":
        return Reason(DENY, Why.TO_MODEL_NEVER, about)
    given = [grant for grant in grants if _is_about_result(grant, flow, source)]
    valid = [grant for grant in given if not grant.expired and not grant.refuses]
    for grant in valid:
        if _covers_people(grant) or not flow.about_people:
            return Reason(ALLOW, Why.GRANTED, about, grant=grant)
    if any(grant.refuses for grant in given) and not flow.is_requested:
        return Reason(DENY, Why.BY_REFERENCE_ONLY, about)
    needs = (Grant(about, To.RECIPIENT),)
    if expired := [grant for grant in given if grant.expired]:
        return Reason(ASK, Why.GRANT_EXPIRED, about, grant=expired[-1], needs=needs)
    return Reason(ASK, Why.ABOUT_PEOPLE if valid else Why.HELD, about, needs=needs)


def _is_about_result(grant: Grant, flow: ResultFlow, source: Origin) -> bool:
    if grant.lasts is Lasts.ONE_RESULT:
        return grant.result == flow.id
    is_for_columns = flow.only_columns and grant.destination is To.COLUMNS
    is_to_recipient = grant.destination is To.RECIPIENT or is_for_columns
    return is_to_recipient and any(_covers(granted, source) for granted in grant.source)


def _message(flow: MessageFlow, policy: Policy, grants: Sequence[Grant]) -> Iterator[Reason]:
    """What the user types goes, unless it holds a private value that the model has not had."""
    yield Reason(ALLOW, Why.TYPED)
    if flow.verdict is Verdict.STAYS:
        return
    for value in flow.values:
        if value.was_released:
            continue
        allowing = (_lets_type(origin, policy, grants) for origin in sorted(value.origins))
        if reason := next(filter(None, allowing), None):
            yield reason
            continue
        origins = _configured(value, policy)
        grantable = [it for it in sorted(origins) if policy.to_model_of(it.server) != "never"]
        needs = tuple(Grant(frozenset([origin]), To.RECIPIENT) for origin in grantable)
        yield Reason(ASK, Why.UNRELEASED_VALUE, origins, value, needs=needs)


def _lets_type(origin: Origin, policy: Policy, grants: Sequence[Grant]) -> Reason | None:
    """Why every value of this tool's results may go to the recipient, if it may."""
    about, to_model = frozenset([origin]), policy.to_model_of(origin.server)
    # A public server's result is remembered only if a held value reached it, so it is held too.
    if to_model == "allow" and origin.server in policy.private:
        return Reason(ALLOW, Why.TO_MODEL_ALLOW, about)
    for grant in grants if to_model != "never" else ():
        if grant.destination is To.RECIPIENT and grant.source == about and _covers_people(grant):
            return Reason(ALLOW, Why.GRANTED, about, grant=grant)
    return None


def _sampling(flow: SamplingFlow, policy: Policy) -> Iterator[Reason]:
    """A server's own request to the model is asked about every time."""
    yield from _findings(flow, policy)
    is_on = flow.server in policy.sampling and policy.to_model_of(flow.server) != "never"
    yield Reason(ASK, Why.SAMPLING) if is_on else Reason(DENY, Why.SAMPLING_OFF)


def wider_answers(flow: Flow, ruling: Ruling) -> dict[Choice, list[Grant]]:
    """The answers that a question offers beside "once" and "no", with the grants of each."""
    if isinstance(flow, CallFlow):
        return _answers_to_call(flow, ruling)
    return _answers_to_result(flow, ruling) if isinstance(flow, ResultFlow) else {}


def _answers_to_call(flow: CallFlow, ruling: Ruling) -> dict[Choice, list[Grant]]:
    has_people = any(value.about_people for value in flow.values)
    if not ruling.is_grantable or flow.actor is Actor.HAND or has_people:
        return {}
    # The call itself, and the values of the sources that the question shows.
    sources = {frozenset[Origin](), *(need.source for it in ruling.reasons for need in it.needs)}
    return {
        Choice.SERVER: [Grant(source, server_of(flow.tool)) for source in sources],
        Choice.CONVERSATION: [Grant(source, flow.tool) for source in sources],
    }


def _answers_to_result(flow: ResultFlow, ruling: Ruling) -> dict[Choice, list[Grant]]:
    if ruling.decision is not ASK or not ruling.origins:
        return {}
    servers = [frozenset([it]) for it in {server_of(origin) for origin in ruling.origins}]
    answers: dict[Choice, list[Grant]] = {}
    is_own = ruling.origins == [flow.tool] and not ruling.is_only(Why.ABOUT_PEOPLE)
    if ruling.is_grantable and is_own:
        own = frozenset(ruling.origins)
        answers[Choice.SERVER] = [Grant(servers[0], To.RECIPIENT)]
        answers[Choice.CONVERSATION] = [Grant(own, To.RECIPIENT)]
        answers[Choice.ALWAYS] = [Grant(own, To.RECIPIENT, Lasts.ALWAYS)]
    refusals = [Grant(server, To.RECIPIENT, refuses=True) for server in servers]
    answers[Choice.REFERENCE] = refusals
    answers[Choice.COLUMNS] = [*refusals, *(Grant(server, To.COLUMNS) for server in servers)]
    return answers


def _covers_people(grant: Grant) -> bool:
    """Only an option, or a yes to this very result, covers rows about people."""
    return grant.given_by is GivenBy.OPTION or grant.lasts is Lasts.ONE_RESULT


def _covers(granted: Origin | To, tool: Origin) -> bool:
    return granted in (tool, server_of(tool))


def _configured(value: PrivateValue, policy: Policy) -> frozenset[Origin]:
    """A value's origins whose servers are still configured, or all of them if none is."""
    return frozenset(it for it in value.origins if it.server in policy.servers) or value.origins
