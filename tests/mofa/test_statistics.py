"""Each statistic against another implementation, and on patients with and without an effect."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from porthole_mofa import associations, enrichment, survival
from porthole_mofa.design import benjamini_hochberg, is_censored
from porthole_mofa.errors import MofaError
from porthole_mofa.groups import factor_by_group
from porthole_mofa.sources import Endpoint
from tests.mofa.cohorts import factor_survival, planted, run

MODEL = Path("model.hdf5")


@pytest.fixture
def random():
    return np.random.default_rng(11)


def by_factor(rows, field):
    return [row[field] for row in sorted(rows, key=lambda row: int(row["factor"][6:]))]


def test_the_correction_matches_scipy_and_skips_missing_values(random):
    p = random.random(40) ** 3
    found = benjamini_hochberg(np.insert(p, 7, np.nan))
    assert np.isnan(found[7])
    assert np.delete(found, 7) == pytest.approx(stats.false_discovery_control(p))


@pytest.mark.parametrize("column", ["dose", "arm"])
def test_adjusted_tests_match_a_linear_model_in_statsmodels(random, column):
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    about = pd.DataFrame({"age": random.normal(60, 9, 90), "arm": random.choice(list("abc"), 90)})
    about = about.assign(batch=random.integers(1, 4, 90), dose=about.age + random.normal(0, 9, 90))
    about.loc[:3, "age"] = np.nan
    about["z"] = random.normal(size=90) - about.dose / 20 + (about.arm == "b") + (about.batch == 2)
    groups = np.repeat(["x", "y"], 45)
    cohort = planted(
        MODEL, about[["z"]].to_numpy(), about.drop(columns="z").to_dict("list"), groups=groups
    )
    answer = associations.with_column(cohort, column, "auto", ["age", "batch"])
    terms, known = "z ~ age + C(batch) + site", about.assign(site=groups).dropna()
    less, more = ols(terms, known).fit(), ols(f"{terms} + {column}", known).fit()
    (row,), share = answer["associations"], 1 - more.ssr / less.ssr
    assert (answer["patients"], answer["left_out"]) == (86, 4)
    assert row["p_value"] == pytest.approx(anova_lm(less, more)["Pr(>F)"][1], rel=0.006)
    found, expected = (row["r"], -(share**0.5)) if column == "dose" else (row["eta_squared"], share)
    assert found == pytest.approx(expected, abs=0.001)


def test_adjusting_for_a_confounder_removes_a_false_link(random):
    age = random.normal(60, 10, 300)
    about = {"age": age, "frailty": age + random.normal(0, 5, 300), "years": age * 2}
    cohort = planted(MODEL, (age + random.normal(0, 5, 300))[:, None], about)
    p = [
        associations.with_column(cohort, "frailty", "auto", adjust)["associations"][0]["p_value"]
        for adjust in ([], ["age"])
    ]
    assert p[0] < 1e-20 < 0.05 < p[1]
    same = associations.with_column(cohort, "years", "auto", ["age"])
    assert same["associations"][0]["p_value"] is None
    assert "cannot be told apart" in same["notes"][0]


def test_the_overview_corrects_over_all_columns_and_finds_only_what_was_planted(random):
    scores = random.normal(size=(200, 10))
    about = {f"noise {name}": random.normal(size=200) for name in "abcdefghij"}
    about |= {f"class {name}": random.integers(4, size=200) for name in "abcdefghij"}
    about |= {"real": scores[:, 3] + random.normal(size=200), "mrn": np.arange(200)}
    answer = associations.with_column(planted(MODEL, scores, about), None)
    rows = pd.DataFrame(answer["associations"])
    assert len(rows) == 210
    assert rows[rows.p_adjusted < 0.05][["factor", "column"]].values.tolist() == [
        ["Factor4", "real"]
    ]
    assert list(rows.p_adjusted) == pytest.approx(
        stats.false_discovery_control(rows.p_value), rel=0.01
    )
    assert 0.01 < (rows.p_value[1:] < 0.05).mean() < 0.09
    assert "Not tested: Column 'mrn'" in str(answer["notes"])


def test_a_batch_that_is_coded_as_numbers_is_tested_as_groups_too(random):
    batch = np.resize([1, 2, 3], 150)
    scores = random.normal(size=150) + 1.5 * (batch == 2)
    (row,) = associations.with_column(planted(MODEL, scores[:, None], {"batch": batch}), "batch")[
        "associations"
    ]
    as_groups = stats.f_oneway(*(scores[batch == code] for code in (1, 2, 3))).pvalue
    assert row["p_groups"] == pytest.approx(as_groups, rel=0.006)
    assert row["p_trend"] == pytest.approx(stats.pearsonr(batch, scores).pvalue, rel=0.006)
    assert row["p_value"] == pytest.approx(2 * as_groups, rel=0.006, abs=0)
    assert row["p_value"] < 1e-8 < 0.05 < row["p_trend"]


def test_a_minus_beside_pluses_is_a_group_and_answers_count_who_is_left_out(random):
    stain = np.resize(["-", "+", "++", "NA"], 80)
    scores = random.normal(size=80) + 4 * (stain == "-")
    cohort = planted(MODEL, scores[:, None], {"stain": stain}, label="stain")
    (row,) = associations.with_label(cohort)
    assert (row["patients"], row["left_out"]) == (60, 20)
    assert row["eta_squared"] > 0.7
    assert associations.with_column(cohort, "stain")["left_out"] == 20
    assert factor_by_group(cohort, "1", None)["left_out"] == 20


def test_cells_of_one_donor_do_not_count_as_many_patients(random):
    donor = np.repeat(np.arange(12), 50)
    scores = random.normal(size=(12, 200))[donor] + random.normal(0, 0.3, (600, 200))
    about = {"donor": donor, "sex": np.where(donor % 2, "f", "m"), "type": ["t", "b"] * 300}
    cohort = planted(MODEL, scores, about)
    between, within = (associations.with_column(cohort, name) for name in ("sex", "type"))
    assert (between["patients"], within["patients"]) == (12, 600)
    for answer in (between, within):
        assert 0.01 < np.mean(np.array(by_factor(answer["associations"], "p_value")) < 0.05) < 0.1


@pytest.mark.parametrize(
    ("time", "event", "censored", "paired"),
    [
        ("os_days", "os_event", True, True),
        ("OS.time", "OS", True, True),
        ("DFS_MONTHS", "DFS_STATUS", True, True),
        ("time", "status", False, False),
        ("T5", "died", False, False),
        ("smoking_years", "smoking_status", False, False),
        ("survival (months)", "vital status", True, False),
        ("relapse_days", "relapse", True, True),
        ("days_to_last_follow_up", "sex", True, False),
        ("TTT", "treatedAfter", True, False),
        ("pfs_days", "status", True, False),
        ("age_years", "os_event", False, False),
        ("time", "smoking_status", False, False),
        ("5-FU dose", "status", False, False),
    ],
)
def test_censored_times_and_their_events_are_known_by_name(random, time, event, censored, paired):
    about = {time: random.exponential(500, 40), event: [0, 1] * 20}
    cohort = planted(MODEL, random.normal(size=(40, 1)), about)
    assert is_censored(cohort, cohort.column(time)) == censored
    assert cohort.known_endpoints == [Endpoint(time, event)] * paired


def followed(random, risk, limit=2.0):
    times, ends = random.exponential(np.exp(-risk)), random.uniform(0, limit, len(risk))
    return {"days": np.minimum(times, ends) * 365, "died": (times <= ends).astype(int)}


def efron(slopes, terms, times, events):
    """The negative log of the partial likelihood, straight from its definition."""
    risk, total = np.exp(terms @ slopes), 0.0
    for time in np.unique(times[events == 1]):
        tied = risk[(times == time) & (events == 1)]
        shares = np.arange(len(tied)) / len(tied)
        total += np.log(risk[times >= time].sum() - shares * tied.sum()).sum() - np.log(tied).sum()
    return total


def test_cox_matches_the_definition_with_ties_zeros_and_a_grave_group(random):
    scores, grave = random.normal(0, 3, 150), np.arange(150) < 6
    about = followed(random, scores / 6 + 4 * grave)
    about |= {"days": about["days"] // 30, "stage": np.where(grave, "IV", "I")}
    assert (about["days"] == 0).sum() > 5
    cohort = planted(MODEL, scores[:, None], about)
    (row,) = factor_survival(cohort, "days", "died", ["stage"])["factors"]
    known = np.column_stack([scores / scores.std(ddof=1), grave]), about["days"], about["died"]
    best = optimize.minimize(efron, [0, 0], known).x
    steps = 0.01 * np.eye(2)
    curvature = [
        [
            sum(s * t * efron(best + s * a + t * b, *known) for s in (1, -1) for t in (1, -1))
            / 4e-4
            for a in steps
        ]
        for b in steps
    ]
    error = np.linalg.inv(curvature)[0, 0] ** 0.5
    expected = np.exp(best[0] + 1.96 * error * np.array([0, -1, 1]))
    assert [row["hazard_ratio"], row["low"], row["high"]] == pytest.approx(expected, abs=0.003)


def test_cox_finds_the_planted_hazard_and_nothing_else(random):
    scores = random.normal(size=(300, 60))
    answer = factor_survival(
        planted(MODEL, scores, followed(random, 0.6 * scores[:, 0], 0.6)), "days", "died", []
    )
    real, *rest = answer["factors"]
    assert real["low"] < np.exp(0.6) < real["high"]
    assert real["p_adjusted"] < 0.001 < 0.05 < min(row["p_adjusted"] for row in rest)
    assert np.mean([row["low"] < 1 < row["high"] for row in rest]) > 0.88
    assert "changes over time" not in str(answer["notes"])


def test_an_effect_that_turns_round_is_not_called_no_effect(random):
    scores = random.normal(size=400)
    early, late = random.exponential(np.exp(-scores)), random.exponential(np.exp(scores))
    about = {
        "days": np.where(early < 0.6, early, 0.6 + late),
        "died": np.resize([1] * 9 + [0], 400),
    }
    answer = factor_survival(planted(MODEL, scores[:, None], about), "days", "died", [])
    assert "The effect of Factor1 changes over time" in str(answer["notes"])


def test_a_group_with_no_event_and_factors_with_no_estimate_leave_the_others_right(random):
    scores = random.normal(size=(120, 3))
    about = followed(random, scores[:, 0])
    about["died"][:10] = 0
    scores[:, 1], scores[:, 2] = 0, -stats.rankdata(about["days"])
    cohort = planted(MODEL, scores, about | {"stage": ["0"] * 10 + ["I"] * 110})
    answer = factor_survival(cohort, "days", "died", ["stage"])
    real, *rest = by_factor(answer["factors"], "hazard_ratio")
    assert (real, rest) == (pytest.approx(np.e, rel=0.3), [None, None])
    assert "No estimate exists for Factor2, Factor3." in str(answer["notes"])


@pytest.mark.parametrize(
    ("name", "words", "value"),
    [
        ("status", ("0:LIVING", "1:DECEASED"), None),
        ("status", ("Alive", "Dead"), None),
        ("status", ("FALSE", "TRUE"), None),
        ("status", (1, 2), "2"),
        ("censored", (1, 0), "0"),
        ("disease_free", ("yes", "no"), "no"),
        ("survival", (1, 0), "0"),
        ("survival_status", (0, 1), None),
        ("disease_free_status", ("0:DiseaseFree", "1:Recurred"), None),
        ("status", ("well", "ill"), "ILL"),
    ],
)
def test_events_are_read_as_they_are_meant_or_asked_about(random, name, words, value):
    scores = random.normal(size=(80, 1))
    about = followed(random, scores[:, 0])
    cohort = planted(MODEL, scores, about | {name: np.array(words)[about["died"]]})
    expected = factor_survival(cohort, "days", "died", [])["factors"]
    assert factor_survival(cohort, "days", name, [], value)["factors"] == expected
    if value:
        with pytest.raises(MofaError, match="Give event_value"):
            factor_survival(cohort, "days", name, [])


def test_too_few_events_are_refused_and_few_are_said_to_be(random):
    about = {
        "days": random.exponential(size=60),
        "nine": np.arange(60) < 9,
        "more": np.arange(60) < 12,
    }
    about |= {"site": list("abc") * 20}
    cohort = planted(MODEL, random.normal(size=(60, 1)), about)
    with pytest.raises(MofaError, match="too few events for a survival analysis: 9, where 10"):
        factor_survival(cohort, "days", "nine", [])
    with pytest.raises(MofaError, match="12, where 15 are needed for 3 terms"):
        factor_survival(cohort, "days", "more", ["site"])
    assert "12 events are few" in str(factor_survival(cohort, "days", "more", [])["notes"])


def test_curves_and_the_log_rank_test_match_scipy(random):
    scores = random.normal(size=100)
    about = followed(random, scores)
    about["days"] = about["days"].round(-1)
    cohort = planted(MODEL, scores[:, None], about)
    curves, p, _ = survival.curves(cohort, 0, Endpoint("days", "died"))
    halves = [
        stats.CensoredData.right_censored(about["days"][rows], about["died"][rows] == 0)
        for rows in (scores > np.median(scores), scores <= np.median(scores))
    ]
    assert p == pytest.approx(stats.logrank(*halves).pvalue, rel=1e-6)
    for curve, half in zip(curves, halves, strict=True):
        assert curve.at(curve.times) == pytest.approx(stats.ecdf(half).sf.evaluate(curve.times))


@pytest.mark.parametrize("share", [1, 0.05], ids=["dense weights", "sparse weights"])
def test_sets_drawn_at_random_get_small_p_values_as_often_as_they_should(random, share):
    statistic = np.abs(random.laplace(size=2000)) * (random.random(2000) < share)
    sets = list(random.integers(2000, size=(50_000, 15)))
    p = enrichment.p_values(statistic, sets, np.zeros(len(sets)))
    for level in (0.05, 0.01, 0.002):
        assert np.mean(p < level) == pytest.approx(level, rel=0.4)


def modules(random, factors, with_data=True):
    """Genes in 30 sets that each share noise. Only the first set follows the first factor."""
    scores, names = random.normal(size=(150, factors)), [f"Gene{at}" for at in range(600)]
    scores -= scores.mean(axis=0)
    data = random.normal(size=(150, 600)) + np.repeat(random.normal(size=(150, 30)), 20, axis=1)
    data[:, :20] -= scores[:, [0]]
    weights = pd.DataFrame(np.linalg.lstsq(scores, data)[0].T, names)
    lines = (f"set{at}\t\t" + "\t".join(names[20 * at : 20 * at + 20]).upper() for at in range(30))
    path = Path(f"mouse{factors}.gmt").absolute()
    path.write_text("\r\n".join(lines))
    return planted(
        MODEL, scores, None, weights, data if with_data else None, gene_sets={"mouse": path}
    )


def test_enrichment_finds_the_planted_set_and_not_sets_that_only_share_noise(random):
    cohort = modules(random, 20)
    first, *rest = (
        enrichment.factor_enrichment(cohort, f, "rna", "mouse") for f in cohort.model.factors
    )
    assert first["sets"][0] | {"p_value": 0, "p_adjusted": 0, "mean_weight": 0} == {
        "set": "set0",
        "genes": 20,
        "end": "negative",
        "p_value": 0,
        "p_adjusted": 0,
        "mean_weight": 0,
    }
    assert first["sets"][0]["p_adjusted"] < 0.05
    assert sum(answer["sets"][0]["p_adjusted"] < 0.05 for answer in rest) <= 1
    sets = enrichment.gene_sets(cohort, "rna", "mouse")
    # As MOFA2's cor.adj.parametric does, but from the residuals.
    residuals = cohort.measurements("rna").values - cohort.scores @ cohort.model.weights["rna"].T
    assert sets.correlations[0] == pytest.approx(
        (np.corrcoef(residuals[:, :20].T).sum() - 20) / 380
    )
    sets.correlations[:] = 0  # Without the correction, the same weights seem enriched.
    naive = (enrichment.factor_enrichment(cohort, f, "rna", "mouse") for f in cohort.model.factors)
    assert sum(answer["sets"][0]["p_adjusted"] < 0.05 for answer in naive) > 15


def test_enrichment_says_when_it_cannot_measure_the_correlation(random):
    answer = enrichment.factor_enrichment(modules(random, 2, with_data=False), "1", "rna", "mouse")
    assert "holds no measurements" in answer["notes"][-1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,ESR1,TFF1\n", "line 1, is not GMT"),
        ("a\t\tX\na\t\tY\n", "line 2, repeats"),
        ("\n", "no gene set"),
    ],
)
def test_a_bad_file_of_gene_sets_stops_the_start(text, cause):
    Path("sets.gmt").write_text(text)
    done = run("--gene-sets", "sets.gmt")
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_times_that_only_the_dead_have_are_refused_until_the_others_are_joined(random):
    scores = random.normal(size=(120, 1))
    about = followed(random, scores[:, 0])
    about |= {
        name: np.where(about["died"] == died, about["days"], np.nan)
        for name, died in (("death", 1), ("visit", 0))
    }
    cohort = planted(MODEL, scores, about)
    for time, side in (("death", "without"), ("visit", "with")):
        with pytest.raises(MofaError, match=f"blank for most patients {side} the event"):
            factor_survival(cohort, time, "died", [])
    joined, whole = (factor_survival(cohort, t, "died", []) for t in ("death, visit", "days"))
    assert joined | {"time": "days"} == whole


@pytest.mark.parametrize("time", ["death,visit", "visit,death"])
def test_joined_times_follow_the_event_and_contradictions_are_counted(random, time):
    scores = random.normal(size=(120, 1))
    about = followed(random, scores[:, 0])
    died, alive = about["died"] == 1, np.flatnonzero(about["died"] == 0)
    about["visit"] = np.where(died, about["days"] * random.random(120), about["days"])
    about["death"] = np.where(died, about["days"], np.nan)
    about["death"][alive[:12]] = 5000
    cohort = planted(MODEL, scores, about)
    joined, whole = (factor_survival(cohort, t, "died", []) for t in (time, "days"))
    assert joined["factors"] == whole["factors"]
    assert "12 patients have a time in death but no event" in str(joined["notes"])


@pytest.mark.parametrize(("adjust", "together"), [("age,stage", "1,2"), ("Factor2,age,stage", "")])
def test_a_model_of_several_factors_and_its_covariates_match_statsmodels(random, adjust, together):
    from statsmodels.duration.hazard_regression import PHReg

    scores, groups = random.normal(0, 2, size=(200, 2)), np.repeat(["x", "y"], 100)
    age, stage = random.normal(60, 9, 200), random.choice(["II", "I", "III"], 200)
    about = followed(random, scores @ [0.5, 0.1] + age / 30 - 2 + (stage == "III"))
    about |= {"days": about["days"] // 20, "age": age, "stage": stage}
    cohort = planted(MODEL, scores, about, groups=groups)
    answer = factor_survival(cohort, "days", "died", [adjust], None, [together])
    terms = np.column_stack([scores / scores.std(0, ddof=1), age, stage == "II", stage == "III"])
    fitted = PHReg(about["days"], terms, about["died"], strata=groups, ties="efron").fit()
    rows = answer["factors"] + answer["covariates"]
    names = ["Factor1", "Factor2", "age", "stage: II", "stage: III"]
    assert [row.get("factor") or row["covariate"] for row in rows] == names
    found = np.array([[row[key] for key in ("low", "high", "p_value")] for row in rows])
    expected = np.column_stack([np.exp(fitted.conf_int()), fitted.pvalues])
    np.testing.assert_allclose(found, expected, rtol=0.001)


def test_declared_endpoints_are_the_default_and_cannot_be_crossed(random):
    scores = random.normal(size=(100, 3))
    treated, died = followed(random, scores[:, 2]), followed(random, 0 * scores[:, 2])
    about = {"T5": treated["days"], "treated": treated["died"] + 1, "T6": died["days"]}
    about["died"] = died["died"]
    with pytest.raises(MofaError, match=r"--time and --event. Known pairs: none"):
        factor_survival(planted(MODEL, scores, about), "T5", None, [])
    ends = [Endpoint("t5", "Treated", "2"), Endpoint("T6", "died")]
    cohort = planted(MODEL, scores, about, endpoints=ends)
    first, second = (factor_survival(cohort, time, None, []) for time in (None, "T6"))
    assert (first["events"], second["events"]) == (treated["died"].sum(), died["died"].sum())
    assert first["factors"][0]["factor"] == "Factor3"
    assert "T5" not in {r["column"] for r in associations.with_column(cohort, None)["associations"]}
    with pytest.raises(MofaError, match="declared as T5 with treated"):
        factor_survival(cohort, "T5", "died", [])


def test_a_feature_or_a_factor_can_be_tested_and_adjusted_for(random):
    scores = random.normal(size=(90, 2))
    data = np.column_stack([scores[:, 0] + random.normal(size=90) > 0, scores.sum(axis=1)])
    weights = pd.DataFrame(np.ones((2, 2)), ["TP53", "level"])
    cohort = planted(MODEL, scores, None, weights, data)
    answer = associations.with_column(cohort, "tp53")
    expected = stats.f_oneway(scores[data[:, 0] == 0, 0], scores[data[:, 0] == 1, 0]).pvalue
    assert (answer["column"], "circular" in str(answer["notes"])) == ("rna:TP53", True)
    assert answer["associations"][0]["p_value"] == pytest.approx(expected, rel=0.006, abs=0)
    assert [row["group"] for row in factor_by_group(cohort, "1", "rna:TP53")["groups"]] == [
        "0",
        "1",
    ]
    partial = associations.with_column(cohort, "level", "auto", ["Factor2"])["associations"]
    assert by_factor(partial, "r") == [1, None]


def test_a_set_is_not_listed_at_the_end_where_its_genes_do_not_lie(random):
    weights = pd.DataFrame(random.normal(-1, 0.2, 400)).rename(index="g{}".format)
    weights.iloc[:4], weights.iloc[30:50] = 0.6, 0.3
    sets = ("\t".join([f"S{at}", "", *weights.index[30 * at : 30 * at + 20]]) for at in range(8))
    Path("own.gmt").write_text("\n".join(sets))
    own = {"own": Path("own.gmt").absolute()}
    cohort = planted(MODEL, random.normal(size=(20, 1)), None, weights, gene_sets=own)
    answer = enrichment.factor_enrichment(cohort, "1", "rna", "own", "positive")
    assert [(row["set"], row["end"]) for row in answer["sets"]] == [("S1", "positive")]


@pytest.mark.parametrize("count", [120, 1500])
@pytest.mark.parametrize(
    ("code", "spread", "left_out"), [(-999, 3, 8), (999, 3, 8), (-9, 3, 8), (99, 30, 0)]
)
def test_a_code_for_no_value_is_missing_and_counted(random, count, code, spread, left_out):
    scores = random.normal(size=count)
    bmi = np.where(np.arange(count) < 8, code, 25 + spread * scores)
    answer = associations.with_column(planted(MODEL, scores[:, None], {"bmi": bmi}), "bmi")
    assert answer["left_out"] == left_out
    assert (
        (answer["associations"][0]["r"] == 1)
        == ("count as missing" in str(answer["notes"]))
        == bool(left_out)
    )
