"""`porthole-mofa report`: one page with a paper's figures, tables and methods."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from porthole_mofa import associations, classifier, enrichment, factors, figures, pictures, survival
from porthole_mofa.answers import ACTIVE_R2
from porthole_mofa.cohort import Cohort
from porthole_mofa.commands import report_figures
from porthole_mofa.commands.export import claim_folder, file_names, write_table
from porthole_mofa.design import is_censored, paired_event
from porthole_mofa.errors import MofaError, say
from porthole_mofa.figures import PAPER, FigureRows
from porthole_mofa.methods import paragraphs

PAGE = "index.html"
MOST_FACTORS = 15  # that get a section of their own
ROWS_SHOWN = 12  # of a table on the page; its file has all
TOP = 10  # features at each end, and gene sets
FDR = 0.05


@dataclass(frozen=True)
class Request:
    adjust: Sequence[str] = ()
    time: str | None = None
    event: str | None = None
    event_value: str | None = None


@dataclass
class Section:
    title: str
    parts: list[dict[str, Any]] = field(default_factory=list)


def report(cohort: Cohort, request: Request, out: Path) -> None:
    if request.event and not request.time:
        raise MofaError("--event needs --time COLUMN.")
    for name in filter(None, [*request.adjust, request.event]):
        cohort.column(name)
    if request.time:
        request = replace(request, time=survival.time_column(cohort, request.time).name)
    claim_folder(cohort, out, [PAGE, "figures", "tables"])
    earlier = (out / PAGE).read_bytes().decode(errors="replace") if (out / PAGE).exists() else ""
    for link in re.findall(r'href="((?:figures|tables)/[\w%.-]+\.(?:svg|pdf|csv))"', earlier):
        if len(Path(unquote(link)).parts) == 2:
            (out / unquote(link)).unlink(missing_ok=True)  # It would pass for a part of this one.
    for folder in ("figures", "tables"):
        (out / folder).mkdir(exist_ok=True)
    page = Report(cohort, request, out)
    page.write()
    count = sum("figure" in part for section in page.sections for part in section.parts)
    say(f"Wrote {out / PAGE}, with {count} figures. Some have a point for each patient, but no id.")


class Report:
    def __init__(self, cohort: Cohort, request: Request, out: Path) -> None:
        self.cohort, self.request, self.out = cohort, request, out
        self.sections: list[Section] = []
        self._view_files = dict(
            zip(cohort.model.views, file_names(cohort.model.views), strict=True)
        )

    def write(self) -> None:
        self._data()
        self._variance()
        self._metadata()
        self._label()
        self._survival()
        shown = self.cohort.analysed[:MOST_FACTORS]
        if len(shown) < len(self.cohort.analysed):
            self.note(f"Sections follow for the first {MOST_FACTORS} active factors.")
        for at in shown:
            self._factor(at)
        self.section("Methods")
        self.sections[-1].parts += [{"text": text} for text in paragraphs(self.cohort)]
        source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        (self.out / PAGE).write_text(template.render(sections=self.sections), encoding="utf-8")

    def section(self, title: str) -> None:
        self.sections.append(Section(title))

    def note(self, *notes: str) -> None:
        self.sections[-1].parts += [{"note": note} for note in notes]

    @contextmanager
    def optional(self, what: str) -> Iterator[None]:
        """A part that this cohort may not allow. The page then says why it is absent."""
        try:
            yield
        except MofaError as error:
            self.note(f"No {what}: {error.public}")

    def figure(self, name: str, drawn: FigureRows | Figure, caption: str = "") -> None:
        figure = drawn.figure if isinstance(drawn, FigureRows) else drawn
        caption = f"{drawn.title}. {drawn.note}" if isinstance(drawn, FigureRows) else caption
        for kind, undated in (("svg", {"Date": None}), ("pdf", {"CreationDate": None})):
            figure.savefig(self.out / f"figures/{name}.{kind}", dpi=300, metadata=undated)
        self.sections[-1].parts.append({"figure": name, "caption": caption})

    def table(
        self,
        name: str,
        rows: pd.DataFrame | Sequence[Mapping[str, Any]],
        caption: str,
        shown: int = ROWS_SHOWN,
    ) -> None:
        table = pd.DataFrame(rows)
        write_table(table, self.out / f"tables/{name}.csv")
        cells = [list(map(_cell, row)) for row in table[:shown].itertuples(index=False)]
        if len(table) > shown:
            caption += f" The first {shown} of {len(table)} rows."
        part = {"table": name, "caption": caption, "columns": list(table), "rows": cells}
        self.sections[-1].parts.append(part)

    def _data(self) -> None:
        cohort, model = self.cohort, self.cohort.model
        self.section("Data")
        views = [
            {"view": view, **size, "features in the model": len(model.features[view])}
            | {"likelihood": model.likelihoods[view]}
            for view, size in cohort.sizes.items()
        ]
        held_out = len(cohort.record.held_out)
        self.table(
            "views", views, f"{len(model.samples)} samples were fitted, {held_out} held out."
        )
        self.note(*cohort.notes)
        with self.optional("overview of the data"):
            self.figure("data_overview", report_figures.data_overview(cohort))
        if cohort.columns:
            self.table("metadata", associations.metadata_columns(cohort), "The metadata.")

    def _variance(self) -> None:
        cohort, model = self.cohort, self.cohort.model
        self.section("Variance explained")
        with self.optional("heat map"):
            self.figure("variance_explained", pictures.variance_explained(cohort, PAPER))
        totals = {v: r2 for v, r2 in zip(model.views, cohort.r2_total, strict=True) if r2 > 0}
        if totals:
            title, note = "Variance explained by all factors", "R² of each view."
            self.figure("variance_total", figures.bars(PAPER, title, note, totals, "% of variance"))
        for at in cohort.shown_groups.values() if 1 < len(model.groups) <= MOST_FACTORS else ():
            self.figure(f"variance_group{at + 1}", report_figures.variance_in_group(cohort, at))
        table = pd.DataFrame(cohort.r2.T, pd.Index(model.factors, name="factor"), model.views)
        answer = factors.active_factors(cohort)
        table["summed R²"] = cohort.summed_r2
        if "stability" in answer:
            table["stability"] = list(answer["stability"].values())
        self.table("variance_explained", table.reset_index(allow_duplicates=True), "R² in percent.")
        self.note(*answer["notes"])
        for name, what, draw in (
            ("factor", "values", report_figures.factor_correlation),
            ("weight", "weights", report_figures.weight_correlation),
        ):
            with self.optional(f"correlation of {what}"):
                caption = f"Pearson's r between the active factors' {what}."
                self.figure(f"{name}_correlation", draw(cohort), caption)

    def _metadata(self) -> None:
        self.section("Factors and metadata")
        with self.optional("tests"):
            answer = associations.with_column(self.cohort, None, "auto", self.request.adjust)
            self.figure("associations", report_figures.associations(self.cohort, answer))
            self.table("associations", answer["associations"], "Every factor against every column.")
            self.note(*answer["notes"])
        with self.optional("scatter plot"):
            caption = "The training samples on the first active factors, and on a t-SNE of all."
            self.figure("factor_scatter", report_figures.factor_scatter(self.cohort), caption)

    def _label(self) -> None:
        cohort = self.cohort
        if not cohort.label_name or not cohort.record.held_out:
            return
        self.section(f"Predicting {cohort.label_name}")
        with self.optional("prediction"):
            self.table("held_out", associations.train_and_test(cohort), "Eta squared in both sets.")
            answer = classifier.confusion(cohort)
            self.table("classifier", answer["scores"], "Scores on the held-out patients.")
            self.note(*answer["notes"])
            self.figure("confusion", pictures.confusion(cohort, PAPER))

    def _survival(self) -> None:
        cohort, request = self.cohort, self.request
        times = [name for name, column in cohort.columns.items() if is_censored(cohort, column)]
        times = [request.time] if request.time else times
        for time, name in zip(times, file_names(times), strict=True):
            self.section(f"Time to event: {time}")
            if not (event := request.event or paired_event(cohort, time)):
                self.note("Its column of events is not clear. Name it with --time and --event.")
                continue
            with self.optional("survival analysis"):
                self._hazards(name, time, event)

    def _hazards(self, name: str, time: str, event: str) -> None:
        cohort, value = self.cohort, self.request.event_value
        answer = survival.factor_survival(cohort, time, event, self.request.adjust, value)
        table = pd.DataFrame(answer["factors"])
        counts = f"{answer['patients']} patients and {answer['events']} events."
        self.figure(f"hazards_{name}", report_figures.hazards(table.dropna(), counts))
        self.table(f"hazards_{name}", table, counts)
        self.note(*answer["notes"])
        best = table.dropna().sort_values("p_value")
        for at in best.index[: max(1, (best.p_adjusted < FDR).sum())][:MOST_FACTORS]:
            curves, p, _ = survival.curves(cohort, at, time, event, value)
            chart = report_figures.kaplan_meier(cohort.model.factors[at], time, curves, p)
            self.figure(f"kaplan_meier_{name}_factor{at + 1}", chart)

    def _factor(self, at: int) -> None:
        cohort, factor = self.cohort, self.cohort.model.factors[at]
        self.section(factor)
        name = factor.lower()
        if cohort.label_name:
            with self.optional("violin plot"):
                self.figure(f"{name}_by_label", report_figures.by_label(cohort, at))
        r2 = dict(zip(cohort.model.views, np.nan_to_num(cohort.r2[:, at]), strict=True))
        views = sorted(r2, key=lambda view: -r2[view])
        views = views[:1] + [view for view in views[1:] if r2[view] >= ACTIVE_R2]
        for view in views:
            with self.optional(f"weights in {view}"):
                chart = pictures.top_weights(cohort, factor, view, TOP, PAPER)
                self.figure(f"{name}_weights_{self._view_files[view]}", chart)
        caption = (
            f"{factor} in {views[0]}: all weights by rank and, if the measurements are at hand, "
            "the top features in samples ordered by the factor, and the two strongest against it."
        )
        self.figure(f"{name}_features", report_figures.features(cohort, at, views[0]), caption)
        collections = list(cohort.options.collections)
        for view in views:
            for collection, file in zip(collections, file_names(collections), strict=True):
                self._enrichment(at, view, collection, f"{name}_{self._view_files[view]}_{file}")

    def _enrichment(self, at: int, view: str, collection: str, name: str) -> None:
        cohort = self.cohort
        try:
            found = enrichment.enriched(cohort, at, view, collection, "all")
        except MofaError as error:
            self.note(f"No {collection} sets in {view}: {error.public.partition('. ')[0]}.")
            return
        genes = enrichment.gene_sets(cohort, view, collection).genes
        named = dict(zip(genes.tolist(), report_figures.short_names(cohort, view), strict=True))
        strongest = (m[np.argsort(-np.abs(found.weights[m]))[:5]] for m in found.members)
        table = pd.DataFrame({"set": found.names, **found.values}).assign(
            end=[enrichment.end_of(found.weights[members]) for members in found.members],
            strongest=[" ".join(named[gene] for gene in top) for top in strongest],
        )
        what, count = f"{collection} sets in {view}", int((table.p_adjusted < FDR).sum())
        if count:
            title = f"{cohort.model.factors[at]}: {what}"
            self.figure(name, report_figures.gene_sets(title, table[:TOP], FDR))
        caption = f"{count} {what} have an adjusted p under {FDR}. {' '.join(found.notes)}"
        self.table(name, table, caption, max(3, min(count, TOP)))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.4g}"
    return "" if value is None else str(value)
