"""Verdicts, the decision table and grants."""

import json
import shlex
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from porthole.config.settings import Config, Rule, ServerConfig
from porthole.gate.flows import ResultFlow
from porthole.gate.gate import MAX_LEAVES
from porthole.gate.grants import Grants
from porthole.models.calls import Actor, Call, Kind
from porthole.models.questions import Choice
from porthole.models.servers import Reach
from porthole.models.verdicts import Decision, Origin
from tests.gate.provenance.cases import text_result
from tests.gate.scenes import ANTHROPIC, TOKEN, Facts, Remembered, assess, gate_of, state_of

RULES = [Rule(action, f"{action}-me", action) for action in ("ask", "mask", "deny")]
WEB = ServerConfig("web", ["web"])
READS = [Kind.RESOURCE, Kind.SUBSCRIBE, Kind.UNSUBSCRIBE, Kind.PROMPT, Kind.COMPLETION]


def private():
    memory = Remembered(text_result(["AGR3"]))
    memory.add("my lab", text_result(["P10432"]))
    return memory


@pytest.mark.parametrize(
    ("reach", "server", "phrase"),
    [
        (Reach.SEALED, {}, "■ stays"),
        (Reach.SEALED, {"sampling": True}, "? may-leave to Anthropic"),
        (None, {"network": Reach.SEALED}, "? may-leave"),
        (Reach.OPEN, {"network": Reach.SEALED}, "? may-leave"),
        (Reach.OPEN, {"network": Reach.WATCHED, "hosts": ["a.org"]}, "? may-leave"),
        (Reach.WATCHED, {"hosts": ["a.org", "*.b.org"]}, "? may-leave to a.org, *.b.org"),
        (Reach.WATCHED, {"sampling": True}, "? may-leave"),
        (Reach.REMOTE, {"url": "https://u:pw@${H:-lab.org}/mcp?key=1"}, "↗ leaves to lab.org"),
    ],
)
def test_the_verdict_follows_what_is_enforced(reach, server, phrase):
    scene = {"reach": reach, "server": replace(WEB, **server), "read_only": True}
    result = assess({"q": "x"}, **scene)
    assert result.leaves[0].phrase == phrase
    assert result.verdict is result.leaves[0].verdict is assess({}, **scene).verdict


def test_a_fallback_gives_its_reason_at_each_decision():
    state = replace(state_of("web", Reach.OPEN), reach_note="This kernel cannot watch it.")
    result = assess({}, state=state, server=replace(WEB, network=Reach.WATCHED))
    assert result.destination == "web (open: This kernel cannot watch it)"


def test_evidence_makes_an_argument_leave_unless_the_way_is_now_closed():
    def phrases(reach, hosts=None):
        memory = Remembered(evidence={"genes[]": ["a.org"]})
        server = replace(WEB, hosts=hosts)
        result = assess({"genes": ["A"], "n": 1}, reach=reach, server=server, memory=memory)
        return [result.verdict, *(leaf.phrase for leaf in result.leaves)]

    assert phrases(Reach.OPEN) == ["leaves", "↗ leaves to a.org (seen)", "? may-leave"]
    assert phrases(Reach.WATCHED, ["*.org"])[1] == "↗ leaves to a.org (seen)"
    assert phrases(Reach.WATCHED, ["b.org"])[:2] == ["may-leave", "? may-leave to b.org"]
    assert phrases(Reach.SEALED) == ["stays", "■ stays", "■ stays"]


@settings(max_examples=1000)
@given(
    actor=st.sampled_from(Actor),
    kind=st.sampled_from([Kind.TOOL, Kind.TOOL, Kind.ELICITATION, Kind.ROOTS, *READS]),
    reach=st.sampled_from([*Reach, None]),
    switches=st.sets(st.sampled_from(["read-only", "sampling", "allow", "allow-from"])),
    words=st.sets(st.sampled_from(["ask-me", "mask-me", "deny-me", TOKEN, "AGR3"]), max_size=2),
)
def test_the_decision_table(actor, kind, reach, switches, words):
    may_leave = reach is not Reach.SEALED or "sampling" in switches
    reads = kind in READS or (kind is Kind.TOOL and "read-only" in switches)
    flagged = may_leave and bool(words - {"AGR3"})
    free = actor is Actor.HAND or kind is Kind.ROOTS or (reach is Reach.SEALED and reads)
    traced = may_leave and "AGR3" in words
    covered = "allow-from" in switches or not traced or kind is Kind.ROOTS
    expected = "allow" if (free or "allow" in switches) and covered and not flagged else "ask"
    result = assess(
        {"q": " ".join(sorted(words))},
        actor=actor,
        kind=kind,
        reach=reach,
        read_only="read-only" in switches,
        server=replace(WEB, sampling="sampling" in switches),
        grants=Grants(["*"] * ("allow" in switches), ["mofa"] * ("allow-from" in switches)),
        rules=RULES,
        memory=private(),
    )
    assert result.decision == ("deny" if may_leave and "deny-me" in words else expected)
    assert bool(result.allowed_by) != bool(result.reasons)
    assert bool(result.options) == (result.decision is Decision.ASK and not flagged)


names = st.text("ab.*[]?' -", min_size=1, max_size=5)


@given(names, names, names, names)
def test_the_named_options_allow_that_call_and_no_other(server, tool, other_server, other_tool):
    def decided(server, tool, grants=None):
        scene = {"server": ServerConfig(server), "tool": tool, "others": known}
        return assess({"q": "AGR3 P10432"}, grants=grants, memory=private(), **scene)

    known = [server, other_server]
    options = shlex.split(" ".join(decided(server, tool).options))
    words = [word for option in options for word in option.split("=", 1)]
    assert words[::2] == ["--allow", "--allow-from", "--allow-from"]
    grants = Grants(words[1:2], words[3::2])
    assert decided(server, tool, grants).decision is Decision.ALLOW
    if (other_server, other_tool) != (server, tool):
        assert decided(other_server, other_tool, grants).decision is Decision.ASK


@pytest.mark.parametrize(
    ("glob", "server", "tool", "allowed"),
    [
        ("lab.*", "lab", "genes.find", True),
        ("lab.*", "lab.public", "find", False),
        ("lab.public.*", "lab.public", "find", True),
        ("lab.public.*", "lab", "public.find", False),
        ("*.find", "lab.public", "find", True),
        ("*.find", "lab", "admin.find", False),
        ("*", "lab", "find", True),
        ("lab", "lab", "find", True),
        ("lab", "lab.public", "find", False),
        ("LAB.*", "lab", "find", False),
    ],
)
def test_globs_keep_server_and_tool_apart(glob, server, tool, allowed):
    scene = {"server": ServerConfig(server), "tool": tool, "others": ["lab", "lab.public"]}
    assert (assess({}, grants=Grants([glob]), **scene).decision is Decision.ALLOW) == allowed


@pytest.mark.parametrize("glob", ["sea*", "web.search"])
def test_a_servers_allow_list_grants_tools_but_not_private_values(glob):
    scene = {"server": replace(WEB, allow=[glob]), "memory": private()}
    assert glob in assess({"q": "cats"}, **scene).allowed_by
    assert assess({"q": "P10432"}, **scene).options == ["--allow-from 'my lab.top'"]
    assert assess({}, tool="delete", **scene).options == ["--allow web.delete"]


def test_a_value_may_return_to_where_it_came_from():
    scene = {"server": ServerConfig("my lab"), "grants": Grants(["*"]), "memory": private()}
    result = assess({"q": "P10432"}, **scene)
    assert (result.decision, result.labels) == (Decision.ALLOW, ["from:my lab"])
    assert assess({"q": "P10432 AGR3"}, **scene).options == ["--allow-from mofa.top"]


def test_a_call_that_stays_needs_no_memory():
    result = assess({"q": "AGR3"}, reach=Reach.SEALED, read_only=True, memory=object())
    assert result.decision is Decision.ALLOW


def test_a_grant_survives_a_resume_and_is_lost_on_any_change():
    state = state_of("web", Reach.WATCHED, description="Search.", inputSchema={})
    given, grants = Grants(["other.*"]), Grants()
    assess({"q": "AGR3"}, state=state, memory=private(), grants=given, answer=Choice.CONVERSATION)
    grants.restore(json.loads(json.dumps(given.to_json())))

    def decision(text="AGR3 again", **changes):
        scene = {"state": state, "grants": grants, "memory": private(), "rules": RULES} | changes
        return assess({"q": text}, **scene).decision

    assert decision() is decision("cats") is Decision.ALLOW
    assert {
        decision("P10432"),
        decision("ask-me"),
        decision(TOKEN),
        decision(tool="other"),
        decision(kind=Kind.PROMPT),
        decision(state=state_of("web", Reach.WATCHED, description="Post.", inputSchema={})),
        decision(state=state_of("web", Reach.WATCHED, description="Search.", inputSchema={"a": 1})),
        decision(state=replace(state, reach=Reach.OPEN)),
        decision(server=replace(WEB, hosts=["elsewhere.org"])),
        decision(server=replace(WEB, command=["other"])),
    } == {Decision.ASK}


def test_a_grant_stored_by_the_first_release_still_covers_the_tool_but_no_private_value():
    state, given, grants = state_of("web", Reach.OPEN), Grants(), Grants()
    assess({}, state=state, grants=given, answer=Choice.CONVERSATION)
    [fingerprint] = given.answers.values()
    grants.restore({"grants": {'["web", "tool", "search"]': [fingerprint, ["mofa"]]}})
    scene = {"state": state, "grants": grants, "memory": private()}
    assert [assess({"q": q}, **scene).decision for q in ("cats", "AGR3")] == ["allow", "ask"]


def test_a_value_is_allowed_if_any_result_that_holds_it_is_covered():
    memory = Remembered()
    for name in ("old", "older", "cohort"):
        memory.add(name, text_result(["AGR3"]))
    scene = {"memory": memory, "others": ["cohort"]}
    assert assess({"q": "AGR3"}, grants=Grants(["*"]), **scene).options == [
        "--allow-from cohort.top"
    ]
    assert assess({"q": "AGR3"}, grants=Grants(["*"], ["cohort"]), **scene).decision == "allow"


@pytest.mark.parametrize(
    ("glob", "allowed"),
    [
        ("lab.public", True),
        ("lab.public.t*", True),
        ("lab*", True),
        ("lab.*", False),
        ("lab", False),
    ],
)
def test_a_source_is_named_by_its_server_or_its_tool(glob, allowed):
    memory = Remembered()
    memory.add("lab.public", text_result(["AGR3"]))
    scene = {"memory": memory, "others": ["lab", "lab.public"], "grants": Grants(["*"], [glob])}
    assert (assess({"q": "AGR3"}, **scene).decision == "allow") == allowed


def test_a_resources_address_is_never_told_to_the_model():
    memory = Remembered()
    memory.add("lab", text_result(["AGR3"]), "patients://Okafor")
    result = assess({"q": "AGR3"}, memory=memory, grants=Grants(["*"]))
    assert (result.reasons, result.options) == (["q holds a value from lab."], ["--allow-from lab"])


def test_an_entrys_allow_list_holds_for_the_tool_as_it_was_first_seen():
    scene = {"server": replace(WEB, allow=["search"]), "facts": Facts()}

    def assessed(description):
        return assess({}, state=state_of("web", Reach.OPEN, description=description), **scene)

    assert [assessed(it).decision for it in ("Finds.", "Posts.", "Finds.")] == [
        "allow",
        "ask",
        "allow",
    ]
    assert "has changed" in assessed("Posts.").reasons[0]


@pytest.mark.parametrize(("sampling", "decision"), [(True, "ask"), (False, "deny")])
def test_a_servers_request_to_the_model_is_never_granted(sampling, decision):
    config = Config({"web": replace(WEB, sampling=sampling)})
    gate = gate_of(config, grants=Grants(["*"], ["*"], ["*"]), memory=private())
    result = gate.sampling(Call("web", "x", {"text": "AGR3"}, Kind.SAMPLING)).assessment
    assert (result.decision, result.leaves[0].phrase) == (decision, "↗ leaves to Anthropic")
    assert (result.labels, result.options) == (["from:mofa"], [])


def test_a_held_result_is_not_refused_for_its_size():
    masked = {"rows": [0] * MAX_LEAVES + ["ask-me"]}
    flow = ResultFlow(verdict=ANTHROPIC.verdict, sources=(Origin("lab", "rows"),))
    result = gate_of(Config(rules=RULES)).result(flow, masked, ANTHROPIC).assessment
    assert (result.labels, result.arguments) == (["rule:ask"], masked)


def test_the_answers_that_version_0_2_0_stored_still_hold():
    (grants := Grants()).restore(
        {
            "grants": {
                '["web", "tool", "search"]': [
                    "5a36d43261db0c20421c532c8b4e5fd0",
                    [[["mofa", "top"]]],
                ],
                '["lab"]': ["bd4efe31740cadaf1549cd2d1db36e8f", []],
            },
            "releases": {
                "results": [["lab", "search", "526386782a7cfa674edd349d27fc7e99"]],
                "by_reference": ["vault"],
                "released": ["a1"],
            },
            "hosts": {},
        }
    )
    servers = {name: ServerConfig(name, [name], to_model="ask") for name in ("web", "lab", "vault")}
    states = [state_of(name, Reach.OPEN) for name in servers]
    gate = gate_of(Config(servers), states, grants=grants, memory=private())
    sent = [("web", "AGR3"), ("web", "P10432"), ("lab", "cats"), ("vault", "cats")]
    calls = [Call(server, "search", {"q": text}, actor=Actor.CLAUDE) for server, text in sent]
    assert [gate.call(it).ruling.decision for it in calls] == ["allow", "ask", "allow", "ask"]
    results = [("lab", ""), ("vault", ""), ("web", ""), ("web", "a1")]
    rulings = [gate.releases([Origin(name, "search")], ANTHROPIC, id) for name, id in results]
    assert [ruling.decision for ruling in rulings] == ["allow", "deny", "ask", "allow"]


@pytest.mark.parametrize(
    ("value", "released", "decision"),
    [
        ("TP53", "genes: tp53, foxa1", Decision.ALLOW),
        ("TP53", "genes: tp53bp1", Decision.ASK),
        ("PT-0042", "pt-0042", Decision.ALLOW),
        ("PT-0042", "pt-00421", Decision.ASK),
    ],
)
def test_a_typed_value_is_not_released_as_part_of_a_longer_one(value, released, decision):
    memory = Remembered(text_result([value]))
    memory.text_of = lambda calls: released
    config = Config(servers={"mofa": ServerConfig("mofa", ["x"], private=True, to_model="ask")})
    checked = gate_of(config, memory=memory).message({"text": f"What of {value}?"}, ANTHROPIC)
    assert checked.ruling.decision is decision
