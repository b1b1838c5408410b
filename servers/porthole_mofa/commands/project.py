"""`porthole-mofa project`: factor values, and predicted labels, for new samples."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from porthole_mofa import classifier, projection
from porthole_mofa.cohort import Cohort
from porthole_mofa.commands.export import write_table
from porthole_mofa.errors import MofaError, choose, counted, listing, say
from porthole_mofa.loader import load_cohort
from porthole_mofa.model import Matrix
from porthole_mofa.sources import Tables, model_file, split_part
from porthole_mofa.tables.ids import match_ids
from porthole_mofa.tables.views import ViewFiles

LEAST_FEATURES = 0.5  # share of a view's features in the model that a table must have


def project(path: Path, tables: Tables, group: str | None, out: Path) -> None:
    given = [model_file(path), tables.metadata, *tables.views.values()]
    if any(file and split_part(file)[0].resolve() == out.resolve() for file in given):
        raise MofaError(f"{out} is one of the files to read. Choose another --out.")
    cohort = load_cohort(path, replace(tables, views={}))
    model, files = cohort.model, ViewFiles(tables)
    if len(model.groups) > 1 and group is None:
        raise MofaError(
            "Each group of this model is centred on its own. Say which the new samples belong to, "
            f"with --in-group and one of: {listing(model.groups)}."
        )
    position = list(model.groups).index(choose("group", group, [*model.groups])) if group else 0
    found = files.samples([name for names in model.features.values() for name in names])
    trained = match_ids(found, model.samples)
    known = [trained.get(at, sample) for at, sample in enumerate(found)]
    views = files.read_as_fitted(model, cohort.record, known)
    samples = [sample for sample in known if any(sample in table.index for table in views.values())]
    train = {view: _training_data(cohort, view, table) for view, table in views.items()}
    new = {v: projection.aligned(model, v, t, samples, LEAST_FEATURES) for v, t in views.items()}
    for view, values in new.items():
        if model.likelihoods[view] == "gaussian":
            later = ~np.isin(samples, model.samples)
            projection.check_scale(view, train[view], values[later])
    if absent := [view for view in model.views if view not in views]:
        say(f"Without {listing(absent)}, factors that live in those views are poorly known.")
    method = cohort.record.settings.get("projection", "joint")
    scores = projection.project(model, train, new, np.full(len(samples), position), method)
    table = pd.DataFrame(scores, pd.Index(samples, name="sample"), model.factors)
    placed = np.isfinite(scores).all(axis=1)
    if cohort.label_name and not cohort.why_centred(cohort.label):
        learned = classifier.learn(cohort)
        chances = classifier.probabilities(learned, scores[:, cohort.analysed])
        table["predicted"] = np.where(placed, np.array(list(learned))[chances.argmax(axis=1)], "")
        table[[f"probability_{level}" for level in learned]] = chances
    out.parent.mkdir(parents=True, exist_ok=True)
    write_table(table.reset_index(), out)
    if trained:
        say(f"The fit included {counted(len(trained), 'sample')}, whose predictions are no test.")
    if not placed.all():
        say(f"Left {counted((~placed).sum(), 'sample')} empty: the model can use no value there.")
    say(f"Wrote {counted(len(samples), 'sample')} to {out}. It holds sample ids: keep it private.")


def _training_data(cohort: Cohort, view: str, table: pd.DataFrame) -> Matrix:
    """The measurements that tell each feature's mean and noise: the model's, or the table's."""
    model = cohort.model
    if (measured := cohort.measurements(view)) and measured.has_units:
        return measured.values[cohort.train]
    if table.index.isin(model.samples).sum() < max(len(model.factors) + 2, len(model.samples) / 2):
        raise MofaError(
            f"The model does not hold the means and the scale of view {view!r}. Give a table that "
            "has the training samples as well as the new ones, or fit the model again."
        )
    return projection.aligned(model, view, table, model.samples, LEAST_FEATURES)
