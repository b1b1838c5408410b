"""`porthole-mofa report`: one page with a paper's figures, tables and methods."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import jinja2
import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from porthole_mofa import associations, checks, classifier, enrichment, pictures, survival
from porthole_mofa.answers import ACTIVE_R2
from porthole_mofa.cohort import Cohort
from porthole_mofa.commands import report_figures
from porthole_mofa.commands.export import claim_folder, file_names, write_table
from porthole_mofa.commands.report_summary import Summary
from porthole_mofa.errors import MofaError, listing, say
from porthole_mofa.figures import PAPER, FigureRows, Frame, bars
from porthole_mofa.methods import paragraphs
from porthole_mofa.sources import Endpoint

PAGE = "index.html"
MOST_FACTORS = 15  # that get a section of their own
ROWS_SHOWN = 12  # of a table on the page; its file has all
MOST_CURVES = 3  # pairs of survival curves for an endpoint
TOP = 10  # features at each end, and gene sets
FDR = 0.05

Names = Sequence[str]
Rows = pd.DataFrame | Sequence[Mapping[str, Any]]
HEADINGS = {
    "eta_squared": "eta squared",
    "eta_squared_train": "eta squared, training",
    "eta_squared_test": "eta squared, held out",
    "p_value": "p",
    "p_adjusted": "adjusted p",
    "low": "95% from",
    "high": "to",
    "strongest": "strongest genes",
}


def report(cohort: Cohort, adjust: Sequence[str], out: Path) -> None:
    page = Report(cohort, adjust, out)
    claim_folder(cohort, out, [PAGE, "figures", "tables"], adjust)
    earlier = (out / PAGE).read_bytes().decode(errors="replace") if (out / PAGE).exists() else ""
    for link in re.findall(r'href="((?:figures|tables)/[\w%.-]+\.(?:svg|pdf|csv))"', earlier):
        if len(Path(unquote(link)).parts) == 2:
            (out / unquote(link)).unlink(missing_ok=True)  # It would pass for a part of this one.
    for folder in ("figures", "tables"):
        (out / folder).mkdir(exist_ok=True)
    page.write()
    count = sum("figure" in part for _, parts in page.sections for part in parts)
    say(f"Wrote {out / PAGE}, with {count} figures. Some have a point for each patient, but no id.")


class Report:
    def __init__(self, cohort: Cohort, adjust: Sequence[str], out: Path) -> None:
        self.cohort, self.adjust, self.out = cohort, adjust, out
        self.sections: list[tuple[str, list[dict[str, Any]]]] = []  # a title, and the parts
        self.shown = cohort.analysed[:MOST_FACTORS]
        self.summary = Summary(cohort, self.shown, adjust)
        self._notes: set[str] = set()
        has_columns = cohort.columns or adjust
        self._tested = associations.assess_columns(cohort, adjust)[0] if has_columns else []

    def write(self) -> None:
        self._data()
        self._variance()
        self._metadata()
        self._label()
        endpoints = self.cohort.known_endpoints
        for endpoint, name in zip(endpoints, file_names([e.name for e in endpoints]), strict=True):
            self._survival(endpoint, name)
        for at in self.shown:
            self._factor(at)
        self.section("Methods")
        self._parts += [{"text": text} for text in paragraphs(self.cohort, self.adjust)]
        source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        sections = [{"title": title, "parts": parts} for title, parts in self.sections if parts]
        page = template.render(sections=sections, summary=self.summary)
        (self.out / PAGE).write_text(page, encoding="utf-8")

    def section(self, title: str) -> None:
        self._parts: list[dict[str, Any]] = []
        self.sections.append((title, self._parts))

    def note(self, *notes: str) -> None:
        """Those that the page does not have yet, as one paragraph."""
        if new := [note for note in dict.fromkeys(notes) if note not in self._notes]:
            self._notes.update(new)
            self._parts.append({"note": " ".join(new)})

    def caution(self, *columns: str) -> None:
        """Unlike a note, it is repeated in each section that uses the column."""
        if warnings := self.cohort.warnings(columns):
            self._notes.update(warnings)
            self.summary.doubts += warnings
            self._parts.append({"caution": " ".join(warnings).removesuffix(".")})

    def figure(self, name: str, drawn: FigureRows | Figure, caption: str = "") -> None:
        title, figure = name, drawn.figure  # A Figure's is itself.
        if isinstance(drawn, FigureRows):
            title, caption = drawn.title, drawn.note
        svg = self.out / f"figures/{name}.svg"
        figure.savefig(svg, dpi=300, metadata={"Date": None})
        # Embedding a font takes longer than all else, and Helvetica needs none for Western text.
        words = svg.read_text(encoding="utf-8")
        is_western = words == words.encode("cp1252", "ignore").decode("cp1252")
        with mpl.rc_context({"pdf.use14corefonts": is_western}):
            figure.savefig(svg.with_suffix(".pdf"), dpi=300, metadata={"CreationDate": None})
        said = "" if caption in self._notes else caption
        self._notes.add(caption)
        self._parts.append({"figure": name, "title": title, "caption": said})

    def table(
        self, name: str, rows: Rows, caption: str, shown: int = ROWS_SHOWN, columns: Names = ()
    ) -> None:
        """Its file has all rows and columns. With no row `shown`, the page only links to that."""
        table = pd.DataFrame(rows)
        write_table(table, self.out / f"tables/{name}.csv")
        if not caption:  # It holds the numbers of the figure above.
            self._parts[-1]["table"] = name
            return
        if columns:
            table = table[[name for name in columns if table[name][:shown].notna().any()]]
        cells = [list(map(_cell, row)) for row in table[:shown].itertuples(index=False)]
        if len(table) > shown >= ROWS_SHOWN:
            caption += f" The first {shown} of {len(table)} rows."
        headings = [HEADINGS.get(heading, heading) for heading in table.columns]
        part = {"table": name, "caption": caption, "columns": headings, "rows": cells}
        self._parts.append(part)

    def _data(self) -> None:
        cohort, model = self.cohort, self.cohort.model
        self.section("Data")
        views = [
            {"view": view, **size, "features in the model": len(model.features[view])}
            | {"likelihood": model.likelihoods[view]}
            for view, size in cohort.sizes.items()
        ]
        self.table("views", views, "A view is one kind of measurement.", len(views))
        self.note(*cohort.notes)
        if any(size["patients"] < len(cohort.samples) for size in cohort.sizes.values()):
            with suppress(MofaError):  # The summary says if there are no measurements.
                self.figure("data_overview", report_figures.data_overview(cohort))
        if cohort.columns:
            columns = ["column", "patients", "missing", "summary"]
            rows = associations.metadata_columns(cohort)
            self.table("metadata", rows, "The metadata.", 40, columns)

    def _variance(self) -> None:
        cohort, model = self.cohort, self.cohort.model
        self.section("Variance explained")
        if np.isnan(cohort.r2).all():
            return
        self.figure("variance_explained", pictures.variance_explained(cohort, PAPER))
        totals = {v: r2 for v, r2 in zip(model.views, cohort.r2_total, strict=True) if r2 > 0}
        if totals:
            frame = Frame(PAPER, "Variance explained by all factors", "")
            self.figure("variance_total", bars(frame, totals, "% of variance"))
        for at in cohort.shown_groups.values() if 1 < len(model.groups) <= MOST_FACTORS else ():
            self.figure(f"variance_group{at + 1}", report_figures.variance_in_group(cohort, at))
        table = pd.DataFrame(cohort.r2.T, pd.Index(model.factors, name="factor"), model.views)
        for view, own in cohort.pseudo_r2.items():
            table[f"{view}, of MOFA's pseudo-data"] = own
        table["summed R²"] = cohort.summed_r2
        caption = f"R² in percent. A factor is active if the sum reaches {ACTIVE_R2}."
        if stability := cohort.record.settings.get("stability"):
            table["stability"] = stability
            caption += " Stability is from 0 to 1."
        table = table.round(2).reset_index(allow_duplicates=True)
        self.table("variance_explained", table, caption, MOST_FACTORS)
        if len(cohort.active) > 1:
            weights, draw = np.vstack([*model.weights.values()]), report_figures.correlation
            self.figure("factor_correlation", draw(cohort, "values", model.scores))
            self.figure("weight_correlation", draw(cohort, "weights", weights))

    def _metadata(self) -> None:
        cohort, tested = self.cohort, self._tested
        self.section("Factors and metadata")
        if tested:
            rows = pd.DataFrame(associations.rows_of(cohort, tested, with_columns=True))
            shares = {found.column: found.share for found in tested}
            pairs = zip(rows.column, map(cohort.outline.factor, rows.factor), strict=True)
            table = rows.assign(share=[shares[column][at] for column, at in pairs])
            self.caution(*self.adjust, *shares)
            chart = report_figures.associations(cohort, table)
            chart.note += f" Each is{self.summary.adjusted.lstrip(',')}." * bool(self.adjust)
            self.figure("associations", chart)
            links = table[table.p_adjusted.astype(float) < FDR]
            self.summary.add_links(links)
            columns = [name for name in ("factor", "column", "eta_squared", "r") if name in rows]
            caption = f"{len(links)} of {len(rows)} tests have an adjusted p under {FDR}."
            shown = min(len(links), ROWS_SHOWN)
            self.table("associations", rows, caption, shown, [*columns, "p_value", "p_adjusted"])
            covariates = [column.name for column in cohort.covariates(self.adjust)]
            if rest := [name for name in cohort.columns if name not in [*shares, *covariates]]:
                self.note(
                    "Not tested here, as ids, times to an event or columns with too little "
                    f"variation: {listing(rest)}."
                )
        if len(cohort.active) > 1:
            tint = cohort.label if cohort.label_name else self.summary.tracked(self.shown[0])
            caption = "The samples on the first active factors"
            caption += f", coloured by {tint.name}." if tint else "."
            self.figure("factor_scatter", report_figures.factor_scatter(cohort, tint), caption)

    def _label(self) -> None:
        cohort = self.cohort
        if not cohort.label_name or not cohort.record.held_out:
            return
        self.section(f"Predicting {cohort.label_name}")
        try:
            found = classifier.evaluate(cohort)
        except MofaError:
            self.summary.doubts.append(f"The factors could not be scored on {cohort.label_name}.")
            return
        self.summary.add_scores(found)
        self.caution(cohort.label_name)
        scores = [row | {"metric": row["metric"].replace("_", " ")} for row in found["scores"]]
        self.table("classifier", scores, "Scores on the held-out patients.")
        self.note(*found["notes"])
        with suppress(MofaError):  # No group is large enough to draw, or there are too many.
            self.figure("confusion", pictures.confusion(cohort, PAPER))
        columns = ["factor", "eta_squared_train", "eta_squared_test"]
        caption = f"How closely each factor tracks {cohort.label_name} in both sets, from 0 to 1."
        self.table("held_out", associations.train_and_test(cohort), caption, columns=columns)

    def _survival(self, endpoint: Endpoint, name: str) -> None:
        cohort = self.cohort
        self.section(f"Time to event: {endpoint.name}")
        try:
            answer, design = survival.hazards(cohort, endpoint, self.adjust)
        except MofaError as error:
            self.summary.doubts.append(f"No survival analysis of {endpoint.name}. {error.public}")
            return
        table = pd.DataFrame(answer["factors"])
        counts = f"{answer['patients']} patients and {answer['events']} events"
        self.caution(endpoint.time, endpoint.event, *self.adjust)
        self.summary.add_hazards(endpoint, table[table.p_adjusted < FDR], counts, design.warnings)
        ratios = f"{self.summary.ratio}s for {endpoint.name}"
        title = f"{ratios}, per SD of a factor"
        note = f"A Cox model for each factor{self.summary.adjusted}, with 95% intervals: {counts}."
        self.figure(f"hazards_{name}", report_figures.hazards(answer["factors"], title, note))
        self.table(f"hazards_{name}", table, "")
        if len(covariates := pd.DataFrame(answer["covariates"]).dropna()):
            covariates = covariates.rename(columns={"hazard_ratio": "hazard ratio"})
            self.table(f"covariates_{name}", covariates, f"The covariates of {endpoint.name}.")
        self.note(*design.notes)
        with suppress(MofaError):  # There are too few events for so many terms.
            if len(cohort.analysed) > 1:
                joint = survival.hazards(cohort, endpoint, self.adjust, ["active"])[0]["factors"]
                title = f"{ratios}, in one model of all active factors"
                note = f"One Cox model of {endpoint.name}{self.summary.adjusted}."
                self.figure(f"hazards_together_{name}", report_figures.hazards(joint, title, note))
        for factor in table.factor[: np.clip((table.p_adjusted < FDR).sum(), 1, MOST_CURVES)]:
            with suppress(MofaError):  # Most patients have one value of it.
                chart = pictures.survival(cohort, factor, endpoint, True, PAPER)
                self.figure(f"kaplan_meier_{name}_{factor.lower()}", chart)

    def _factor(self, at: int) -> None:
        cohort, factor = self.cohort, self.cohort.model.factors[at]
        self.section(factor)
        name, views, tracked = factor.lower(), self.summary.views(at), self.summary.tracked(at)
        files = dict(zip(cohort.model.views, file_names(cohort.model.views), strict=True))
        if caution := checks.in_brief(self.summary.findings, factor):
            self._parts.append({"caution": caution})
        if tracked:
            self.caution(tracked.name)
            by = "label" if tracked.name == cohort.label_name else file_names([tracked.name])[0]
            self.figure(f"{name}_by_{by}", report_figures.by_column(cohort, at, tracked))
        for view in views:
            with suppress(MofaError):  # It has no weights there.
                chart = pictures.top_weights(cohort, factor, view, TOP, PAPER)
                self.figure(f"{name}_weights_{files[view]}", chart)
        caption = "All weights by rank."
        if cohort.measurements(views[0]):
            caption += " The two strongest features against the factor, and a heat map of twenty."
        panels = report_figures.features(cohort, at, views[0], tracked)
        self.figure(f"{name}_features", panels, caption)
        collections = list(cohort.options.collections)
        for view in views:
            for collection, file in zip(collections, file_names(collections), strict=True):
                with suppress(MofaError):  # The view's features are not this collection's genes.
                    self._enrichment(at, view, collection, f"{name}_{files[view]}_{file}")

    def _enrichment(self, at: int, view: str, collection: str, name: str) -> None:
        cohort = self.cohort
        rows, notes = enrichment.enriched(cohort, at, view, collection, "all")
        genes = enrichment.gene_sets(cohort, view, collection).genes
        named = dict(zip(genes.tolist(), cohort.display_names(view), strict=True))
        table = pd.DataFrame(rows)
        table["strongest"] = [" ".join(named[gene] for gene in top) for top in table.strongest]
        what, count = f"{collection} sets in {view}", int((table.p_adjusted < FDR).sum())
        if count:
            title = f"{cohort.model.factors[at]}: {what}"
            self.figure(name, report_figures.gene_sets(title, table[:TOP], FDR))
            self.summary.gene_sets.setdefault(at, report_figures.set_name(rows[0]["set"]))
        caption = f"{count} of {len(table)} {what} have an adjusted p under {FDR}."
        columns = ["set", "genes", "p_adjusted", "strongest"]
        self.table(name, table, caption, min(count, ROWS_SHOWN), columns)
        if count:
            self.note(*(f"{what.capitalize()}: {note}" for note in notes))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:z.3g}"
    return "" if value is None else str(value)
