"""The packed cohort, through the real process and the real SDK client."""

import base64
import hashlib
import io
import json
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from mcp import MCPError
from mcp.types import PromptReference, ResourceTemplateReference
from PIL import Image
from scipy import stats

from porthole_mofa.classifier import classification
from porthole_mofa.enrichment import factor_enrichment
from porthole_mofa.loader import load_cohort
from porthole_mofa.server import Worker, build_server
from porthole_mofa.sources import PACKED_MODEL, PACKED_TABLES, Tables, recorded_outline
from tests.mofa.cohorts import assert_holds, factor_survival, run, serve

ARGUMENTS = {"factor": "Factor1", "time": "os_days", "event": "os_event", "feature": "ESR1"}
VIEWS = ["transcriptomics", "mirna", "methylation"]


@pytest.fixture(scope="module")
def server():
    with serve("--example", "--per-patient") as served:
        yield served


@pytest.fixture(scope="module")
def patients():
    """The training patients' metadata and factor values, read without the server's code."""
    with h5py.File(PACKED_MODEL / "model.hdf5") as file:
        ids, scores = file["samples/train"].asstr()[()], file["expectations/Z/train"][()]
    metadata = pd.read_csv(PACKED_TABLES / "samples.csv", index_col=0).loc[ids]
    return metadata.assign(**{f"Factor{at}": row for at, row in enumerate(scores.astype(float), 1)})


def test_tools_are_read_only_and_describe_their_answers(server):
    tools = server.request("list_tools").tools
    assert len(tools) == 22
    for tool in tools:
        assert tool.annotations.read_only_hint
        assert tool.description
        assert bool(tool.output_schema) != tool.name.startswith("plot_")


def test_no_answer_names_a_patient(server):
    for tool, arguments in server.every_tool(**ARGUMENTS).items():
        assert "TCGA-" not in str(server.call(tool, **arguments))


def test_a_factor_tracks_subtype_and_has_its_known_genes(server):
    top = server.call("factor_subtype_association")[0]
    assert top["eta_squared"] >= 0.85
    genes = server.call("top_features_for_factor", factor=top["factor"])
    ends = [set(genes["top_positive"]), set(genes["top_negative"])]
    luminal, basal = sorted(ends, key=lambda end: "AGR3" not in end)
    assert luminal >= {"AGR3", "TFF1", "TFF3"}
    assert basal >= {"A2ML1", "VGLL1", "FABP7"}


def test_held_out_scores_and_their_intervals(server):
    metrics = server.call("classify_subtype_from_factors")["metrics"]
    assert metrics["balanced_accuracy"] >= 0.75
    answer = server.call("confusion_matrix")
    counts = pd.DataFrame(answer["confusion"]).T
    assert counts.sum(axis=1).to_dict() == {
        "Basal": 28,
        "Her2": 10,
        "LumA": 90,
        "LumB": 30,
        "Normal": 8,
    }
    assert np.trace(counts) / 166 == pytest.approx(metrics["accuracy"], abs=0.001)
    recall = np.diag(counts) / counts.sum(axis=1)
    normal_width = 2 * 1.96 * np.sqrt((recall * (1 - recall) / counts.sum(axis=1)).sum()) / 5
    balanced = answer["scores"][1]
    assert balanced["low"] < balanced["value"] == metrics["balanced_accuracy"] < balanced["high"]
    assert balanced["high"] - balanced["low"] == pytest.approx(normal_width, rel=0.1)


@pytest.mark.parametrize("column", ["age", "stage", "os_event"])
def test_p_values_match_scipy(server, patients, column):
    rows = server.call("factor_metadata_association", column=column)["associations"]
    known = patients.dropna(subset=column)
    expected = [
        stats.pearsonr(known[row["factor"]], known[column]).pvalue
        if column == "age"
        else stats.f_oneway(*(part for _, part in known.groupby(column)[row["factor"]])).pvalue
        for row in rows
    ]
    assert expected == sorted(expected)
    assert [row["p_value"] for row in rows] == pytest.approx(expected, rel=0.006)
    adjusted = stats.false_discovery_control(expected)
    assert [row["p_adjusted"] for row in rows] == pytest.approx(adjusted, rel=0.006)


def test_group_means_match_pandas(server, patients):
    groups = server.call("factor_by_group", factor="factor 3")["groups"]
    expected = patients.groupby("subtype").Factor3.mean().to_dict()
    assert {row["group"]: row["mean"] for row in groups} == pytest.approx(expected, abs=0.001)


def test_weights_match_mofax_and_are_found_by_ensembl_id(server):
    import mofax

    model = mofax.mofa_model(str(PACKED_MODEL / "model.hdf5"))
    expected = model.get_weights(views="transcriptomics", df=True).loc["ESR1"].to_dict()
    model.close()
    answer = server.call("feature_weights", feature="ESR1", view="transcriptomics")
    assert answer["weights"] == {"transcriptomics: ESR1": pytest.approx(expected, abs=0.001)}
    by_id = server.call("feature_weights", feature="ENSG00000091831.24", view="transcriptomics")
    assert by_id["weights"] == answer["weights"]


@pytest.mark.parametrize(
    ("tool", "arguments", "hint"),
    [
        ("factor_view_r2", {"factor": "Factor11"}, "Factor1, Factor2"),
        ("factor_view_r2", {"factor": 0}, "Factor10"),
        ("top_features_for_factor", {"factor": "1", "view": "proteomics"}, ", ".join(VIEWS)),
        ("top_features_for_factor", {"factor": "1", "n": 0}, "greater than or equal to 1"),
        ("factor_metadata_association", {"column": "sample"}, "subtype, age, stage"),
        ("factor_metadata_association", {"column": "stage", "kind": "numeric"}, "numbers"),
        (
            "factor_metadata_association",
            {"column": "os_days"},
            "factor_survival with time=os_days event=os_event",
        ),
        ("factor_survival", {"time": "stage", "event": "os_event"}, "does not hold times"),
        ("factor_survival", {"time": "os_days", "event": "stage"}, "event_value"),
        ("factor_enrichment", {"factor": "1", "gene_sets": "kegg"}, "hallmark, reactome"),
        ("factor_enrichment", {"factor": "1", "view": "mirna"}, "--gene-sets"),
        ("feature_weights", {"feature": "AGR33"}, "AGR3"),
    ],
)
def test_a_wrong_argument_lists_the_right_ones(server, tool, arguments, hint):
    assert hint in server.error(tool, **arguments)


def test_pictures_are_png_and_follow_their_arguments(server):
    tools = server.every_tool(**ARGUMENTS)
    for tool in (name for name in tools if name.startswith("plot_")):
        block = server.call(tool, **tools[tool])
        picture = Image.open(io.BytesIO(base64.b64decode(block.data)))
        assert (block.mime_type, picture.format) == ("image/png", "PNG")
        assert 0.05 < (np.asarray(picture.convert("L")) < 250).mean() < 0.8
        words = {label["text"] for label in json.loads(picture.text["Labels"])}
        assert words & {"mirna", "LumA", "AGR3", "100%"}
        if tools[tool]:
            assert server.call(tool, **tools[tool] | {"factor": "Factor2"}).data != block.data


def test_a_picture_comes_with_the_names_that_it_draws(server):
    _, words = server.request("call_tool", "plot_top_weights", {"factor": "1"}).content
    genes = server.call("top_features_for_factor", factor="1")["symbols"]
    assert set(words.text.partition("Shown: ")[2].split(", ")) == set(genes)


def test_resource_prompt_and_completion(server):
    summary = json.loads(server.request("read_resource", "mofa://summary").contents[0].text)
    assert summary == {
        "n_patients": 664,
        "views": VIEWS,
        "n_factors": 10,
        "active_factors": server.call("active_factors")["active_factors"],
        "subtypes": ["Basal", "Her2", "LumA", "LumB", "Normal"],
    }
    prompt = server.request("get_prompt", "interpret_factor", {"factor": "2"})
    assert prompt.messages[0].content.text.startswith("Interpret Factor2 ")
    with pytest.raises(MCPError, match="Factor1, Factor2"):
        server.request("get_prompt", "interpret_factor", {"factor": "Factor99"})
    reference = PromptReference(type="ref/prompt", name="interpret_factor")
    offered = server.request("complete", reference, {"name": "factor", "value": "factor1"})
    assert offered.completion.values == ["Factor1", "Factor10"]


def test_listing_tools_needs_no_science_library():
    script = (
        "import sys, porthole_mofa.cli, porthole_mofa.server as s, porthole_mofa.sources as f\n"
        "s.build_server(f.recorded_outline(f.PACKED_MODEL), s.Worker(None), ['hallmark'])\n"
        "print({'numpy', 'pandas', 'h5py', 'scipy', 'sklearn', 'PIL'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_checking_a_bare_model_and_its_tables_needs_no_pandas():
    script = (
        "import sys; from porthole_mofa.loader import Loader\n"
        "from porthole_mofa.sources import PACKED_MODEL as model, PACKED_TABLES as f, Tables\n"
        "for views in ({}, {'mirna': f / 'mirna.csv.gz'}):\n"
        "    print(Loader(model, Tables(views, f / 'samples.csv', 'STAGE')).outline.label)\n"
        "print({'pandas', 'scipy', 'sklearn', 'PIL'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["stage", "stage", "set()"]


def test_the_joint_projection_gives_the_expected_scores(shared):
    folder = shared / "data/reference"
    expected = json.loads((folder / "expected.json").read_text())["held_out"]["joint"]["metrics"]
    views = {view: PACKED_TABLES / f"{view}.csv.gz" for view in VIEWS}
    tables = Tables(views, PACKED_TABLES / "samples.csv", "subtype")
    found = classification(load_cohort(folder / "model.hdf5", tables))["metrics"]
    assert found == pytest.approx(expected, abs=0.03)


def test_the_reference_model_gives_the_expected_answers(shared):
    folder = shared / "data/reference"
    expected = json.loads((folder / "expected.json").read_text())["tools"]
    with serve("--model", folder / "model.hdf5") as server:
        for factor, answer in expected.pop("factor_view_r2").items():
            assert_holds(server.call("factor_view_r2", factor=factor), answer)
        for factor, views in expected.pop("top_features_for_factor").items():
            for view, answer in views.items():
                found = server.call("top_features_for_factor", factor=factor, view=view)
                assert_holds(found, answer)
                assert list(found["top_positive"]) == list(answer["top_positive"])
        assert len(expected) == 6
        for tool, answer in expected.items():
            assert_holds(server.call(tool), answer)


def test_the_reference_model_gives_the_survival_of_lifelines_and_the_expected_sets(shared):
    folder = shared / "data/reference"
    expected = json.loads((folder / "downstream.json").read_text())
    cohort = load_cohort(folder / "model.hdf5", Tables())
    for name, adjust in (("unadjusted", []), ("adjusted_for_age", ["age"])):
        answer = factor_survival(cohort, "os_days", "os_event", adjust)
        answer["factors"].sort(key=lambda row: int(row["factor"][6:]))
        assert_holds(answer, expected["survival"][name], within=0.005)
    for factor, found in expected["enrichment"].items():
        answer = factor_enrichment(cohort, factor, "transcriptomics", "hallmark", n=3)
        assert answer["sets_tested"] == found["sets_tested"]
        assert answer["sets"][0]["set"] == found["top"][0]["set"]
        sizes = (
            {row["set"]: row["genes"] for row in rows} for rows in (answer["sets"], found["top"])
        )
        assert next(sizes) == next(sizes)


def test_the_subtype_factor_is_estrogen_response_at_its_luminal_end(server):
    first, second = server.call("factor_enrichment", factor="1", n=2)["sets"]
    assert all(
        "ESTROGEN_RESPONSE" in row["set"] and row["p_adjusted"] < 0.05 for row in (first, second)
    )
    weight = server.call("feature_weights", feature="ESR1", view="transcriptomics")["weights"]
    luminal = "positive" if weight["transcriptomics: ESR1"]["Factor1"] > 0 else "negative"
    assert first["end"] == luminal
    for sign in ("positive", "negative"):
        best = server.call("factor_enrichment", factor="1", sign=sign)["sets"][0]
        assert ("ESTROGEN" in best["set"]) == (sign == luminal)


@pytest.mark.parametrize("collection", ["hallmark", "reactome"])
def test_shuffled_weights_are_enriched_in_nothing(collection):
    cohort, random, found = load_cohort(PACKED_MODEL, Tables()), np.random.default_rng(0), []
    for trial in range(150):
        random.shuffle(cohort.model.weights["transcriptomics"])
        sign = ("all", "positive", "negative")[trial % 3]
        answer = factor_enrichment(
            cohort, str(trial % 10 + 1), "transcriptomics", collection, sign, 1
        )
        found.append(any(row["p_adjusted"] < 0.05 for row in answer["sets"]))
    assert np.mean(found) <= 0.03


def test_survival_can_be_adjusted_for_a_rare_and_grave_group(server):
    answer = server.call("factor_survival", time="os_days", event="os_event", adjust="age,stage")
    assert all(0.4 < row["hazard_ratio"] < 2 for row in answer["factors"])
    assert "events are few for 5 terms" in str(answer["notes"])


def test_each_result_carries_the_methods_with_seed_versions_and_hashes(server):
    methods = server.request("call_tool", "active_factors", {}).meta["porthole/methods"]
    text = server.request("read_resource", "mofa://methods").contents[0].text
    assert text == "\n\n".join(methods)
    for file in (PACKED_MODEL / "model.hdf5", PACKED_TABLES / "mirna.csv.gz"):
        assert hashlib.sha256(file.read_bytes()).hexdigest() in text
    assert "seed 42" in text and "mofapy2 0.7" in text
    assert not any(word in text for word in ("TCGA-", ".csv", "/"))


def test_the_packed_tables_are_not_joined_to_a_model_that_they_do_not_explain(tmp_path):
    path = tmp_path / "model.hdf5"
    path.write_bytes((PACKED_MODEL / "model.hdf5").read_bytes())
    with h5py.File(path, "r+") as file:
        del file["porthole"]
        file["variance_explained/r2_per_factor/train"][0, 0] += 1
    with serve("--model", path) as server:
        assert server.call("split_summary")["n_test"] == 0


@pytest.mark.slow
def test_the_packed_model_can_be_rebuilt(server, tmp_path):
    views = [f"--view={view}={PACKED_TABLES / view}.csv.gz" for view in VIEWS]
    labels = [
        "--metadata",
        PACKED_TABLES / "samples.csv",
        "--label",
        "subtype",
        "--projection",
        "by-view",
        "--without-data",
    ]
    assert run("fit", *views, *labels, "--out", tmp_path).returncode == 0
    with serve("--model", tmp_path) as rebuilt:
        for tool in ("data_summary", "train_vs_test_subtype_association", "confusion_matrix"):
            assert_holds(rebuilt.call(tool), server.call(tool))


@pytest.mark.parametrize("option", ["--model=trial", "--metadata=samples.csv", "--view=a=rna.csv"])
def test_the_example_cannot_be_pointed_at_other_data(option):
    done = run("--example", "--per-patient", option)
    assert (done.returncode, "--example serves the public cohort alone" in done.stderr) == (2, True)


def test_survival_needs_no_argument_ranks_its_rows_and_warns_of_the_missing_deaths(server):
    answer = server.call("factor_survival")
    p = [row["p_value"] for row in answer["factors"]]
    assert (p, answer["factors"][0]["factor"]) == (sorted(p), "Factor6")
    assert "37 of the 102 deaths" in str(answer["notes"])
    assert (answer["patients"], server.call("factor_survival", patients="all")["patients"]) == (
        497,
        662,
    )


def test_single_patients_are_drawn_only_on_request_and_for_the_user_alone(server):
    for tool, arguments in (
        ("plot_survival", {}),
        ("plot_samples", {"y": "stage", "colour": "age"}),
    ):
        *drawn, notice = server.request("call_tool", tool, arguments).content
        assert [block.annotations.audience for block in drawn] == [["user"], ["user"]]
        assert notice.annotations is None and "Only the user sees it" in notice.text
    _, words, notice = server.request("call_tool", "plot_survival", {}).content
    assert "Factor6" in notice.text and "Shown: high (" in words.text
    bare = build_server(recorded_outline(PACKED_MODEL), Worker(None), ["hallmark"])
    assert "plot_samples" not in [tool.name for tool in server.portal.call(bare.list_tools)]


def test_a_model_that_sees_no_result_is_told_the_choices(server):
    tools = {tool.name: tool for tool in server.request("list_tools").tools}
    for choices in ("all, positive, negative", "hallmark, reactome", ", ".join(VIEWS), "Factor10"):
        assert choices in tools["factor_enrichment"].description
    column = tools["factor_by_group"].input_schema["properties"]["column"]
    assert column["porthole/columns"] and "stage" in column["examples"]
    pointer = column["x-completion"]
    reference = ResourceTemplateReference(type="ref/resource", uri=pointer["uri"])
    offered = server.request("complete", reference, {"name": pointer["argument"], "value": "ag"})
    assert {"age", "transcriptomics:AGR3"} <= set(offered.completion.values)
    wrong = server.request("call_tool", "factor_by_group", {"factor": "1", "column": "Smith"})
    assert wrong.meta["porthole/no_values"] and "Smith" not in wrong.content[0].text
    telling = server.request("call_tool", "factor_survival", {"time": "age", "event": "stage"})
    assert telling.is_error and "porthole/no_values" not in (telling.meta or {})
