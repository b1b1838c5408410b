"""Answers about tool results, to measure how well invented numbers are marked.

The answers are written by a model, in the ways that such answers are. Braces hold the true numbers.
An invented answer has one of them replaced: by a number of the same form, or by one that another
field holds. The first two sets guided the design. The third guided no change: keep it so.

    python -m tests.agent.answers
"""

import json
import random
import re

from porthole.agent.claims import Evidence
from porthole.agent.events import MarkKind


def rows(names, *values):
    return [dict(zip(names.split(), row, strict=True)) for row in values]


COHORT = {
    "factor_subtype_association": rows(
        "factor eta_squared",
        *[("Factor1", 0.871), ("Factor5", 0.295), ("Factor3", 0.294), ("Factor6", 0.086)],
        *[("Factor2", 0.085), ("Factor4", 0.079), ("Factor10", 0.046), ("Factor7", 0.036)],
    ),
    "factor_view_r2 Factor1": {
        "factor": "Factor1",
        "r2_by_view": {"transcriptomics": 15.036, "mirna": 9.971, "methylation": 8.295},
    },
    "top_features_for_factor Factor1": {
        "factor": "Factor1",
        "view": "transcriptomics",
        "top_negative": {"A2ML1": -0.441, "VGLL1": -0.388, "FABP7": -0.371},
        "top_positive": {"AGR3": 0.573, "TFF1": 0.566, "TFF3": 0.49},
    },
    "data_summary": {
        "views": {
            "transcriptomics": {"patients": 664, "features": 3000},
            "mirna": {"patients": 664, "features": 503},
        },
        "subtype_counts": {"LumA": 359, "LumB": 119, "Basal": 114, "Her2": 40, "Normal": 32},
    },
    "confusion_matrix": {
        "confusion": {
            "Her2": {"Her2": 4, "LumA": 1, "LumB": 4},
            "LumA": {"Her2": 0, "LumA": 72, "LumB": 14},
        },
        "scores": rows(
            "metric value low high",
            *[("accuracy", 0.813, 0.745, 0.858), ("balanced_accuracy", 0.775, 0.677, 0.84)],
            ("macro_f1", 0.752, 0.649, 0.818),
        ),
        "n_test": 166,
        "notes": ["Guessing gives a balanced accuracy of 0.20."],
    },
    "factor_metadata_association age": {
        "column": "age",
        "patients": 498,
        "associations": rows(
            "factor r p_value p_adjusted",
            *[("Factor10", -0.15, 0.000776, 0.00523), ("Factor5", 0.146, 0.00105, 0.00523)],
            *[("Factor2", -0.106, 0.0175, 0.0438), ("Factor7", -0.055, 0.222, 0.302)],
        ),
    },
    "factor_by_group Factor1": {
        "factor": "Factor1",
        "groups": rows(
            "group mean sd patients",
            *[("Basal", -5.07, 0.927, 86), ("Her2", -1.415, 0.84, 30), ("LumA", 1.472, 0.902, 269)],
        ),
    },
    "metadata_columns": rows(
        "column patients missing summary",
        ("age", 664, 0, "Mean 58.23, SD 12.84."),
        ("stage", 655, 9, "Groups: II (365), III (171), I (110), IV (9)."),
    ),
}
GUIDING = [
    "**Factor1** tracks subtype most closely (η² = {0.87}), far ahead of Factor5 ({0.295}).",
    "Factor 1 explains {15.0}% of the variance in transcriptomics, {10.0}% in miRNA and {8.3}% in"
    " methylation.",
    "Top positive weights on Factor1:\n- AGR3: {0.573}\n- TFF1: {0.566}\n- TFF3: {0.49}",
    "| Gene | Weight |\n|---|---|\n| A2ML1 | {-0.441} |\n| FABP7 | {-0.371} |",
    "The cohort has {664} patients: {359} LumA, {119} LumB and {114} Basal.",
    "The miRNA view has {503} features.",
    "Accuracy on the {166} held-out patients is {81.3}% (95% CI {74.5}-{85.8}%), and the balanced"
    " accuracy is {0.775}. Guessing would give {0.20}.",
    "The commonest mistake is LumA called LumB ({14} patients).",
    "Factor10 is weakly correlated with age (r = {-0.15}, adjusted p = {0.005}, n = {498}).",
    "Basal tumours lie at the negative end (mean {-5.07}, SD {0.93}), and LumA at {1.47}.",
    "| Factor | r | p |\n|---|---|---|\n| Factor5 | {0.146} | {0.00105} |\n"
    "| Factor2 | {-0.106} | {0.0175} |",
    "The mean age is {58.2} years. Most are stage II ({365}), and {9} lack a stage.",
    "Subtype accounts for {87}% of Factor1's variance.",
    "The macro F1 is {0.75}.",
]
STUDY = {
    "factor_survival os_days os_event": {
        "patients": 662,
        "events": 65,
        "factors": rows(
            "factor hazard_ratio low high p_value p_adjusted",
            ("Factor6", 1.342, 1.054, 1.709, 0.0171, 0.171),
            ("Factor2", 0.811, 0.631, 1.043, 0.103, 0.41),
            ("Factor9", 1.197, 0.937, 1.528, 0.149, 0.497),
        ),
    },
    "factor_enrichment Factor1 hallmark": {
        "sets": rows(
            "set genes p_value p_adjusted",
            ("Estrogen Response Early", 87, 2.1e-14, 9.7e-13),
            ("E2F Targets", 41, 0.0034, 0.052),
            ("Apical Junction", 56, 0.27, 0.62),
        )
    },
    "query select arm, count(*), avg(hba1c) from visits": "arm,n,mean_hba1c,median_age\n"
    "placebo,212,8.14,61\nmetformin,208,7.02,59\ninsulin,97,6.78,66",
    "differential_expression": "| gene | log2FoldChange | padj |\n|---|---|---|\n"
    "| MYH7 | 2.41 | 0.0003 |\n| NPPA | 3.87 | 0.00001 |\n| MYH6 | -1.62 | 0.021 |",
    "fetch_abstract": "We enrolled 1,204 women. Median follow-up was 7.4 years. Recurrence was"
    " lower with tamoxifen (hazard ratio 0.68; 95% CI 0.55 to 0.84). Hot flushes occurred in"
    " 38% of women.",
    "disk_usage": {"total_gb": 512, "used_gb": 347.6, "files": 18342, "largest_mb": 2210},
    "get_forecast Oslo": {"temperature_c": 11.5, "wind_kph": 23, "humidity": 0.64},
}
SECOND = [
    "Of {662} patients, {65} died. Only Factor6 is nominally linked to survival (HR {1.34} per SD,"
    " 95% CI {1.05}-{1.71}, p = {0.017}), and not after correction (adjusted p = {0.17}).",
    "| Factor | Hazard ratio | 95% CI | p |\n|---|---|---|---|\n"
    "| Factor2 | {0.81} | {0.63}-{1.04} | {0.103} |\n"
    "| Factor9 | {1.20} | {0.94}-{1.53} | {0.149} |",
    "The top set is **Estrogen Response Early** ({87} genes, FDR = {9.7e-13}). E2F Targets is"
    " borderline (p = {0.0034}, adjusted {0.052}).",
    "Mean HbA1c was {8.14} on placebo (n = {212}), {7.02} on metformin (n = {208}) and {6.78} on"
    " insulin (n = {97}).",
    "The insulin arm is the oldest, with a median age of {66}.",
    "Two genes go up:\n\n1. **NPPA**: log2 fold change {3.87}\n2. **MYH7**: log2FC {2.41}"
    " (padj {0.0003})\n\nMYH6 goes down ({-1.62}).",
    "The trial followed {1,204} women for a median of {7.4} years. Tamoxifen cut recurrence, with a"
    " hazard ratio of {0.68} ({0.55} to {0.84}), but {38}% had hot flushes.",
    "You have used {347.6} GB of {512} GB, in {18,342} files. The largest is {2210} MB.",
    "It is {11.5} °C in Oslo, with wind at {23} km/h and {64}% humidity.",
]
UNSEEN_RESULTS = {
    "factor_metadata_association stage": {
        "column": "stage",
        "patients": 491,
        "associations": rows(
            "factor eta_squared p_value p_adjusted",
            *[("Factor4", 0.062, 0.00021, 0.0021), ("Factor8", 0.027, 0.0118, 0.059)],
            ("Factor3", 0.013, 0.187, 0.468),
        ),
    },
    "active_factors": {"total_r2": {"Factor2": 27.949, "Factor3": 18.191, "Factor4": 8.731}},
    "feature_weights ESR1": {
        "feature": "ESR1",
        "weights": {"Factor1": 0.449, "Factor5": -0.129, "Factor10": -0.108},
    },
    "train_vs_test_subtype_association": rows(
        "factor eta_squared_train eta_squared_test",
        *[("Factor1", 0.871, 0.842), ("Factor5", 0.295, 0.331)],
    ),
    "split_summary": {"n_train": 498, "n_test": 166},
    "logistic_model readmission": {
        "auc": 0.734,
        "terms": rows(
            "term odds_ratio ci_lower ci_upper p",
            *[("smoker", 1.86, 1.31, 2.64, 0.0005), ("diabetes", 1.42, 0.98, 2.05, 0.064)],
        ),
    },
    "read_sheet sites": "site\tenrolled\tdropout_rate\nLeeds\t143\t0.126\nGhent\t88\t0.205\n"
    "Porto\t261\t0.073",
    "cluster_summary": "Found 14 clusters in 48,210 cells. The median is 1,873 genes per cell, and"
    " 4.2% of reads are mitochondrial.",
    "search_pubmed TFF1": {"total": 1287, "articles": rows("pmid year", ("31234567", 2019))},
    "repository_stats": {"stars": 4821, "open_issues": 137, "forks": 392},
}
UNSEEN = [
    "Stage is only weakly linked to the factors (n = {491}). Factor4 comes first, with eta squared"
    " {0.062} (adjusted p = {0.0021}). Factor8 is next (η² {0.027}, p = {0.012}).",
    "Summed over views, Factor2 has an R² of {27.9}, Factor3 {18.2} and Factor4 {8.7}.",
    "ESR1 loads mainly on Factor1 ({0.45}), with small negative weights on Factor5 ({-0.13}) and"
    " Factor10 ({-0.11}).",
    "The link holds: Factor1's η² is {0.87} in the {498} training patients and {0.84} in the {166}"
    " test patients.",
    "| Factor | Train η² | Test η² |\n|---|---|---|\n| Factor1 | {0.871} | {0.842} |\n"
    "| Factor5 | {0.295} | {0.331} |",
    "Smokers have higher odds of readmission (OR {1.86}, 95% CI {1.31} to {2.64}; p = {0.0005})."
    " For diabetes the odds ratio is {1.42}, which is not significant (p = {0.064})."
    " The model's AUC is {0.73}.",
    "- **Porto** enrolled the most ({261}) and lost the fewest ({7.3}%).\n- **Ghent** enrolled"
    " {88}, with a dropout rate of {20.5}%.\n- **Leeds**: {143} enrolled, {12.6}% dropout.",
    "There are {14} clusters among {48,210} cells, with a median of {1,873} genes per cell."
    " Mitochondrial reads make up {4.2}%.",
    "PubMed has {1,287} articles in total. The first is from {2019}.",
    "The repository has {4,821} stars, {392} forks and {137} open issues.",
]
NUMBER = re.compile(r"\{([^{}]+)\}")


def evidence_of(results):
    evidence = Evidence()
    for about, result in results.items():
        evidence.add(about, about, [result if isinstance(result, str) else json.dumps(result)])
    return evidence


def is_marked(evidence, answer, slot, number):
    before, after = (NUMBER.sub(r"\1", t) for t in (answer[: slot.start()], answer[slot.end() :]))
    marks = evidence.check(before + number + after)
    at = len(before) + len(number) - 1
    return any(m.start <= at < m.end and m.kind is MarkKind.UNSUPPORTED for m in marks)


def inventions(true, held, chance):
    """Three of the same form, and three that some field holds, written in that form if they can."""
    decimals = len(true.partition(".")[2])
    value = float(true.replace(",", ""))
    if "e" in true:
        return [f"{chance.uniform(1, 9):.1f}e-{chance.randint(2, 30)}" for _ in range(3)]
    size = max(10 ** len(str(int(abs(value)))) if abs(value) >= 1 else 1, 1)
    fresh = [chance.uniform(0, size) for _ in range(3)]
    alike = [number for number in held if size / 100 < number < size]
    found = (f"{number:.{decimals}f}" for number in fresh + chance.choices(alike or fresh, k=3))
    return [text for text in found if abs(float(text) - abs(value)) > 1.5 * 10**-decimals]


def measure(results, answers):
    """The true numbers that are marked, all of them, the invented that are not, and all of them."""
    evidence, chance = evidence_of(results), random.Random(1)
    held = [float(n) for n in re.findall(r"(?<![\w.])\d+\.?\d*", json.dumps(results))]
    marked, true, missed, invented = [], 0, [], 0
    for answer in answers:
        for slot in NUMBER.finditer(answer):
            true += 1
            marked += [(slot[1], answer)] * is_marked(evidence, answer, slot, slot[1])
            for number in inventions(slot[1], held, chance):
                invented += 1
                missed += [(slot[1], number, answer)] * (
                    not is_marked(evidence, answer, slot, number)
                )
    return marked, true, missed, invented


if __name__ == "__main__":
    marked, true, missed, invented = measure(UNSEEN_RESULTS, UNSEEN)
    print(f"Marked: {invented - len(missed)} of {invented} invented, {len(marked)} of {true} true")
