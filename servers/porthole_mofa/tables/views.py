"""Opens the files that `--view` names, whatever their layout, and matches their samples by id."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from porthole_mofa.errors import MofaError, choose, listing, say
from porthole_mofa.model import Model, Record, distinct
from porthole_mofa.sources import VIEW_NAME, Tables
from porthole_mofa.symbols import is_gene
from porthole_mofa.tables import ids, wide
from porthole_mofa.tables.anndata import is_anndata, read_modalities
from porthole_mofa.tables.ids import id_key, match_ids
from porthole_mofa.tables.metadata import Metadata, read_metadata
from porthole_mofa.tables.sheets import Worksheet
from porthole_mofa.tables.wide import KINDS, TOTALS, Axes, remark

Views = dict[str, pd.DataFrame]  # each is samples x features

LONG_COLUMNS = ("sample", "feature", "value")
_KNOWN_SAMPLE = re.compile(r"(?i)(TCGA|TARGET|GTEX)\W.+|GSM\d+")
_KNOWN_FEATURE = re.compile(r"(?i)cg\d{8}|[a-z]{3}\W(mir|let)\W.+|\d+(_[a-z])?_at|ILMN_\d+")
_ANNOTATION = re.compile(
    r"(?i)(chr(om(osome)?)?|start|end|strand|length|width|pos(ition)?|entrez.*|gene[\W_]?id)"
)


class ViewFiles:
    """The views in some files. A long table or a MuData file can hold several.

    Such a file gives the view of the name that it was listed under, or else all of its views.
    """

    def __init__(self, options: Tables) -> None:
        self._options = options
        self._tables: dict[str, Worksheet | pd.DataFrame] = {}
        self.paths: dict[str, Path] = {}
        self.id_headings: dict[Path, list[str]] = {}  # of each file's columns of sample ids
        self.long_metadata: Metadata = {}  # a long table's further columns, such as `group`
        for name, path in options.views.items():
            found = self._open(name, path)
            if len(found) == 1 or name in found:
                found = {name: found.get(name, next(iter(found.values())))}
            for view, table in found.items():
                if view in self._tables or not VIEW_NAME.fullmatch(view):
                    raise MofaError(f"{path}: {view!r} is taken, or cannot be a view's name.")
                self._tables[view], self.paths[view] = table, path

    def _open(self, name: str, path: Path) -> Mapping[str, Worksheet | pd.DataFrame]:
        if is_anndata(path):
            found = read_modalities(path, name)
            return {view: pd.DataFrame(*parts, copy=False) for view, parts in found.items()}
        sheet = Worksheet(path)
        if not {heading.casefold() for heading in sheet.header}.issuperset(LONG_COLUMNS):
            return {name: sheet}
        self._keep_heading(sheet, next(h for h in sheet.header if h.casefold() == "sample"))
        views, metadata = _read_long(sheet, self._options.decimal)
        for sample, cells in metadata.items():
            self.long_metadata.setdefault(sample, {}).update(cells)
        return views

    def _keep_heading(self, sheet: Worksheet, heading: str) -> None:
        """Note the file's column of sample ids, for the configuration that `fit` prints.

        Not for a file that Porthole cannot read: it would then refuse to send anything.
        """
        if heading and (sheet.separator.strip(" ") or sheet.file.suffix.lower() == ".xlsx"):
            self.id_headings.setdefault(sheet.file, []).append(heading)

    def own_metadata(self) -> Metadata:
        """Every sample in the files, with what the files themselves say about it."""
        sources = [self.long_metadata] + [
            read_metadata(path, Tables())[0]
            for path, table in {self.paths[v]: table for v, table in self._tables.items()}.items()
            if is_anndata(path) or (isinstance(table, Worksheet) and table.is_geo)
        ]
        samples = self.samples()
        names = dict.fromkeys(n for found in sources for row in found.values() for n in row)
        metadata = {sample: dict.fromkeys(names, "") for sample in samples}
        for found in sources:
            rows = list(found.values())
            for at, sample in match_ids(list(found), samples).items():
                metadata[sample].update({name: cell for name, cell in rows[at].items() if cell})
        return metadata

    def samples(self, features: Collection[str] = ()) -> list[str]:
        """Every sample's id, where no metadata lists them. Known `features` tell the axes apart."""
        sheets = {view: t for view, t in self._tables.items() if isinstance(t, Worksheet)}
        axes = {view: wide.read_axes(sheet, []) for view, sheet in sheets.items()}
        found = {v: list(t.index) for v, t in self._tables.items() if not isinstance(t, Worksheet)}
        sides = {view: _sides(names) for view, names in axes.items()}
        for view, names in axes.items():
            if side := self._options.samples_in or _side_by_names(names, set(features)):
                found[view] = sides[view][side]
        # Views can share genes as well as samples, so shared names count only beside a sure view.
        for view in sorted(axes, key=lambda view: not _side_by_corner(axes[view].corner)):
            if view in found:
                continue
            keys = {id_key(name) for own in found.values() for name in own}
            hints = {side for side, own in sides[view].items() if keys & set(map(id_key, own))}
            if len(hints := hints | {*filter(None, [_side_by_corner(axes[view].corner)])}) != 1:
                raise MofaError(
                    f"{self.paths[view]} does not show where its samples are. Say so with "
                    "--samples-in rows or --samples-in columns, or list them with --metadata FILE."
                )
            found[view] = sides[view][hints.pop()]
        samples: list[str] = []
        for view in self._tables:
            own = list(dict.fromkeys(found[view]))
            matched = match_ids(own, samples)
            samples += [sample for at, sample in enumerate(own) if at not in matched]
        say(f"Found {len(samples)} samples: {listing(samples, 3)}.")
        return samples

    def read(self, known: list[str]) -> Views:
        """Each view as samples x features, for the `known` samples that it has."""
        views = {}
        tissues: dict[str, tuple[str, Path]] = {}
        for view, source in self._tables.items():
            path = self.paths[view]
            if isinstance(source, Worksheet):
                table, heading = wide.read_wide(source, self._options, known)
                self._keep_heading(source, heading)
            else:
                table = _known_rows(path, source, known)
            for sample, kind in table.attrs.pop(KINDS, {}).items():
                if kind in ("normal", "tumour"):
                    first, other = tissues.setdefault(sample, (kind, path))
                    if first != kind:
                        raise MofaError(
                            f"{path} has {kind} tissue of a patient whose sample in {other} is "
                            f"{first}. To join them all the same, name both by the patient's id."
                        )
            if tallies := list(filter(wide.TALLIES.fullmatch, table.columns)):
                remark(path, {"left out, as an aligner's tallies of unassigned reads": tallies})
                table = table.drop(columns=tallies)
            observed = table.notna().to_numpy()
            if not observed.any():
                raise MofaError(f"{path} holds no numbers for these samples.")
            table = table.set_axis(distinct(list(table.columns)), axis=1)
            rows, columns = (np.asarray(observed.any(axis=axis)) for axis in (1, 0))
            empty = [*table.index[~rows], *table.columns[~columns]]
            remark(path, {"left out, as they have no values": empty})
            views[view] = table.iloc[rows, columns]
        return views

    def read_as_fitted(self, model: Model, record: Record, known: list[str]) -> Views:
        """The tables under the model's names for its views, transformed as for the fit."""
        names = {name: choose("view", name, model.views) for name in self.paths}
        views = {}
        for name, table in self.read(known).items():
            about = record.settings.get("views", {}).get(view := names[name], {})
            transform = about.get("transform", "none")
            if transform == "log-cpm" and table.shape[1] < 0.9 * (needed := about["features"]):
                raise MofaError(
                    f"View {view!r} is taken per million of a sample's counts, so it needs all "
                    f"{needed} features of the fitted table, and it has {table.shape[1]}."
                )
            views[view] = transformed(view, table, transform)
        return views


def transformed(view: str, table: pd.DataFrame, transform: str) -> pd.DataFrame:
    """The table after `log`, `log-cpm` or `none`. Each sample's result needs no other sample."""
    if transform == "none":
        return table
    if (table.to_numpy() < 0).any():
        raise MofaError(f"View {view!r} has negative values, so it cannot take {transform}.")
    if transform == "log-cpm":
        table = table.div(table.sum(axis=1).replace(0, np.nan), axis=0) * 1e6
    return pd.DataFrame(np.log2(table.to_numpy() + 1), table.index, table.columns, copy=False)


def _sides(axes: Axes) -> dict[str, list[str]]:
    """The ids that the table has if its samples are in rows, and if they are in columns."""
    numeric = (name for at, name in enumerate(axes.columns) if at not in axes.texts)
    columns = [name for name in numeric if not _ANNOTATION.fullmatch(name)]
    return {
        side: [name for name in _tool_samples(own) or own if name.casefold() not in {"", *TOTALS}]
        for side, own in (("rows", axes.rows), ("columns", columns))
    }


def _tool_samples(names: list[str]) -> list[str]:
    found = ([m[1] for m in map(heading.fullmatch, names) if m] for heading in ids.TOOL_HEADINGS)
    return next(filter(None, found), [])


def _side_by_names(axes: Axes, features: set[str]) -> str | None:
    if _tool_samples(axes.columns):
        return "columns"
    both = axes.rows, axes.columns
    in_rows, in_columns = (bool(features.intersection(names)) for names in both)
    if in_rows == in_columns:
        in_rows, in_columns = (
            2 * sum(is_gene(name) or bool(_KNOWN_FEATURE.fullmatch(name)) for name in own)
            > len(own)
            or 2 * len(list(filter(_KNOWN_SAMPLE.fullmatch, other))) > len(other)
            for own, other in (both, both[::-1])
        )
    return None if in_rows == in_columns else "columns" if in_rows else "rows"


def _side_by_corner(heading: str) -> str | None:
    if wide.FEATURE_HEADING.fullmatch(heading):
        return "columns"
    is_id = heading.casefold() != "id" and ids.id_headings([heading], ids.ID_HEADINGS[:2])
    return "rows" if is_id else None


def _known_rows(path: Path, table: pd.DataFrame, known: list[str]) -> pd.DataFrame:
    names = list(table.index)
    if not (samples := match_ids(names, known) or ids.match_within(path, names, known, "")):
        raise ids.nothing_shared(path, names, known)
    ids.refuse_repeats((sample, f"{path}, sample {at + 1}") for at, sample in samples.items())
    others = [name for at, name in enumerate(names) if at not in samples]
    remark(path, {"left out, as they are not samples of the cohort": others})
    table = table.iloc[list(samples)].set_axis(list(samples.values()))
    longer = {sample: names[at] for at, sample in samples.items() if names[at] != sample}
    table.attrs[KINDS] = {sample: ids.kind_of(name, sample) for sample, name in longer.items()}
    return table


def _one_spelling(path: Path, names: "pd.Series[str]") -> "pd.Series[str]":
    """Each name in the commonest of the spellings that differ only in case or punctuation."""
    usual: dict[str, str] = {}
    spelled = {
        name: usual.setdefault(id_key(name).rstrip("."), unicodedata.normalize("NFC", name))
        for name in map(str, names.value_counts().index)
    }
    changed = [f"{name} and {to}" for name, to in spelled.items() if name != to]
    remark(path, {"taken as one": changed})
    return names.map(spelled)


def _read_long(sheet: Worksheet, decimal: str | None) -> tuple[Views, Metadata]:
    """MOFA2's long table, and those of its further columns that have one value for each sample."""
    own = (*LONG_COLUMNS, "view", "group")
    header = distinct([n.casefold() if n.casefold() in own else n for n in sheet.header])
    if not set(header).issuperset(LONG_COLUMNS):
        raise MofaError(f"{sheet.path} repeats one of the columns {listing(LONG_COLUMNS)}.")
    table = pd.DataFrame([list(map(str.strip, row.cells)) for row in sheet.rows()], columns=header)
    if table.empty:
        raise MofaError(f"{sheet.path} has a header, but no rows.")
    # A note under the table has one cell, and a total is no measurement.
    table = table[((table != "").sum(axis=1) > 1) & ~table.iloc[:, 0].str.casefold().isin(TOTALS)]
    for name in {"sample", "view", "group"}.intersection(header):
        table[name] = _one_spelling(sheet.path, table[name])
    places, values = wide.read_numbers(sheet, table.index, [header.index("value")], decimal)
    keys = [name for name in ("view", "sample", "feature") if name in table]
    for at in np.flatnonzero((table[keys] == "").any(axis=1))[:1]:
        raise MofaError(f"{places[at]} lacks one of: {listing(keys)}.")
    for at in np.flatnonzero(table.duplicated(keys))[:1]:
        raise MofaError(
            f"{places[at]} repeats the {listing(keys)} of an earlier line. Keep one value for each."
        )
    views = {}
    measured = table.assign(value=values[:, 0], view=table.get("view", ""))
    for view, part in measured.groupby("view", sort=False):
        grid = part.pivot(index="sample", columns="feature", values="value")
        views[str(view)] = grid.rename_axis(index=None, columns=None)
    about = table.drop(columns=["feature", "value", "view", ""], errors="ignore").groupby("sample")
    varies = [name for name, most in about.nunique().max().items() if most > 1]
    if "group" in varies:
        raise MofaError(f"{sheet.path} puts a sample in two groups. Give each its own id.")
    remark(sheet.path, {"left out, as they vary within a sample": list(map(str, varies))})
    return views, cast(Metadata, about.first().drop(columns=varies).to_dict("index"))
