"""The report's first half page: the cohort, the factors that matter, and what not to trust."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from porthole_mofa import checks
from porthole_mofa.answers import ACTIVE_R2, Confusion
from porthole_mofa.cohort import Cohort
from porthole_mofa.columns import Column
from porthole_mofa.commands.report_figures import interval
from porthole_mofa.design import is_censored
from porthole_mofa.endpoints import time_columns
from porthole_mofa.errors import listing
from porthole_mofa.sources import Endpoint


class Summary:
    """The report's sections add their results to it."""

    def __init__(self, cohort: Cohort, shown: list[int], adjust: Sequence[str]) -> None:
        self._cohort, self._shown, model = cohort, shown, cohort.model
        covariates = listing(column.name for column in cohort.covariates(adjust))
        self.adjusted = f", adjusted for {covariates}" * bool(adjust)
        self.ratio = "Adjusted hazard ratio" if adjust else "Hazard ratio"
        self._links: dict[str, list[tuple[str, float]]] = {}
        self._hazards: dict[str, dict[str, str]] = {}  # by heading, then factor
        self.gene_sets: dict[int, str] = {}
        self.results: list[str] = []
        self.doubts: list[str] = []
        found = list(cohort.findings)
        for view in () if "findings" in cohort.record.settings else model.views:
            if measured := cohort.measurements(view):
                found += checks.technical(model, view, measured.values[cohort.train], None)
            else:
                self.doubts.append(f"Without its measurements, {view} was not checked for quality.")
        self.findings = [f for f in found if cohort.outline.factor(f.factor) in shown]
        self.doubts[:0] = checks.sentences(self.findings)
        if cohort.record.settings.get("converged") is False:
            self.doubts.append("The fit did not converge.")
        if not cohort.record.settings.get("stability"):
            self.doubts.append("Whether the factors hold when fitted again was not tested.")
        if inflated := model.pseudo_views:
            self.doubts.append(f"The variance explained in {listing(inflated)} is overstated.")
        used = time_columns(cohort.columns, cohort.known_endpoints)
        censored = (name for name, column in cohort.columns.items() if is_censored(cohort, column))
        if left := [name for name in censored if name not in used]:
            self.doubts.append(f"No event was named for {listing(left)}, so it was not analysed.")

    @property
    def cohort(self) -> str:
        cohort, patients = self._cohort, self._cohort.columns.patients
        who = "patients" if patients is None else f"samples of {patients.max() + 1} patients"
        views = listing(f"{view} ({size['patients']})" for view, size in cohort.sizes.items())
        text = f"The cohort has {len(cohort.samples)} {who}, with measurements of {views}."
        if held_out := len(cohort.record.held_out):
            text += f" The model was fitted without {held_out} of them, to test its predictions;"
            text += f" the other tests {'include them' if cohort.uses_all else 'leave them out'}."
        return (
            f"{text} A factor is a pattern that runs through many measurements. The model has "
            f"{len(cohort.model.factors)}, of which {len(cohort.active)} explain enough to matter"
            f"{f', and the first {len(self._shown)} are shown' * (self._shown != cohort.analysed)}."
        )

    def views(self, at: int) -> list[str]:
        """The view that a factor explains most of, and any other in which it is active."""
        r2 = dict(zip(self._cohort.model.views, np.nan_to_num(self._cohort.r2[:, at]), strict=True))
        best, *rest = sorted(r2, key=lambda view: -r2[view])
        return [best, *(view for view in rest if r2[view] >= ACTIVE_R2)]

    def tracked(self, at: int) -> Column | None:
        """The column with the surest link to a factor, if any link passed the correction."""
        links = self._links.get(self._cohort.model.factors[at])
        return self._cohort.column(links[0][0]) if links else None

    def add_links(self, links: pd.DataFrame) -> None:
        events = {end.event for end in self._cohort.known_endpoints}  # Cox models judge those.
        for factor, column, share in zip(links.factor, links.column, links.share, strict=True):
            if column not in events:
                self._links.setdefault(factor, []).append((column, share))
        for name in dict.fromkeys(links.column):
            self.doubts += self._cohort.column(name).circularity

    def add_scores(self, found: Confusion) -> None:
        score = next(score for score in found["scores"] if score["metric"] == "accuracy")
        self.results.append(
            f"The factors predict {self._cohort.label_name} rightly for {score['value']:.0%} of "
            f"{found['n_test']} held-out patients (95% interval {score['low']:.0%} to "
            f"{score['high']:.0%})."
        )

    def add_hazards(
        self, endpoint: Endpoint, linked: pd.DataFrame, counts: str, warnings: list[str]
    ) -> None:
        rows = linked[["factor", "hazard_ratio", "low", "high"]].to_numpy()
        heading = f"{self.ratio}, {endpoint.name}"
        heading += f" with {endpoint.event}" * (heading in self._hazards)
        self._hazards[heading] = {factor: interval(*ratio) for factor, *ratio in rows}
        self.results.append(
            f"The time {endpoint.name} (with {endpoint.event}; {counts}{self.adjusted}) is "
            f"linked to {listing(linked.factor) if len(linked) else 'no factor'}."
        )
        self.doubts += [f"{endpoint.name}: {w}" for w in warnings if w not in self.doubts]

    @property
    def table(self) -> dict[str, list[str]]:
        """By heading. A column that would be empty is left out."""
        cohort, model, rows = self._cohort, self._cohort.model, []
        for at in self._shown:
            factor, view = model.factors[at], self.views(at)[0]
            r2 = cohort.r2[model.views.index(view), at]
            strongest = np.abs(np.nan_to_num(model.weights[view][:, at])).argmax()
            links = self._links.get(factor, [])[:2]
            rows.append(
                {
                    "Factor": factor,
                    "Explains": f"{r2:.0f}% of {view}" if r2 > 0 else "",
                    "Led by": cohort.display_names(view)[strongest],
                    "Tracks": ", ".join(f"{name} ({share:.0%})" for name, share in links),
                    "Pathway": self.gene_sets.get(at, "").capitalize(),
                    **{heading: own.get(factor, "") for heading, own in self._hazards.items()},
                    "Caution": checks.in_brief(self.findings, factor),
                }
            )
        columns = {heading: [row[heading] for row in rows] for heading in rows[0]}
        return {heading: cells for heading, cells in columns.items() if any(cells)}
