"""No answer gives away a few patients' values, even to one who subtracts."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from porthole_mofa import associations, factors, pictures, survival
from porthole_mofa.errors import MofaError
from porthole_mofa.groups import factor_by_group
from porthole_mofa.loader import load_cohort
from porthole_mofa.sources import PACKED_MODEL, Endpoint, Tables
from tests.mofa.cohorts import factor_survival, planted, run, save, serve, simulate, write_model


def cohort_with(tmp_path, **metadata):
    path = write_model(tmp_path / "model.hdf5", {"rna": ["a"]}, [[5]], 60, metadata)
    return load_cohort(path, Tables())


@pytest.mark.parametrize("odd_one", ["rare", "NA"])
def test_group_means_do_not_give_the_patient_who_is_left_out(tmp_path, odd_one):
    cohort = cohort_with(tmp_path, site=["a"] * 30 + ["b"] * 29 + [odd_one])
    scores, answers = cohort.scores[:, 0], []
    start = scores - scores.mean()
    for shift in np.linspace(-1, 1, 9):  # The last patient moves, and the sum stays zero.
        scores[:] = start + np.append(np.full(59, -shift / 59), shift)
        groups = factor_by_group(cohort, "1", "site")["groups"]
        answers.append(str([groups, pictures.by_group(cohort, "1", "site").png()]))
        assert groups[0]["mean"] == pytest.approx(scores[:30].mean(), abs=0.1)
    assert len(set(answers)) <= 3


def test_numbers_that_single_out_a_few_patients_are_not_summarised_or_correlated(tmp_path):
    cohort = cohort_with(tmp_path, dose=[0] * 58 + [17.5, 3], flag=[1] * 59 + [0])
    assert "Mean" not in str(associations.metadata_columns(cohort))
    for column in ("dose", "flag"):
        with pytest.raises(MofaError, match="differ from the commonest"):
            associations.with_column(cohort, column, "numeric")


@pytest.mark.parametrize("name", ["subj", "USUBJID", "pt_id", "Date of birth", "NHS number"])
def test_repeated_samples_do_not_reveal_their_patient(tmp_path, name):
    cohort = cohort_with(tmp_path, **{name: ["Smith", "Jones"] * 30})
    assert "Smith" not in str(associations.metadata_columns(cohort))


@pytest.mark.parametrize("remark", ["same plate as PT-0007.", "pt-0007", "twin of Pt.0007"])
def test_free_text_that_quotes_an_id_is_not_shown(tmp_path, remark):
    cohort = cohort_with(tmp_path, remark=[remark, "ok"] * 30)
    assert "0007" not in str(associations.metadata_columns(cohort))


def test_many_small_groups_come_with_the_eta_squared_of_chance(tmp_path):
    cohort = cohort_with(tmp_path, ward=["a", "b"] * 15 + [f"w{at}" for at in range(30)])
    answer = associations.with_column(cohort, "ward", "auto")
    assert f"{31 / 59:.3f} by chance" in answer["notes"][0]


def test_a_small_group_is_not_in_the_mean_r2(tmp_path):
    path = tmp_path / "model.hdf5"
    planted(path, np.arange(60.0)[:, None], groups=["a"] * 58 + ["b"] * 2)
    with h5py.File(path, "r+") as file:
        for group, r2 in (("a", 10.0), ("b", 70.0)):
            file[f"variance_explained/r2_per_factor/{group}"] = [[r2]]
    answer = factors.factor_view_r2(load_cohort(path, Tables()), "1")
    assert (answer["r2_by_view"], answer["r2_by_group"]) == ({"rna": 10}, {"a": {"rna": 10}})


@pytest.mark.parametrize(
    ("row", "cause"), [("PT-0001,1", "duplicate sample id"), ("PT-0019,Smith", "not a number")]
)
def test_a_bad_view_is_reported_by_place_without_its_contents(tmp_path, row, cause):
    model = write_model(tmp_path / "model.hdf5", {"rna": ["p0"]}, [[5]])
    metadata, views = simulate(20, 1)
    options = save(tmp_path, metadata, {"rna": views["protein"][:19]})
    with (tmp_path / "rna.csv").open("a") as file:
        file.write(row)
    with serve("--model", model, *options) as server:
        message = server.error("data_summary")
    assert "rna.csv, line 21" in message
    assert cause in message
    assert not any(word in message for word in ("PT-", "Smith"))
    for wrong, hint in ((["--label", "x"], "arm, dose"), (["--view", "y=no.csv"], "no.csv")):
        done = run("--model", model, *options, *wrong)
        assert (done.returncode, hint in done.stderr) == (2, True)


def test_a_violin_marks_that_patients_lie_beyond_it_and_does_not_follow_them(tmp_path):
    values = np.sort(np.random.default_rng(0).normal(size=200))
    outline = pictures.middle(values)
    low, high = outline["along"][[0, -1]]
    assert outline["beyond"] == ((values < low).sum(), (values > high).sum())
    assert 5 <= min(outline["beyond"]) <= max(outline["beyond"]) < 15
    values[:2] += [-0.05, 0.05]  # The mean and, nearly, the SD stay.
    assert pictures.middle(values)["along"].tolist() == outline["along"].tolist()
    assert pictures.middle(values)["density"] == pytest.approx(outline["density"], abs=0.001)
    cohort = planted(tmp_path / "m.hdf5", values[:, None], {"site": ["a", "b"] * 100})
    assert "lie beyond the outline" in pictures.by_group(cohort, "1", "site").note


@pytest.mark.parametrize("seed", range(5))
def test_no_step_of_a_survival_picture_rests_on_a_few_patients(tmp_path, seed):
    random = np.random.default_rng(seed)
    metadata = {"os_days": random.exponential(900, 600), "os_event": random.integers(2, size=600)}
    metadata["os_days"] = metadata["os_days"].clip(max=1500 + random.random(600))
    metadata["os_event"] *= metadata["os_days"] < 1500
    cohort = planted(tmp_path / "m.hdf5", random.normal(size=(600, 1)), metadata)
    for curve in survival.coarse(survival.curves(cohort, 0, Endpoint("os_days", "os_event"))[0]):
        events = np.histogram(curve.followed, curve.times, weights=curve.happened)[0]
        assert all(count == 0 or count >= 5 for count in events)
        assert (curve.followed >= curve.times[-1]).sum() >= 5
        assert not set(curve.times) & set(curve.followed)


def test_errors_about_events_name_no_small_group_or_count(tmp_path):
    status = ["well"] * 40 + ["ill"] * 17 + ["drowned"] * 3
    cohort = cohort_with(tmp_path, days=np.arange(60) * 1.5, status=status, died=[0] * 57 + [1] * 3)
    for event, value in (("status", None), ("status", "x"), ("died", None)):
        with pytest.raises(MofaError) as refused:
            factor_survival(cohort, "days", event, [], value)
        assert not any(word in str(refused.value) for word in ("drowned", "3"))


def test_a_small_group_of_a_covariate_is_left_out_and_not_named(tmp_path):
    site = ["a"] * 30 + ["b"] * 28 + ["island"] * 2
    cohort = cohort_with(tmp_path, site=site, dose=np.arange(60) * 1.5)
    answer = associations.with_column(cohort, "dose", "auto", ["site"])
    assert (answer["patients"], answer["left_out"]) == (58, 2)
    assert "island" not in str([answer, associations.with_column(cohort, None)])


def test_names_of_staff_and_dates_can_be_tested_but_are_not_shown(tmp_path):
    metadata = {
        "treating physician": ["Dr Ames", "Dr Bell"] * 30,
        "run": ["14/03/2021", "2021-04-02"] * 30,
    }
    cohort = cohort_with(tmp_path, **metadata)
    answers = [factor_by_group(cohort, "1", name) for name in metadata]
    assert [len(answer["groups"]) for answer in answers] == [2, 2]
    assert not any(
        w in str([answers, associations.metadata_columns(cohort)]) for w in ("Dr", "2021")
    )


def test_columns_limits_the_metadata_and_a_file_replaces_it(tmp_path):
    metadata = {"arm": ["a", "b"] * 6, "site": ["x"] * 12, "ward": ["y"] * 12}
    path = write_model(tmp_path / "model.hdf5", {"rna": ["a"]}, [[5]], 12, metadata)
    with serve("--model", path, "--columns", "SITE", "--label", "arm") as server:
        assert [row["column"] for row in server.call("metadata_columns")] == ["arm", "site"]
        assert "ward" not in server.error("factor_by_group", factor="1", column="other")
    simulate(12)[0][["dose"]].to_csv("one.csv")
    assert list(load_cohort(path, Tables(metadata=Path("one.csv"))).columns) == ["dose"]
    assert list(load_cohort(PACKED_MODEL, Tables(columns=["age"])).columns) == ["age"]
    with pytest.raises(MofaError, match="no metadata column 'wart'"):
        load_cohort(path, Tables(columns=["wart"]))


@pytest.mark.parametrize("source", ["donor", "orig.ident"])
@pytest.mark.parametrize(
    "options", [{}, {"columns": ["town", "age", "type"]}, {"metadata": Path("other.csv")}]
)
def test_many_cells_of_a_few_patients_are_still_a_small_group(tmp_path, source, options):
    donor = np.repeat(np.arange(4), 30)
    about = {source: [f"Smith{at}" for at in donor], "town": [f"Town{at}" for at in donor]}
    about |= {"age": 61.5 + donor, "type": ["T cell", "B cell"] * 60}
    pd.DataFrame(about, simulate(120)[0].index).drop(columns=source).to_csv("other.csv")
    planted(
        tmp_path / "m.hdf5",
        np.random.default_rng(0).normal(size=(120, 1)),
        about,
        groups=about[source],
    )
    cohort = load_cohort(tmp_path / "m.hdf5", Tables(**options))
    shown = [associations.metadata_columns(cohort), factors.data_summary(cohort)]
    shown += [
        factors.factor_view_r2(cohort, "1"),
        factor_by_group(cohort, "1", "type"),
    ]
    assert "T cell (60)" in str(shown)
    assert not any(word in str(shown) for word in ("Smith", "Town", "Mean"))
    with pytest.raises(MofaError, match="no group of 5"):
        factor_by_group(cohort, "1", "town")


def test_a_coarse_curve_that_would_mislead_is_refused_and_the_true_one_is_not(tmp_path):
    days = np.resize([50, 60, 70, 80, 90, 700, 710, 720, 730, *range(1000, 1006)], 30) + 0.5
    about = {"os_days": days, "os_event": (days < 1000).astype(int)}
    cohort = planted(tmp_path / "m.hdf5", np.repeat([[1.0], [-1.0]], 15, axis=0), about)
    with pytest.raises(MofaError, match="--per-patient"):
        pictures.survival(cohort, "1", cohort.endpoint(None, None))
    (axes,) = pictures.survival(cohort, "1", cohort.endpoint(None, None), True).figure.axes
    assert axes.lines[0].get_drawstyle() == "steps-post"
    assert axes.lines[0].get_ydata()[-1] == pytest.approx(6 / 15)


def test_a_column_that_differs_from_an_earlier_one_in_a_patient_is_withheld(tmp_path):
    hiv = ["positive"] * 15 + ["negative"] * 45
    stage = np.repeat(["I", "II", "III", "IV"], 15)[np.arange(60) * 7 % 60]
    late = np.where(np.isin(stage, ["III", "IV"]) | (np.arange(60) == 0), "yes", "no")
    moved = np.where(np.arange(60) == 0, "II", stage)
    about = {"hiv": hiv, "hiv_2024": [*hiv[:-1], "positive"], "same": hiv}
    about |= {
        name: v.tolist() for name, v in (("stage", stage), ("stage2", late), ("stage3", moved))
    }
    for column in ("hiv_2024", "stage2"):  # It needs no earlier call, so a restart changes nothing.
        with pytest.raises(MofaError, match="subtraction"):
            factor_by_group(cohort_with(tmp_path, **about), "1", column)
    del about["hiv_2024"], about["stage2"]
    cohort = cohort_with(tmp_path, **about)
    shown = {c: [row["group"] for row in factor_by_group(cohort, "1", c)["groups"]] for c in about}
    assert (len(shown["hiv"]), len(shown["same"]), len(shown["stage"])) == (2, 2, 4)
    assert shown["stage3"] == ["III", "IV"]


def test_a_group_with_one_held_out_patient_is_not_given_both_ways():
    cohort = load_cohort(PACKED_MODEL, Tables())
    both = [factor_by_group(cohort.using(who), "1", "stage") for who in ("training", "all")]
    sizes = [{row["group"]: row["patients"] for row in answer["groups"]} for answer in both]
    assert "IV" in sizes[0] and "IV" not in sizes[1]
    assert all(count - sizes[0][group] >= 5 for group, count in sizes[1].items())
