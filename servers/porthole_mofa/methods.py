"""The methods section of a paper: how this model was fitted, and how it is analysed."""

import hashlib
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from porthole_mofa.answers import ACTIVE_R2
from porthole_mofa.checks import FOLLOWS
from porthole_mofa.cohort import Cohort
from porthole_mofa.errors import listing
from porthole_mofa.factors import stability_note

TRANSFORMS = {"log": "as log2(x + 1), ", "log-cpm": "as log2(counts per million + 1), "}
PLACED = {
    "joint": "by their posterior mean given the weights",
    "by-view": "by least squares in each view, calibrated on the training samples and averaged",
}


def paragraphs(cohort: Cohort, adjust: Sequence[str] = ()) -> list[str]:
    """The fit, the analysis and the files' hashes, with no sample id, path or file name."""
    settings = cohort.record.settings
    with cohort.model.reopened(), cohort.model.path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    files = {**settings.get("views", {}), "metadata": settings.get("metadata") or {}}
    hashes = [f"{name} {about['sha256']}" for name, about in files.items() if "sha256" in about]
    replaced = " The analysis used other metadata than the fit." if cohort.options.metadata else ""
    return [
        _fit(cohort, settings) if "versions" in settings else _foreign_fit(cohort),
        _analysis(cohort, [column.name for column in cohort.covariates(adjust)]),
        f"SHA-256 of the files: {'; '.join([f'model {digest}', *hashes])}.{replaced}",
    ]


def _fit(cohort: Cohort, settings: dict[str, Any]) -> str:
    model, versions = cohort.model, settings["versions"]
    views = [
        f"{view} ({TRANSFORMS.get(about.get('transform'), '')}{len(model.features[view])} of "
        f"{about['features']} features, {model.likelihoods[view].capitalize()})"
        for view, about in settings["views"].items()
    ]
    groups = f" in {len(model.groups)} groups" if len(model.groups) > 1 else ""
    sentences = [
        f"Multi-Omics Factor Analysis (MOFA+) with {len(model.factors)} factors was fitted to "
        f"{len(model.samples)} samples{groups}, with seed {settings['seed']}. The views were "
        f"{listing(views)}, cut to their most variable features among those samples.",
        f"Gaussian views were centred{' in each group' if groups else ''} and scaled to unit "
        "variance. Factors and weights had ARD priors, and weights a spike-and-slab prior.",
        f"The fit {'converged' if settings['converged'] else 'did not converge'} within "
        f"{settings['iterations']} iterations.",
    ]
    if settings.get("where"):
        columns = dict.fromkeys(re.split("!?=", condition)[0] for condition in settings["where"])
        sentences.append(f"Samples were chosen by {listing(columns)}.")
    if settings.get("exclude"):
        sentences.append(f"Samples or patients left out by name: {len(settings['exclude'])}.")
    if "findings" in settings:
        sentences.append(
            f"A factor was flagged if it reached |r| {FOLLOWS} with a view's depth, overall level, "
            "zeros or missing values, or if one patient had over a quarter of its variance."
        )
    if cohort.record.held_out:
        sentences.append(_held_out(cohort))
    if settings.get("stability"):
        sentences.append(stability_note(cohort))
    sentences.append(f"It ran with {listing(f'{name} {v}' for name, v in versions.items())}.")
    return " ".join(sentences)


def _foreign_fit(cohort: Cohort) -> str:
    model, kinds = cohort.model, cohort.model.likelihoods
    views = (f"{view} ({len(own)} features, {kinds[view]})" for view, own in model.features.items())
    return (
        f"A MOFA model with {len(model.factors)} factors had been fitted to {len(model.samples)} "
        f"samples, in the views {listing(views)}. Another program made it, so its seed and "
        f"versions are not known here. {_held_out(cohort) if cohort.record.held_out else ''}"
    ).strip()


def _held_out(cohort: Cohort) -> str:
    count, method = len(cohort.record.held_out), cohort.record.settings.get("projection", "joint")
    return f"{count} further samples were held out, and placed on the factors {PLACED[method]}."


def _analysis(cohort: Cohort, covariates: list[str]) -> str:
    libraries = ("mcp-porthole", "numpy", "scipy", "scikit-learn")
    who = "all samples" if cohort.rows.stop == len(cohort.samples) else "the samples of the fit"
    who += " unless stated otherwise" * bool(cohort.record.held_out)
    own = f", or from {listing(cohort.options.gene_sets)}" if cohort.options.gene_sets else ""
    adjusted = f"Associations and hazard ratios were adjusted for {listing(covariates)}. "
    predicted = (
        "Labels of held-out samples were predicted from the active factors by logistic regression "
        "with balanced class weights. "
    ) * bool(cohort.label_name and cohort.record.held_out)
    return (
        f"A factor was called active if its R², summed over views, reached {ACTIVE_R2}%. Where the "
        f"following analyses are reported, they used {who}. Factors were related "
        "to numbers by Pearson's r and to groups by eta squared and the ANOVA F test, both partial "
        "where adjusted, and to times until an event by Cox models of one standardised factor at "
        f"a time or several together, with Efron's ties. {adjusted * bool(covariates)}"
        "Gene sets of ten or more genes in the model, from MSigDB 7.5.1 "
        f"(Hallmark, Reactome){own}, were tested for larger weights than the model's other "
        "features, with the variance inflated by the correlation of their residuals as in CAMERA, "
        "and a Pearson type III curve for the skew of the weights. P-values were adjusted by "
        f"Benjamini and Hochberg's method. {predicted}The analysis ran with "
        f"{listing(f'{name} {version(name)}' for name in libraries)}."
    )
