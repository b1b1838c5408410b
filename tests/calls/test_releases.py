"""What a recipient gets of a private server: nothing, until the user releases it."""

import base64
import io
import json
import textwrap

import pytest
from PIL import Image, PngImagePlugin

from porthole.calls.caller import Caller
from porthole.config.layers import load
from porthole.config.settings import Rule
from porthole.errors import Stopped
from porthole.models.calls import Approval, Call
from porthole.models.questions import Choice
from porthole.models.verdicts import Recipient, Verdict
from porthole.workspace.workspace import Workspace
from tests.calls.people import DENY, ONCE, Model, entries, text_result
from tests.support.commands import server_entry, write_config

NAMES = ["Okafor", "Lindqvist", "Brandvold", "Szymanska"]
ROWS = [
    {"name": f"Ada {NAMES[n % 4]}", "mrn": f"MRN{4471000 + n}", "born": f"19{40 + n % 50}-03-14"}
    for n in range(200)
]
CHOICES = {
    "name": "sample",
    "inputSchema": {
        "type": "object",
        "properties": {"id": {"type": "string", "enum": ["PT-40417", "PT-40418"]}},
    },
    "annotations": {"readOnlyHint": True},
}


@pytest.mark.parametrize("tool", ["patients", "refuse"])
@pytest.mark.parametrize(("to_model", "answers"), [("never", [ONCE]), ("ask", [DENY]), ("ask", [])])
async def test_results_and_errors_are_held_back(opened, tool, to_model, answers):
    model = Model(workspace := opened(lab={"to_model": to_model}), *answers)
    told = await model.calls("lab", tool)
    assert "held back from you, as [result:1]" in told
    assert "TCGA" not in told
    assert ("add --to-model lab." in told) == (not answers)
    assert [(it.destination, it.outcome, it.content) for it in entries(workspace)] == [
        ("Anthropic", "stopped", "")
    ]


@pytest.mark.parametrize(
    ("options", "entry", "passed"),
    [
        ({"to_model": ["lab"]}, {}, [True, True]),
        ({"to_model": ["lab.pat*"]}, {}, [True, False]),
        ({"allow_from": ["lab.patients"]}, {}, [True, False]),
        ({"allow": ["*"], "to_model": ["web", "la"]}, {}, [False, False]),
        ({}, {"to_model_allow": ["patients"]}, [True, False]),
        ({}, {"to_model_allow": ["lab"]}, [True, True]),
        ({"to_model": ["*"]}, {"to_model": "never", "to_model_allow": ["*"]}, [False, False]),
    ],
)
async def test_a_grant_releases_only_what_it_names(opened, options, entry, passed):
    model = Model(opened(lab=entry), **options)
    assert ["TCGA" in await model.calls("lab", tool) for tool in ("patients", "refuse")] == passed


@pytest.mark.parametrize(
    ("choice", "asked", "passed"),
    [
        (Choice.ONCE, 3, [True, False, False]),
        (Choice.CONVERSATION, 2, [True, True, False]),
        (Choice.SERVER, 1, [True, True, True]),
        (Choice.REFERENCE, 1, [False, False, False]),
    ],
)
async def test_an_answer_covers_what_it_says_also_after_a_resume(opened, choice, asked, passed):
    first = Model(workspace := opened(), choice)
    told = [await first.calls("lab", "patients")]
    resumed = Model(workspace, DENY, DENY, stored=json.loads(json.dumps(first.caller.to_json())))
    told += [await resumed.calls("lab", tool) for tool in ("patients", "refuse")]
    assert ["TCGA" in each for each in told] == passed
    assert len(first.questions + resumed.questions) == asked


async def test_ten_calls_and_two_searches_need_three_answers(opened, serve, runs):
    serve("genes", text_result("ESR1, FOXA1"))
    model = Model(opened(), Choice.SERVER, Choice.CONVERSATION, Choice.CONVERSATION)
    for _ in range(5):
        assert "AGR3" in await model.calls("lab", "patients")
        assert "FOXA1" in await model.calls("lab", "stored", name="genes")
    for gene in ("AGR3", "FOXA1", "ESR1"):
        await model.calls("web", "lookup", id=f"{gene} breast cancer")
    assert (len(model.questions), len(runs())) == (3, 3)


async def test_approving_a_gene_does_not_approve_a_patient(opened, serve, runs):
    serve("rows", text_result("Szymanska, MRN4471002, mutated: AGR3"))
    model = Model(opened(), Choice.CONVERSATION, DENY, to_model=["lab"])
    await model.calls("lab", "patients")
    await model.calls("lab", "stored", name="rows")
    for query in ("AGR3", "AGR3 survival", "Szymanska MRN4471002"):
        await model.calls("web", "lookup", id=query)
    assert [arguments["id"] for _, arguments in runs()] == ["AGR3", "AGR3 survival"]
    assert "lab › patients that are also in lab › stored" in model.questions[0].options[1].covers


async def test_the_question_is_a_summary_that_fits_a_small_terminal(opened, serve):
    serve("rows", text_result(json.dumps(ROWS)))
    model = Model(opened(rules=[Rule("mrn", r"MRN447100\d", "mask")]), DENY)
    await model.calls("lab", "stored", name="rows")
    (question,) = model.questions
    said = "\n".join(question.summary)
    for fact in (
        "to Anthropic",
        "200 rows and 3 columns",
        "name, mrn, born",
        "10 × mrn",
    ):
        assert fact in said
    options = [f"[{it.key}] {it.label}: {it.covers}" for it in question.options]
    lines = [question.title, *question.summary, *options]
    assert sum(len(textwrap.wrap(line, 78)) for line in lines) <= 21
    assert (question.flagged, question.default) == (True, Choice.DENY)
    assert "MRN4471199" in question.text
    assert "Okafor" not in question.for_recipient


async def test_a_result_with_no_sign_of_a_person_is_a_routine_question(opened, serve):
    serve("means", text_result('{"mean": 0.41, "count": 12}'))
    await (model := Model(opened(), ONCE)).calls("lab", "stored", name="means")
    assert not model.questions[0].flagged


async def test_the_ledger_has_all_of_a_released_result_and_who_allowed_it(opened, serve):
    serve("rows", text_result(json.dumps(ROWS)))
    await Model(workspace := opened(), ONCE).calls("lab", "stored", name="rows")
    (entry,) = entries(workspace, "MRN4471199")
    assert (entry.destination, entry.by, entry.flags) == ("Anthropic", "you, once", ["from:lab"])


async def test_only_the_edit_of_a_result_goes(opened):
    model = Model(workspace := opened(), Approval(Choice.ONCE, text_result("Two patients.")))
    assert await model.calls("lab", "patients") == "Two patients."
    assert (model.release.edited, model.release.exportable) == (True, False)
    assert entries(workspace, "AGR3") == []


async def test_no_grant_overrides_a_rule(opened):
    model = Model(opened(rules=[Rule("gene", "AGR3", "ask")]), to_model=["lab"])
    assert "AGR3" not in await model.calls("lab", "patients")


@pytest.mark.parametrize(
    ("kind", "encode"),
    [("PNG", base64.encodebytes), *((it, base64.b64encode) for it in ("JPEG", "WEBP", "TIFF"))],
)
async def test_a_picture_goes_without_its_metadata(opened, serve, kind, encode):
    notes, exif = PngImagePlugin.PngInfo(), Image.Exif()
    notes.add_text("Patient", "Okafor")
    exif[0x010E] = "Okafor"
    picture = Image.new("RGB", (40, 30), "red")
    picture.save(file := io.BytesIO(), kind, pnginfo=notes, exif=exif)
    assert b"Okafor" in file.getvalue()
    data = encode(file.getvalue()).decode()
    for server in ("lab", "web"):
        serve("scan", {"content": [{"type": "image", "data": data, "mimeType": "image/x"}]}, server)
    model = Model(workspace := opened(), ONCE, allow=["web.*"])
    for server in ("lab", "web"):
        await model.calls(server, "stored", name="scan")
        sent = base64.b64decode(model.release.content["content"][0]["data"])
        assert b"Okafor" not in sent
        assert Image.open(io.BytesIO(sent)).size == (40, 30)
    assert any(line.startswith("Pictures: 1") for line in model.questions[0].summary)
    assert entries(workspace)[0].pictures == 1


async def test_a_schemas_values_are_held_and_flagged_until_a_release(opened, serve, runs):
    serve("tools", [CHOICES])
    model = Model(workspace := opened(), DENY, Choice.SERVER, allow=["web.*"])
    await workspace.servers.settled()
    held = await workspace.releases.catalog("lab", model.caller)
    assert ("PT-404" in json.dumps(held.tools), held.resources) == (False, [])
    assert await model.calls("lab", "sample", id="PT-40419") == (
        "id is not among its choices, which are held back."
    )
    assert await model.calls("lab", "sample", id=4) == "id must be text."
    await model.calls("web", "lookup", id="PT-40417")
    assert (model.call.assessment.labels, runs()) == (["from:lab"], [])
    await model.calls("lab", "patients")
    assert (await workspace.releases.catalog("lab", model.caller)).tool("sample") == CHOICES
    await workspace.releases.pass_on("the tools", [CHOICES], [], model.caller)
    assert entries(workspace)[-1].flags == ["from:lab"]


async def test_a_catalog_is_checked_again_for_a_recipient_that_may_leave(opened, serve):
    serve("tools", [CHOICES | {"description": "Such as ZQXW91."}])
    caller = Model(workspace := opened()).caller
    await workspace.servers.settled()
    workspace.memory.remember("lab", "patients", "ZQXW91")
    for verdict, told in ((Verdict.STAYS, "ZQXW91"), (Verdict.LEAVES, "[held back]")):
        workspace.releases.set_recipient(caller, Recipient("a model", verdict))
        catalog = await workspace.releases.catalog("lab", caller)
        assert catalog.tool("sample")["description"] == f"Such as {told}."


async def test_a_typed_value_from_a_held_result_is_asked_about(opened):
    workspace = opened()
    await workspace.calls.run(Call("lab", "refuse"), Caller())

    async def types(model, text="Why did Okafor refuse?"):
        return await workspace.releases.message(text, model.caller)

    assert await types(Model(workspace), "Who refused?") == "Who refused?"
    with pytest.raises(Stopped, match=r"add --to-model lab\.refuse"):
        await types(Model(workspace))
    assert entries(workspace, "okafor") == []
    assert "Okafor" in await types(Model(workspace, ONCE))
    assert [it.by for it in entries(workspace, "okafor")] == ["you, once"]
    assert "Okafor" in await types(Model(workspace, to_model=["lab"]))
    granted = entries(workspace, "okafor")[-1]
    assert (granted.by, granted.flags) == ("--to-model lab", ["from:lab"])
    told = Model(workspace, ONCE)
    await told.calls("lab", "refuse")
    assert ("Okafor" in await types(told), len(told.questions)) == (True, 1)


async def test_nothing_is_held_back_from_a_model_with_no_way_out(opened, runs):
    workspace = opened(lab={"to_model": "never"}, rules=[Rule("barcode", "TCGA-", "mask")])
    model = Model(workspace, recipient=Recipient("llama", Verdict.STAYS), allow=["web.*"])
    assert "TCGA-AB-1234" in await model.calls("lab", "patients")
    assert not model.release.exportable
    assert [it.outcome for it in entries(workspace)] == ["local"]
    assert "--allow-from" in await model.calls("web", "lookup", id="AGR3")
    assert runs() == []


async def test_a_conversation_keeps_its_restrictions_under_a_looser_configuration(opened, runs):
    strict = opened(lab={"to_model": "never"}, rules=[Rule("code", r"K-\d+", "deny")])
    await strict.releases.refresh((first := Model(strict)).caller)
    loose = opened(lab={"to_model": "allow"})
    model = Model(loose, stored=first.caller.to_json(), allow=["*"])
    assert "TCGA" not in await model.calls("lab", "patients")
    assert "denies it" in await model.calls("web", "lookup", id="K-12")
    assert await loose.releases.message("K-12?", model.caller) == "[withheld:code]?"
    assert "TCGA" in await Model(loose).calls("lab", "patients")


def configure(folder, more=""):
    return write_config(
        server_entry("lab", "laboratory.py", folder, more=f'network = "sealed"\n{more}')
    )


async def test_a_restriction_that_is_saved_holds_from_the_next_send(tmp_path):
    path = configure(tmp_path, 'to_model = "allow"')
    async with Workspace(load()) as workspace:
        model = Model(workspace)
        assert "AGR3" in await model.calls("lab", "patients")
        configure(
            tmp_path, 'to_model = "allow"\n[[rules]]\nname = "g"\npattern = "AGR3"\naction = "deny"'
        )
        assert "[withheld:g]" in await model.calls("lab", "patients")
        configure(tmp_path)
        assert "held back" in await model.calls("lab", "patients")
        path.write_text("[[rules]\n")
        assert "Nothing is sent" in await model.calls("lab", "patients")


async def test_always_is_saved_and_holds_until_the_tool_changes(tmp_path):
    async def asked(description, *answers):
        (tmp_path / "tools.json").write_text(json.dumps([CHOICES | {"description": description}]))
        async with Workspace(load()) as workspace:
            model = Model(workspace, *answers)
            return "ran with" in await model.calls("lab", "sample"), len(model.questions)

    path = configure(tmp_path)
    assert await asked("Counts.", Choice.ALWAYS) == (True, 1)
    assert 'to_model_allow = ["sample"]' in path.read_text()
    assert await asked("Counts.") == (True, 0)
    assert await asked("Rows.") == (False, 0)
    assert await asked("Rows.", ONCE) == (True, 1)
    assert await asked("Rows.") == (True, 0)


async def test_one_answer_says_what_happens_to_a_result(opened):
    recipient = Recipient("models.example", Verdict.LEAVES)
    for to_model, words in (
        ("allow", "its result goes to models.example"),
        ("ask", "its result goes to models.example if you release it"),
        ("never", "its result is held back from Claude"),
    ):
        model = Model(workspace := opened(lab={"to_model": to_model}), DENY, recipient=recipient)
        await model.calls("lab", "write")
        assert workspace.releases.policy("lab", "write", model.caller).words == words
        assert model.call.assessment.result_policy == words
        assert model.questions[0].summary[-1] == f"Afterwards, {words}."
        assert "models.example" in workspace.releases.disclosure(model.caller)


async def test_a_reason_for_a_refusal_does_not_carry_a_held_value(opened):
    answers = [Approval(Choice.DENY, reason=reason) for reason in ("not Okafor", "not now")]
    model = Model(workspace := opened(), *answers)
    await workspace.calls.run(Call("lab", "refuse"), Caller())
    assert await model.calls("web", "write") == "The user denied it."
    assert await model.calls("web", "write") == "The user denied it: not now"


@pytest.mark.parametrize("by", ["edit", "file"])
async def test_a_held_value_that_the_user_lets_go_does_not_come_back(opened, runs, tmp_path, by):
    (tmp_path / "rows.csv").write_text("Okafor")
    edit = Approval(Choice.ONCE, {"text": "Okafor"} if by == "edit" else None)
    model = Model(workspace := opened(lab={"to_model": "never"}), edit, ONCE)
    await workspace.calls.run(Call("lab", "refuse"), Caller())
    told = await model.calls("web", "write", text="a" if by == "edit" else f"{tmp_path}/rows.csv")
    assert (len(runs()), "held back" in told) == (1, True)


async def test_rows_about_people_ask_if_their_server_was_restricted_since_the_call_began():
    entry = server_entry("lab", "instant.py", more='allow = ["echo"]\nto_model_allow = ["lab"]')
    write_config(entry)
    async with Workspace(load()) as workspace:
        workspace.releases.set_recipient(caller := Caller(), workspace.recipient)
        call = Call("lab", "echo", {"text": json.dumps(ROWS)})
        await workspace.calls.run(call, caller)
        assert "MRN" in str(call.result)
        write_config(entry + 'to_model = "ask"\n')
        assert "MRN" not in str((await workspace.releases.result(call, caller)).content)
