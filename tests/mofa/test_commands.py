"""`export`, `project` and `report`, on a small fitted cohort."""

import html
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pandas as pd
import pytest

from porthole_mofa.commands.export import export
from porthole_mofa.commands.project import project
from porthole_mofa.commands.report import report
from porthole_mofa.errors import MofaError
from porthole_mofa.loader import load_cohort
from porthole_mofa.sources import Tables
from tests.mofa.cohorts import fit_cohort, planted, run, simulate

HOSTILE = "=cmd()<script>$x^$"
METADATA, VIEWS = simulate(100)
RANDOM = np.random.default_rng(12)
METADATA["os_days"] = RANDOM.exponential(np.where(METADATA.arm == "treated", 900, 200)).round(1)
METADATA["os_event"] = (RANDOM.random(100) < 0.7).astype(int)
METADATA.loc[METADATA.index[:3], "arm"] = "withdrawn"
VIEWS = {
    "protein": VIEWS["protein"].rename(columns={"p0": HOSTILE}) * 3 + 20,
    "lipid": VIEWS["lipid"],
}
GAPS = RANDOM.random((100, 30)) < 0.1


def read(path):
    return pd.read_csv(path, index_col=0)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    views = {"protein": VIEWS["protein"].mask(GAPS), "lipid": VIEWS["lipid"][:90]}
    return fit_cohort(tmp_path_factory.mktemp("cohort"), METADATA, views, factors=2)


def test_export_has_every_digit_of_the_model(cohort):
    done = run("export", "--model", cohort.model.path.parent, "--out", "tables")
    assert done.returncode == 0, done.stderr
    scores, weights, r2 = (read(f"tables/{name}.csv") for name in ("factors", "weights", "r2"))
    with h5py.File(cohort.model.path) as file:
        trained = scores.loc[file["samples/train"].asstr()[()]]
        for found, entry in (
            (trained.T, "expectations/Z/train"),
            (weights.loc["lipid", list(scores)].T, "expectations/W/lipid"),
            (r2.all_factors, "variance_explained/r2_total/train"),
        ):  # pandas 2 reads the last digit loosely.
            np.testing.assert_allclose(found, file[entry], rtol=1e-12)
    described = read("tables/sample_metadata.csv")
    assert described.split.value_counts().to_dict() == {"train": 75, "test": 25}
    assert described.arm.to_dict() == METADATA.arm.to_dict()
    assert [Path(p).stat().st_mode & 0o077 for p in ("tables", "tables/factors.csv")] == [0, 0]
    assert f"'{HOSTILE}" in set(weights.feature)


def test_imputed_values_are_near_the_truth_and_measured_ones_are_kept(cohort):
    export(cohort, Path("tables"))
    for view, gaps in (("protein", GAPS), ("lipid", np.tile(np.arange(100)[:, None] >= 90, 30))):
        truth = VIEWS[view]
        found = read(f"tables/imputed_{view}.csv").rename(columns=lambda name: name.lstrip("'"))
        errors = (found.loc[truth.index, truth.columns] - truth).to_numpy()
        assert np.abs(errors[~gaps]).max() < 1e-12
        noise = 1.5 if view == "protein" else 0.5
        assert np.sqrt(np.mean(errors[gaps] ** 2)) == pytest.approx(noise, rel=0.2)


def test_a_command_replaces_its_own_files_and_no_others(cohort):
    export(cohort, Path("ours"))
    export(cohort, Path("ours"))
    for name, write in (
        ("factors.csv", export),
        ("index.html", lambda c, out: report(c, [], out)),
    ):
        for folder in {"ours", name} - {"ours" * (name == "factors.csv")}:
            Path(folder).mkdir(exist_ok=True)
            Path(folder, name).write_text("mine")
            with pytest.raises(MofaError, match=f"{name} from another program"):
                write(cohort, Path(folder))
            assert Path(folder, name).read_text() == "mine"


def test_new_samples_get_the_values_that_they_would_have_had_if_held_out(cohort):
    held_out = cohort.record.held_out
    VIEWS["protein"].mask(GAPS).loc[held_out].rename(index="new {}".format).T.to_csv("protein.csv")
    VIEWS["lipid"][:90].reindex(held_out).rename(index="new {}".format).to_csv("lipid.csv")
    views = ["--view", "protein=protein.csv", "--view", "lipid=lipid.csv"]
    done = run("project", "--model", cohort.model.path, *views, "--out", "new.csv")
    assert done.returncode == 0, done.stderr
    found = read("new.csv").rename(index=lambda name: name[4:]).loc[held_out]
    np.testing.assert_allclose(found[["Factor1", "Factor2"]], cohort.scores[cohort.test], atol=1e-9)
    assert found.predicted.tolist() == METADATA.arm[held_out].tolist()
    assert (found.probability_treated > 0.5).tolist() == (found.predicted == "treated").tolist()


def test_one_new_sample_with_one_view_and_some_features_is_placed(cohort, capsys):
    sample = cohort.record.held_out[0]
    VIEWS["protein"].loc[[sample]].iloc[:, 5:].to_csv("protein.csv")
    project(cohort.model.path, Tables({"protein": Path("protein.csv")}), None, Path("new.csv"))
    assert read("new.csv").predicted.to_dict() == {sample: METADATA.arm[sample]}
    assert "lacks, or repeats, 5 of the model's 30 features" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (2 ** VIEWS["protein"], "not on the scale of the training data"),
        (VIEWS["protein"].iloc[:, :9], "lacks, or repeats, 21"),
    ],
)
def test_new_samples_that_cannot_be_placed_are_refused(cohort, table, cause):
    table.rename(index="new {}".format).to_csv("protein.csv")
    with pytest.raises(MofaError, match=cause):
        project(cohort.model.path, Tables({"protein": Path("protein.csv")}), None, Path("new.csv"))
    assert not Path("new.csv").exists()


def test_a_model_without_its_data_is_projected_from_tables_that_hold_the_training_samples(capsys):
    released = Path(__file__).with_name("released")
    views = {view: Path(shutil.copy(released / f"{view}.csv", ".")) for view in VIEWS}
    project(released / "fitted", Tables(views), None, Path("new.csv"))
    then = load_cohort(released / "fitted", Tables())
    np.testing.assert_allclose(
        read("new.csv").loc[then.record.held_out].iloc[:, :2], then.scores[then.test]
    )
    export(then, Path("tables"))
    assert "add --view lipid=FILE" in capsys.readouterr().err
    export(load_cohort(released / "fitted", Tables(views)), Path("tables"))
    assert read("tables/imputed_lipid.csv").shape == (40, 8)
    read("lipid.csv").loc[then.record.held_out].to_csv("lipid.csv")
    with pytest.raises(MofaError, match="training samples as well"):
        project(released / "fitted", Tables(views), None, Path("new.csv"))


def test_the_report_has_figures_tables_and_methods_and_names_nobody(cohort):
    weights = pd.Series(cohort.model.weights["lipid"][:, 0], cohort.model.features["lipid"])
    Path("own.gmt").write_text("\t".join(["strongest", "", *weights.abs().nlargest(10).index]))
    options = ["--gene-sets", "own.gmt", "--adjust", "dose", "--out", "report"]
    done = run("report", "--model", cohort.model.path, *options)
    assert done.returncode == 0, done.stderr
    page = Path("report/index.html").read_text()
    linked = set(re.findall(r'(?:href|src)="([^#"]+)"', page))
    assert linked == {str(file.relative_to("report")) for file in Path("report").glob("*/*")}
    for name in (
        "associations",
        "confusion",
        "factor_correlation",
        "hazards_os_days",
        "kaplan_meier_os_days_factor1",
        "factor1_by_label",
    ):
        assert Path(f"report/figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    words = {
        file.stem: set(ElementTree.parse(file).getroot().itertext())
        for file in Path("report/figures").glob("*.svg")
    }
    assert any(HOSTILE in found for found in words.values())
    assert read("report/tables/factor1_lipid_own.csv").p_adjusted["strongest"] < 0.05
    assert "Adjusted for dose" in page and "seed 42" in page
    assert "<script>" not in page
    summary = page.partition("<nav>")[0]
    assert "100 patients" in summary and re.search(r"arm \(9\d%\)", summary)
    assert re.search(r'"Adjusted">[\d.]+ \(', summary) and "What not to trust" in summary
    notes = re.findall(r'<p class="note">(.*)</p>', page)
    assert len(notes) == len(set(notes))
    assert not re.search(
        r"factor_\w+ |p_adjusted|\w=\w", re.sub(r"(?s)<style>.*?</style>|<.*?>", " ", page)
    )
    assert not any(re.fullmatch(r"-0\.?0*", word) for found in words.values() for word in found)
    everything = (
        html.unescape(page)
        + str(words)
        + "".join(map(Path.read_text, Path("report/tables").iterdir()))
    )
    assert not any(word in everything for word in ("PT-", "withdrawn"))


def test_the_report_of_a_bare_model_says_what_it_cannot_show():
    scores = RANDOM.normal(size=(12, 2)) * [1, np.nan]
    report(planted(Path("model.hdf5"), scores), [], Path("report"))
    page = Path("report/index.html").read_text()
    assert "rna was not checked for quality" in page and "Factors and metadata" not in page
    assert "Another program made it" in page
    Path("report/figures/edited.svg").write_text("mine")
    report(
        planted(
            Path("model.hdf5"), RANDOM.normal(size=(12, 1)), weights=pd.DataFrame([[0.0]], ["a"])
        ),
        [],
        Path("report"),
    )
    assert Path("report/figures/edited.svg").read_text() == "mine"
    assert not list(Path("report/figures").glob("*weights*"))
