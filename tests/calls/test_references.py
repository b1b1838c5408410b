"""References let a recipient use a result that it may not see, and never hand the value back."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.calls.caller import Caller
from porthole.calls.exports import exported_call, exported_entry
from porthole.calls.references import References, declared_fields, describe_held
from porthole.config.settings import Rule
from porthole.errors import Stopped, UsageError
from porthole.gate.gate import MAX_LEAVES
from porthole.models.calls import Actor, Approval, Call
from porthole.models.plain import leaves, plain
from porthole.models.questions import Choice
from tests.calls.people import DENY, ONCE, Model, entries, text_result

ROWS = {"rows": [{"name": "Okafor", "age": 61, "stage": "two"}], "Lindqvist": "[result:1/rows]"}
TAKES = {
    "name": "takes",
    "inputSchema": {
        "type": "object",
        "properties": {
            "any": {},
            "count": {"type": "integer"},
            "closed": {"type": "object", "additionalProperties": False},
            "pick": {"enum": ["Okafors"]},
        },
    },
    "annotations": {"readOnlyHint": True},
}


@pytest.fixture
async def holding(opened, serve):
    """A model that has been given [result:1] for the rows."""

    async def start(*answers, to_model="never", rules=(), **options):
        serve("rows", {"content": [], "structuredContent": ROWS})
        for server in ("lab", "web"):
            serve("tools", [TAKES], server)
        workspace = opened(lab={"to_model": to_model}, rules=list(rules))
        model = Model(workspace, *answers, **options)
        assert "[result:1]" in await model.calls("lab", "stored", name="rows")
        return model

    return start


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("[result:1]", ROWS),
        ("[result:1/rows/0/age]", 61),
        (["[result:1/rows/0/name], aged [result:1/rows/0/age]"], ["Okafor, aged 61"]),
        ("[result:1/Lindqvist]", "[result:1/rows]"),
    ],
)
async def test_the_value_is_put_in_once_and_keeps_its_type(holding, runs, written, sent):
    await (await holding()).calls("lab", "takes", any=written)
    assert runs("lab")[-1] == ["takes", {"any": sent}]


async def test_whatever_a_reference_brings_in_is_flagged(holding, runs):
    model = await holding(allow=["web.*"])
    told = await model.calls("web", "lookup", id="stage [result:1/rows/0/stage]")
    assert (model.call.assessment.labels, runs()) == (["from:lab"], [])
    assert told.endswith("add --allow-from lab.stored")
    assert "also releases to Claude" in told


async def test_what_a_call_returns_after_taking_a_held_value_is_held(holding, runs):
    model = await holding(allow=["web.*"], allow_from=["lab"])
    assert "as [result:2]" in await model.calls("web", "takes", any="[result:1/rows/0/age]")
    assert "as [result:3]" in await model.calls("web", "takes", any="[result:2]")
    assert model.caller.references.resolve("[result:2]")[1] == 'takes ran with {"any": 61}'
    assert await model.calls("web", "lookup", id="cats") == "unknown"


async def test_a_value_that_a_server_kept_does_not_come_back_later(holding, serve):
    model = await holding(allow=["web.*"], allow_from=["lab"])
    await model.calls("web", "takes", any="[result:1/rows/0/name]")
    serve("last", text_result("You last asked about OKAFOR."), "web")
    resumed = Model(
        model.workspace, stored=model.caller.to_json(), allow=["web.*"], allow_from=["lab"]
    )
    assert "held back" in await resumed.calls("web", "stored", name="last")
    await resumed.calls("web", "write", text="[result:1/rows/0/stage]")
    assert "held back" in await resumed.calls("web", "takes", any="cats")


@pytest.mark.parametrize(
    "arguments",
    [
        {"count": "[result:1/rows/0/name]"},
        {"closed": "[result:1]"},
        {"pick": "[result:1/rows/0/name]"},
        {"any": "[result:1/rows/7]"},
        {"any": "[result:1/rows/0/name/0]"},
        {"any": "[result:2]"},
        {"any": "[result:1]"},
    ],
)
async def test_no_error_or_denial_holds_the_value(holding, runs, arguments):
    rules = [Rule("family", "^(Okafor|Lindqvist)$", "deny")]
    model = await holding(allow=["web.*"], allow_from=["lab"], rules=rules)
    told = await model.calls("web", "takes", **arguments)
    assert (model.call.state in ("invalid", "denied"), runs()) == (True, [])
    assert "Okafor" not in told
    assert "Lindqvist" not in told


async def test_a_question_shows_the_value_to_the_user_and_not_to_the_reader(holding):
    model = await holding(DENY)
    await model.calls("web", "takes", any="[result:1/rows/0]")
    assert "Okafor" in model.call.assessment.leaves[0].text
    assert "[result:1/rows/0]" in model.questions[0].for_recipient
    assert "Okafor" not in model.questions[0].for_recipient


async def test_an_edit_does_not_wash_a_held_value(holding):
    model = await holding(Approval(Choice.ONCE, {"any": "Okafor, 61"}), ONCE)
    assert "held back" in await model.calls("web", "takes", any="[result:1/rows/0/name]")
    assert "Okafor" not in json.dumps(plain(exported_call(model.call, released=False)))


async def test_by_reference_only_covers_what_is_made_from_the_result(holding):
    model = await holding(Choice.REFERENCE, ONCE, to_model="ask")
    assert "as [result:2]" in await model.calls("web", "takes", any="[result:1]")
    assert [question.text != "" for question in model.questions] == [True, False]


async def test_references_last_over_a_resume_and_belong_to_one_conversation(holding, runs):
    model = await holding()
    resumed = Model(model.workspace, stored=json.loads(json.dumps(model.caller.to_json())))
    await resumed.calls("lab", "takes", any="[result:1/rows/0/age]")
    assert runs("lab")[-1] == ["takes", {"any": 61}]
    told = await Model(model.workspace).calls("lab", "takes", any="[result:1]")
    assert told == "[result:1] is not a reference that you were given."


async def test_a_replay_puts_values_in_without_a_reader(holding, runs):
    model = await holding()
    call = Call("lab", "takes", {"any": "[result:1/rows/0/age]"}, actor=Actor.REPLAY)
    await model.workspace.calls.run(call, Caller(references=model.caller.references))
    assert runs("lab")[-1] == ["takes", {"any": 61}]


async def test_by_hand_a_reference_is_text(holding, runs):
    model = await holding()
    await model.workspace.calls.run(Call("lab", "takes", {"any": "[result:1]"}), model.caller)
    assert runs("lab")[-1] == ["takes", {"any": "[result:1]"}]


async def test_an_export_has_the_reference_and_the_ledger_has_the_value(holding):
    model = await holding(allow=["web.*"], allow_from=["lab"])
    await model.calls("web", "takes", any="[result:1/rows/0/name]")
    (entry,) = entries(model.workspace, "Okafor")
    stored = model.workspace.store.history.get(model.call.id)
    exported = json.dumps(
        plain([exported_call(stored, False), exported_entry(entry, stored, False)])
    )
    assert ("Okafor" in exported, "[result:1/rows/0/name]" in exported) == (False, True)
    assert model.workspace.calls.again(stored).arguments == {"any": "Okafor"}


async def test_a_table_with_more_values_than_a_call_may_hold_goes_by_reference(opened, serve, runs):
    serve("tools", [TAKES])
    serve("table", {"content": [], "structuredContent": {"rows": [0] * (MAX_LEAVES + 1)}})
    model = Model(opened(lab={"to_model": "never"}))
    assert len(await model.calls("lab", "stored", name="table")) < 200
    await model.calls("lab", "takes", any="[result:1/rows]")
    assert len(runs("lab")[-1][1]["any"]) == MAX_LEAVES + 1


def test_the_declared_fields_are_named_as_pointers():
    row = {"properties": {"age": {}, "next": {"$ref": "#/$defs/end"}}}
    rows = {"type": "array", "items": {"$ref": "#/$defs/row"}}
    schema = {"properties": {"a/b": {}, "rows": rows}, "$defs": {"row": row, "end": {}}}
    assert declared_fields({"outputSchema": schema}) == ["/a~1b", "/rows/N/age", "/rows/N/next"]
    assert declared_fields({"outputSchema": {"properties": {"loop": {"$ref": "#"}}}}) == []


keys = st.text("ab/~ 0", max_size=3)
values = st.recursive(
    st.integers() | st.booleans() | st.none() | st.text("xy", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
)


@given(st.dictionaries(keys, values, min_size=1, max_size=3))
def test_a_pointer_reaches_every_leaf(data):
    references = References(load=None)
    references.add(Call("lab", "rows", result={"structuredContent": data}), is_held=False)
    for parts, value in leaves(data):
        pointer = "".join(f"/{str(it).replace('~', '~0').replace('/', '~1')}" for it in parts)
        assert references.put_in({"a": f"[result:1{pointer}]"}).arguments == {"a": value}


async def test_an_echo_does_not_release_a_value_for_a_typed_message(holding):
    model = await holding(allow=["web.*"], allow_from=["lab"])
    await model.calls("web", "takes", any="[result:1/rows/0/name]")
    with pytest.raises(Stopped, match="not released"):
        await model.workspace.releases.message("What of Okafor?", model.caller)


@pytest.mark.parametrize("written", ["[result:1]", "[result:1/result]"])
def test_the_wrapper_round_a_list_is_left_off(written):
    references = References(load=None)
    references.add(Call("lab", "rows", result={"structuredContent": {"result": [1, 2]}}))
    assert references.put_in({"a": written}).arguments == {"a": [1, 2]}
    assert references.resolve("[result:1/1]")[1] == 2


def holding_only(result):
    references = References(load=None)
    references.add(Call("lab", "rows", result=result))
    return references


def data(value):
    return {"content": [], "structuredContent": {"result": value}}


def test_rows_that_are_printed_as_text_can_be_pointed_into():
    printed = str([{"diagnosis": "Asthma", "n": 76}, {"diagnosis": "Gout", "n": None}])
    written = {"a": "[result:1/1/diagnosis]", "b": "[result:1/*/n]", "c": "[result:1]"}
    written |= {"d": "[result:1]", "e": {"table": "[result:1]"}}
    schema = {"properties": {"c": {"type": "string"}, "d": {"type": "array"}}}
    sent = holding_only(text_result(printed)).put_in(written, schema).arguments
    assert (sent["a"], sent["b"], sent["c"]) == ("Gout", [76, None], printed)
    assert sent["d"][0] == sent["e"]["table"][0] == {"diagnosis": "Asthma", "n": 76}


@pytest.mark.parametrize(
    ("pointer", "found", "missing"),
    [
        ("/Okafor/hiv", [{"name": "Okafor", "hiv": "yes"}], [{"name": "Li", "hiv": "yes"}]),
        ("/MRN4471902", {"MRN4471902": "yes"}, {"MRN1000000": "yes"}),
        ("/MRN4471902", {"MRN4471902": "yes"}, {}),
    ],
)
def test_a_pointer_cannot_ask_whether_a_held_result_has_a_name(pointer, found, missing):
    told = set()
    for value in (found, missing):
        with pytest.raises(UsageError) as error:
            holding_only(data(value)).put_in({"a": f"[result:1{pointer}]"})
        told.add(str(error.value))
    assert len(told) == 1
    assert holding_only(data(found)).resolve(f"[result:1{pointer}]", for_user=True)[1] == "yes"


def test_no_reference_passes_on_what_is_for_the_user_alone():
    own = {"type": "text", "text": "Okafor", "annotations": {"audience": ["user"]}}
    both = {"type": "text", "text": "Done.", "annotations": {"audience": ["user", "assistant"]}}
    sent = holding_only({"content": [own, both]}).put_in({"a": "[result:1]"})
    assert sent.arguments == {"a": "Done."}


@pytest.mark.parametrize("with_columns", [False, True])
@pytest.mark.parametrize(
    ("empty", "one"),
    [
        (data([]), data([{"name": "Okafor", "age": 61}])),
        (data({"rows": []}), data({"rows": [{"name": "Okafor" * 5000, "age": 61}]})),
        (text_result("[]"), text_result("[{'name': 'Okafor', 'age': 61}]")),
        (text_result("name,age\n"), text_result("name,age\nOkafor,61\n")),
        (text_result("|name|age|\n|-|-|"), text_result("|name|age|\n|-|-|\n|Okafor|61|")),
        ({"content": []}, text_result('{"name": "Okafor", "hiv": "positive"}')),
    ],
)
def test_an_empty_result_and_one_row_are_described_alike(empty, one, with_columns):
    assert describe_held(empty, with_columns) == describe_held(one, with_columns)


def test_a_held_result_is_described_by_its_kind_size_and_shared_columns():
    rows = [{"Patient": "Okafor", "Age": 61, "Blood group": None}] * 51
    assert describe_held(data({"rows": rows}), False) == "a large table"
    assert describe_held(data({"rows": rows[:2]}), True) == (
        "a small table, with /rows/N/Patient (text), /rows/N/Age (number),"
        " /rows/N/Blood group (text)"
    )
    assert describe_held(text_result("word " * 5000), True) == "a large text"
    assert describe_held(text_result("No Okafor.") | {"isError": True}, True) == "an error"
    picture = {"type": "image", "mimeType": "image/png", "data": ""}
    assert describe_held({"content": [picture]}, True) == "a picture"


@pytest.mark.parametrize(
    "value",
    [
        {"asthma": 3, "gout": 1},
        {"asthma": [{"n": 1}, {"n": 2}]},
        {"total": 4, "counts": {"asthma": 3, "gout": None}},
        {"Asthma": 3, "MRN4471902": "none"},
        [{"ward": "A", "Asthma": 3, "Gout": 1}] * 2,
        [{"gene": "AGR3", "n": "2", "mrn4471902": 0.5}] * 2,
        [{"ward": "A", "asthma": 3}, {"ward": "B", "gout": 1}],
        [{"ward": "A", "counts": {"asthma": 3, "note": "x"}}] * 2,
    ],
)
def test_a_name_that_may_be_a_value_is_not_told(value):
    told = describe_held(data(value), True).lower()
    assert [word for word in ("asthma", "gout", "4471902") if word in told] == []
