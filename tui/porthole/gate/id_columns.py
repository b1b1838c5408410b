"""Guess, from a table's headings and first rows, which of its columns identify a person."""

import re
from collections import Counter
from collections.abc import Sequence

from porthole.models.normalise import folded

_NUMBER = r"(?: ?(?:id|identifier|no|nr|num|number|code|barcode|key)s?)"
_PERSON = r"(?:patient|pat|pt|subject|subj|participant|person|individual|donor|case|proband)"
# Each kind of heading, the likeliest main id first.
_SURE = (
    rf"(?:.* )?(?:mrn|usubjid|eid|(?:{_PERSON}|medical record|hospital|study){_NUMBER})",
    r"patient|subject|participant|person|individual|donor|proband",
    rf"(?:.* )?(?:sample|specimen|aliquot){_NUMBER}|sample|specimen|barcode",
    rf"(?:nhs|chi|ssn|bsn|ahv|social security|passport|drivers?|insurance|national){_NUMBER}?",
    rf"(?:.* )?(?:{_PERSON}|full|first|last|given|family|middle|maiden|sur|fore|vor|nach) ?names?",
    rf"(?:.* )?(?:e ?mail|(?:tele)?phone|mobile)(?: address|{_NUMBER})?",
)
# These name a person only in a table that is about people, or by their values.
_ANY_ID = rf"uu?id|guid|(?:.* )?{_NUMBER}(?<!zip code)(?<!post code)"
_ANY_NAME = r"names?|first|last|maiden|(?:street |home )?address"
# What is noted of one person.
ATTRIBUTE = (
    r"(?:.* )?(?:age|sex|gender|born|dob|birth\w*|death\w*|died|ethnicity|race|diagnosis|dx|bmi"
    r"|smok\w+|sbp|dbp|hiv|ward|admi(?:tted|ssion)|discharged?|vital status|os \w+|stage)(?: .*)?"
)
FEATURE = (
    r"(?:.* )?(?:gene|symbol|feature|probe|protein|transcript|mirna|variant|factor|pathway|set"
    r"|term|pmid|file|path|column|table|type|view)s?(?: (?:id|name|symbol))?"
)
FEATURE_ID = r"(?i)(?:ens[a-z]+|cg|rs|go:|[nx][mrp]_|loc|linc|ilmn_|pmc)\d+|(?:\w{3}-)?(?:mir|let)-"
FULL_NAME = r"(?:[^\W\d_a-z][^\W\d_]*[-'’.,]?\d* ?){2,4}(?<=[^\W\d_A-Z])\d*"


def heading(cell: str) -> str:
    """A heading as it is compared: `PatientID` and `patient_id` are both `patient id`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell[:200])
    return " ".join(re.findall(r"[^\W_]+", folded(words)))


def is_id_heading(cell: str) -> bool:
    return re.fullmatch("|".join([*_SURE, "id", "name"]), heading(cell)) is not None


def mostly(pattern: str, values: Sequence[str]) -> bool:
    return sum(re.match(pattern, value) is not None for value in values) > len(values) / 2


def are_ids(values: Sequence[str]) -> bool:
    """Whether they are numbered alike, as PT-0042 and PT-0043 are and genes are not."""
    starts = Counter(
        re.sub(r"\d", "0", value)[:3]
        for value in values
        if re.fullmatch(r"(?=.*\d{3}|.*-.*\d.*-)(?=.*[A-Za-z])[\w-]{4,40}", value)
        and not re.match(FEATURE_ID, value)
    )
    return max(starts.values(), default=0) > max(len(values) / 2, 1)


def id_columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> dict[str, float]:
    """The columns that seem to identify a person, each with its rank. The main id's is lowest.

    A rank is a place in `_SURE`. A column that is known only by its values ranks among those.
    """
    headings = [heading(cell) for cell in header]
    of_people = any(re.fullmatch("|".join([ATTRIBUTE, *_SURE]), each) for each in headings)
    ranks: dict[str, float] = {}
    for at, name in enumerate(headings):
        rank = next((n for n, kind in enumerate(_SURE) if re.fullmatch(kind, name)), None)
        is_id, is_name = re.fullmatch(_ANY_ID, name), re.fullmatch(_ANY_NAME, name)
        if rank is None and not (is_id or is_name or (name and not at)):
            continue
        values = [row[at].strip() for row in rows if at < len(row) and row[at].strip()]
        differ = len(set(values)) > len(values) * 0.8
        if rank is not None:
            # A column of "yes" and "no", or of "tumour" and "normal", identifies nobody.
            if differ or len(set(values)) > 5 or mostly(r".*\d\d", values):
                ranks[header[at]] = rank
        elif re.fullmatch(FEATURE, name) or mostly(FEATURE_ID, values):
            continue
        elif is_name:
            if (of_people and differ) or mostly(rf"(?=.* ){FULL_NAME}$", values):
                ranks[header[at]] = 4
        elif are_ids(values) or (is_id and of_people and (differ or name == "id")):
            ranks[header[at]] = 3 if at else 1.5
    return ranks
