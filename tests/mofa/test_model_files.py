"""Model files from other programs, odd ones and broken ones."""

import h5py
import numpy as np
import pandas as pd
import pytest

from porthole_mofa import associations, factors, pictures, projection
from porthole_mofa.errors import MofaError
from porthole_mofa.groups import factor_by_group
from porthole_mofa.loader import load_cohort
from porthole_mofa.sources import Tables
from tests.mofa.cohorts import planted, run, serve, write_model

TWO_VIEWS = {"rna": ["a", "b", "c"], "atac": ["d", "e"]}


def cohort_of(tmp_path, features, r2, label=None, **options):
    path = write_model(tmp_path / "model.hdf5", features, r2, **options)
    return load_cohort(path, Tables(label=label))


def foreign(shared, name):
    return load_cohort(shared / f"data/foreign-models/{name}.hdf5", Tables())


def test_single_group(shared):
    answer = factors.active_factors(foreign(shared, "mofa2_single_group"))
    assert answer["active_factors"] == [f"Factor{at}" for at in range(1, 6)]
    assert list(answer["total_r2"].values())[:5] == [38.615, 33.423, 32.965, 24.519, 23.589]


def test_mefisto_through_the_server(shared):
    path = shared / "data/foreign-models/mefisto_two_groups.hdf5"
    with serve("--model", path, "--label", "group") as server:
        answer = server.call("factor_view_r2", factor="Factor1")
        assert [r2["view_1"] for r2 in answer["r2_by_group"].values()] == [97.049, 98.148]
        assert answer["r2_by_view"]["view_1"] == 97.599
        assert server.call("top_features_for_factor", factor="Factor1")["view"] == "view_1"
        time = server.call("factor_metadata_association", column="time")
        assert "Factor1 0.00, Factor2 1.00, Factor3 1.00" in time["notes"][0]
        summary = server.call("data_summary")
        assert summary["subtype_counts"] == {"group_1": 50, "group_2": 50}
        assert summary["views"]["view_2"]["patients"] < 100


def test_stored_as_fractions(shared):
    answer = factors.factor_view_r2(foreign(shared, "old_two_groups_fraction_r2"), "Factor1")
    assert answer["r2_by_group"]["group_0"]["view_0"] == 14.995
    assert "fractions (checked against its training data)" in answer["notes"][0]


def test_not_stored(shared):
    answer = factors.factor_view_r2(foreign(shared, "old_three_groups_no_r2"), "Factor1")
    found = [r2["rna"] for r2 in answer["r2_by_group"].values()]
    assert found == pytest.approx([23.03, 28.00, 16.61], abs=0.005)


def three_groups(path):
    """An old file of three groups, and its R2 by the definition: groups x the factors and all."""
    random, groups = np.random.default_rng(0), np.repeat(["a", "b", "c"], [20, 12, 8])
    scores, weights = random.normal(size=(40, 2)), random.normal(size=(6, 2))
    scores = scores - pd.DataFrame(scores).groupby(groups).transform("mean").to_numpy()
    data = scores @ weights.T + random.normal(size=(40, 6))
    data[0, 0] = np.nan
    about = {"site": np.where(groups == "a", "north", "south"), "arm": ["x", "y"] * 20}
    planted(path, scores, about, pd.DataFrame(weights, list("uvwxyz")), data, groups)
    fits = [scores[:, used] @ weights[:, used].T for used in ([0], [1], [0, 1])]
    return np.array(
        [
            [
                100 - 100 * np.nansum((data - fit)[rows] ** 2) / np.nansum(data[rows] ** 2)
                for fit in fits
            ]
            for rows in (groups == group for group in "abc")
        ]
    )


@pytest.mark.parametrize("stored", ["nothing", "fractions", "percent"])
def test_an_old_file_of_several_groups_gives_r2_in_percent(tmp_path, stored):
    r2 = three_groups(path := tmp_path / "model.hdf5")
    with h5py.File(path, "r+") as file:
        for group, values in zip("abc", r2 / (100 if stored == "fractions" else 1), strict=True):
            if stored != "nothing":
                file[f"variance_explained/r2_per_factor/{group}"] = [values[:2]]
                file[f"variance_explained/r2_total/{group}"] = values[2:]
    cohort = load_cohort(path, Tables())
    answer = factors.factor_view_r2(cohort, "2")
    assert [by["rna"] for by in answer["r2_by_group"].values()] == pytest.approx(
        r2[:, 1], abs=0.001
    )
    assert ("computed" if stored == "nothing" else f"as {stored}") in answer["notes"][0]
    overview = factors.variance_explained(cohort)
    assert overview["r2_of_all_factors"]["rna"] == pytest.approx(r2[:, 2].mean(), abs=0.001)
    r = pd.DataFrame(cohort.scores).corr()[0][1]
    assert overview["factor_correlations"] == {"Factor1 and Factor2": pytest.approx(r, abs=0.001)}


@pytest.mark.parametrize("column", ["group", "site"])
def test_what_differs_only_between_centred_groups_gets_a_reason_and_no_p_value(tmp_path, column):
    three_groups(path := tmp_path / "model.hdf5")
    cohort = load_cohort(path, Tables(label=column))
    answer = associations.with_column(cohort, column)
    assert {row["p_value"] for row in answer["associations"]} == {None}
    assert "centres every group" in answer["notes"][0]
    assert "centres every group" in factor_by_group(cohort, "1", column)["notes"][0]
    with pytest.raises(MofaError, match="centres every group"):
        associations.with_label(cohort)
    assert {row["column"] for row in associations.with_column(cohort, None)["associations"]} == {
        "arm"
    }


@pytest.mark.parametrize("column", ["time", "hours"])
def test_the_covariate_of_mefisto_gets_a_reason_and_no_p_value(tmp_path, column):
    time = np.linspace(0, 1, 40)
    planted(
        path := tmp_path / "model.hdf5", np.cos(2 * np.pi * time)[:, None], {"hours": 24 * time}
    )
    with h5py.File(path, "r+") as file:
        file["cov_samples/all"], file["covariates/covariates"] = time[:, None], ["time"]
        file["training_stats/scales"] = [0.97]
    answer = associations.with_column(load_cohort(path, Tables()), column)
    assert answer["associations"][0]["p_value"] is None
    assert "smoothness, from 0 to 1: Factor1 0.97" in answer["notes"][0]


@pytest.mark.parametrize(
    ("view", "pattern"), [("CM", "CM_{}"), ("RNA", "{}_rna"), ("heart", "CM_{}"), ("rna", "rna:{}")]
)
def test_features_that_are_named_after_their_view_have_symbols(tmp_path, view, pattern):
    genes = ["MYH7", "HLA-A", "TNNT2"]
    cohort = cohort_of(tmp_path, {view: list(map(pattern.format, genes))}, [[20]])
    assert set(factors.top_features(cohort, "1", view, 5)["symbols"].values()) == set(genes)
    assert len(factors.feature_weights(cohort, "myh7", None)["weights"]) == 1


def test_a_model_that_is_replaced_while_it_is_served_is_not_mixed_with_the_new_one(tmp_path):
    cohort = cohort_of(tmp_path, TWO_VIEWS, [[5], [5]], with_data=True)
    write_model(cohort.model.path, TWO_VIEWS, [[5], [5]], samples=300, with_data=True)
    with pytest.raises(MofaError, match="has changed"):
        cohort.measurements("rna")


def test_names_cut_to_one_are_kept_apart_and_only_genes_get_symbols(tmp_path):
    names = [
        "x" * 49 + "é1",
        "x" * 49 + "é2",
        "ENSG00000091831.24",
        "ENSG99999999999.1",
        "feature_12",
        "IL-1β",
    ]
    cohort = cohort_of(tmp_path, {"rna": names, "atac": ["IL-1β"]}, [[20], [10]])
    answer = factors.top_features(cohort, "Factor1", "rna", 10)
    cut = "x" * 49 + "\ufffd"
    assert list(answer["top_positive"]) == [*names[:1:-1], f"{cut} #2", f"{cut} #1"]
    assert list(answer["top_positive"].values()) == [6, 5, 4, 3, 2, 1]
    assert {name: s for name, s in answer["symbols"].items() if s} == {names[2]: "ESR1"}
    assert "No gene symbol is known for: IL-1β, feature_12, ENSG99999999999.1" in answer["notes"][0]
    assert "Duplicate" in answer["notes"][1]
    assert factors.feature_weights(cohort, "esr1", None)["weights"] == {
        f"rna: {names[2]}": {"Factor1": 3}
    }
    assert list(factors.feature_weights(cohort, "IL-1β", None)["weights"]) == [
        "rna: IL-1β",
        "atac: IL-1β",
    ]


def test_missing_r2_is_null_and_each_absence_names_its_option(tmp_path):
    path = write_model(tmp_path / "model.hdf5", TWO_VIEWS, np.full((2, 2), np.nan))
    with serve("--model", path) as server:
        answer = server.call("active_factors")
        assert answer["active_factors"] == []
        assert answer["total_r2"] == {"Factor1": None, "Factor2": None}
        assert "stores neither R2 nor data" in str(answer["notes"])
        assert server.call("factor_view_r2", factor="1")["top_view"] is None
        assert "R2 is missing" in server.error("plot_variance_explained")
        assert "--metadata FILE --label COLUMN" in server.error("factor_subtype_association")
        assert "--metadata FILE" in server.error("metadata_columns")
        words = str(server.request("list_tools")) + str(
            server.request("get_prompt", "interpret_factor", {"factor": "1"})
        )
        assert "rna, atac" in words
        assert not any(word in words for word in ("breast", "PAM50", "transcriptomics"))


def test_a_missing_view_is_not_ranked(tmp_path):
    cohort = cohort_of(tmp_path, TWO_VIEWS, [[np.nan, 4], [3, 1]])
    answer = factors.factor_view_r2(cohort, "Factor1")
    assert (answer["r2_by_view"], answer["top_view"]) == ({"rna": None, "atac": 3}, "atac")
    assert pictures.variance_explained(cohort).png().startswith(b"\x89PNG")


def test_comes_from_the_data_when_none_is_stored(tmp_path):
    cohort = cohort_of(tmp_path, TWO_VIEWS, [[np.nan], [np.nan]], with_data=True)
    assert factors.factor_view_r2(cohort, "1")["r2_by_view"] == {"rna": 100, "atac": 100}


@pytest.mark.parametrize("entry", ["expectations/Z/all", "expectations/W/atac", "samples/all"])
def test_a_missing_part_is_named(tmp_path, entry):
    path = write_model(tmp_path / "model.hdf5", TWO_VIEWS, [[5], [5]])
    with h5py.File(path, "r+") as file:
        del file[entry]
    with pytest.raises(MofaError, match=f"it has no {entry}"):
        load_cohort(path, Tables())


def test_a_half_written_or_absent_file_stops_the_start(tmp_path):
    path = write_model(tmp_path / "model.hdf5", TWO_VIEWS, [[5], [5]])
    path.write_bytes(path.read_bytes()[:3000])
    for target, cause in ((path, "half written"), (tmp_path / "none", "does not exist")):
        done = run("--model", target)
        assert (done.returncode, done.stdout) == (2, "")
        assert cause in done.stderr
        assert "Traceback" not in done.stderr


def test_one_factor_and_one_feature(tmp_path):
    arms = {"arm": ["a", "b"] * 6}
    cohort = cohort_of(tmp_path, {"rna": ["only"]}, [[30]], "arm", metadata=arms)
    assert factors.variance_explained(cohort)["r2"] == {"Factor1": {"rna": 30}}
    top = factors.top_features(cohort, "Factor1", "rna", 5)
    assert (top["top_positive"], top["top_negative"]) == ({"only": 1}, {})
    assert [row["factor"] for row in associations.with_label(cohort)] == ["Factor1"]
    assert len(associations.with_column(cohort, "arm", "auto")["associations"]) == 1
    assert pictures.top_weights(cohort, "1", "rna", 5).png().startswith(b"\x89PNG")
    with pytest.raises(MofaError, match="--view NAME=FILE"):
        associations.train_and_test(cohort)


@pytest.mark.parametrize(("stored", "unit"), [(0.5, "fractions"), (50, "percent")])
def test_the_unit_is_stated_and_a_sum_is_no_share(tmp_path, stored, unit):
    cohort = cohort_of(tmp_path, TWO_VIEWS | {"third": ["f"]}, [[stored]] * 3)
    answer = factors.factor_view_r2(cohort, "Factor1")
    assert set(answer["r2_by_view"].values()) == {50}
    assert f"stored in the model as {unit} (" in answer["notes"][0]
    assert "not a share" in factors.active_factors(cohort)["notes"][0]


def test_the_data_shows_that_small_values_are_percent(tmp_path):
    path = write_model(tmp_path / "model.hdf5", {"rna": ["a", "b"]}, [[0.4]], with_data=True)
    with h5py.File(path, "r+") as file:
        file["expectations/W/rna"][:] *= 0.002
    assert factors.active_factors(load_cohort(path, Tables()))["total_r2"] == {"Factor1": 0.4}


def test_factors_keep_the_order_of_the_file(tmp_path):
    cohort = cohort_of(tmp_path, {"rna": ["a"]}, [[5, 40, 0]])
    answer = factors.active_factors(cohort)
    assert answer["total_r2"] == {"Factor1": 5, "Factor2": 40, "Factor3": 0}
    assert answer["active_factors"] == ["Factor1", "Factor2"]
    assert "in the file's order" in str(answer["notes"])
    assert factors.top_features(cohort, "Factor2", "rna", 1)["top_positive"] == {"a": 2}


def test_metadata_is_joined_by_id_not_position(tmp_path):
    path = write_model(tmp_path / "model.hdf5", TWO_VIEWS, [[5], [5]])
    with h5py.File(path) as file:
        scores = file["expectations/Z/all"][0]
    rows = [f"{score},pt.{at:04}" for at, score in enumerate(scores)]
    (tmp_path / "meta.csv").write_text("\n".join(["score,who", "9,other", *reversed(rows)]))
    cohort = load_cohort(path, Tables(metadata=tmp_path / "meta.csv"))
    assert associations.with_column(cohort, "score", "auto")["associations"][0]["r"] == 1


def test_columns_that_name_people_are_never_shown(tmp_path):
    metadata = {
        "donor_id": ["Ann", "Bob"] * 6,
        "matched_to": ["PT-0001", "PT-0002"] * 6,
        "remark": [f"secret {at}" for at in range(12)],
        "rare": [71.5, 72.5, 73.5] + [np.nan] * 9,
    }
    cohort = cohort_of(tmp_path, TWO_VIEWS, [[5], [5]], metadata=metadata)
    listed = str(associations.metadata_columns(cohort))
    assert not any(value in listed for value in ("Ann", "PT-", "secret", "72"))
    for column in metadata:
        with pytest.raises(MofaError):
            factor_by_group(cohort, "1", column)
        with pytest.raises(MofaError):
            associations.with_column(cohort, column, "auto")
    with pytest.raises(MofaError, match="identifies patients"):
        load_cohort(tmp_path / "model.hdf5", Tables(label="donor_id"))


@pytest.mark.parametrize("scale", [1, 4])
def test_a_model_that_was_not_centred_gives_back_its_input(tmp_path, scale):
    random = np.random.default_rng(0)
    scores, weights = random.normal([5, 0], size=(40, 2)), random.normal(size=(6, 2))
    truth = scale * scores @ weights.T
    data = np.where(random.random(truth.shape) < 0.1, np.nan, truth)
    path = tmp_path / "model.hdf5"
    planted(path, scores, None, pd.DataFrame(weights, list("uvwxyz")), data / scale)
    with h5py.File(path, "r+") as file:
        file["intercepts/rna/all"] = np.nanmean(data, axis=0)
    cohort = load_cohort(path, Tables())
    model, values = cohort.model, cohort.measurements("rna").values
    np.testing.assert_allclose(values, data)
    filled = projection.imputed(model, "rna", values, cohort.scores, cohort.group_codes)
    np.testing.assert_allclose(filled, truth, atol=0.5 * scale)
    placed = projection.project(model, {"rna": truth}, {"rna": truth}, model.group_codes, "joint")
    np.testing.assert_allclose(placed, scores, atol=0.01)
