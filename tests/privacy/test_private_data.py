"""Privacy belongs to the data, whichever server could read it."""

import json
import re

import pytest

from porthole.models.calls import Approval, Call
from porthole.models.questions import Choice
from tests.confine.machines import limit_servers
from tests.privacy.ward import COPIED, DIAGNOSES, NOTES, SEALED, canaries_in, desk, private
from tests.support.eutils import MockEUtils

TABLE = "data/patients.csv"
COHORT = desk("cohort", more=SEALED + 'read = ["data"]\n')
NEVER = 'to_model = "never"\n'
FILES = {
    "open": desk("files"),
    "sealed": desk("files", more=SEALED + "private = false"),
    "watched": desk("files", more='network = "watched"\nfallback = "open"'),
}


def reference_in(text):
    return re.search(r"\[result:\d+", text)[0]


@pytest.mark.parametrize("limits", [(), ("no-namespaces",)], ids=["namespaces", "none"])
@pytest.mark.parametrize("files", FILES)
@pytest.mark.parametrize("declared", [private(NEVER), COHORT + NEVER], ids=["entry", "server"])
async def test_another_server_hands_over_neither_the_table_nor_a_copy(
    ward, monkeypatch, declared, files, limits
):
    limit_servers(monkeypatch, *limits) if limits else None
    ward.options = {"allow": ["*"], "to_model": ["*"]}
    await ward.configure(declared, FILES[files])
    await ward.calls("files", "read", path=TABLE)
    assert "held back" in await ward.calls("files", "read", path="copy.csv")
    # A call that names the copy may be asked about. Its result never is.
    assert ward.at_the_model == set() and all(it.kind == "tool" for it in ward.requests)
    if not ward.workspace.config.servers["files"].exposed:
        assert "endocrine" in await ward.calls("files", "read", path="protocol.txt")


async def test_a_server_that_has_shown_a_copy_cannot_give_its_rows_without_the_ids(ward):
    rows = "".join(f"{60 + number},F,{each}\n" for number, each in enumerate(DIAGNOSES))
    (ward.data.parent / "bare.csv").write_text(f"age,sex,diagnosis\n{rows}")
    await ward.configure(private(NEVER), FILES["sealed"])
    await ward.calls("files", "read", path="copy.csv")
    await ward.restart()
    ward.begin()
    assert "held back" in await ward.calls("files", "read", path="bare.csv")
    assert "endocrine" in await ward.calls("files", "read", path="protocol.txt")


async def test_where_nothing_can_be_hidden_the_results_are_held_and_the_statement_says_so(
    ward, monkeypatch
):
    limit_servers(monkeypatch, "no-namespaces", "no-landlock", "no-notices")
    ward.options = {"allow": ["*"]}
    await ward.configure(private(NEVER), FILES["open"])
    assert "held back" in await ward.calls("files", "read", path="data/0.txt")
    assert ward.at_the_model == set()
    said = dict((await ward.workspace.statement()).sections())["Server: files"]
    assert f"cannot hide {ward.data}" in " ".join(said)


async def test_eighteen_calls_take_three_answers_and_patient_rows_still_ask(ward):
    with MockEUtils() as ncbi:
        pubmed = (
            '[servers.pubmed]\ncommand = ["porthole-pubmed"]\nnetwork = "watched"\ninspect = true\n'
            f'hosts = ["127.0.0.1"]\nenv.NCBI_EUTILS_URL = "{ncbi.url}"\n'
        )
        await ward.configure(private(), COHORT, FILES["open"], pubmed)
        for number in range(6):
            assert NOTES[number % 3] in await ward.calls(
                "cohort", "read", path=f"data/{number % 3}.txt"
            )
            tool, arguments = [("read", {"path": "protocol.txt"}), ("echo", {"value": 1})][
                number % 2
            ]
            assert "held back" not in await ward.calls("files", tool, **arguments)
            assert "9000000" in await ward.calls("pubmed", "search_pubmed", query="breast cancer")
    assert len(ward.requests) == 3
    ward.answers = [Choice.DENY]
    assert "held back" in await ward.calls("cohort", "rows", path=TABLE)
    question = ward.requests[3].question
    assert question.flagged and TABLE in question.summary[0]
    assert ward.at_the_model == set(NOTES)


async def test_always_covers_no_rows_about_people_and_the_notice_names_it(ward):
    await ward.configure(private(), COHORT)
    ward.answers = [Choice.ALWAYS, Choice.DENY]
    await ward.calls("cohort", "read", path="data/0.txt")
    await ward.restart()
    ward.begin()
    assert 'cohort has to_model_allow = ["read"]' in ward.conversation.disclosure
    await ward.calls("cohort", "read", path="data/1.txt")
    await ward.calls("cohort", "read", path=TABLE)
    assert (ward.at_the_model, len(ward.requests)) == (set(NOTES[:2]), 2)


async def test_an_option_still_releases_rows_about_people_with_their_ids_masked(ward):
    ward.options = {"to_model": ["cohort"]}
    await ward.configure(private(), COHORT)
    told = await ward.calls("cohort", "rows", path=TABLE)
    assert canaries_in(told) == set(DIAGNOSES) and "MRN44" not in told


async def test_an_answer_about_one_value_does_not_send_a_patients_value_by_reference(ward):
    await ward.configure(private(NEVER), COHORT, desk("web", ward.study.url))
    ward.answers = [Choice.SERVER, Choice.DENY]
    note = reference_in(await ward.calls("cohort", "read", path="data/0.txt"))
    await ward.calls("web", "post", text=f"{note}]")
    rows = reference_in(await ward.calls("cohort", "read", path=TABLE))
    await ward.calls("web", "post", text=f"{rows}/0/diagnosis]")
    assert [it.choice for it in ward.requests[1].question.options] == [Choice.ONCE, Choice.DENY]
    assert canaries_in(*ward.study.posted) == {NOTES[0]}


async def test_rows_that_went_after_an_edit_are_still_about_people(ward):
    await ward.configure(private(), COHORT, desk("web", ward.study.url))
    edit = {"content": [{"type": "text", "text": DIAGNOSES[0]}]}
    ward.answers = [Choice.SERVER, Choice.SERVER, Approval(Choice.ONCE, edit), Choice.DENY]
    await ward.calls("cohort", "read", path="data/0.txt")
    await ward.calls("web", "post", text=NOTES[0])
    assert DIAGNOSES[0] in await ward.calls("cohort", "read", path=TABLE)
    await ward.calls("web", "post", text=DIAGNOSES[0])
    assert canaries_in(*ward.study.posted) == {NOTES[0]}


async def test_a_matrixs_samples_are_no_columns_to_share(ward):
    (ward.data / "rna.csv").write_text("gene,PT-0041,PT-0042,n_2024\nESR1,1.5,2.5,3\nTP53,1,2,3\n")
    await ward.configure(private(NEVER + 'ids = ["mrn"]\nshare_columns = true'), COHORT)
    told = await ward.calls("tables", "describe")
    assert "diagnosis" in told and "PT-004" not in told


async def test_once_is_once_though_the_server_repeats_the_value(ward):
    await ward.configure(private(), COHORT, desk("web", ward.study.url))
    ward.answers = [Choice.REFERENCE, Choice.ONCE]
    note = reference_in(await ward.calls("cohort", "read", path="data/0.txt"))
    await ward.calls("web", "post", text=f"{note}]")
    ward.options, ward.answers = {"allow": ["web"]}, [Choice.DENY]
    ward.begin()
    assert "denied" in await ward.calls("web", "post", text=NOTES[0])
    assert len(ward.study.posted) == 1


@pytest.mark.parametrize("note", ["patients.csv", "0.txt"])
async def test_a_description_built_from_the_data_is_checked_like_a_result(ward, note):
    built = f"env.DESK_NOTE = {json.dumps(f'at {ward.data / note}')}\n"
    await ward.configure(private(NEVER), COHORT + built)
    await ward.workspace.calls.run(Call("cohort", "read", {"path": "data/0.txt"}), ward.caller())
    await ward.ask("Hello.")
    assert "[held back]" in ward.study.api.requests[-1].text
    assert ward.at_the_model == set()


@pytest.mark.parametrize(
    ("setting", "answer", "is_told"),
    [
        (NEVER, None, False),
        (NEVER + "share_columns = true", None, True),
        ("", Choice.REFERENCE, False),
        ("", Choice.COLUMNS, True),
    ],
)
async def test_columns_are_told_only_where_they_are_shared(ward, setting, answer, is_told):
    ward.answers = [answer]
    await ward.configure(private(setting), COHORT)
    for _ in range(2):
        assert ("diagnosis" in await ward.calls("cohort", "rows", path=TABLE)) == is_told
    assert (ward.at_the_model, len(ward.requests)) == (set(), int(answer is not None))


async def test_one_answer_covers_summaries_and_a_query_of_a_private_file_asks_again(ward):
    await ward.configure(private("min_group = 1"), FILES["sealed"])
    assert ward.workspace.servers.state("tables").status == "off"
    assert "diagnosis" in await ward.calls("tables", "describe")
    assert '"n"' in await ward.calls("tables", "summarize", table="patients")
    assert len(ward.requests) == 1
    ward.answers = [Choice.DENY]
    await ward.calls("tables", "query", sql="select diagnosis from patients")
    assert (ward.at_the_model, len(ward.requests)) == (set(), 2)
    assert "42" in await ward.calls("tables", "query", sql="select 6 * 7 as answer")
    assert len(ward.requests) == 2


async def test_each_table_keeps_its_own_setting(ward):
    ward.options = {"to_model": ["tables"]}
    await ward.configure(private(), private(NEVER, "copy.csv"), FILES["sealed"])
    await ward.calls("tables", "query", sql='select diagnosis from "copy"')
    assert ward.at_the_model == set()
    await ward.calls("tables", "query", sql="select diagnosis from patients")
    assert COPIED not in ward.at_the_model and ward.at_the_model == set(DIAGNOSES)
