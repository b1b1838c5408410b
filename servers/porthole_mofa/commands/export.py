"""`porthole-mofa export`: a model's values as tables for R and pandas, at full precision."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from porthole_mofa.cohort import Cohort
from porthole_mofa.errors import MofaError, listing, say
from porthole_mofa.methods import paragraphs
from porthole_mofa.model import distinct
from porthole_mofa.projection import imputed
from porthole_mofa.symbols import symbol_of
from porthole_mofa.tables.cells import is_text

METHODS_FILE = "methods.txt"
MARK = "# porthole-mofa may replace these in this folder: "


def export(cohort: Cohort, out: Path) -> None:
    tables = {f"{name}.csv": table for name, table in _tables(cohort)}
    claim_folder(cohort, out, list(tables))
    for name, table in tables.items():
        write_table(table, out / name)
    say(f"Wrote {listing(tables)} in {out}. They hold sample ids: keep them private.")


def claim_folder(cohort: Cohort, out: Path, names: list[str], adjust: Sequence[str] = ()) -> None:
    """Write the methods, which mark the folder as ours. Another program's files are never lost."""
    mark = out / METHODS_FILE
    earlier = mark.read_bytes().decode(errors="replace") if mark.is_file() else ""
    last = earlier.rpartition("\n\n")[2]
    own = {METHODS_FILE, *last.removeprefix(MARK).split()} if last.startswith(MARK) else set()
    if taken := [name for name in (mark.name, *names) if (out / name).exists() and name not in own]:
        raise MofaError(f"{out} holds {listing(taken)} from another program. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    listed = MARK + " ".join(sorted({*own, *names} - {METHODS_FILE}))
    mark.write_text("\n\n".join([*paragraphs(cohort, adjust), listed]) + "\n", encoding="utf-8")


def _tables(cohort: Cohort) -> Iterator[tuple[str, pd.DataFrame]]:
    model, samples = cohort.model, pd.Index(cohort.samples, name="sample")
    yield "factors", pd.DataFrame(cohort.scores, samples, model.factors).reset_index()
    about = {"split": ["train"] * len(model.samples) + ["test"] * len(cohort.record.held_out)}
    if len(model.groups) > 1:
        about["model_group"] = np.array(list(model.groups))[cohort.group_codes].tolist()
    cells = {n: list(cohort.record.metadata[n]) for n in cohort.columns if n != "sample"}
    described = pd.concat([pd.DataFrame(about, samples), pd.DataFrame(cells, samples)], axis=1)
    yield "sample_metadata", described.reset_index()
    yield "weights", _weights(cohort)
    yield "r2", _r2(cohort)
    for view, name in zip(model.views, file_names(model.views), strict=True):
        if model.likelihoods[view] != "gaussian":
            say(f"{view} is {model.likelihoods[view]}, and only Gaussian views are imputed.")
        elif not (measured := cohort.measurements(view)):
            say(f"The model holds no measurements of {view}. To impute it, add --view {view}=FILE.")
        else:
            values = imputed(model, view, measured.values, cohort.scores, cohort.group_codes)
            filled = np.isfinite(values).sum() - np.isfinite(measured.values).sum()
            units = "" if measured.has_units else ", in the model's centred and scaled units"
            say(f"{view}: imputed {filled} of {values.size} values{units}.")
            table = pd.DataFrame(values, samples, cohort.features[view])
            yield f"imputed_{name}", table.reset_index(allow_duplicates=True)


def _weights(cohort: Cohort) -> pd.DataFrame:
    model = cohort.model
    names = [
        (view, feature, symbol_of(bare))
        for view in model.views
        for feature, bare in zip(cohort.features[view], cohort.bare_names(view), strict=True)
    ]
    index = pd.MultiIndex.from_tuples(names, names=["view", "feature", "symbol"])
    table = pd.DataFrame(np.vstack(list(model.weights.values())), index, model.factors)
    if cohort.record.feature_names:
        table["name"] = [name for view in model.views for name in cohort.display_names(view)]
    return table.reset_index()


def _r2(cohort: Cohort) -> pd.DataFrame:
    model = cohort.model
    index = pd.MultiIndex.from_product([list(model.groups), model.views], names=["group", "view"])
    table = pd.DataFrame(model.r2.reshape(len(index), -1), index, model.factors)
    return table.assign(all_factors=model.r2_total.ravel()).reset_index()


def file_names(names: list[str]) -> list[str]:
    """Names from a model file, made safe as parts of a path, and kept apart."""
    safe = distinct([re.sub(r"[^\w-]+", "_", name)[:80].strip("_").casefold() for name in names])
    return [name.replace(" #", ".") for name in safe]


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(cell: object) -> object:
        is_formula = isinstance(cell, str) and re.match(r"\s*[-+=@].*[^-+\s]", cell, re.DOTALL)
        return f"'{cell}" if is_formula and is_text(str(cell)) else cell

    table = table.set_axis([inert(name) for name in table.columns], axis=1)
    for at, kind in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(kind):
            table.isetitem(at, table.iloc[:, at].map(inert).to_numpy())
    table.to_csv(path, index=False)
