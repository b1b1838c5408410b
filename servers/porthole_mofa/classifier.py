"""Predicts the label of held-out patients from their factors, and scores that."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from porthole_mofa import answers
from porthole_mofa.answers import MIN_GROUP
from porthole_mofa.cohort import Cohort
from porthole_mofa.columns import Labels, natural_order
from porthole_mofa.errors import MofaError, counted
from porthole_mofa.model import Matrix

DRAWS = 4000
CIRCULAR = "If the labels were derived from one of the views, these scores are partly circular."
TOO_FEW = (
    f"This needs {MIN_GROUP} labelled held-out patients, and two groups both among them and among "
    "the training patients. Give more labels with --metadata, or fit with a larger --test-size."
)


def _labelled(cohort: Cohort, rows: slice) -> tuple[Matrix, Labels]:
    label, scores = cohort.label, cohort.scores[rows, cohort.analysed]
    # A handful of patients cannot be learned or scored, and balanced weights would let them rule.
    usable = np.isin(label.labels[rows], list(label.counts())) & np.isfinite(scores).all(axis=1)
    return scores[usable], label.labels[rows][usable]


def learn(cohort: Cohort) -> dict[str, list[float]]:
    """Each group's intercept, then its coefficients on the analysed factors."""
    cohort.refuse_centred(cohort.label)
    # An earlier release may have learned spellings that are now one group.
    if cohort.record.classifier and cohort.record.classifier.keys() <= {*cohort.label.levels}:
        return cohort.record.classifier
    scores, labels = _labelled(cohort, cohort.train)
    if len(set(labels)) < 2:
        raise MofaError(TOO_FEW)

    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(max_iter=2000, class_weight="balanced").fit(scores, labels)
    rows = np.column_stack([fitted.intercept_, fitted.coef_])
    if len(rows) == 1:  # With two groups, it gives the second's odds against the first.
        rows = np.vstack([0 * rows, rows])
    cohort.record.classifier = dict(zip(fitted.classes_.tolist(), rows.tolist(), strict=True))
    return cohort.record.classifier


def probabilities(classifier: dict[str, list[float]], scores: Matrix) -> Matrix:
    """Samples x the classifier's groups."""
    rows = np.array(list(classifier.values()))
    logits = rows[:, 0] + scores @ rows[:, 1:].T
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def evaluate(cohort: Cohort) -> answers.Confusion:
    """The confusion is true x predicted, as far as it may be reported."""
    label, (scores, y_test) = cohort.label, _labelled(cohort, cohort.test)
    if len(set(y_test)) < 2 or len(y_test) < MIN_GROUP:
        raise MofaError(TOO_FEW)
    classifier = learn(cohort)
    predicted = np.array(list(classifier))[probabilities(classifier, scores).argmax(axis=1)]
    classes = sorted({*classifier, *y_test.tolist()}, key=natural_order)
    pairs = Counter(zip(y_test.tolist(), predicted.tolist(), strict=True))
    counts = np.array([[pairs[true, guess] for guess in classes] for true in classes])
    confusion = {
        true: dict(zip(classes, row, strict=True))
        for true, row in zip(classes, counts.tolist(), strict=True)
        if sum(row) >= MIN_GROUP and true in label.counts(cohort.test)
    }
    notes = [f"Guessing gives a balanced accuracy of {1 / len(classifier):.2f}.", CIRCULAR]
    notes = label.warnings + notes + label.circularity
    if left_out := len(cohort.record.held_out) - len(y_test):
        notes.append(f"Left out {counted(left_out, 'held-out patient')} with no label or data.")
    if (patients := cohort.columns.patients) is not None:
        both = np.intersect1d(patients[cohort.train], patients[cohort.test])
        notes.append(
            "Some patients gave several samples, and the intervals take samples as independent."
            + f" Both sets hold {counted(len(both), 'patient')}, which flatters the scores."
            * bool(len(both))
        )
    if label.withheld():
        notes.append(f"Groups of fewer than {MIN_GROUP} patients in all are left out.")
    if len(confusion) < len(set(y_test)):
        notes.append(
            f"Groups of under {MIN_GROUP} test patients count in the scores, but have no row."
        )
    found = intervals(counts)
    return {"confusion": confusion, "scores": found, "n_test": len(y_test), "notes": notes}


def metrics(counts: NDArray[np.int64] | Matrix) -> dict[str, Matrix]:
    """scikit-learn's three scores, for a whole stack of confusion matrices at once."""
    right = np.diagonal(counts, axis1=-2, axis2=-1)
    true, predicted = counts.sum(axis=-1), counts.sum(axis=-2)
    with np.errstate(invalid="ignore"):
        return {
            "accuracy": right.sum(axis=-1) / true.sum(axis=-1),
            "balanced_accuracy": np.nanmean(right / true, axis=-1),
            "macro_f1": np.nanmean(2 * right / (true + predicted), axis=-1),
        }


def intervals(counts: NDArray[np.int64]) -> list[answers.Score]:
    """Jeffreys intervals: each true group gets half a patient right and half a patient wrong.

    A bootstrap would give an interval of no width to a few patients who are all predicted right.
    """
    present = np.flatnonzero(counts.sum(axis=0) + counts.sum(axis=1))
    counts = counts[np.ix_(present, present)]
    prior = np.where(np.eye(len(counts)), 0.5, 0.5 / (len(counts) - 1))
    draws = np.random.default_rng(0).gamma(counts + prior, size=(DRAWS, *counts.shape))
    drawn = metrics(draws / draws.sum(axis=-1, keepdims=True) * counts.sum(axis=1)[:, None])
    scores: list[answers.Score] = []
    for name, exact in metrics(counts).items():
        ends = np.quantile(drawn[name], [0.025, 0.975])
        value, low, high = (round(float(number), 3) for number in (exact, *ends))
        low, high = min(value, low), max(value, high)
        scores.append({"metric": name, "value": value, "low": low, "high": high})
    return scores


def classification(cohort: Cohort) -> answers.Classification:
    found = evaluate(cohort)
    mistakes: list[answers.Confused] = [
        {"true": true, "predicted": predicted, "count": count}
        for true, row in found["confusion"].items()
        for predicted, count in row.items()
        if count and predicted != true
    ]
    return {
        "metrics": {score["metric"]: score["value"] for score in found["scores"]},
        "most_confused": max(mistakes, key=lambda mistake: mistake["count"], default=None),
        "notes": found["notes"],
    }


def confusion(cohort: Cohort) -> answers.Confusion:
    found = evaluate(cohort)
    key = (
        "Rows are true groups and columns are predictions. low and high bound a 95% interval over "
        "the test patients of this one split."
    )
    return found | {"notes": [key, *found["notes"]]}
