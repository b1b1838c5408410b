"""No answer gives away a few patients' values, even to one who subtracts."""

import numpy as np
import pytest

from porthole_mofa import associations, canvas, factors, pictures
from porthole_mofa.errors import MofaError
from porthole_mofa.loader import load_cohort
from porthole_mofa.sources import Tables
from tests.mofa.cohorts import run, save, serve, simulate, write_model


def cohort_with(tmp_path, **metadata):
    path = write_model(tmp_path / "model.hdf5", {"rna": ["a"]}, [[5]], 60, metadata)
    return load_cohort(path, Tables())


@pytest.mark.parametrize("odd_one", ["rare", "NA"])
def test_group_means_do_not_give_the_patient_who_is_left_out(tmp_path, monkeypatch, odd_one):
    cohort = cohort_with(tmp_path, site=["a"] * 30 + ["b"] * 29 + [odd_one])
    monkeypatch.setattr(canvas, "violins", lambda *arguments: arguments)
    scores, answers = cohort.model.scores[:, 0], []
    start = scores - scores.mean()
    for shift in np.linspace(-1, 1, 21):  # The last patient moves, and the sum stays zero.
        scores[:] = start + np.append(np.full(59, -shift / 59), shift)
        groups = associations.factor_by_group(cohort, "1", "site")["groups"]
        answers.append(str([groups, pictures.by_group(cohort, "1", "site")]))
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


def test_free_text_that_quotes_an_id_is_not_shown(tmp_path):
    cohort = cohort_with(tmp_path, remark=["same plate as PT-0007.", "ok"] * 30)
    assert "PT-" not in str(associations.metadata_columns(cohort))


def test_many_small_groups_come_with_the_eta_squared_of_chance(tmp_path):
    cohort = cohort_with(tmp_path, ward=["a", "b"] * 15 + [f"w{at}" for at in range(30)])
    answer = associations.with_column(cohort, "ward", "auto")
    assert f"{31 / 59:.3f} by chance" in answer["notes"][0]


def test_a_small_group_is_not_in_the_mean_r2(tmp_path):
    cohort = cohort_with(tmp_path)
    cohort.model.groups, cohort.model.r2 = {"a": 58, "b": 2}, np.array([[[10.0]], [[70.0]]])
    answer = factors.factor_view_r2(cohort, "1")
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
    for wrong, hint in ((["--label", "x"], "arm, dose"), (["--view", "y=rna.csv"], "rna")):
        done = run("--model", model, *options, *wrong)
        assert (done.returncode, hint in done.stderr) == (2, True)
