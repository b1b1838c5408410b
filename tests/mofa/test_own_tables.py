"""Tables as people save them give the clean table's result, or a message that names the place."""

import csv
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole_mofa.columns import make_column
from porthole_mofa.commands.fit import fit
from porthole_mofa.errors import MofaError
from porthole_mofa.model import Model
from porthole_mofa.sources import Choices, Tables, recorded_settings
from porthole_mofa.tables.cells import number
from porthole_mofa.tables.ids import match_ids
from porthole_mofa.tables.metadata import read_metadata
from porthole_mofa.tables.views import ViewFiles
from tests.mofa.cohorts import simulate

METADATA, VIEWS = simulate(samples=12, features=4)
CLEAN = VIEWS["protein"].rename_axis(None)
CLEAN.iloc[1, 2], CLEAN.iloc[2, 3], CLEAN.iloc[3, 0] = np.nan, np.nan, 1234.5
IDS = list(CLEAN.index)


def read_view(path, options, known):
    return ViewFiles(replace(options, views={"rna": path})).read(known)["rna"]


def read(path, **options):
    return read_view(Path(path), Tables(**options), IDS).sort_index().sort_index(axis=1)


def written(text, name="view.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


LONG = CLEAN.rename_axis("sample").reset_index().melt("sample", var_name="feature")
GEO = (
    "".join(
        "\t".join([name, *(f'"{cell}"' for cell in cells)]) + "\n"
        for name, cells in [
            *[("!Series_summary", ["Some text, here"])] * 45,
            ("!Sample_title", [f"biopsy {at}" for at in range(12)]),
            ("!Sample_geo_accession", IDS),
            ("!Sample_characteristics_ch1", "arm: " + METADATA.arm),
            ("!Sample_characteristics_ch1", ["age: 61", "sex: F", ""] * 4),
            ("!Sample_contact_name", ["A,,Name"] * 12),
            ("!series_matrix_table_begin", []),
        ]
    )
    + CLEAN.T.to_csv(sep="\t", index_label="ID_REF")
    + "!series_matrix_table_end\n"
)
FEATURE_COUNTS = '# Program:featureCounts v2.0.6; Command:"featureCounts" "-a"\n' + pd.concat(
    [
        pd.DataFrame({"Chr": "1;1", "Start": "11;95", "Length": 1735}, CLEAN.columns),
        CLEAN.T.add_prefix("bam/").add_suffix(".sorted.bam"),
    ],
    axis=1,
).to_csv(sep="\t", index_label="Geneid")


def maxquant(kinds=("Intensity", "LFQ intensity", "Peptides")):
    values = pd.concat([CLEAN.T.fillna(0), CLEAN.T[:1].set_axis(["decoy"]).fillna(0)])
    about = {"Protein IDs": list("ABCDE"), "Gene names": values.index + ";other", "Score": 3.5}
    parts = [(values if kind == kinds[1] else 2 * values).add_prefix(f"{kind} ") for kind in kinds]
    table = pd.concat([pd.DataFrame(about, values.index), *parts], axis=1)
    return table.assign(Reverse=["", "", "", "", "+"]).to_csv(sep="\t", index=False)


FORMS = {
    "a counter before the ids": CLEAN.reset_index(names="SampleID")
    .set_axis(range(1, 13))
    .to_csv(index_label="Idx"),
    "a counter out of order": CLEAN.reset_index(names="who")
    .set_axis([7, 3, 40, *range(10, 28, 2)])
    .to_csv(index_label="No"),
    "a counter after the ids": CLEAN.assign(run=range(101, 113)).to_csv(),
    "a counter of the features": CLEAN.T.reset_index(names="gene")
    .set_axis(range(1, 5))
    .to_csv(index_label="Nr"),
    "long": LONG.to_csv(index=False),
    "long, without its gaps": LONG.dropna()[::-1]
    .rename(columns=str.title)
    .to_csv(sep=";", decimal=","),
    "long, of two views": pd.concat(
        [LONG.assign(view="rna"), LONG[:9].assign(view="atac")]
    ).to_csv(),
    "long, spelled unevenly": LONG.assign(sample=["pt-0000.", *LONG["sample"][1:]]).to_csv(
        index=False
    )
    + "Total,,9\n",
    "featureCounts, reversed": pd.read_csv(io.StringIO(FEATURE_COUNTS), sep="\t", comment="#")
    .iloc[:, ::-1]
    .to_csv(index=False),
    "GEO, saved as CSV": GEO.replace("\t", ","),
    "GEO": GEO,
    "featureCounts": FEATURE_COUNTS,
    "MaxQuant": maxquant(),
    "ids within the rows' names": CLEAN.rename(index="run1_{}_L001".format).to_csv(),
    "a marked header": "# Constructed from biom file\n"
    + CLEAN.T.to_csv(sep="\t", index_label="#OTU ID"),
    "tabs": CLEAN.to_csv(sep="\t", na_rep="NA"),
    "decimal commas": CLEAN.to_csv(sep=";", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(decimal=","),
    "thousands": CLEAN.to_csv(float_format="{:,.2f}".format),
    "bom and crlf": "\ufeff" + CLEAN.to_csv(lineterminator="\r\n"),
    "title": "Cohort 7,,,,\nExported,today,,,\n\n" + CLEAN.to_csv() + ",,,,\nEnd of report\n",
    "comments": "# a, b, c, d, e\n# more\n" + CLEAN.to_csv(),
    "trailing separator": CLEAN.to_csv().replace("\n", ",\n"),
    "R write.table": CLEAN.to_csv(
        sep=" ", index_label=False, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC
    ),
    "R names": CLEAN.T.to_csv().replace("PT-", "pt."),
    "shuffled": CLEAN.iloc[::-1, ::-1].to_csv(),
    "row numbers": CLEAN.reset_index().to_csv(),
    "ids last": CLEAN.assign(who=IDS).to_csv(index=False),
    "names last": CLEAN.T.assign(gene=CLEAN.columns).to_csv(index=False),
    "annotations": CLEAN.T.assign(chromosome="X", length=900).to_csv(),
    "remarks and totals": CLEAN.assign(remark="ok", Total=9).to_csv() + "Total,1,2,3,4,,5\n",
    "tallies": pd.concat([CLEAN.T, CLEAN.T[:2].set_axis(["N_noFeature", "__ambiguous"])]).to_csv(),
    "many comments": "# a note, with commas; and more\n" * 90 + CLEAN.to_csv(sep="\t"),
    "comments under the header": CLEAN.to_csv().replace(
        "\n", "\n# mg,1,1,1,1\n#a,b,c,d,e,f,g\n", 1
    ),
    "minus signs": CLEAN.to_csv().replace(",-", ",−"),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(form):
    pd.testing.assert_frame_equal(read(written(FORMS[form])), CLEAN)


def test_gzip_and_excel():
    CLEAN.T.to_csv("view.tsv.gz", sep="\t")
    with pd.ExcelWriter("one.xlsx") as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="Cover")
        CLEAN.to_excel(book, startrow=2, startcol=1)
    with pd.ExcelWriter("two.xlsx") as book:
        (CLEAN * 2).to_excel(book, sheet_name="Raw")
        CLEAN.to_excel(book, sheet_name="Final")
    for name in ("view.tsv.gz", "one.xlsx", "two.xlsx#Final"):
        pd.testing.assert_frame_equal(read(name), CLEAN)
    with pytest.raises(MofaError, match="Raw, Final"):
        read("two.xlsx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "id,a,b\nPT-0000,1,2\nPT-0001,3,high\n",
            "line 3, column 3 is not a number.*'high', under 'b'",
        ),
        ("id,a,b\nPT-0000,1,2\nPT-0001,3,inf\n", "line 3, column 3"),
        ("id,a,b\nPT-0000,1,2\nPT-0001,3,1_0\n", "line 3, column 3"),
        ("id;a;b\nPT-0000;0,5;2\nPT-0001;0.5;1\n", "line 3, column 2"),
        ("id,a\nPT-0000,1\nPT-0001,2\npt-0001,3\nPT-0001,3\n", "line 5: duplicate .* line 3"),
        ("gene,PT-0000,PT-0000\na,1,2\n", "line 1, column 3: duplicate"),
        ("id,a,b\nS1,1,2\nS2,3,4\n", "shares no samples.*'S1'.*'PT-0000'"),
        ("id,a,b\nPT-0000,1,2\nPT-0001,1,2\nPT-0002,1,2,5\n", "line 4 has 4 cells"),
        ("id,a,b\nPT-0000,1,2\nPT-0001,3", "line 3 .* cut short"),
        ("id;a\nPT-0000;1,234\nPT-0001;2,345\n", "line 2, column 2.*--decimal"),
        ("id,PT-0000,PT-0001\nPT-0000,1,2\nPT-0001,3,4\n", "--samples-in"),
        ("PT-0000,PT-0001\n1,2\n3,4\n", "feature names"),
        ("id,a\nPT-0000,1\n".encode("utf-16"), "UTF-8"),
        ("", "no table"),
        ("gene,PT-0000_T,PT-0000_N\na,1,2\n", "2 names that hold one sample's id"),
        ("sample,feature,value\nPT-0000,a,1\nPT-0000,a,2\n", "line 3 repeats"),
        ("sample,feature,value\nPT-0000,a,1\nPT-0000,,2\n", "line 3 lacks"),
        ("sample,feature,value\nPT-0000,a,1\nPT-0000,b,low\n", "line 3, column 3"),
        ("sample,feature,value,group\nPT-0000,a,1,x\nPT-0000,b,1,y\n", "two groups"),
    ],
)
def test_bad_tables_name_the_file_and_place(text, message):
    with pytest.raises(MofaError, match=rf"view\.csv.*{message}"):
        read(written(text))


def test_text_high_up_in_a_number_column_does_not_drop_it():
    ids = [f"S{at}" for at in range(60)]
    table = pd.DataFrame({"a": range(60), "b": ["<LOD"] * 59 + [1]}, ids)
    with pytest.raises(MofaError, match=r"is not a number.*'<LOD'"):
        read_view(Path(written(table.to_csv())), Tables(), ids)


@pytest.mark.parametrize("name", ["absent.csv", "bad.csv.gz", "bad.xlsx", "old.xls", "bad.h5ad"])
def test_unreadable_files(name):
    if name != "absent.csv":
        written("id,a\nPT-0000,1\n", name)
    with pytest.raises(MofaError, match=name):
        read(name)


def test_options_settle_doubt():
    name = written("id;a\nPT-0000;1,234\nPT-0001;2,345\n")
    assert read(name, decimal=",").a.tolist() == [1.234, 2.345]
    assert read(name, decimal=".").a.tolist() == [1234, 2345]
    name = written("id,PT-0000,PT-0001\nPT-0000,1,2\nPT-0001,3,4\n")
    assert read(name, samples_in="columns").to_numpy().tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    "text",
    [
        METADATA.T.to_csv(),
        METADATA.reset_index().to_csv(),
        METADATA.assign(barcode=IDS).to_csv(index=False),
        "Study 7\n" + METADATA.to_csv(sep="\t"),
        "#Patient,Arm,Dose\n#Its id,Its arm,In mg\n#STRING,STRING,NUMBER\n#1,1,1\n"
        + METADATA.to_csv(),
        METADATA.to_csv(index_label="#SampleID").replace(
            "\n", "\n#q2:types,categorical,numeric\n", 1
        ),
    ],
    ids=["samples in columns", "row numbers", "ids last", "title", "cBioPortal", "QIIME"],
)
def test_metadata_forms(text):
    found, _ = read_metadata(Path(written(text)), Tables(label="ARM"))
    assert found == METADATA.astype(str).to_dict("index")


@pytest.mark.parametrize("heading", ["patient_id", "ID", "code"])
@pytest.mark.parametrize("index", ["", "X"])
@pytest.mark.parametrize("first", [0, 1])
def test_row_numbers_are_not_taken_for_numeric_ids(heading, index, first):
    ids = [str(at) for at in np.random.default_rng(0).permutation(12) + 1]
    table = CLEAN.set_axis(pd.Index(ids, name=heading))
    numbered = table.reset_index().set_axis(pd.RangeIndex(first, first + 12, name=index))
    path = Path(written(numbered.to_csv()))
    pd.testing.assert_frame_equal(read_view(path, Tables(), ids), table.rename_axis(None))
    for known in (None, ids, ids[:9]):
        if heading == "code":
            with pytest.raises(MofaError, match="--id-column 'code'"):
                read_metadata(path, Tables(), known)
        found, _ = read_metadata(
            path, Tables(id_column="code" if heading == "code" else None), known
        )
        assert [float(found[sample]["p0"]) for sample in ids] == table.p0.tolist()


def test_a_counter_is_named_as_it_is_left_out(capsys):
    read(written(FORMS["a counter before the ids"]))
    assert "only counts the samples: Idx" in capsys.readouterr().err


def test_the_start_of_their_names_chooses_between_a_samples_columns():
    name = written(maxquant(("Intensity", "iBAQ")))
    with pytest.raises(MofaError, match="#Intensity"):
        read(name)
    pd.testing.assert_frame_equal(read(f"{name}#iBAQ"), CLEAN)


def test_a_few_raw_intensities_from_maxquant_are_fitted_as_logs():
    raw = (2 ** (simulate(12, 4)[1]["lipid"] + 20)).T.add_prefix("LFQ intensity ")
    views = {"protein": Path(written(raw.to_csv(index_label="Protein IDs")))}
    fit(Tables(views), Choices(factors=1, seeds=1), Path("out"))
    assert recorded_settings(Path("out"))["views"]["protein"]["transform"] == "log"


def test_numbers_within_names_are_not_taken_for_numeric_ids():
    with pytest.raises(MofaError, match="shares no samples"):
        read_view(Path(written("id,gene_1,gene_2\nA,1,2\nB,3,5\n")), Tables(), ["1", "2"])


def test_a_geo_series_matrix_is_also_metadata():
    found, _ = read_metadata(Path(written(GEO)), Tables())
    assert list(found) == IDS
    assert found[IDS[1]] == {"title": "biopsy 1", "arm": "treated", "age": "", "sex": "F"}


@pytest.mark.parametrize(
    "text",
    [
        *(
            FORMS[form]
            for form in ("GEO", "featureCounts", "MaxQuant", "long", "a counter before the ids")
        ),
        CLEAN.T.set_axis(["ESR1", "Tff1", "AGR3", "x"]).to_csv(index_label="sample"),
    ],
    ids=range(6),
)
def test_samples_are_found_without_metadata(text):
    assert sorted(ViewFiles(Tables({"rna": Path(written(text))})).own_metadata()) == IDS


def test_a_table_that_could_lie_either_way_is_refused_without_metadata():
    views = {"rna": Path(written(CLEAN.to_csv()))}
    with pytest.raises(MofaError, match="--samples-in"):
        ViewFiles(Tables(views)).samples()
    assert ViewFiles(Tables(views, samples_in="rows")).samples() == IDS
    other = Path(written(CLEAN.add_prefix("q").T.to_csv(), "other.csv"))
    with pytest.raises(MofaError, match="--samples-in"):  # What they share could be features.
        ViewFiles(Tables(views | {"other": other})).samples()
    written(CLEAN.add_prefix("q").T.to_csv(index_label="gene"), "other.csv")
    assert ViewFiles(Tables(views | {"other": other})).samples() == IDS


def test_features_that_two_views_share_are_not_taken_for_samples():
    views = {
        view: Path(written(CLEAN.T.add_suffix(view).to_csv(index_label="gene"), f"{view}.csv"))
        for view in "ab"
    }
    with pytest.raises(MofaError, match="share no samples"):
        fit(Tables(views), Choices(), Path("out"))


def test_other_tissue_of_a_patient_is_not_joined_to_the_tumour():
    ids = [f"TCGA-ZZ-{1000 + at}" for at in range(12)]

    def views(*endings):
        names = ([id + own[at % len(own)] for at, id in enumerate(ids)] for own in endings)
        files = (written(CLEAN.set_axis(n).T.to_csv(), f"{at}.csv") for at, n in enumerate(names))
        return ViewFiles(Tables({f"v{at}": Path(file) for at, file in enumerate(files)})).read(ids)

    assert list(views(["-11A", "-01A", "-11B"])["v0"].index) == ids[1::3]
    assert len(views(["-01A", "-01B"], ["_T"])["v0"]) == 12
    with pytest.raises(MofaError, match="2 kinds of name"):
        views(["_pre", "_post"])
    for pair in ((["-11A"], ["-01A"]), (["_N"], ["_tumor"])):
        with pytest.raises(MofaError, match=r"tumour tissue of a patient .* is normal"):
            views(*pair)


@pytest.mark.parametrize("column", ["arm", "dose"])
def test_one_column_from_r_is_told_from_a_table_under_a_title(column):
    table = METADATA[[column]]
    for text in (table.to_csv(sep="\t", index_label=False), "Study 7\n" + table.to_csv()):
        assert read_metadata(Path(written(text)), Tables())[0] == table.astype(str).to_dict("index")


def test_a_long_table_gives_its_views_and_groups(tmp_path):
    metadata, views = simulate(24, 5)
    long = pd.concat(
        t.reset_index().melt("sample", var_name="feature").assign(view=v) for v, t in views.items()
    )
    long.assign(group=np.where(long["sample"] < "PT-0012", "early", "late")).to_csv("long.csv")
    metadata.to_csv("samples.csv")
    for listed in (None, Path("samples.csv")):
        fit(Tables({"all": Path("long.csv")}, listed), Choices(factors=1, seeds=1), Path("out"))
        model = Model(Path("out/model.hdf5"))
        assert (model.views, model.groups) == (["protein", "lipid"], {"early": 12, "late": 12})


def test_files_that_anndata_and_mudata_wrote():
    folder, values = Path(__file__).with_name("anndata"), np.arange(36.0).reshape(12, 3) % 7
    assert read(folder / "cells.h5ad").to_numpy().tolist() == values.tolist()
    assert read(folder / "cells.h5ad#counts").to_numpy().tolist() == (2 * values).tolist()
    assert list(read(folder / "cells.h5mu")) == ["g0", "g1", "g2"]
    files = ViewFiles(Tables({"cells": folder / "cells.h5mu"}))
    views, metadata = files.read(IDS), files.own_metadata()
    assert list(views) == ["rna", "adt"]
    assert views["adt"].sort_index().to_numpy().tolist() == (values[2:, :2] + 0.5).tolist()
    assert metadata[IDS[0]] == {"arm": "a", "age": "40", "depth": ""}
    assert metadata[IDS[11]] == {"arm": "", "age": "", "depth": "0.0"}
    with pytest.raises(MofaError, match="Choose from: counts"):
        read(folder / "cells.h5ad#raw")


@pytest.mark.parametrize(
    ("word", "others", "is_group"),
    [
        ("-", ["+", "++"], True),
        ("–", ["V600E", "K601E"], True),
        ("null", ["present"], True),
        ("NA", ["EU", "APAC"], True),
        ("-", ["1.5", "2", "7"], False),
        ("-", ["0", "1"], False),
        ("-", ["yes", "no"], False),
        ("N/A", ["AA", "AG"], False),
        ("NULL", ["LumA", "LumB"], False),
    ],
)
def test_a_word_is_missing_only_where_it_cannot_be_a_group(word, others, is_group):
    cells = [word, *others] * 6
    column = make_column("x", cells, set(), Tables())
    assert (column.labels[0] == word) == is_group
    assert ("6 values of 'x' count as missing" in str(column.notes)) != is_group
    assert make_column("x", cells, set(), Tables(missing=[word])).labels[0] == ""


def test_percentages_are_numbers_and_a_listed_code_is_missing_however_it_is_written():
    cells = [f"{at},5 %" for at in range(8)]
    assert make_column("x", cells, set(), Tables()).numbers.tolist() == [
        at + 0.5 for at in range(8)
    ]
    column = make_column("x", ["1.5", "2.5", "3", "-1.0", -1.0], set(), Tables(missing=["-1"]))
    assert np.isnan(column.numbers).tolist() == [False] * 3 + [True] * 2


def test_a_long_column_of_measurements_is_read_like_a_short_one():
    cells = [*map(str, np.random.default_rng(0).normal(size=1500)), "", "NA", "-999"]
    long, short = (
        make_column("x", part, set(), Tables(missing=["-999"])) for part in (cells, cells[-50:])
    )
    np.testing.assert_array_equal(long.numbers[-50:], short.numbers)
    assert (long.kind, np.isnan(long.numbers).sum()) == ("numeric", 3)


def test_spellings_of_one_group_are_merged_but_genotypes_are_not():
    column = make_column(
        "x", ["LumA", "LumA", "luma ", "LumA.", "AA", "Aa", "None", "n/a"], set(), Tables()
    )
    assert column.labels.tolist() == ["LumA"] * 4 + ["AA", "Aa", "None", ""]
    assert column.notes


def test_ids_survive_r_and_excel_without_being_confused():
    assert match_ids(["X1.a", "7", "ab", "AB", "Ab"], ["1-A", "007", "ab", "AB"]) == {
        0: "1-A",
        1: "007",
        2: "ab",
        3: "AB",
    }
    assert match_ids(["a.1"], ["A-1", "a-1"]) == {}


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["{!r}", "{:,}"]))
def test_numbers_survive_either_locale(value, style):
    text = style.format(value)
    assert number(text, ".") == value
    assert number(text.translate(str.maketrans(".,", ",.")), ",") == value


@given(st.lists(st.sampled_from([*',;\t\n\n" #', "PT-0000", "PT-0001", "1", "2.5", "a", "NA"])))
def test_any_text_gives_a_table_or_a_clear_error(pieces):
    path = Path(written("".join(pieces)))
    for reader in (read, lambda file: pd.Series(read_metadata(file, Tables(label="a"))[0])):
        try:
            assert reader(path).index.is_unique
        except MofaError as error:
            assert "view.csv" in str(error)
