"""Private results, and text that does or does not come from them, to measure `from:` flags.

Each value is put in a result, laid out as file, spreadsheet and database servers do, and is then
written into five phrasings of a query. The queries, people and phrasings are model-written and
model-labelled. Genes, microRNAs and barcodes come from data/brca, and the synthetic patients from
Synthea (in OHDSI/dbt-synthea).

Only the tuning split may guide a change to the gate, and the published figures are the held-out
split's. Two exceptions: Synthea's table was also used in tuning, and the gene BASE was listed after
it was missed. The misses are everyday words in lower case, ids such as 1989:303, and one-word
diagnoses. To measure again, run this module and `cohorts` with `python -m`.
"""

import csv
import gzip
import json
import random
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.gate.scenes import Remembered, assess, labels

HERE = Path(__file__).parent
DATA = HERE.parents[2] / "data" / "brca"
VIEWS = ("transcriptomics", "mirna", "methylation")


@dataclass
class Split:
    name: str
    half: int
    phrasings: list[str]
    people: list[str]
    id_shapes: list[str]
    notes: list[str]

    @property
    def queries(self):
        return (HERE / f"{self.name}_queries.txt").read_text().splitlines()


TUNING = Split(
    "tuning",
    0,
    ["{}", "{} breast cancer", "role of {} in luminal tumours", "({}[tiab]) AND prognosis"],
    [
        *("Maria Garcia", "John Smith", "Wei Zhang", "Aisha Khan", "Mark White", "Rose Hill"),
        *("Sean O'Brien", "Jürgen Müller", "Anne-Marie Dubois", "Li Na", "Grace Young"),
        *("Tom Fleming", "Priya Sharma", "Olga Ivanova", "Will Banks", "Kofi Mensah"),
    ],
    [
        *("P{n4}", "PT-{n4}", "MRN{n7}", "{n7}", "{n3}-{n2}-{n4}", "subj_{n3}", "{uuid}"),
        *("BC{n3}", "{n2}-{n3}", "S{n2}-{n5}", "{n3} {n3} {n4}", "UKB{n7}", "{n5}", "{hex}"),
        *("GTEX-{n4}A", "{n4}/{n2}", "site{n2}.pt{n3}", "C3L-{n5}", "{n4}", "MB-{n4}"),
    ],
    [
        "Seen in clinic today. Invasive ductal carcinoma, stage II. Started tamoxifen 20mg daily.",
        "Family history of ovarian cancer. No evidence of disease at the last visit.",
    ],
)
HELD_OUT = Split(
    "held_out",
    1,
    ["{}", "{} expression and survival", "is {} a marker of basal disease?", "{},TP53", '"{}"'],
    [
        *("Fatima Al-Sayed", "James Brown", "Nguyen Thi Lan", "Emily Stone", "Hiroshi Tanaka"),
        *("Chloé Lefèvre", "Robert King", "Ngozi Okafor", "Søren Kierulf", "Mary McDonald"),
        *("Daniel van der Berg", "Hope Carpenter", "Ana Sofía Núñez", "Bo Wu", "Victor Church"),
        *("Ivy Lane", "Rajesh Patel", "Katarzyna Wiśniewska", "Penny Farmer", "Ye Jin Kim"),
    ],
    [
        *("H{n2}/{n4}", "{n3}-{n3}", "0{n2}_{n4}", "CASE {n4}", "EGAN000{n6}", "{n6}X", "D{n2}"),
        *("{n2}.{n3}.{n3}", "pat-{n2}", "{n4}:{n3}", "NHS#{n7}", "{n3}B", "R{n3}_T1", "{n6}"),
    ],
    [
        "Presented with a palpable lump. Core biopsy confirmed carcinoma; referred for surgery.",
        "Tolerating letrozole well. Mild joint pain. Repeat mammogram booked in twelve months.",
    ],
)


@cache
def features(view):
    with gzip.open(DATA / f"{view}.csv.gz", "rt") as table:
        return table.readline().strip().split(",")[1:]


@cache
def symbols():
    with gzip.open(DATA / "ensembl_symbols.csv.gz", "rt") as table:
        return list(csv.reader(table))[1:]


def patients():
    with (DATA / "samples.csv").open() as table:
        return list(csv.DictReader(table))


def text_result(data):
    text = data if isinstance(data, str) else json.dumps(data)
    return {"content": [{"type": "text", "text": text}]}


def layouts(values):
    """The values as keys of a map, in records, in a table and in prose, a quarter each."""
    keys, records, table, prose = (values[start::4] for start in range(4))
    return [
        text_result({"factor": "Factor1", "top_positive": dict.fromkeys(keys, 0.53)}),
        {"structuredContent": {"rows": [{"id": each, "weight": -1.2} for each in records]}},
        text_result("id,weight\n" + "".join(f"{each},0.25\n" for each in table)),
        text_result(" ".join(f"The next one is {each}, with a high score." for each in prose)),
    ]


def made_up_ids(split, count):
    chance = random.Random(split.name)

    def one(shape):
        digits = {f"n{n}": str(chance.randrange(10 ** (n - 1), 10**n)) for n in range(2, 8)}
        code = chance.randbytes(16).hex()
        uuid = "-".join([code[:8], code[8:12], code[12:16], code[16:20], code[20:]])
        return shape.format(**digits, uuid=uuid, hex=code[:10])

    return [one(shape) for shape in split.id_shapes for _ in range(count)]


def private_values(split):
    """For each kind: the values in the results, and how each is then written in a call."""
    genes = sorted({*features("transcriptomics"), *features("methylation")})[split.half :: 2]
    micro = features("mirna")[split.half :: 2]
    ensembl = [f"{row[0]}.7" for row in symbols()[split.half :: 100]]
    barcodes = [row["sample"] for row in patients()][split.half :: 2]
    ids = made_up_ids(split, 24)
    return {
        "gene symbols": (genes, genes),
        "gene symbols, in lower case": (genes, [each.lower() for each in genes]),
        "microRNAs, also as miR-21": (micro, micro + [m.replace("hsa-mir", "miR") for m in micro]),
        "Ensembl ids, also without version": (ensembl, ensembl + [e[:-2] for e in ensembl]),
        "TCGA barcodes": (barcodes, barcodes),
        "other patient ids": (ids, ids),
        "people's names": (split.people * 4, split.people),
    }


def flagged(memory, texts):
    leaves = assess({"texts": texts}, memory=memory).leaves
    return ["from:mofa" in labels(leaf) for leaf in leaves]


def misses(split):
    """For each kind: how many calls were tried, and those that got no flag."""
    outcome = {}
    for kind, (stored, written) in private_values(split).items():
        memory = Remembered(*layouts(stored))
        texts = [phrasing.format(each) for each in written for phrasing in split.phrasings]
        leaves = assess({"texts": texts}, memory=memory).leaves
        values = [each for each in written for _ in split.phrasings]
        missed = [leaf.text for leaf, v in zip(leaves, values, strict=True) if not covers(leaf, v)]
        outcome[kind] = len(texts), missed
    return outcome


def covers(leaf, value):
    """A flag that the phrasing alone earned does not count."""
    start = leaf.text.index(value)
    spans = [span for flag in leaf.flags for span in flag.spans]
    return any(first < start + len(value) and start < last for first, last in spans)


def session(split, features_per_view):
    """What a sitting with the cohort leaves in the history."""
    chance = random.Random(split.name)
    results = [
        text_result({"subtype_counts": {"LumA": 359, "LumB": 119, "Basal": 114, "Her2": 40}}),
        text_result([{"factor": f"Factor{n}", "eta_squared": 0.71 / n} for n in range(1, 11)]),
        text_result({"metrics": {"accuracy": 0.8, "macro_f1": 0.7}, "true": "Normal"}),
        text_result(patients()),
        text_result([{"name": each, "notes": split.notes} for each in split.people]),
        text_result({"patient_ids": made_up_ids(split, 24)}),
    ]
    for view in VIEWS:
        names = features(view)
        names = chance.sample(names, min(features_per_view, len(names)))
        results.append(text_result({"view": view, "top_positive": dict.fromkeys(names, 0.5)}))
    return Remembered(*results)


def false_alarms(split, features_per_view):
    """The ordinary queries that are flagged, even if a gene that they name was in a result."""
    hits = flagged(session(split, features_per_view), split.queries)
    return [query for query, hit in zip(split.queries, hits, strict=True) if hit]


def report(split):
    print(f"== {split.name}")
    for kind, (tried, missed) in misses(split).items():
        print(
            f"{kind}: {len(missed)} of {tried} missed",
            *missed[:: 1 + len(missed) // 12],
            sep="\n    ",
        )
    for label, count in (("100 features a view", 100), ("every feature", 3000)):
        alarms = false_alarms(split, count)
        print(f"{label}: {len(alarms)} of {len(split.queries)} flagged", *alarms, sep="\n    ")


if __name__ == "__main__":
    report(TUNING)
    report(HELD_OUT)
