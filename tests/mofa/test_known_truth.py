"""Simulated cohorts whose right answers are known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from porthole_mofa import associations, checks, classifier, factors, projection
from porthole_mofa.errors import MofaError
from porthole_mofa.loader import load_cohort
from porthole_mofa.methods import paragraphs
from porthole_mofa.sources import Tables
from tests.mofa.cohorts import fit_cohort, planted, serve, simulate


def three_grades(samples=120, missing=0.0):
    """Three groups lie well apart along one factor, which only the first view shows."""
    random = np.random.default_rng(0)
    ids = pd.Index([f"P{at}" for at in range(samples)], name="sample")
    grade, hidden = np.arange(samples) % 3, random.normal(size=(samples, 3))
    hidden[:, 0] = hidden[:, 0] / 10 + grade - 1
    views = {}
    for at in range(3):
        weights = random.normal(size=(3, 30)) * [[at == 0], [1], [1]]
        table = pd.DataFrame(hidden @ weights + random.normal(0, 0.5, (samples, 30)), ids)
        views[f"view{at}"] = table.add_prefix("f").mask(random.random(table.shape) < missing)
    return pd.DataFrame({"arm": grade}, ids), views


@pytest.mark.parametrize("missing", [0, 0.4])
def test_a_factor_of_one_view_keeps_its_scale_in_held_out_patients(tmp_path, missing):
    cohort = fit_cohort(tmp_path, *three_grades(missing=missing))
    at = cohort.outline.factor(associations.with_label(cohort)[0]["factor"])
    spreads = [cohort.scores[rows, at].std() for rows in (cohort.train, cohort.test)]
    assert spreads[1] == pytest.approx(spreads[0], rel=0.15)
    assert classifier.classification(cohort)["metrics"]["balanced_accuracy"] > 0.9


def test_shuffled_labels_score_as_chance_does(tmp_path):
    metadata, views = three_grades(300)
    metadata["arm"] = np.random.default_rng(5).permutation(metadata.arm)
    score = classifier.confusion(fit_cohort(tmp_path, metadata, views))["scores"][1]
    assert score["low"] < 1 / 3 < score["high"] < 0.55


def test_twelve_patients_fit_by_default_and_r2_matches_the_tables(tmp_path):
    metadata, views = simulate(12)
    cohort = fit_cohort(tmp_path, metadata, views)
    assert len(cohort.model.factors) == 3
    data = views["lipid"].loc[cohort.model.samples, cohort.model.features["lipid"]].to_numpy()
    data = (data - data.mean(axis=0)) / (data - data.mean(axis=0)).std()
    rest = data - np.outer(cohort.model.scores[:, 0], cohort.model.weights["lipid"][:, 0])
    found = factors.factor_view_r2(cohort, "1")["r2_by_view"]["lipid"]
    assert found == pytest.approx(100 * (1 - (rest**2).sum() / (data**2).sum()), abs=0.01)


def test_the_label_is_no_feature_under_any_coding_and_other_copies_are_named(tmp_path):
    metadata, views = three_grades(30)
    grade, age = metadata.arm, views["view2"].f0 + 60
    view = views["view1"].assign(
        Arm=grade, top=(grade == 2) * 1, code=grade * 5 % 3, days=age * 365
    )
    metadata = metadata.assign(arm=np.array(list("UMX"))[grade], age=age, F1=views["view2"].f1)
    cohort = fit_cohort(tmp_path, metadata, {"rna": view})
    assert sorted(cohort.model.features["rna"]) == sorted([*views["view1"].columns, "days"])
    for column, feature in (("age", "rna:days"), ("F1", "rna:f1")):
        assert f"fitted to {feature}" in str(associations.with_column(cohort, column)["notes"])


@pytest.mark.parametrize(
    ("sizes", "recalls"),
    [
        ((4, 4), (0.85, 0.85)),
        ((30, 5), (0.9, 0.8)),
        ((90, 30, 28, 10, 8), (0.8, 0.8, 0.95, 0.4, 0.9)),
    ],
)
def test_intervals_cover_the_truth_with_few_test_patients(sizes, recalls):
    random, groups = np.random.default_rng(6), len(sizes)
    right = np.array(recalls)[:, None]
    shares = np.where(np.eye(groups), right, (1 - right) / (groups - 1))
    scores = [classifier.intervals(random.multinomial(sizes, shares))[1] for _ in range(150)]
    assert np.mean([score["low"] <= right.mean() <= score["high"] for score in scores]) > 0.9


def counted(likelihood, samples=120):
    """Two hidden factors behind a view of 0 and 1, or of counts."""
    random = np.random.default_rng(7)
    metadata, _ = simulate(samples)
    hidden = random.normal(size=(samples, 2))
    signal = hidden @ random.normal(size=(2, 60))
    if likelihood == "bernoulli":
        values = random.random(signal.shape) < 1 / (1 + np.exp(1 - 2 * signal))
    else:
        values = random.poisson(np.logaddexp(0, 2 * signal))
    table = pd.DataFrame(values.astype(int), metadata.index).add_prefix("f")
    return metadata, {"calls": table}, pd.DataFrame(hidden, metadata.index)


def explained_by(scores, truth):
    """The share of each true factor's variance that the fitted ones explain."""
    terms = np.column_stack([scores, np.ones(len(scores))])
    rest = truth - terms @ np.linalg.lstsq(terms, truth)[0]
    return 1 - rest.var(axis=0) / truth.var(axis=0)


@pytest.mark.parametrize("likelihood", ["bernoulli", "poisson"])
def test_views_that_are_not_gaussian_are_fitted_and_projected_as_such(tmp_path, capsys, likelihood):
    metadata, views, hidden = counted(likelihood)
    cohort = fit_cohort(
        tmp_path,
        metadata,
        views,
        factors=2,
        iterations=500,
        likelihoods={"calls": "poisson"} if likelihood == "poisson" else {},
    )
    assert ("fitted as Bernoulli" in capsys.readouterr().err) == (likelihood == "bernoulli")
    answer, values = factors.factor_view_r2(cohort, "1"), views["calls"].loc[cohort.model.samples]
    r = values.corrwith(pd.Series(cohort.model.scores[:, 0], values.index))
    measured = 100 * (r**2 * values.var()).sum() / values.var().sum()
    assert answer["r2_by_view"]["calls"] == pytest.approx(measured, abs=1.2)
    assert answer["r2_of_pseudo_data"]["calls"] != answer["r2_by_view"]["calls"]
    model, truth = cohort.model, hidden.loc[cohort.samples].to_numpy()
    assert model.likelihoods == {"calls": likelihood}
    assert explained_by(cohort.scores, truth).min() > 0.85
    # The training samples, taken as new ones, come back where mofapy2 put them.
    train = {"calls": cohort.measurements("calls").values[cohort.train]}
    again = projection.project(model, train, train, model.group_codes, "joint")
    for found, fitted in zip(again.T, model.scores.T, strict=True):
        assert np.corrcoef(found, fitted)[0, 1] > 0.99
        assert found.std() == pytest.approx(fitted.std(), rel=0.1)
    with pytest.raises(MofaError, match="by-view projection cannot"):
        projection.project(model, train, train, model.group_codes, "by-view")
    with pytest.raises(MofaError, match="its values must be"):
        projection.project(
            model, train, {"calls": train["calls"] + 0.5}, model.group_codes, "joint"
        )


def test_raw_counts_are_normalised_so_that_depth_is_no_factor(tmp_path, capsys):
    random, (metadata, _) = np.random.default_rng(8), simulate(60)
    depth, hidden = random.normal(size=(60, 1)), random.normal(size=(60, 1))
    rates = np.exp(random.normal(5, 1, 120) + depth + 0.3 * hidden * random.normal(size=120))
    counts = pd.DataFrame(random.poisson(rates), metadata.index).add_prefix("g")
    cohort = fit_cohort(tmp_path, metadata, {"rna": counts}, label=None, factors=1)
    assert "holds raw counts, so it is fitted after log-cpm" in capsys.readouterr().err
    assert explained_by(cohort.scores, np.hstack([hidden, depth])) == pytest.approx([1, 0], abs=0.1)
    counts.iloc[:, :90].to_csv("part.csv")
    with pytest.raises(MofaError, match="needs all 120 features"):
        load_cohort(tmp_path / "out", Tables({"rna": Path("part.csv")})).measurements("rna")


def test_groups_are_centred_apart_in_training_and_held_out_patients(tmp_path):
    metadata, views = simulate(120)
    metadata["site"] = np.repeat(["north/1", "south"], 60)
    shift = np.random.default_rng(9).normal(0, 20, 30)
    views = {name: t + np.outer(metadata.site == "south", shift) for name, t in views.items()}
    cohort = fit_cohort(tmp_path, metadata, views, factors=2, group="site")
    assert list(cohort.model.groups) == ["north-1", "south"]
    assert classifier.classification(cohort)["metrics"]["accuracy"] == 1
    dose = metadata.dose - metadata.groupby("site").dose.transform("mean")
    for rows in (cohort.train, cohort.test):
        assert explained_by(cohort.scores[rows], dose[cohort.samples[rows]].to_numpy()) > 0.9
    assert "centres every group" in associations.with_column(cohort, "site")["notes"][0]
    with pytest.raises(MofaError, match="removes all that the label could show"):
        fit_cohort(tmp_path, metadata, views, label="site", group="site")


def test_factors_with_equal_claims_are_called_unstable_and_a_clear_one_is_not(tmp_path, capsys):
    random, (metadata, _) = np.random.default_rng(10), simulate(30)
    strengths = np.array([4] + [1] * 12)[:, None]
    values = random.normal(size=(30, 13)) @ (strengths * random.normal(size=(13, 60)))
    views = {"rna": pd.DataFrame(values, metadata.index).add_prefix("g")}
    cohort = fit_cohort(tmp_path, metadata, views, label=None, factors=5, seeds=3)
    answer = factors.active_factors(cohort)
    assert answer["stability"]["Factor1"] > 0.95
    assert min(answer["stability"].values()) < 0.8
    shaky = [factor for factor, r in answer["stability"].items() if r < 0.8]
    assert [f.factor for f in cohort.findings if f.kind == "unstable"] == shaky
    assert "changes when the model is fitted again" in capsys.readouterr().err


def test_no_patient_has_samples_on_both_sides_of_the_split(tmp_path):
    metadata, views = simulate(120)
    metadata["patient"] = [f"person {at % 40}" for at in range(120)]
    cohort = fit_cohort(tmp_path, metadata, views, factors=1)
    train, test = (
        set(metadata.patient[cohort.samples[rows]]) for rows in (cohort.train, cohort.test)
    )
    assert (len(train), len(test), train & test) == (30, 10, set())


@pytest.mark.parametrize(
    "likelihoods", [{}, {"noise": "poisson"}], ids=["by default", "as Poisson"]
)
def test_counts_that_are_only_noise_are_not_explained(tmp_path, likelihoods):
    random, (metadata, views) = np.random.default_rng(3), simulate(120)
    noise = pd.DataFrame(random.poisson(random.gamma(1, 2, 30), (120, 30)), metadata.index)
    views = {"lipid": views["lipid"], "noise": noise.add_prefix("n")}
    cohort = fit_cohort(tmp_path, metadata, views, None, factors=4, likelihoods=likelihoods)
    assert cohort.model.likelihoods["noise"] == likelihoods.get("noise", "gaussian")
    assert factors.variance_explained(cohort)["r2_of_all_factors"]["noise"] < 15


@pytest.mark.parametrize("fault", ["tally", "unknown tally", "depth", "gaps", "none"])
def test_a_technical_factor_is_prevented_or_named_and_a_real_one_is_not(tmp_path, fault):
    random, (metadata, _) = np.random.default_rng(8), simulate(60)
    hidden, quality = random.normal(size=(2, 60, 1))
    logs = random.normal(5, 1, 120) + 0.3 * hidden * random.normal(size=120)
    if fault in ("depth", "gaps"):
        logs = logs + quality * (0.5 if fault == "depth" else random.normal(0, 0.3, 120))
    counts = pd.DataFrame(random.poisson(np.exp(logs)), metadata.index).add_prefix("g")
    if "tally" in fault:
        counts["N_unmapped" if fault == "tally" else "lost"] = (4e4 * np.exp(quality)).round()
    counts = counts.mask((random.random(counts.shape) < 0.25 + quality / 10) & (fault == "gaps"))
    options = {"transforms": {"rna": "log"}} if fault == "depth" else {}
    cohort = fit_cohort(tmp_path, metadata, {"rna": counts}, None, factors=2, **options)
    follows = np.abs(np.corrcoef(cohort.scores.T, quality[:, 0])[2, :2]) > 0.8
    assert follows.any() == (fault not in ("tally", "none"))
    named = np.isin(cohort.model.factors, [f.factor for f in cohort.findings if f.view])
    real = np.abs(np.corrcoef(cohort.scores.T, hidden[:, 0])[2, :2]).argmax()
    assert named[follows].all() and not named[real]


def test_chance_is_seldom_called_an_outlier_and_outliers_are_found():
    random = np.random.default_rng(0)
    for count in (8, 20, 60, 300):
        trials = (
            checks.dominant_patients(random.normal(size=count), np.arange(count))
            for _ in range(300)
        )
        assert sum(len(found) > 0 for found in trials) <= 6
    scores = random.normal(size=120)
    scores[[3, 5, 8]] = 8
    assert set(checks.dominant_patients(scores, np.arange(120))) == {3, 5, 8}
    assert checks.dominant_patients(scores, np.maximum(np.arange(120), 8)).tolist() == [8]


def test_one_patients_factor_is_named_wherever_it_appears_and_can_be_left_out(tmp_path, capsys):
    metadata, views = simulate(120)
    for table in views.values():
        table.iloc[7] += np.random.default_rng(0).normal(0, 9, 30)
    metadata = metadata.assign(os_days=metadata.dose, os_event=[0, 1, 1] * 40)
    cohort = fit_cohort(tmp_path, metadata, views, factors=3, test_size=0)
    ((factor, kind, _),) = cohort.findings
    assert kind == "one" and f"{factor}: --exclude PT-0007" in capsys.readouterr().err
    with serve("--model", tmp_path / "out") as server:
        for tool, arguments in server.every_tool(factor=factor, feature="p1").items():
            result = server.request("call_tool", tool, arguments)
            text = " ".join(block.text for block in result.content if block.type == "text")
            assert "PT-" not in text
            assert factor not in text or result.is_error or "one patient" in text, tool
    cohort = fit_cohort(
        tmp_path, metadata, views, factors=2, exclude=["pt-0007"], where=["dose!=50"]
    )
    assert not cohort.findings
    assert set(metadata.index) - set(cohort.samples) == {
        "PT-0007",
        *metadata.index[metadata.dose == 50],
    }
    assert "chosen by dose. Samples or patients left out by name: 1." in paragraphs(cohort)[0]
    cohort.record.settings["exclude"] = []
    assert "chosen by dose. A factor" in paragraphs(cohort)[0]


def test_wild_values_of_samples_that_lack_a_view_are_named(tmp_path):
    random = np.random.default_rng(0)
    scores, values = random.normal(size=(60, 2)), random.normal(size=(60, 1))
    scores[:10, 0], values[:10] = [9, -9] * 5, np.nan
    model = planted(tmp_path / "m.hdf5", scores).model
    assert list(checks.technical(model, "rna", values, None)) == [("Factor1", "missing", "rna")]
