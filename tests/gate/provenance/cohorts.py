"""Tables of patients as file, spreadsheet and database servers return them, to measure `from:`.

The people, diagnoses and calls are made up and model-labelled. The layouts follow what
@modelcontextprotocol/server-filesystem, excel-mcp-server and mcp-server-sqlite answer.
"""

import csv
import io
import json
import random
from datetime import date, timedelta

from tests.gate.provenance.cases import HERE, covers, text_result
from tests.gate.scenes import Remembered, assess

FOLDER = "/tmp/study/run_2"
SYNTHEA_IDENTIFIERS = (
    *("Id", "BIRTHDATE", "DEATHDATE", "SSN", "DRIVERS", "PASSPORT", "FIRST", "LAST", "MAIDEN"),
    *("ADDRESS", "CITY", "ZIP", "LAT", "LON"),
)
DATE_SPELLINGS = (
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%-d %B %Y", "%B %-d, %Y", "%d-%b-%y"),
    *("%Y%m%d", "%-m/%-d/%y", "%d%b%Y", "%Y/%m/%d", "%Y-%m-%dT00:00:00Z", "%b. %-d %Y"),
)
# What those servers say about their files and tables. Nothing in it is a patient's.
CHATTER = [
    f"Saved {FOLDER}/a1.xlsx",
    f"Successfully wrote to {FOLDER}/out_2.txt",
    f"Allowed directories:\n{FOLDER}",
    f"ENOENT: no such file or directory, open '{FOLDER}/none.txt'",
    "[FILE] a1.xlsx      11.11 KB\n[DIR] scripts\n[FILE] README.md\n\nTotal: 2 files",
    "size: 11372\ncreated: Sat Jan 02 2027 14:14:24 GMT+0000 (Coordinated Universal Time)\n"
    "isDirectory: false\nisFile: true\npermissions: 644",
    "{'filename': 'a1.xlsx', 'sheets': ['Sheet1'], 'size': 11372, 'modified': 1798899264.8957713}",
    "[{'cid': 0, 'name': 'id', 'type': 'TEXT', 'notnull': 0, 'dflt_value': None, 'pk': 0}]",
    "Database error: no such table: nope",
    "Connected to postgresql://127.0.0.1:5433/study. Could not parse the distance, 3 mi away.",
    'Traceback (most recent call last):\n  File "/usr/lib/python3.11/csv.py", line 1118, in parse\n'
    "ValueError: invalid literal for int() with base 10",
]


def lines(name):
    return (HERE / name).read_text().splitlines()


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([rows[0], *map(dict.values, rows)])
    return text.getvalue()


def as_cells(rows):
    table = enumerate([rows[0], *map(dict.values, rows)], 1)
    cells = [
        {"address": f"{chr(64 + column)}{row}", "value": value, "row": row, "column": column}
        for row, values in table
        for column, value in enumerate(values, 1)
    ]
    return json.dumps({"range": "A1:Y28", "sheet_name": "Sheet1", "cells": cells}, indent=2)


def as_markdown(rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [rows[0], *map(dict.values, rows)])


LAYOUTS = {
    "a CSV file": as_csv,
    "a TSV file": lambda rows: as_csv(rows, "\t"),
    "a spreadsheet's cells": as_cells,
    "a Markdown table": as_markdown,
    "database records": lambda rows: repr([{k.lower(): v for k, v in r.items()} for r in rows]),
    "database tuples": lambda rows: repr([tuple(row.values()) for row in rows]),
    "JSON": json.dumps,
}


def made_up_cohort(split):
    """One patient for each line of the split's file: a name, a street, a town and a diagnosis."""
    chance, rows = random.Random(split.name), []
    for line in lines(f"{split.name}_patients.txt"):
        first, last, street, town, diagnosis = line.split("|")
        digits = [str(chance.randrange(10 ** (n - 1), 10**n)) for n in (7, 3, 3, 4)]
        rows.append(
            {
                "MRN": digits[0],
                "Given name": first,
                "Family name": last,
                "Born": str(date(1935, 1, 1) + timedelta(chance.randrange(25_000))),
                "Address": f"{chance.randrange(1, 300)} {street}",
                "Town": town,
                "Phone": "({}) {}-{}".format(*digits[1:]),
                "Email": f"{first}.{last}@mail.example".lower().replace(" ", "").replace("'", ""),
                "Latitude": f"{chance.uniform(-60, 60):.6f}",
                "Longitude": f"{chance.uniform(-170, 170):.6f}",
                "Diagnosis": diagnosis,
            }
        )
    return rows


def copies(rows, columns):
    """Each identifier as a call might spell it."""
    for row in rows:
        for column in filter(row.get, columns):
            value = row[column]
            if column in ("Born", "BIRTHDATE", "DEATHDATE"):
                yield from map(date.fromisoformat(value).strftime, DATE_SPELLINGS)
            elif column.lower().startswith(("lat", "lon")):
                yield from (value, f"{float(value):.4f}")
            elif column == "Given name":
                name = f"{value} {row['Family name']}"
                yield from (name, name.lower(), f"{row['Family name'].upper()}, {value}")
            else:
                yield from {value, value.lower()} if column == "Diagnosis" else [value]


def measure(rows, columns, split):
    """The copied identifiers that were tried and missed, and the same for unrelated calls."""
    values = [value for value in copies(rows, columns) for _ in split.phrasings]
    texts = [split.phrasings[n % len(split.phrasings)].format(v) for n, v in enumerate(values)]
    unrelated = split.queries + lines(f"{split.name}_arguments.txt")
    missed, alarms = [], []
    for name, layout in LAYOUTS.items():
        memory = Remembered(text_result(layout(rows)), *map(text_result, CHATTER))
        leaves = assess({"texts": texts}, memory=memory).leaves
        pairs = zip(leaves, values, strict=True)
        missed += [f"{name}: {value}" for leaf, value in pairs if not covers(leaf, value)]
        leaves = assess({"texts": unrelated}, memory=memory).leaves
        alarms += [f"{leaf.text}: {leaf.flags[0].detail}" for leaf in leaves if leaf.flags]
    return (len(texts) * len(LAYOUTS), missed), (len(unrelated) * len(LAYOUTS), alarms)


def synthea(path):
    with path.open() as table:
        return list(csv.DictReader(table))


def report(title, outcome):
    for (tried, wrong), word in zip(outcome, ("missed", "unrelated flagged"), strict=True):
        print(f"{title}: {len(wrong)} of {tried} {word}", *sorted(set(wrong))[:60], sep="\n    ")


if __name__ == "__main__":
    import sys
    from pathlib import Path

    from tests.gate.provenance.cases import HELD_OUT, TUNING

    for split in (TUNING, HELD_OUT):
        rows = made_up_cohort(split)
        report(split.name, measure(rows, rows[0], split))
        for path in sys.argv[1:]:
            report(
                f"{split.name}, {path}", measure(synthea(Path(path)), SYNTHEA_IDENTIFIERS, split)
            )
