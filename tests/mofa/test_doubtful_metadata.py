"""Slips in the metadata are named wherever they can change a result."""

import html
import re
from pathlib import Path

import numpy as np
import pytest

from porthole_mofa import associations, pictures, survival
from porthole_mofa.columns import far_outliers, has_value, make_column
from porthole_mofa.commands.report import report
from porthole_mofa.errors import MofaError
from porthole_mofa.groups import factor_by_group
from porthole_mofa.methods import paragraphs
from porthole_mofa.sources import Endpoint, Tables
from tests.mofa.cohorts import fit_cohort, planted, simulate

OS = Endpoint("OS_MONTHS", "OS_STATUS")


def column(cells, name="x"):
    return make_column(name, list(map(str, cells)), set(), Tables())


@pytest.fixture
def cohort():
    random = np.random.default_rng(0)
    scores = random.normal(size=(120, 1))
    metadata = {
        "bmi": np.append(254, random.normal(26, 4, 119).round(1)),
        "age": np.append(999, 62 + 9 * scores[1:, 0]).round(),
        "stage": np.resize(["I", "II", "III", "Unknown"], 120),
        "OS_MONTHS": np.append(random.uniform(1, 90, 119).round(1), 1450),
        "OS_STATUS": np.resize([1, 1, 0], 120),
        "progressed": ["yes"] * 99 + ["no"] * 14 + ["unknown"] * 7,
    }
    return planted(Path("model.hdf5"), scores, metadata)


@pytest.mark.parametrize("count", [20, 120, 3000])
@pytest.mark.parametrize("slips", [[], [254], [254, 2540], [-260], [-260, 254]])
def test_far_outliers_are_found_at_either_end(count, slips):
    numbers = np.append(slips, np.random.default_rng(1).normal(26, 4, count))
    assert numbers[far_outliers(numbers)].tolist() == slips
    assert bool(column(numbers).warnings) == bool(slips)


def test_skewed_and_mostly_zero_columns_are_seldom_doubted():
    skewed = np.random.default_rng(2).lognormal(size=(200, 120))
    assert sum(far_outliers(numbers).any() for numbers in skewed) < 15
    assert not far_outliers(np.array([0.0] * 50 + [1, 2])).any()


def test_each_answer_names_an_outlier_and_none_gives_its_value(cohort):
    answers = [
        survival.hazards(cohort, OS, ["bmi"])[0]["notes"],
        associations.with_column(cohort, "bmi")["notes"],
        associations.with_column(cohort, "age", "auto", ["bmi"])["notes"],
        associations.with_column(cohort, None)["notes"],
        pictures.samples(cohort, "Factor1", "age", "bmi").cautions,
    ]
    for notes in answers:
        assert notes[0].startswith("'bmi' has a far outlier")
        assert str(notes).count("'bmi' has") == 1
        assert "254" not in str(notes)
    usual = cohort.columns["bmi"].numbers[1:]
    summary = associations.describe(cohort, cohort.columns["bmi"])["summary"]
    assert summary.startswith(f"Mean {usual.mean():.4g}, SD {usual.std(ddof=1):.4g}, without")


def test_fit_names_the_sample(tmp_path, capsys):
    metadata, views = simulate(20, 4)
    metadata.loc["PT-0003", "dose"] = 540
    fit_cohort(tmp_path, metadata, views, label=None, factors=1)
    printed = capsys.readouterr().err
    assert "Warning: 'dose' has a far outlier" in printed
    assert "PT-0003 has 540" in printed


def test_one_long_time_does_not_squeeze_the_curves(cohort):
    chart = pictures.survival(cohort, "1", OS, is_exact=True)
    assert 80 < chart.figure.axes[0].get_xlim()[1] < 95
    assert "stops before a far outlier" in chart.note
    assert "'OS_MONTHS' has a far outlier" in chart.cautions[0]


@pytest.mark.parametrize(
    ("cells", "groups", "is_doubted"),
    [
        ("F f M m", 2, False),
        ("Y y N n", 2, False),
        ("I i II ii III iii IV iv", 4, False),
        ("AA Aa aa", 3, True),
        ("II Ii ii", 3, True),
        ("FF Ff ff", 3, True),
        ("A/A A/a a/a", 3, True),
        ("AABB AaBb aabb", 3, True),
        ("A a B b", 4, True),
    ],
)
def test_letter_case_is_joined_beyond_doubt_or_else_named(cells, groups, is_doubted):
    cells = cells.split() * 6
    found = column(cells)
    assert (len(found.levels), bool(found.warnings)) == (groups, is_doubted)
    assert "case" in found.notes[0]
    assert (has_value("x", cells, cells[:1]) == (found.labels == found.labels[0])).all()


def test_the_rows_of_a_doubtful_label_say_so(tmp_path):
    metadata, views = simulate(40, 4)
    cohort = fit_cohort(tmp_path, metadata.assign(arm=["A", "a"] * 20), views, factors=1)
    for rows in associations.with_label(cohort), associations.train_and_test(cohort):
        assert "doubtful label" in rows[0]["caution"]


def test_a_group_of_unknowns_is_named_and_counted(cohort):
    for answer in survival.hazards(cohort, OS, ["stage"])[0], factor_by_group(cohort, "1", "stage"):
        assert "(30 samples). To leave it out, add --missing=Unknown." in str(answer["notes"])
    with pytest.raises(MofaError, match="--missing=unknown"):
        survival.hazards(cohort, Endpoint("OS_MONTHS", "progressed"), [])
    notes = survival.hazards(cohort, Endpoint("OS_MONTHS", "progressed", "yes"), [])[0]["notes"]
    assert "is censored: 'no' (14), 'unknown' (7)." in " ".join(notes)
    assert "pending" not in str(column(["a", "b"] * 9 + ["pending"]).warnings)


def test_the_report_says_what_is_adjusted_and_doubted(cohort):
    report(cohort, ["bmi,stage"], Path("out"))
    page = html.unescape(Path("out/index.html").read_text())
    summary, *parts = re.split(r"<h2[^>]*>", page)
    sections = dict(part.split("</h2>") for part in parts)
    for text in summary, sections["Factors and metadata"], sections["Time to event: OS_MONTHS"]:
        assert "adjusted for bmi, stage" in text
        assert text.count("'bmi' has a far outlier") == 1
    assert "Adjusted hazard ratios" in Path("out/figures/hazards_os_months.svg").read_text()
    methods = Path("out/methods.txt").read_text()
    assert "hazard ratios were adjusted for bmi, stage." in methods
    assert not re.search("held.out|logistic", methods)
    assert "adjusted for" not in str(paragraphs(cohort))


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("biobank_no", range(5000, 5040), "identifier"),
        ("TubeNumber", range(100, 140), "identifier"),
        ("labID", range(1, 41), "identifier"),
        ("batch_no", [1, 2, 3, 4] * 10, "numeric"),
        ("cell_number", range(500, 4500, 100), "numeric"),
        ("exhaled_NO", np.arange(40) + 0.5, "numeric"),
        ("lipid", range(100, 140), "numeric"),
    ],
)
def test_a_serial_number_is_an_id(name, cells, kind):
    assert column(cells, name).kind == kind


def test_one_is_singular(cohort):
    assert cohort.columns["age"].notes == ["1 value of 'age' counts as missing: the code 999."]
    notes = survival.hazards(cohort, OS, ["age"])[0]["notes"]
    assert "Left out 1 patient for a missing value." in notes
