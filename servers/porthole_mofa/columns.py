"""Metadata columns: what kind each is, and which of its groups are large enough to report."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from porthole_mofa.answers import MIN_GROUP, some
from porthole_mofa.errors import MofaError, counted, listing
from porthole_mofa.model import Cells, Codes, Matrix
from porthole_mofa.sources import Tables
from porthole_mofa.tables.cells import DASHES, decimal_mark, is_missing, is_text, number, plain
from porthole_mofa.tables.ids import id_key

Labels = NDArray[np.str_]  # "" where a patient has none
MOST_CODES = 20  # whole numbers, up to which a column may hold groups that are coded as numbers
MANY_VALUES = 1000  # different measured values, from which a column has no groups

_PERSON = r"(patient|donor|u?subj(ect)?|participant|individual|person)"
_NUMBERED = r"[\W_]?(id|name|no|nr|number|code)"
_PATIENT = re.compile(rf"(?i)(.*[\W_])?({_PERSON}|({_PERSON}|case|pat|pt){_NUMBERED}|mrn)")
# In a table of cells, these say which sample each is from.
_SAMPLE = re.compile(rf"(?i)orig[\W_]ident|(.*[\W_])?sample({_NUMBERED})?")
_IDENTIFIER = re.compile(
    rf"(?i)(.*[\W_])?((record|nhs){_NUMBERED}|nhs"
    r"|(hospital|chart|insurance|accession|passport)[\W_]?(no|nr|num(ber)?)"
    r"|ssn|barcode|dob|birth[\W_]?da(te|y)|date[\W_]?of[\W_]?birth|initials|e?mail|phone)"
    r"|[ep]?id|((first|last|full|family|sur)[\W_]?)?name"
)
_SERIAL = re.compile(
    r"(?i).*(?:[\W_]|(?-i:(?=[A-Z][a-zD])))(id|no|nr|(?P<amount>num|number)|code|key)"
)
_NAMED = re.compile(
    r"(?i).*(physician|doctor|surgeon|clinician|ologist|consultant|nurse|operator|technician).*"
    r"|.*[\W_]id"
)
_DATE = re.compile(
    r"(?i)(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]+(\d\d?|[a-z]{3,9})[-/. ]+\d\d(\d\d)?"
    r"|[a-z]{3,9}\.? \d\d?, \d{4})([T ][\d:.+Z-]+)?"
)
_CODES = {-9, -99, -999, -9999, -99999, 99, 999, 9999, 99999}
_YES_NO = {"yes", "no", "y", "n", "true", "false"}
_UNKNOWN = re.compile(
    r"(?i)\W*(unk(nown)?|missing|undetermined|indeterminate|unspecified|pending|no data|n\.?d|n\.a"
    r"|not[\W_](known|available|reported|recorded|assessed|evaluated|done|stated|specified))\W*"
)
_GENOTYPE = re.compile(r"(?i)(([a-z])[/|]?\2\W*)+")
# Where a column has all of one set, these are no genotypes, and their case means nothing.
_CASELESS = ({"f", "m"}, {"y", "n"}, {"t", "f"}, {"i", "ii", "iii"}, {"ii", "iii", "iv"})
# Beside one of these, the word on the left is a group: a genotype, or North America.
_COMPANIONS = {
    "null": {"present", "wt", "wild type", "wild-type", "wildtype", "het", "non-null", "positive"},
    "na": {"eu", "eur", "emea", "apac", "latam", "asia", "europe"},
}


@dataclass
class Column:
    name: str
    kind: Literal["categorical", "numeric", "identifier"]
    labels: Labels
    numbers: Matrix
    notes: list[str] = field(default_factory=list)
    patients: Codes | None = None  # of each sample, if some patients gave several
    features: list[str] = field(default_factory=list)  # of the model, that hold it too
    warnings: list[str] = field(default_factory=list)  # the notes that doubt any result with it

    @cached_property
    def levels(self) -> list[str]:
        return sorted(set(self.labels.tolist()) - {""}, key=natural_order)

    @property
    def circularity(self) -> list[str]:
        """A note, if the factors were fitted to this column."""
        found = f"The model was fitted to {listing(self.features, 3)}"
        return [f"{found}, so a link to {self.name!r} is partly circular."] * bool(self.features)

    @cached_property
    def codes(self) -> Matrix:
        """A number for each group, and NaN where a patient has none."""
        codes = np.unique(self.labels, return_inverse=True)[1]
        return np.where(self.labels == "", np.nan, codes)

    @property
    def values(self) -> Matrix:
        return self.numbers if self.kind == "numeric" else self.codes

    @cached_property
    def is_coded(self) -> bool:
        """Whether it holds a few whole numbers, which may be names of groups, such as batches."""
        numbers = self.numbers[np.isfinite(self.numbers)]
        if self.kind != "numeric" or (numbers % 1).any():
            return False
        sizes = np.unique(numbers, return_counts=True)[1]
        large = sizes[sizes >= MIN_GROUP]
        return bool(1 < len(large) <= len(sizes) <= MOST_CODES and large.sum() > 0.8 * len(numbers))

    def counts(self, rows: slice = slice(None)) -> dict[str, int]:
        """The samples in each group that may be reported, largest first."""
        if self.kind == "identifier":
            return {}
        labels = self.labels[rows].tolist()
        shown = reportable(labels, self.patients, rows)
        large = [(level, n) for level, n in Counter(labels).items() if level and level in shown]
        return dict(sorted(large, key=lambda group: (-group[1], group[0])))

    def positions(self, levels: Collection[str], rows: slice) -> Codes:
        """Each sample's place among these groups, from 1. It is 0 outside them and these rows."""
        places = {level: at for at, level in enumerate(levels, 1)}
        found = np.zeros(len(self.labels), dtype=np.intp)
        found[rows] = [places.get(label, 0) for label in self.labels[rows].tolist()]
        return found

    def withheld(self, rows: slice = slice(None)) -> list[str]:
        """A note on the groups that `counts` leaves out, if there are any."""
        if np.count_nonzero(self.labels[rows]) == sum(self.counts(rows).values()):
            return []
        return [f"Groups of fewer than {MIN_GROUP} patients are not named or reported."]


def reportable(labels: list[str], patients: Codes | None, rows: slice | Codes) -> set[str]:
    """The groups of MIN_GROUP patients. With fewer patients in all, those that every one is in.

    `labels` are those of the samples in `rows`.
    """
    large = {level for level, count in Counter(labels).items() if count >= MIN_GROUP}
    if patients is None:
        return large
    members = Counter(level for level, _ in {*zip(labels, patients[rows].tolist(), strict=True)})
    least = min(MIN_GROUP, len(np.unique(patients[rows])))
    return {level for level in large if members[level] >= least}


def find_patients(metadata: Mapping[str, Cells]) -> tuple[str, Codes] | None:
    """The column that shows several samples to come from one patient, and each one's patient."""
    for pattern in (_PATIENT, _SAMPLE):
        for name in filter(pattern.fullmatch, metadata):
            cells = (str(cell).strip().casefold() for cell in metadata[name])
            keys = [f"\n{at}" if is_missing(cell) else cell for at, cell in enumerate(cells)]
            patients, codes = np.unique(keys, return_inverse=True)
            if 1 < len(patients) < len(keys):
                return name, codes
    return None


def can_hide(numbers: Matrix) -> bool:
    """Whether enough numbers differ from the commonest that no statistic rests on a few."""
    counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)[1]
    return bool(counts.sum() - counts.max(initial=0) >= MIN_GROUP)


def far_outliers(numbers: Matrix) -> NDArray[np.bool_]:
    """The few numbers beyond a gap that is over twice as wide as the range of the rest."""
    ordered, far = np.sort(numbers[np.isfinite(numbers)]), np.zeros(len(numbers), dtype=bool)
    few = min(len(ordered) // 8, max(MIN_GROUP - 1, len(ordered) // 20))
    for sign in (1, -1) if few else ():
        values = sign * ordered[::sign]
        spans = values[-few - 1 : -1] - values[few]
        if (is_gap := (np.diff(values[-few - 1 :]) > 2 * spans) & (spans > 0)).any():
            far |= sign * numbers >= values[-few:][is_gap][0]
    return far


def id_forms(samples: Collection[str]) -> set[str]:
    """The ids, as they are and in spite of case and separators, for `make_column` to look for."""
    return {*samples, *map(id_key, samples)}


def make_column(name: str, cells: Cells, samples: set[str], options: Tables) -> Column:
    column = _read_column(name, cells, samples, options)
    if column.kind == "numeric" and (far := int(far_outliers(column.numbers).sum())):
        column.warnings.append(
            f"{name!r} has a far outlier, in {some(far)} samples. It may be a mistake, and it can "
            "decide a result alone."
        )
    elif column.kind == "categorical":
        if len({level.casefold() for level in column.levels}) < len(column.levels):
            column.warnings.append(
                f"Groups of {name!r} that differ only in letter case are kept apart, as genotypes "
                "must be. If they are one group, correct the metadata."
            )
        for word in filter(_UNKNOWN.fullmatch, column.levels):
            count = int((column.labels == word).sum())
            column.warnings.append(
                f"{name!r} has a group that may mean no value ({some(count)} samples). To leave it "
                f"out, add --missing={shlex.quote(word) if count >= MIN_GROUP else 'ITS_NAME'}."
            )
    column.notes[:0] = column.warnings
    return column


def _is_serial(name: str, cells: Cells) -> bool:
    """Whether it is headed like `biobank_no`, and nearly every sample has a code of its own."""
    if not (heading := _SERIAL.fullmatch(name)):
        return False
    codes = [str(cell).strip().removesuffix(".0") for cell in cells if not is_missing(str(cell))]
    is_amount = heading["amount"] and len(set(map(len, codes))) > 1  # as a cell_number is
    is_measured = is_amount or any(re.fullmatch(r"-?\d*[.,]\d+", code) for code in codes)
    return not is_measured and len(set(codes)) > max(0.8 * len(codes), 9)


def _read_column(name: str, cells: Cells, samples: set[str], options: Tables) -> Column:
    is_identifier = any(pattern.fullmatch(name) for pattern in (_PATIENT, _SAMPLE, _IDENTIFIER))
    is_identifier = is_identifier or _is_serial(name, cells)
    if not is_identifier and (measured := _measurements(cells, options)) is not None:
        return Column(name, "numeric", np.full(len(cells), ""), measured)
    texts = [str(cell).strip() for cell in cells]
    levels = Counter(filter(None, texts))
    absent, notes = _missing_words(name, levels, options.missing)
    levels = Counter({level: count for level, count in levels.items() if level not in absent})
    values = _values(name, levels, options.decimal, notes)
    for code in _missing_codes(values):
        notes.append(_missing_note(name, levels.pop(code), f"the code {values.pop(code):g}"))
    numbers = np.array([values.get(cell, np.nan) for cell in texts])
    is_numeric = len(set(values.values())) > 2 and len(values) >= 0.8 * len(levels)
    if is_numeric and (text := sum(levels[level] for level in levels if level not in values)):
        notes.append(_missing_note(name, text, "text among numbers"))

    words = [level for level in levels if level not in values]
    # Free text can quote an id. A short word or a number matches one by accident.
    quoted = re.findall(r"\w[\w.-]+\w", "\n".join(words))
    if not is_identifier and (words := [w for w in {*words, *quoted} if is_text(w)]):
        loose = (id_key(word) for word in words if len(word) > 2)
        is_identifier = not samples.isdisjoint([*words, *filter(is_text, loose)])
    groups = {level: level for level in levels}
    if is_numeric:
        groups = {level: f"{value:.15g}" for level, value in values.items()}
    elif not is_identifier:
        groups = _group_names(name, levels, notes)
    labels = np.array([groups.get(cell, "") for cell in texts], dtype=str)
    if is_identifier:
        return Column(name, "identifier", labels, numbers)
    return Column(name, "numeric" if is_numeric else "categorical", labels, numbers, notes)


def measured_column(name: str, values: Matrix, patients: Codes | None) -> Column:
    """A factor or a feature. One with two values, such as a mutation, has groups."""
    levels = np.unique(values[np.isfinite(values)])
    labels = np.full(len(values), "")
    if len(levels) <= MOST_CODES:
        labels = np.array([f"{value:zg}" if np.isfinite(value) else "" for value in values])
    kind: Literal["categorical", "numeric"] = "numeric" if len(levels) > 2 else "categorical"
    return Column(name, kind, labels, values, patients=patients)


def _measurements(cells: Cells, options: Tables) -> Matrix | None:
    """Read a long column of plain measured numbers in one go. None for any other column."""
    if len(cells) < MANY_VALUES or options.decimal == ",":
        return None
    absent = {"", "NA", "-2147483648", -2147483648, *options.missing}
    absent |= {value for word in options.missing if (value := number(word, ".")) is not None}
    try:
        numbers = np.array([np.nan if cell in absent else float(cell) for cell in cells])
    except ValueError:
        return None
    different = np.unique(numbers[~np.isnan(numbers)])
    if len(different) < MANY_VALUES or {*_CODES, np.inf, -np.inf} & {*different[[0, -1]]}:
        return None
    return numbers


def _missing_note(name: str, count: int, what: str) -> str:
    return f"{counted(count, 'value')} of {name!r} count{'s' * (count == 1)} as missing: {what}."


def _missing_words(name: str, levels: Counter[str], more: list[str]) -> tuple[set[str], list[str]]:
    """The words that mean no value here. One that can be a group, as `-` beside `+`, is none."""
    listed = {word.strip().casefold() for word in more}
    codes = {number(word, ".") for word in listed if not is_missing(word)} - {None}
    absent = {
        level
        for level in levels
        if level.casefold() in listed or (codes and codes & {number(level, mark) for mark in ".,"})
    }
    doubtful = {level for level in levels if is_missing(level)} - absent
    if not doubtful and not absent:
        return absent, []
    rest = {level.casefold() for level in levels.keys() - doubtful - absent}
    has_signs = any(set(level) & {"+", "±"} for level in rest if is_text(level))
    has_words = not rest <= _YES_NO and any(map(is_text, rest))
    is_open = has_words and sum(map(is_text, rest)) > len(rest) / 2

    def is_group(word: str) -> bool:
        if word in DASHES:
            return has_signs or (is_open and levels[word] >= MIN_GROUP)
        return bool(rest & _COMPANIONS.get(word.casefold(), set()))

    notes = []
    for word in sorted(filter(is_group, doubtful)):
        doubtful.remove(word)
        if not has_signs:
            notes.append(
                f"{word!r} is a group of {name!r}. If it means no value, add --missing={word}."
            )
    absent |= doubtful
    if shown := sorted(absent - {"nan", "NA", "-2147483648"}):
        count = sum(levels[word] for word in shown)
        notes.append(_missing_note(name, count, listing(map(repr, shown))))
    return absent, notes


def _values(
    name: str, levels: Counter[str], decimal: str | None, notes: list[str]
) -> dict[str, float]:
    """The levels that are numbers."""
    likely = {level: level for level in levels if not level[0].isalpha() and level not in DASHES}
    if len(likely) > MIN_GROUP and all(level.endswith("%") for level in likely):
        likely = {level: level[:-1] for level in likely}
    try:
        decimal = decimal or decimal_mark((("", text) for text in likely.values()), "")
    except MofaError:  # It quotes a patient's value, which a result must not.
        notes.append(f"Commas in {name!r} could be decimal marks or thousands: add --decimal.")
        return {}
    found = ((level, number(text, decimal)) for level, text in likely.items())
    return {level: value for level, value in found if value is not None}


def _missing_codes(values: dict[str, float]) -> list[str]:
    """The levels such as -999 that lie far outside the others, as codes for no value do."""
    rest = [value for value in values.values() if value not in _CODES]
    if len(set(rest)) < 2 or len(rest) == len(values):
        return []
    low, high = min(rest), max(rest)
    reach = 3 * (high - low)
    return [
        level
        for level, value in values.items()
        if value in _CODES and (value < 0 <= low or not low - reach <= value <= high + reach)
    ]


def _group_names(name: str, levels: Counter[str], notes: list[str]) -> dict[str, str]:
    """The group of each level: its commonest spelling, or a number in place of a name or date."""
    keys = _level_keys([level for level, _ in levels.most_common()])
    spelling = {key: level for level, key in reversed(keys.items())}
    if len(spelling) < len(levels):
        notes.append(f"Values of {name!r} that differ only in case or form are one group.")
    is_dates = sum(bool(_DATE.fullmatch(level)) for level in levels) > len(levels) / 2
    if is_dates or (_NAMED.fullmatch(name) and not set(spelling) <= _YES_NO):
        notes.append(f"{name!r} may hold names, ids or dates, so its groups are numbered by size.")
        spelling = {key: f"group {at}" for at, key in enumerate(dict.fromkeys(keys.values()), 1)}
    return {level: spelling[key] for level, key in keys.items()}


def _level_keys(levels: list[str]) -> dict[str, str]:
    """What the spellings of one group have in common."""
    keys = {level: _level_key(level) for level in levels}
    folded = {key.casefold() for key in keys.values()}
    caseless = {code for codes in _CASELESS if codes <= folded for code in codes}
    caseless |= {"iv"} if "iii" in caseless else set()
    return {level: k.casefold() if k.casefold() in caseless else k for level, k in keys.items()}


def _level_key(level: str) -> str:
    level = re.sub(r"^(\d+)\.0$", r"\1", plain(level)).removesuffix(".")
    if level in DASHES:
        return "-"
    # Case tells short codes apart, such as the genotypes AA, Aa and aa.
    is_code = (len(level) < 3 and level.casefold() != "no") or _GENOTYPE.fullmatch(level)
    return level if is_code else " ".join(level.casefold().split())


def has_value(name: str, cells: list[str], values: list[str]) -> NDArray[np.bool_]:
    """Which cells hold one of the values, in any spelling that would be one group."""
    key_of = _level_keys([*set(cells), *values])
    keys = [key_of[cell] for cell in cells]
    for value in values:
        if key_of[value] not in keys:
            found = listing(map(repr, Counter(cells)), 10)
            raise MofaError(f"No sample has {value!r} in {name!r}.", f"It has {found}.")
    return np.isin(keys, [key_of[value] for value in values])


def natural_order(level: str) -> list[str]:
    """A sort key that puts 2 before 10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", level)]


def check_label(column: Column) -> None:
    if column.kind == "identifier":
        raise MofaError(f"Column {column.name!r} identifies patients, so it cannot be the label.")
    if len(column.counts()) < 2:
        raise MofaError(
            f"Column {column.name!r} cannot be the label: that needs two groups of at least "
            f"{MIN_GROUP} patients. Choose a column of categories with --label."
        )
