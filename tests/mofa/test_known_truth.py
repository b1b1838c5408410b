"""Simulated cohorts whose right answers are known."""

import numpy as np
import pandas as pd
import pytest

from porthole_mofa import associations, classifier, factors
from porthole_mofa.commands.fit import Choices, fit
from porthole_mofa.loader import load_cohort
from porthole_mofa.sources import Tables
from tests.mofa.cohorts import save, simulate

DEFAULTS = Choices(None, max_features=2000, test_size=0.25, iterations=200, seed=42)


def fitted(folder, metadata, views):
    save(folder, metadata, views)
    files = {view: folder / f"{view}.csv" for view in views}
    fit(Tables(files, folder / "samples.csv", "arm"), DEFAULTS, folder / "out")
    return load_cohort(folder / "out", Tables())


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
    cohort = fitted(tmp_path, *three_grades(missing=missing))
    at = cohort.outline.factor(associations.with_label(cohort)[0]["factor"])
    spreads = [cohort.scores[rows, at].std() for rows in (cohort.train, cohort.test)]
    assert spreads[1] == pytest.approx(spreads[0], rel=0.15)
    assert classifier.classification(cohort)["metrics"]["balanced_accuracy"] > 0.9


def test_shuffled_labels_score_as_chance_does(tmp_path):
    metadata, views = three_grades(300)
    metadata["arm"] = np.random.default_rng(5).permutation(metadata.arm)
    score = classifier.confusion(fitted(tmp_path, metadata, views))["scores"][1]
    assert score["low"] < 1 / 3 < score["high"] < 0.55


def test_twelve_patients_fit_by_default_and_r2_matches_the_tables(tmp_path):
    metadata, views = simulate(12)
    cohort = fitted(tmp_path, metadata, views)
    assert len(cohort.model.factors) == 3
    data = views["lipid"].loc[cohort.model.samples, cohort.model.features["lipid"]].to_numpy()
    data = (data - data.mean(axis=0)) / (data - data.mean(axis=0)).std()
    rest = data - np.outer(cohort.model.scores[:, 0], cohort.model.weights["lipid"][:, 0])
    found = factors.factor_view_r2(cohort, "1")["r2_by_view"]["lipid"]
    assert found == pytest.approx(100 * (1 - (rest**2).sum() / (data**2).sum()), abs=0.01)


def test_a_label_left_in_a_view_is_no_feature(tmp_path):
    metadata, views = three_grades(30)
    cohort = fitted(tmp_path, metadata, {"rna": views["view1"].assign(Arm=metadata.arm)})
    assert sorted(cohort.model.features["rna"]) == sorted(views["view1"].columns)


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
