"""Tests whether the genes of a set weigh more on a factor than the model's other features do.

It differs from MOFA2's parametric test in three ways. It is one-sided. The variance is inflated by
the correlation within the set, as in CAMERA. And the p-value allows for the skew of the weights:
with shuffled weights, a t-test reports some set in 10% to 33% of trials, and this test in under 3%.
"""

import gzip
import zlib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from porthole_mofa import answers
from porthole_mofa.answers import rounded, significant
from porthole_mofa.cohort import Cohort
from porthole_mofa.design import benjamini_hochberg, means_by
from porthole_mofa.errors import MofaError, choose, listing
from porthole_mofa.model import Codes, Matrix
from porthole_mofa.sources import PACKED_GENE_SETS
from porthole_mofa.symbols import symbol_of

SMALLEST_SET = 10  # genes in the model, as in MOFA2
# Between the genes of a set, where there is no data to measure it. Of the packed cohort's
# Hallmark and Reactome sets, about two in three lie below it.
ASSUMED_CORRELATION = 0.05
STRONG_R2 = 0.5  # percent of the view; the weights of a factor below it are mostly noise


class GeneSets(NamedTuple):
    """A collection, as far as a view has its genes. Features of one gene count as one."""

    names: list[str]
    members: list[Codes]  # of each set, as positions among the genes
    genes: Codes  # the gene of each feature
    correlations: Matrix  # the mean between each set's genes, of what the factors leave
    notes: list[str]


@cache
def read_gmt(path: Path) -> dict[str, list[str]]:
    """Each set's genes in lower case. A line is a name, a description and the genes."""
    try:
        data = path.read_bytes()
        lines = (gzip.decompress(data) if path.suffix == ".gz" else data).decode("utf-8-sig")
    except UnicodeError as error:
        raise MofaError(f"{path} is not UTF-8 text.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise MofaError(f"{path} cannot be read: {error}") from error
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(lines.splitlines(), 1):
        name, *rest = (cell.strip(' "\xa0') for cell in line.split("\t"))
        if name.startswith("#") or not (name or any(rest)):
            continue
        if not name or len(rest) < 2:
            raise MofaError(
                f"{path}, line {number}, is not GMT. A line has a name, a description and then "
                "the genes, with tabs between them."
            )
        # Enrichr writes a weight after each gene.
        genes = [gene.partition(",")[0] for gene in "\t".join(rest[1:]).casefold().split("\t")]
        if sets.setdefault(name, genes) != genes:
            raise MofaError(f"{path}, line {number}, repeats the name of another set: {name!r}.")
    if not sets:
        raise MofaError(f"{path} holds no gene set.")
    return sets


def gene_sets(cohort: Cohort, view: str, collection: str) -> GeneSets:
    known: dict[tuple[str, str], GeneSets] = cohort.gene_sets
    if (view, collection) not in known:
        known[view, collection] = _match(cohort, view, cohort.options.collections[collection])
    return known[view, collection]


def _match(cohort: Cohort, view: str, path: Path) -> GeneSets:
    bare, rows = cohort.bare_names(view), cohort.feature_rows[view]
    shown = cohort.display_names(view)
    genes = np.unique(shown, return_inverse=True)[1]
    by_alias = {alias: genes[found[0]] for alias, found in rows.items()}
    listed = read_gmt(path)
    found = {
        name: np.array(sorted({by_alias[gene] for gene in own if gene in by_alias}), dtype=np.intp)
        for name, own in listed.items()
    }
    count = genes.max() + 1
    # A set needs as many genes outside it to be compared with.
    sets = {n: m for n, m in found.items() if SMALLEST_SET <= len(m) <= count - SMALLEST_SET}
    matched = set(np.concatenate(list(found.values())).tolist())
    if not sets:
        raise MofaError(
            f"No set has {SMALLEST_SET} genes among the {count} features of view {view!r}, with as "
            f"many outside it. {len(matched)} are in any set. Features are named like "
            f"{listing(bare[:3])}. The packed sets hold human gene symbols: restart with "
            "--gene-sets FILE.gmt for other names or species."
        )
    notes = [
        f"The background is the {count} features of this view in the model, of which "
        f"{len(matched)} are in some set. {len(listed) - len(sets)} sets have too few of them, "
        "and are not tested."
    ]
    if count < len(genes):
        notes.append(f"{len(genes)} features are averaged into {count} genes.")
    is_packed = path in PACKED_GENE_SETS.values()
    human = {gene for gene, name in zip(genes.tolist(), shown, strict=True) if symbol_of(name)}
    if is_packed and len(matched & human) < len(matched) / 2:
        notes.append(
            "These sets are human, and the features match them only if letter case is ignored. For "
            "another species that is a rough guess at orthologs: add its own sets with --gene-sets."
        )
    stored = cohort.record.set_correlations.get(view, {}) if is_packed else {}
    stored = {} if cohort.options.feature_names else stored
    if stored.keys() >= sets.keys():
        correlations = np.array([stored[name] for name in sets])
    elif measured := cohort.measurements(view):
        correlations = _correlations(cohort, measured.values[cohort.train], genes, [*sets.values()])
    else:
        correlations = np.full(len(sets), ASSUMED_CORRELATION)
        notes.append(
            f"The model holds no measurements, so genes of a set are taken to correlate by "
            f"{ASSUMED_CORRELATION}. Restart with --view NAME=FILE to measure that."
        )
    return GeneSets(list(sets), list(sets.values()), genes, correlations, notes)


def _correlations(cohort: Cohort, values: Matrix, genes: Codes, sets: list[Codes]) -> Matrix:
    """As in CAMERA, from residuals: a factor's own pull on its genes is the signal, not noise."""
    rows = np.isfinite(values).any(axis=1)
    known, values = np.isfinite(values[rows]), np.nan_to_num(values[rows])
    groups = cohort.model.group_codes[rows]
    means = means_by(values, groups) / np.maximum(means_by(known.astype(float), groups), 1e-12)
    values = np.where(known, values - means[groups], 0)
    scores = np.nan_to_num(cohort.model.scores[rows])
    # A gap is filled with the fit, over and over, so that it leaves no trace of the factors.
    inverse, fitted = np.linalg.pinv(scores), np.zeros_like(values)
    for _ in range(1 if known.all() else 10):
        fitted = scores @ (inverse @ np.where(known, values, fitted))
    residuals = means_by(np.where(known, values - fitted, 0).T, genes)
    residuals /= np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-12)
    sums = np.array([np.sum(residuals[members].sum(axis=0) ** 2) for members in sets])
    sizes = np.array(list(map(len, sets)))
    return np.asarray(np.maximum((sums - sizes) / (sizes * (sizes - 1)), 0))


def p_values(statistic: Matrix, members: list[Codes], correlations: Matrix) -> Matrix:
    """The chance that a random set of the same size and correlation has so high a mean.

    Weights are far from normal, and a t-test finds sets in shuffled ones. So the curve here has
    the skew that the mean of a random set really has (Pearson's type III).
    """
    from scipy.special import gammaincc

    count, sizes = len(statistic), np.array(list(map(len, members)))
    rest = count - sizes
    scaled = (statistic - statistic.mean()) / statistic.std()
    difference = np.array([scaled[genes].sum() for genes in members]) * count / (sizes * rest)
    inflation = 1 + (sizes - 1) * correlations
    z = difference / np.sqrt((inflation / sizes + 1 / rest) * count / (count - 1))
    skew = np.mean(scaled**3) * (rest - sizes) / (count - 2) * np.sqrt((count - 1) / (sizes * rest))
    shape = 4 / np.maximum(skew, 1e-3) ** 2
    return np.asarray(gammaincc(shape, np.maximum(shape + z * np.sqrt(shape), 0)))


def enriched(
    cohort: Cohort, at: int, view: str, collection: str, sign: str
) -> tuple[list[Any], list[str]]:
    """A row for each set, best first, and notes. `strongest` has positions among the genes."""
    sets, factor = gene_sets(cohort, view, collection), cohort.model.factors[at]
    weights = means_by(np.nan_to_num(cohort.model.weights[view][:, [at]]), sets.genes)[:, 0]
    ends = {"all": np.abs(weights), "positive": weights.clip(0), "negative": (-weights).clip(0)}
    if not np.ptp(ends[sign]):
        raise MofaError(f"{factor} has no such weights in view {view!r}.")
    p = p_values(ends[sign], sets.members, sets.correlations)
    # A few genes far out at one end do not put a set there, if most of it lies at the other.
    opposite = {"positive": "negative", "negative": "positive"}.get(sign)
    own = [weights[genes] for genes in sets.members]
    lies_at = np.array(list(map(_end_of, own)))
    p, notes = np.where(lies_at != opposite, p, 1), list(sets.notes)
    if (r2 := cohort.r2[cohort.model.views.index(view), at]) < STRONG_R2:
        weak = f"{factor} explains only {r2:z.2f}% of this view, so its weights say little."
        notes.insert(0, weak)
    adjusted = benjamini_hochberg(p)
    rows = [
        {
            "set": sets.names[row],
            "genes": len(own[row]),
            "mean_weight": own[row].mean(),
            "p_value": p[row],
            "p_adjusted": adjusted[row],
            "end": str(lies_at[row]),
            "strongest": sets.members[row][np.argsort(-np.abs(own[row]))[:5]],
        }
        for row in np.argsort(p, kind="stable")
        if lies_at[row] != opposite
    ]
    return rows, notes


def _end_of(weights: Matrix) -> str:
    """The end of the factor that has three quarters of these genes' weight, if one has."""
    lean = weights.sum() / max(np.abs(weights).sum(), 1e-300)
    return "both" if abs(lean) < 0.5 else "positive" if lean > 0 else "negative"


def factor_enrichment(
    cohort: Cohort, factor: str, view: str, collection: str, sign: str = "all", n: int = 10
) -> answers.Enrichment:
    at, view = cohort.outline.factor(factor), choose("view", view, cohort.model.views)
    collection = choose("gene set collection", collection, list(cohort.options.collections))
    rows, notes = enriched(cohort, at, view, collection, sign)
    count = sum(row["p_adjusted"] < 0.05 for row in rows)
    for row in rows[:n]:
        del row["strongest"]
        row["mean_weight"] = rounded(row["mean_weight"])
        row |= {name: significant(row[name]) for name in ("p_value", "p_adjusted")}
    return {
        "factor": cohort.model.factors[at],
        "view": view,
        "sets_tested": len(gene_sets(cohort, view, collection).names),
        "sets": rows[:n],
        "notes": [
            f"Sets with p_adjusted under 0.05: {count}. The "
            f"test asks whether a set's {'absolute' if sign == 'all' else sign} weights are larger "
            "than the other genes', and allows for correlation within the set. p_adjusted is "
            "Benjamini-Hochberg over the sets tested. end is where on the factor its genes lie, "
            "and a set at the other end than sign is not listed.",
            *notes,
        ],
    }
