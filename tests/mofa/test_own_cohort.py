"""From a user's tables, through `fit`, to answers."""

import json
import re
import shutil
import signal
import subprocess
import tomllib
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sklearn_metrics

from porthole.config.layers import load
from porthole_mofa import associations, classifier, pictures
from porthole_mofa.commands.fit import fit
from porthole_mofa.commands.report import report
from porthole_mofa.errors import MofaError
from porthole_mofa.loader import load_cohort
from porthole_mofa.model import Record
from porthole_mofa.sources import Choices, Tables
from tests.mofa.cohorts import COMMAND, assert_holds, fit_cohort, run, save, serve, simulate

CHOICES = Choices(factors=3, max_features=25, test_size=0.25, iterations=200, seeds=1)


def untidy_cohort():
    """With gaps, patients who lack a view or a label, a rare group, and names in both views."""
    metadata, views = simulate()
    metadata.loc[metadata.index[:4], "arm"] = "withdrawn"
    metadata.loc[metadata.index[4], "arm"] = None
    protein = views["protein"].mask(np.random.default_rng(3).random((80, 30)) < 0.1)
    lipid = (
        views["lipid"]
        .iloc[:20:-1]
        .rename(columns=lambda name: name.replace("l1", "p1").replace("l2", "β"))
    )
    return metadata, {"protein": protein, "lipid": lipid.T}


def tables_in(folder):
    views = {view: folder / f"{view}.csv" for view in ("protein", "lipid")}
    return Tables(views, folder / "samples.csv", "arm")


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    options = [*save(folder, *untidy_cohort()), "--factors", 3, "--max-features", 25]
    done = run("fit", *options, "--iterations", 200, "--out", folder / "my trial")
    assert done.returncode == 0, done.stderr
    return folder / "my trial", options, done


@pytest.fixture(scope="module")
def server(fitted):
    entry = tomllib.loads(fitted[2].stdout)["servers"]["my-trial"]
    assert entry["network"] == "sealed"
    with serve(*entry["command"][1:]) as served:
        yield served


def test_fit_shows_progress_and_records_how_it_ran(fitted):
    out, _, done = fitted
    assert "iteration 1" in done.stderr
    assert sorted(path.name for path in out.iterdir()) == ["ids.csv", "model.hdf5", "settings.json"]
    settings = json.loads((out / "settings.json").read_text())
    assert (settings["seed"], settings["factors"], settings["label"]) == (42, 3, "arm")
    assert {"mofapy2", "numpy"} <= set(settings["versions"])


def test_the_planted_signals_are_found(server):
    assert server.call("data_summary")["views"] == {
        "protein": {"patients": 80, "features": 30},
        "lipid": {"patients": 59, "features": 30},
    }
    top = server.call("train_vs_test_subtype_association")[0]
    assert min(top["eta_squared_train"], top["eta_squared_test"]) > 0.8
    everyone, trained = (
        server.call("factor_metadata_association", column="dose", patients=who)
        for who in (None, "training")
    )
    assert (everyone["patients"], trained["patients"]) == (80, 61)
    assert "All patients" in str(everyone["notes"]) and "Training" in str(trained["notes"])
    dose = everyone["associations"][0]
    assert abs(dose["r"]) > 0.9
    assert dose["factor"] != top["factor"]
    assert server.call("classify_subtype_from_factors")["metrics"]["accuracy"] == 1
    assert server.call("top_features_for_factor", factor=top["factor"])["view"] == "protein"


def test_no_answer_names_a_patient_or_a_small_group(server):
    tools = server.every_tool(factor="1", feature="p10")
    for tool in ("factor_enrichment", "factor_survival", "plot_survival"):
        del tools[tool]  # These features are not genes, and there are no times.
    for tool, arguments in tools.items():
        answer = server.call(tool, **arguments)
        if not tool.startswith("plot_"):
            assert "withdrawn" not in str(answer)
            assert "PT-" not in str(answer)
    assert "fewer than 5" in str(server.call("data_summary")["notes"])


def test_pictures_leave_out_small_groups(fitted):
    cohort = load_cohort(fitted[0], Tables())
    for chart in (pictures.by_group(cohort, "1", None), pictures.confusion(cohort)):
        assert "treated" in pictures.words(chart)
        assert "withdrawn" not in pictures.words(chart)


def test_the_printed_entry_confines_the_server_and_masks_its_ids(fitted):
    out, _, done = fitted
    Path("config.toml").write_text(done.stdout)
    assert load(Path("config.toml")).servers["my-trial"].to_model == "ask"
    printed = tomllib.loads(done.stdout)
    entry, (folder, *sources) = printed["servers"]["my-trial"], printed["private"]
    assert (entry["private"], entry["read"]) == (True, [str(out)])
    assert folder == {"path": str(out), "ids": ["sample"]}
    assert [Path(own["path"]).stem for own in sources] == ["samples", "protein", "lipid"]
    assert [own.get("ids") for own in sources] == [None, ["sample"], []]  # lipid's are its header
    assert pd.read_csv(out / "ids.csv")["sample"].tolist() == list(untidy_cohort()[0].index)


def test_every_id_column_is_listed(tmp_path, capsys):
    metadata, views = simulate(20)
    others = {"mrn": range(7000100, 7000120), "nhs": range(9434765900, 9434765920)}
    others |= {"Fallnummer": range(700100, 700120), "tube": [f"B{at}x" for at in range(20)]}
    others |= {"biobank_no": range(5000, 5020)}
    metadata = metadata.assign(**others).set_axis(range(1, 21)).rename_axis("sample")
    fit_cohort(tmp_path, metadata, {"rna": views["lipid"].set_axis(metadata.index)}, factors=1)
    printed = capsys.readouterr()
    assert tomllib.loads(printed.out)["private"][0]["ids"] == ["sample", *others]
    assert "identify patients: mrn, nhs, biobank_no." in printed.err


def test_mofax_sees_the_metadata_and_the_measurements(tmp_path):
    import mofax

    metadata, views = simulate(20)
    cohort = fit_cohort(tmp_path, metadata, views, factors=2)
    model = mofax.mofa_model(str(cohort.model.path))
    seen, shape = model.metadata[["arm", "dose"]], model.shape
    model.close()
    assert seen.to_dict("index") == metadata.loc[cohort.model.samples].to_dict("index")
    assert shape == (15, 60)


def test_views_alone_are_enough(tmp_path):
    _, views = simulate(30)
    views["protein"].to_csv("protein.csv")
    views["lipid"][5:].T.to_csv("lipid.tsv", sep="\t")
    done = run("fit", "--view", "protein.csv", "--view", "lipid.tsv", "--seeds", 1, "--out", "out")
    assert done.returncode == 0, done.stderr
    with serve("--model", "out") as server:
        assert server.call("split_summary")["n_train"] == 30
        assert server.call("data_summary")["views"]["lipid"] == {"patients": 25, "features": 30}
        assert "--metadata FILE" in server.error("factor_metadata_association")


def test_a_terminal_gets_a_bar(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    fit_cohort(tmp_path, *simulate(20), factors=1)
    shares = list(map(int, re.findall(r"\rFit [█░]{30} +(\d+)%", capsys.readouterr().err)))
    assert shares == sorted(shares)
    assert shares[0] < 50 and shares[-1] == 100


def test_a_folder_from_release_0_1_0_gives_the_answers_that_it_gave(tmp_path):
    released = Path(__file__).with_name("released")
    with serve("--model", released / "fitted") as server:
        for tool, then in json.loads((released / "answers.json").read_text()).items():
            assert_holds(server.call(tool, **then["arguments"]), then["answer"])
        assert (
            "mcp-porthole 0.1.0"
            in server.request("read_resource", "mofa://methods").contents[0].text
        )
    out = shutil.copytree(released / "fitted", tmp_path / "out")
    fit(tables_in(released), Choices(factors=2, seeds=1), out)
    before, after = (load_cohort(path, Tables()) for path in (released / "fitted", out))
    np.testing.assert_allclose(after.scores, before.scores, atol=0.01)


def test_held_out_patients_and_file_order_change_nothing_that_is_learned(fitted, tmp_path):
    first = load_cohort(fitted[0], Tables())
    held_out = Record.read(fitted[0] / "model.hdf5").held_out
    metadata, views = untidy_cohort()
    views["protein"].loc[held_out[1:]] *= np.arange(30) * 5
    save(
        tmp_path, metadata[::-1], {name: table.iloc[::-1, ::-1].T for name, table in views.items()}
    )
    fit(tables_in(tmp_path), CHOICES, tmp_path / "out")
    second = load_cohort(tmp_path / "out", Tables())
    assert second.model.features == first.model.features
    unchanged = slice(len(first.model.samples) + 1)
    np.testing.assert_allclose(second.scores[unchanged], first.scores[unchanged], atol=1e-3)
    assert not np.allclose(second.scores[-1], first.scores[-1], atol=0.1)


def test_a_bare_model_with_tables_answers_like_its_folder(fitted, server, tmp_path):
    bare = shutil.copy(fitted[0] / "model.hdf5", tmp_path / "bare.hdf5")
    with h5py.File(bare, "r+") as file:
        del file["porthole"]
    cohort = load_cohort(bare, tables_in(fitted[0].parent))
    assert associations.train_and_test(cohort) == server.call("train_vs_test_subtype_association")
    assert classifier.confusion(cohort) == server.call("confusion_matrix")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_fit_leaves_the_earlier_model_whole(fitted, tmp_path, stop):
    out = shutil.copytree(fitted[0], tmp_path / "out")
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    options = [*save(tmp_path, *simulate(400, 400)), "--factors", 60, "--out", out]
    with subprocess.Popen(
        [COMMAND, "fit", *map(str, options)],
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background would pass on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "iteration" in line)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode in (130, -signal.SIGKILL)
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


def test_fit_does_not_overwrite_a_model_from_another_program(fitted, tmp_path):
    h5py.File(tmp_path / "model.hdf5", "w").close()
    with pytest.raises(MofaError, match="another program"):
        fit(tables_in(fitted[0].parent), CHOICES, tmp_path)


def test_views_with_no_sample_in_common_are_refused(tmp_path):
    metadata, views = simulate()
    save(tmp_path, metadata, {"protein": views["protein"][:40], "lipid": views["lipid"][40:]})
    with pytest.raises(MofaError, match=r"protein\.csv and .*lipid\.csv share no samples"):
        fit(tables_in(tmp_path), CHOICES, tmp_path / "out")


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--label", "subtype"], "Choose from: arm, dose"),
        (["--label", "dose"], "two groups of at least 5"),
        (["--view", "rna.csv"], "NAME=FILE"),
        (["--time", "dose"], "--time and --event"),
        (["--time", "dose", "--event", "arm"], "--event-value"),
        (["--time", "dose", "--time", "dose", "--event", "arm", "--event", "arm"], "in pairs"),
        (["--where", "arm=treatd"], "'treated'"),
        (["--exclude", "PT-0001,PT-9999"], "no sample or patient 'PT-9999'"),
    ],
)
def test_bad_options_exit_with_a_message(fitted, tmp_path, extra, message):
    done = run("fit", *fitted[1], *extra, "--out", tmp_path / "out")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_scores_match_scikit_learn_when_a_group_is_absent():
    random = np.random.default_rng(4)
    true, predicted = random.integers(3, size=50), random.integers(4, size=50)
    counts = sklearn_metrics.confusion_matrix(true, predicted, labels=range(5))
    assert classifier.metrics(counts) == pytest.approx(
        {
            "accuracy": sklearn_metrics.accuracy_score(true, predicted),
            "balanced_accuracy": sklearn_metrics.balanced_accuracy_score(true, predicted),
            "macro_f1": sklearn_metrics.f1_score(true, predicted, average="macro"),
        }
    )


def test_a_fit_that_is_stopped_late_leaves_no_ids_behind(tmp_path):
    options = [*save(tmp_path, *simulate(40)), "--seeds", 20, "--out", tmp_path / "out"]
    (tmp_path / "out/.fit-abcdefgh").mkdir(parents=True)
    command = [COMMAND, "fit", *map(str, options)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "Refit" in line)
        process.terminate()
        assert "interrupted" in process.stderr.read()
    assert not list((tmp_path / "out").iterdir())


def test_endpoints_and_names_are_stored_and_the_report_has_each_endpoint(tmp_path):
    metadata, views = simulate(60, 6)
    random = np.random.default_rng(0)
    metadata = metadata.assign(
        T5=random.random(60), T6=random.random(60), site=["a", "b", "b"] * 20
    )
    metadata = metadata.assign(treated=[1, 2] * 30, died=random.random(60) < 0.7)
    views["lipid"].columns = [f"D_00{at // 2}_{at % 2}" for at in range(6)]
    Path("drugs.csv").write_text("id,name,target\nD_000,navitoclax,BCL2\nD_001,ibrutinib,BTK\n")
    ends = [
        "--time",
        "T5",
        "--event",
        "treated",
        "--event-value",
        "2",
        "--time",
        "T6",
        "--event",
        "died",
    ]
    more = [
        "--feature-names",
        "drugs.csv",
        "--where",
        "site=b",
        "--factors",
        "1",
        "--seeds",
        "1",
        "--out",
        "out",
    ]
    done = run("fit", *save(tmp_path, metadata, views), *ends, *more)
    assert done.returncode == 0, done.stderr
    cohort = load_cohort(Path("out"), Tables())
    assert cohort.known_endpoints == [("T5", "treated", "2"), ("T6", "died", None)]
    assert cohort.column("ibrutinib_1").name == "lipid:D_001_1"
    assert "navitoclax_0" in pictures.words(pictures.top_weights(cohort, "1", "lipid", 6))
    report(cohort, [], Path("report"))
    found = re.findall(
        r"The time (T.) \(with (\w+); 40 patients", Path("report/index.html").read_text()
    )
    assert found == [("T5", "treated"), ("T6", "died")]


def test_values_that_may_be_raw_stop_the_fit(tmp_path):
    metadata, views = simulate(20)
    with pytest.raises(MofaError, match="--transform labs=log, or --transform labs=none"):
        fit_cohort(tmp_path, metadata, {"labs": 2 ** views["lipid"] * 100})


def test_a_folder_from_release_0_2_0_gives_the_answers_that_it_gave():
    released = Path(__file__).with_name("released") / "0.2.0"
    with serve("--model", released / "fitted") as server:
        for tool, then in json.loads((released / "answers.json").read_text()).items():
            answer = server.call(tool, **then["arguments"])
            if tool == "factor_survival":
                answer["factors"].sort(key=lambda row: row["factor"])
            assert_holds(answer, then["answer"], 0.005)
        assert (
            "mcp-porthole 0.2.0"
            in server.request("read_resource", "mofa://methods").contents[0].text
        )
