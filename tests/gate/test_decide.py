"""The rules of `decide`, one by one, on plain facts."""

from dataclasses import replace

import pytest

from porthole.gate.decide import decide, wider_answers
from porthole.gate.flows import (
    CallFlow,
    Finding,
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
)
from porthole.models.calls import Actor, Kind
from porthole.models.questions import Choice
from porthole.models.servers import Reach
from porthole.models.verdicts import Decision, Origin, Verdict

ALLOW, ASK, DENY = Decision
STAYS, LEAVES = Verdict.STAYS, Verdict.LEAVES
POLICY = Policy(
    servers=frozenset({"web", "lab", "vault", "public"}),
    private=frozenset({"lab", "vault", "public"}),
    to_model={"lab": "ask", "vault": "never"},
    sampling=frozenset({"web", "vault"}),
)
SEARCH, FETCH, WEB = Origin("web", "search"), Origin("web", "fetch"), Origin("web", "")
ROWS, GENES, LAB = Origin("lab", "rows"), Origin("lab", "genes"), Origin("lab", "")
SECRET, GONE = Origin("vault", "rows"), Origin("gone", "rows")
TOP, MEANS = Origin("public", "top"), Origin("public", "means")
OPTION = {"given_by": GivenBy.OPTION, "lasts": Lasts.COMMAND}
ENTRY = {"given_by": GivenBy.ENTRY, "lasts": Lasts.ALWAYS}
BY_HAND = Reason(ALLOW, Why.BY_HAND)


def of(*origins):
    return frozenset(origins)


def value(*origins, **facts):
    return PrivateValue(of(*origins), **facts)


def call(*values, **facts):
    usual = {"tool": SEARCH, "kind": Kind.TOOL, "actor": Actor.CLAUDE, "reach": Reach.OPEN}
    return CallFlow(**{"verdict": LEAVES, **usual, **facts}, values=values)


def result(*sources, **facts):
    return ResultFlow(**{"verdict": LEAVES, "tool": sources[0], **facts}, sources=sources)


def rule(flow, *grants, **policy):
    return decide(flow, replace(POLICY, **policy), grants)


def only(decision, why, *more, **facts):
    return Ruling(decision, (Reason(decision, why, *more, **facts),))


def test_a_flow_of_no_known_kind_is_never_allowed():
    with pytest.raises(TypeError, match="no rule for Flow"):
        rule(Flow(verdict=STAYS))


def test_who_may_call():
    asks = only(ASK, Why.NOT_GRANTED, needs=(Grant(of(), SEARCH),))
    assert rule(call(actor=Actor.HAND)) == only(ALLOW, Why.BY_HAND)
    assert rule(call(reach=Reach.SEALED, only_reads=True)) == only(ALLOW, Why.SEALED_AND_READ_ONLY)
    assert rule(call(reach=Reach.SEALED)) == rule(call(only_reads=True)) == asks
    assert rule(call(value(ROWS), kind=Kind.ROOTS)) == only(ALLOW, Why.CONFIGURED_ROOTS)
    for grant in (Grant(of(), SEARCH), Grant(of(), WEB)):
        assert rule(call(), grant) == only(ALLOW, Why.GRANTED, grant=grant)
    assert rule(call(), Grant(of(), FETCH), Grant(of(), LAB), Grant(of(ROWS), SEARCH)) == asks


def test_an_expired_grant_of_calls_is_named_unless_another_holds():
    old = [Grant(of(), SEARCH, expired=True, written=name) for name in "abc"]
    needs, fresh = (Grant(of(), SEARCH),), Grant(of(), WEB)
    assert rule(call(), *old) == only(ASK, Why.GRANT_EXPIRED, grant=old[2], needs=needs)
    assert rule(call(), *old, fresh) == only(ALLOW, Why.GRANTED, grant=fresh)


@pytest.mark.parametrize(
    ("kind", "reach", "restricts", "decision"),
    [
        (Found.SECRET, Reach.WATCHED, False, ASK),
        (Found.ASK_RULE, Reach.OPEN, False, ASK),
        (Found.DENY_RULE, Reach.OPEN, False, DENY),
        (Found.CREDENTIAL_FILE, Reach.OPEN, False, ASK),
        (Found.CREDENTIAL_FILE, Reach.WATCHED, False, ALLOW),
        (Found.UNREAD, Reach.OPEN, True, ASK),
        (Found.UNREAD, Reach.OPEN, False, ALLOW),
    ],
)
def test_a_finding_counts_wherever_something_may_leave(kind, reach, restricts, decision):
    finding, denial = Finding(kind), Finding(Found.DENY_RULE)
    flow = call(actor=Actor.HAND, was_shown=True, reach=reach, findings=(finding,))
    expected = Ruling(ALLOW, (BY_HAND,))
    if decision is not ALLOW:
        expected = only(decision, Why.FINDING, found=finding)
    assert rule(flow, Grant(of(), WEB, **OPTION), restricts=restricts) == expected
    assert rule(replace(flow, verdict=STAYS), restricts=restricts).is_allowed
    assert rule(replace(flow, findings=(finding, denial)), restricts=restricts).decision is DENY


def test_findings_count_in_every_flow_but_a_message_and_a_routine_result():
    found = {"findings": (Finding(Found.UNREAD),)}
    request = RequestFlow(verdict=LEAVES, server="web", **found)
    sampling = SamplingFlow(verdict=LEAVES, server="web", **found)
    released = Grant(of(ROWS), To.RECIPIENT, **OPTION)
    for flow in (request, sampling, result(ROWS, **found), result(TOP, ROWS, **found)):
        assert rule(flow, released, restricts=True).reasons[0].why is Why.FINDING
    assert rule(request) == Ruling(ALLOW)
    assert rule(result(TOP, **found), restricts=True).is_allowed
    assert rule(MessageFlow(verdict=LEAVES, **found), restricts=True).is_allowed


def test_a_private_value_asks_unless_it_stays_returns_or_was_shown_in_the_form():
    held = value(ROWS)
    needs = (Grant(of(ROWS), To.ANY_SERVER),)
    asks = only(ASK, Why.PRIVATE_VALUE, of(ROWS), held, needs=needs)
    assert rule(call(held, actor=Actor.HAND)) == asks
    assert rule(call(held, was_shown=True), Grant(of(), SEARCH)) == asks
    assert rule(call(value(FETCH), held, actor=Actor.HAND)) == asks
    assert rule(call(held, actor=Actor.HAND, was_shown=True)).is_allowed
    assert rule(call(held, actor=Actor.HAND, verdict=STAYS)).is_allowed
    assert not rule(call(value(FETCH, ROWS), actor=Actor.HAND)).is_allowed


@pytest.mark.parametrize(
    ("grant", "facts", "is_covered"),
    [
        (Grant(of(ROWS), SEARCH), {}, True),
        (Grant(of(ROWS, GENES), WEB), {}, True),
        (Grant(of(GENES), To.ANY_SERVER, **OPTION), {"about_people": True}, True),
        (Grant(of(ROWS), SEARCH), {"about_people": True}, False),
        (Grant(of(ROWS, SECRET), SEARCH), {}, False),
        (Grant(of(ROWS), FETCH), {}, False),
        (Grant(of(ROWS), To.RECIPIENT, **OPTION), {}, False),
        (Grant(of(ROWS), SEARCH, expired=True), {}, False),
        (Grant(of(), SEARCH), {}, False),
    ],
)
def test_which_grant_covers_a_value(grant, facts, is_covered):
    found = value(ROWS, GENES, **facts)
    request = RequestFlow(verdict=LEAVES, server="web", during=(SEARCH,), values=(found,))
    granted = Reason(ALLOW, Why.GRANTED, grant=grant)
    assert (rule(request, grant) == Ruling(ALLOW, (granted,))) == is_covered
    assert rule(call(found, actor=Actor.HAND), grant).is_allowed == is_covered
    assert not rule(replace(request, values=(found, value(TOP))), grant).is_allowed
    assert rule(replace(request, values=(value(FETCH),))).is_allowed


@pytest.mark.parametrize(
    ("origins", "sources"),
    [
        ((ROWS, TOP), [(ROWS, TOP)]),
        ((TOP, MEANS), [(MEANS,), (TOP,)]),
        ((GONE, TOP), [(TOP,)]),
        ((GONE,), [(GONE,)]),
    ],
)
def test_a_gene_does_not_open_a_table_of_patients(origins, sources):
    [reason] = rule(call(value(*origins), actor=Actor.HAND)).reasons
    assert reason.needs == tuple(Grant(of(*each), To.ANY_SERVER) for each in sources)


def test_a_result_follows_the_strictest_of_its_sources():
    never = only(DENY, Why.TO_MODEL_NEVER, of(SECRET))
    assert rule(result(TOP)) == only(ALLOW, Why.TO_MODEL_ALLOW, of(TOP))
    assert rule(result(TOP, ROWS)) == only(
        ASK, Why.HELD, of(ROWS), needs=(Grant(of(ROWS), To.RECIPIENT),)
    )
    assert rule(result(ROWS, SECRET), Grant(of(SECRET), To.RECIPIENT, **OPTION)) == never
    assert rule(result(SECRET, verdict=STAYS)) == only(ALLOW, Why.RECIPIENT_STAYS)


def test_the_result_of_a_removed_server_is_held():
    assert rule(result(GONE)).decision is ASK


@pytest.mark.parametrize(
    ("grant", "plain", "people"),
    [
        (Grant(of(ROWS), To.RECIPIENT), Why.GRANTED, Why.ABOUT_PEOPLE),
        (Grant(of(LAB), To.RECIPIENT), Why.GRANTED, Why.ABOUT_PEOPLE),
        (Grant(of(ROWS), To.RECIPIENT, **ENTRY), Why.GRANTED, Why.ABOUT_PEOPLE),
        (Grant(of(ROWS), To.RECIPIENT, **OPTION), Why.GRANTED, Why.GRANTED),
        (Grant(of(), To.RECIPIENT, Lasts.ONE_RESULT, result="a1"), Why.GRANTED, Why.GRANTED),
        (Grant(of(), To.RECIPIENT, Lasts.ONE_RESULT, result="b2"), Why.HELD, Why.HELD),
        (Grant(of(GENES), To.RECIPIENT), Why.HELD, Why.HELD),
        (Grant(of(ROWS), To.ANY_SERVER), Why.HELD, Why.HELD),
        (Grant(of(LAB), To.COLUMNS), Why.HELD, Why.HELD),
        (Grant(of(ROWS), To.RECIPIENT, expired=True), Why.GRANT_EXPIRED, Why.GRANT_EXPIRED),
    ],
)
def test_which_grant_releases_a_result(grant, plain, people):
    for about_people, why in ((False, plain), (True, people)):
        ruling = rule(result(ROWS, id="a1", about_people=about_people), grant)
        named = grant if why in (Why.GRANTED, Why.GRANT_EXPIRED) else None
        needs = () if why is Why.GRANTED else (Grant(of(ROWS), To.RECIPIENT),)
        assert ruling == only(ASK if needs else ALLOW, why, of(ROWS), grant=named, needs=needs)


def test_a_grant_of_another_tool_is_no_grant_of_a_result_without_an_id():
    assert rule(result(ROWS), Grant(of(GENES), To.RECIPIENT)).decision is ASK


def test_the_last_expired_grant_is_the_one_that_is_named():
    old = [Grant(of(ROWS), To.RECIPIENT, expired=True, written=name) for name in "abc"]
    assert rule(result(ROWS), *old).reasons[0].grant is old[2]


def test_by_reference_only_holds_until_a_release_is_requested():
    refusal = Grant(of(LAB), To.RECIPIENT, refuses=True)
    assert rule(result(ROWS), refusal) == only(DENY, Why.BY_REFERENCE_ONLY, of(ROWS))
    assert rule(result(ROWS, is_requested=True), refusal).decision is ASK
    assert rule(result(SECRET, is_requested=True)).decision is DENY


def test_columns_go_where_they_are_shared_even_under_never():
    shared = {"share_columns": frozenset({"vault"})}
    columns = result(SECRET, only_columns=True)
    assert rule(columns, **shared) == only(ALLOW, Why.SHARED_COLUMNS, of(SECRET))
    assert rule(columns).decision is rule(result(SECRET), **shared).decision is DENY
    assert rule(result(ROWS, only_columns=True), Grant(of(LAB), To.COLUMNS)).is_allowed


def message(*values, verdict=LEAVES):
    return MessageFlow(verdict=verdict, values=values)


def test_a_message_asks_about_each_value_that_the_model_has_not_had():
    held, typed = value(ROWS, SECRET, GONE), only(ALLOW, Why.TYPED)
    needs = (Grant(of(ROWS), To.RECIPIENT),)
    asks = only(ASK, Why.UNRELEASED_VALUE, of(ROWS, SECRET), held, needs=needs)
    assert rule(message(value(ROWS, was_released=True), value(TOP), held)) == asks
    assert rule(message(held), Grant(of(LAB), To.RECIPIENT)) == asks
    assert rule(message()) == rule(message(held, verdict=STAYS)) == typed
    option = Grant(of(ROWS), To.RECIPIENT, **OPTION)
    granted = Reason(ALLOW, Why.GRANTED, of(ROWS), grant=option)
    assert rule(message(held), option) == Ruling(ALLOW, (*typed.reasons, granted))


def test_what_a_public_server_made_of_a_held_value_is_not_released_by_its_setting():
    assert rule(message(value(SEARCH))).decision is ASK
    assert rule(message(value(SEARCH)), Grant(of(SEARCH), To.RECIPIENT, **OPTION)).is_allowed
    never = {"to_model": {"web": "never"}}
    assert not rule(
        message(value(SEARCH)), Grant(of(SEARCH), To.RECIPIENT, **OPTION), **never
    ).is_allowed


def test_sampling_is_asked_about_where_it_is_on():
    off = only(DENY, Why.SAMPLING_OFF)
    rulings = [rule(SamplingFlow(verdict=LEAVES, server=it)) for it in ("web", "lab", "vault")]
    assert rulings == [only(ASK, Why.SAMPLING), off, off]


def answers(flow, *grants):
    return {choice: set(made) for choice, made in wider_answers(flow, rule(flow, *grants)).items()}


def test_an_answer_about_a_call_grants_only_what_the_question_showed():
    assert answers(call(value(ROWS))) == {
        Choice.SERVER: {Grant(of(), WEB), Grant(of(ROWS), WEB)},
        Choice.CONVERSATION: {Grant(of(), SEARCH), Grant(of(ROWS), SEARCH)},
    }
    for flow in (
        call(value(ROWS), actor=Actor.HAND),
        call(value(ROWS, about_people=True)),
        call(findings=(Finding(Found.SECRET),)),
        message(value(ROWS)),
    ):
        assert answers(flow) == {}


def test_an_answer_about_a_result_is_wide_only_for_the_tools_own_data():
    refusal = Grant(of(LAB), To.RECIPIENT, refuses=True)
    narrow = {Choice.REFERENCE: {refusal}, Choice.COLUMNS: {refusal, Grant(of(LAB), To.COLUMNS)}}
    assert answers(result(ROWS)) == narrow | {
        Choice.SERVER: {Grant(of(LAB), To.RECIPIENT)},
        Choice.CONVERSATION: {Grant(of(ROWS), To.RECIPIENT)},
        Choice.ALWAYS: {Grant(of(ROWS), To.RECIPIENT, Lasts.ALWAYS)},
    }
    ruled = {"findings": (Finding(Found.ASK_RULE),)}
    assert answers(result(SEARCH, ROWS)) == answers(result(ROWS, **ruled)) == narrow
    wide = Grant(of(LAB), To.RECIPIENT)
    assert answers(result(ROWS, about_people=True), wide) == narrow
    assert answers(result(ROWS, **ruled), wide) == answers(result(TOP)) == {}
