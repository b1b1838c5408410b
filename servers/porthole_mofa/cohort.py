"""A model joined with its patients' metadata, their measurements, and its held-out patients."""

from collections import UserDict
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np

from porthole_mofa import checks, columns, endpoints
from porthole_mofa.answers import ACTIVE_R2
from porthole_mofa.checks import Finding
from porthole_mofa.columns import Column, find_patients, make_column, measured_column
from porthole_mofa.errors import ChoiceError, MofaError, choose, listing, split_names
from porthole_mofa.model import Codes, Matrix, Measurements, Model, Record, distinct
from porthole_mofa.sources import PACKED_TABLES, Endpoint, Outline, Tables
from porthole_mofa.symbols import aliases, bare_names, symbol_of

Answer = TypeVar("Answer")


class Columns(UserDict[str, Column]):
    """The metadata. A column is read when it is first asked for."""

    def __init__(self, model: Model, record: Record, options: Tables) -> None:
        unread: dict[str, Any] = dict.fromkeys(options.wanted(list(record.metadata)))
        super().__init__(unread)
        self._model, self._record, self._options = model, record, options
        self._ids = columns.id_forms([*model.samples, *record.held_out])

    @cached_property
    def patients(self) -> Codes | None:
        """Each sample's patient, if some gave several, whatever `--columns` or `--metadata` say."""
        if found := find_patients(self._record.metadata):
            return found[1]
        if found := find_patients(self._model.metadata):
            return np.append(found[1], found[1].max() + 1 + np.arange(len(self._record.held_out)))
        return None

    @cached_property
    def _namesakes(self) -> dict[str, str]:
        return {n.casefold(): f"{v}:{n}" for v, own in self._model.features.items() for n in own}

    def __getitem__(self, name: str) -> Column:
        if self.data[name] is None:
            column = make_column(name, self._record.metadata[name], self._ids, self._options)
            copies = self._record.settings.get("copies", {}).get(name, [])
            features = dict.fromkeys(filter(None, [*copies, self._namesakes.get(name.casefold())]))
            self.data[name] = replace(column, patients=self.patients, features=list(features))
        return self.data[name]


@dataclass
class Cohort:
    """Rows are the model's training patients, then the held-out ones."""

    model: Model
    record: Record
    options: Tables
    measurements: Callable[[str], Measurements | None]  # of a view, if they are at hand
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        model, record = self.model, self.record
        self.samples, self.train = [*model.samples, *record.held_out], slice(len(model.samples))
        self.scores: Matrix = np.vstack([model.scores, record.held_out_scores])
        later = record.held_out_groups or [0] * len(record.held_out)
        self.group_codes: Codes = np.append(model.group_codes, later).astype(np.intp)
        self.columns = Columns(model, record, self.options)
        self.label_name: str | None = record.settings.get("label")
        self.outline = Outline(model.views, model.factors, self.label_name, list(self.columns))
        self.features = {view: distinct(names) for view, names in model.features.items()}
        self.bare_names = cache(lambda view: bare_names(model.features[view], view))
        self.display_names = cache(self._display_names)
        self.gene_sets: dict[tuple[str, str], Any] = {}  # enrichment's cache
        self.groupings: dict[tuple[str, int], Codes] = {}  # whose means have been given
        self.usual_patients = self.options.patients or record.settings.get("patients")
        self.uses_all = self.usual_patients == "all"
        self._other: Cohort | None = None

        self.r2 = r2 = self._over_groups(model.r2)  # views x factors
        self.r2_total = self._over_groups(model.r2_total)
        self.pseudo_r2 = {view: self._over_groups(own) for view, own in model.pseudo_r2.items()}
        self.summed_r2 = np.where(np.isnan(r2).all(axis=0), np.nan, np.nansum(r2, axis=0))
        self.active = [at for at, total in enumerate(self.summed_r2) if total >= ACTIVE_R2]
        # The active factors, or all of them where R2 singles out none.
        self.analysed = self.active or list(range(len(model.factors)))

        if self.label_name:
            columns.check_label(self.columns[self.label_name])
        for endpoint in self.declared if self.options.endpoints else ():
            endpoints.outcomes(self.columns, endpoint)

    def using(self, patients: str | None) -> "Cohort":
        """The same cohort, with tests on "all" or on the "training" patients."""
        if patients is None or (patients == "all") == self.uses_all:
            return self
        if self._other is None:
            self._other = other = copy(self)
            other.uses_all, other._other = not self.uses_all, self
        return self._other

    @property
    def rows(self) -> slice:
        """The samples that tests use."""
        return slice(len(self.samples)) if self.uses_all else self.train

    @property
    def patients_note(self) -> str:
        if not (held_out := len(self.record.held_out)):
            return "All patients are used: none was held out."
        if not self.uses_all:
            return f"Training patients only. patients=all adds the {held_out} held-out ones."
        is_shrunk = self.record.settings.get("projection") == "by-view"
        return (
            f"All patients are used, with the {held_out} held-out ones placed on the factors "
            f"after the fit{', which shrinks their values' * is_shrunk}."
        )

    @cached_property
    def declared(self) -> list[Endpoint]:
        """The endpoints that the options name, or else those that `fit` stored."""
        named = endpoints.paired_by_name(self.columns)
        stored = (Endpoint(*parts) for parts in self.record.settings.get("endpoints", []))
        given = [endpoints.completed(self.columns, end, named) for end in self.options.endpoints]
        return given or [end for end in stored if {*end.columns(self.columns)} <= {*self.columns}]

    @cached_property
    def known_endpoints(self) -> list[Endpoint]:
        return self.declared or endpoints.paired_by_name(self.columns)

    def endpoint(self, time: str | None, event: str | None, value: str | None = None) -> Endpoint:
        """By default the first that was declared, or the only one that names leave no doubt of."""
        self.require_metadata()
        first = [] if time or event else self.declared[:1]
        known = first or self.known_endpoints
        found = endpoints.completed(self.columns, Endpoint(time or "", event or "", value), known)
        same = [end for end in self.declared if end.time == found.time]
        if same and found.event not in [end.event for end in same]:
            raise ChoiceError(
                f"The endpoint is declared as {endpoints.described(same)}. For another event, "
                "restart with a further --time and --event."
            )
        return found

    @cached_property
    def survival_warnings(self) -> list[str]:
        lines = (PACKED_TABLES / "samples.csv").read_text(encoding="utf-8").splitlines()
        if not {line.partition(",")[0] for line in lines}.issuperset(self.samples):
            return []
        return [
            "Draw no conclusions about survival from the packed cohort: the patients who were "
            "dropped from its source include 37 of the 102 deaths."
        ]

    @cached_property
    def patient_codes(self) -> Codes:
        patients = self.columns.patients
        return np.arange(len(self.samples)) if patients is None else patients

    @cached_property
    def outliers(self) -> dict[str, Codes]:
        """The patients that a factor rests on, among the fitted ones or among all."""
        return {
            factor: few
            for rows in (self.train, slice(None))
            for factor, scores in zip(self.model.factors, self.scores[rows].T, strict=True)
            if len(few := checks.dominant_patients(scores, self.patient_codes[rows]))
        }

    @cached_property
    def findings(self) -> list[Finding]:
        """What `fit` found wrong with a factor, and what the factor values themselves show."""
        model, settings = self.model, self.record.settings
        found = [Finding(f, "one" if len(p) == 1 else "few") for f, p in self.outliers.items()]
        found += [Finding(*parts) for parts in settings.get("findings", [])]
        stability = zip(model.factors, settings.get("stability", []), strict=False)
        return found + [Finding(f, "unstable") for f, r in stability if r < checks.STABLE]

    def marked(self, answer: Answer) -> Answer:
        """With a `caution` in each row about a doubtful factor, and the reasons first."""
        rows: Any = answer
        findings = self.findings
        if isinstance(answer, dict):
            rows = answer.get("factors") or answer.get("associations") or []
            if named := {row["factor"] for row in [answer, *rows] if "factor" in row}:
                findings = [finding for finding in findings if finding.factor in named]
            answer["notes"][:0] = checks.sentences(findings)
        for row in rows:
            if caution := checks.in_brief(findings, row["factor"]):
                row["caution"] = "; ".join(filter(None, [caution, row.get("caution")]))
        return answer

    @property
    def test(self) -> slice:
        if not self.record.held_out:
            raise MofaError(
                "This needs held-out patients, and the model has none. For a model of one group, "
                "restart with --view NAME=FILE and --metadata FILE, naming tables that hold "
                "further patients. Or make a model with a test set by `porthole-mofa fit`."
            )
        return slice(len(self.model.samples), None)

    @cached_property
    def label(self) -> Column:
        if self.label_name is None:
            usable = [name for name, column in self.columns.items() if len(column.counts()) > 1]
            raise MofaError(
                "This needs a label for each patient. Restart the server with --metadata FILE "
                "--label COLUMN"
                + (f", or --label alone for: {listing(usable)}." if usable else ".")
            )
        return replace(self.columns[self.label_name], kind="categorical")

    def require_metadata(self) -> None:
        if not self.columns:
            raise MofaError("The model has no metadata. Restart the server with --metadata FILE.")

    def column(self, name: str | None) -> Column:
        """A metadata column, a factor or a feature; by default the label."""
        if not name:
            return self.label
        try:
            found = choose("metadata column", name, self.columns)
        except ChoiceError as error:
            if column := self._factor_or_feature(name.strip()):
                return column
            self.require_metadata()
            error.public += " A factor or VIEW:FEATURE can also be named."
            raise
        column = self.label if found == self.label_name else self.columns[found]
        if column.kind == "identifier":
            raise ChoiceError(f"Column {found!r} identifies patients, so it is not reported.")
        return column

    def covariates(self, names: Sequence[str]) -> list[Column]:
        named = map(self.column, split_names(names, self.columns))
        return list({column.name: column for column in named}.values())

    def warnings(self, names: Sequence[str]) -> list[str]:
        """Why a result that uses these columns may be wrong."""
        return [warning for column in self.covariates(names) for warning in column.warnings]

    def _factor_or_feature(self, name: str) -> Column | None:
        wanted, patients = name.casefold(), self.columns.patients
        if wanted.startswith("factor") and wanted[6:].strip(" _").isdecimal():
            at = self.outline.factor(name)
            return measured_column(self.model.factors[at], self.scores[:, at], patients)
        found = [
            (view, row)
            for view, rows in self.feature_rows.items()
            for row in rows.get(wanted.removeprefix(f"{view.casefold()}:").strip(), [])
        ]
        if not found:
            return None
        names = [f"{view}:{self.features[view][row]}" for view, row in found]
        if len(found) > 1:
            raise MofaError(f"Several features have that name. Choose from: {listing(names)}.")
        if not (measured := self.measurements(found[0][0])):
            raise MofaError("The model holds no measurements. Restart with --view NAME=FILE.")
        column = measured_column(names[0], measured.values[:, found[0][1]], patients)
        return replace(column, features=names)

    def why_centred(self, column: Column) -> str | None:
        """Why the factors cannot differ by this column, if it is fixed within each group."""
        values = column.values[self.train]
        if len(self.model.groups) == 1 or not is_constant_within(values, self.model.group_codes):
            return None
        return (
            f"This test cannot show a link to {column.name!r}, which has one value in each of the "
            "model's groups. MOFA centres every group before the fit, so the factors' means are "
            "equal by construction. factor_view_r2 shows how much a factor explains in each group."
        )

    def refuse_centred(self, column: Column) -> None:
        if reason := self.why_centred(column):
            raise MofaError(reason)

    @cached_property
    def shown_groups(self) -> dict[str, int]:
        """The position of each of the model's groups that may be reported."""
        names = list(self.model.groups)
        labels = [names[at] for at in self.model.group_codes]
        shown = columns.reportable(labels, self.columns.patients, self.train)
        return {name: at for at, name in enumerate(names) if name in shown}

    @cached_property
    def sizes(self) -> dict[str, dict[str, int]]:
        """Each view's patients and features, before any were held out or left out of the fit."""
        known = self.record.settings.get("views", {})
        return {
            view: {key: known[view][key] for key in ("patients", "features")}
            if view in known
            else {"patients": self.model.count_measured(view), "features": len(names)}
            for view, names in self.model.features.items()
        }

    @cached_property
    def feature_rows(self) -> dict[str, dict[str, list[int]]]:
        """Each view's rows, under every lower-case name that a feature may be asked for by."""
        index: dict[str, dict[str, list[int]]] = {view: {} for view in self.features}
        for view, names in self.features.items():
            for row, bare in enumerate(self.bare_names(view)):
                own = self.model.features[view][row]
                forms = names[row], own, self.record.feature_names.get(own, own)
                for alias in {*map(str.casefold, forms), *aliases(bare)}:
                    index[view].setdefault(alias, []).append(row)
        return index

    def _display_names(self, view: str) -> list[str]:
        """The user's name for each feature, or its gene's symbol, or its own."""
        given = map(self.record.feature_names.get, self.model.features[view])
        pairs = zip(given, self.bare_names(view), strict=True)
        return [name or symbol_of(bare) or bare for name, bare in pairs]

    def _over_groups(self, r2: Matrix) -> Matrix:
        """The mean over the groups that have a value and may be reported."""
        r2 = r2[list(self.shown_groups.values())] if self.shown_groups else r2
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nansum(r2, axis=0) / np.isfinite(r2).sum(axis=0))


def is_constant_within(values: Matrix, codes: Codes) -> bool:
    """Whether the samples of each code have one value, apart from missing ones."""
    known = np.isfinite(values)
    last = np.zeros(codes.max(initial=0) + 1)
    last[codes[known]] = values[known]
    return bool((last[codes[known]] == values[known]).all())
