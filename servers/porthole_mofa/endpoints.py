"""Which time belongs to which event, and what their columns say of each patient."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from porthole_mofa.answers import MIN_GROUP, some
from porthole_mofa.columns import Column
from porthole_mofa.errors import ChoiceError, MofaError, choose, listing, split_names
from porthole_mofa.model import Matrix
from porthole_mofa.sources import Endpoint

Columns = Mapping[str, Column]

_STEMS = re.compile(
    r"os|[pdre]fs|dss|d[mr]fs|bcss|css|[dp]fi|tt(f?t|[dpre])|relapse|recurrence|progression"
    r"|(overall )?surv(ival)?|(disease|progression|relapse|event) free( survival)?"
)
_FOLLOWED = re.compile(
    r"\b(follow ?up|futime)\b|\b(time|days|weeks|months|years) (to|until) "
    r"(death|last|event|relapse|recur|progress|metast|(first |next )?treat|new tumou?r)"
)
_UNITS = {"time", "duration", "days", "day", "weeks", "months", "month", "mo", "years", "yrs"}
_YES = {"1", "true", "t", "yes", "y"}
_NO = {"0", "false", "f", "no", "n"}
_HAPPENED = {"dead", "deceased", "died", "death", "event", "progressed", "progression"}
_HAPPENED |= {"relapse", "relapsed", "recurred", "recurrence"}
# In a column named with one of these, "yes" may mean that nothing happened.
_REVERSED = {"censor", "censored", "censoring", "cens", "cnsr", "alive", "living", "free"}
_REVERSED |= {"survived", "survivor", "surviving", "remission", "no", "not", "non", "without"}


class Outcomes(NamedTuple):
    times: Matrix
    events: Matrix  # 1, or 0 for a censored time; NaN if unknown
    notes: list[str]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _stem(name: str) -> str:
    return " ".join(word for word in _words(name) if word not in {*_UNITS, "status", "event"})


def looks_like_time(column: Column) -> bool:
    """Whether it holds numbers and is named like a time to an event."""
    words = _words(column.name)
    is_named = _STEMS.fullmatch(_stem(column.name)) or _FOLLOWED.search(" ".join(words))
    has_unit = bool(_UNITS.intersection(words))
    return bool(is_named) and column.kind == "numeric" and (has_unit or not column.is_coded)


def paired_by_name(columns: Columns) -> list[Endpoint]:
    """The pairs that are named after one well-known endpoint, as OS_MONTHS and OS_STATUS are."""
    by_stem: dict[str, list[Column]] = {}
    for name in columns:
        if _STEMS.fullmatch(stem := _stem(name)):
            by_stem.setdefault(stem, []).append(columns[name])
    found = []
    for alike in by_stem.values():
        events = [column for column in alike if not looks_like_time(column)]
        if len(events) == 1 and _usual_events(events[0]):
            found += [Endpoint(c.name, events[0].name) for c in alike if looks_like_time(c)]
    return found


def completed(columns: Columns, given: Endpoint, known: list[Endpoint]) -> Endpoint:
    """With the columns' own spelling, and what it leaves open taken from a `known` endpoint."""
    parts = time_columns(columns, [given])
    time = ",".join(choose("metadata column", name, columns) for name in parts)
    event = given.event and choose("metadata column", given.event, columns)
    fitting = [end for end in known if time in ("", end.time) and event in ("", end.event)]
    if len(fitting) == 1:
        return fitting[0] if given.value is None else fitting[0]._replace(value=given.value)
    if not time or not event:
        raise ChoiceError(
            "Name both the column of times and its column of events, with time and event, or "
            f"declare them with --time and --event. Known pairs: {described(known)}."
        )
    return Endpoint(time, event, given.value)


def described(endpoints: list[Endpoint]) -> str:
    return listing(f"{end.time} with {end.event}" for end in endpoints)


def time_columns(columns: Columns, endpoints: list[Endpoint]) -> list[str]:
    return split_names((end.time for end in endpoints), columns)


def outcomes(columns: Columns, endpoint: Endpoint) -> Outcomes:
    parts = [columns[name] for name in time_columns(columns, [endpoint])]
    for part in parts:
        if part.kind != "numeric":
            raise ChoiceError(
                f"Column {part.name!r} does not hold times: they must be numbers, such as the days "
                "from diagnosis to the event or the last visit."
            )
    events, meaning = _events(columns[endpoint.event], endpoint.value)
    notes = [meaning, *(note for part in [*parts, columns[endpoint.event]] for note in part.notes)]
    times = _joined(parts, events, notes)
    if abs(lean := _lean(times, events)) > 0.5:
        raise MofaError(
            f"Column {endpoint.time!r} is blank for most patients "
            f"{'without' if lean > 0 else 'with'} the event, and leaving them out would bias the "
            "result. Join the time to the event and to the last visit with a comma, as in "
            "days_to_death,days_to_last_follow_up."
        )
    if negative := int((times < 0).sum()):
        notes.append(f"Negative times count as missing, for {some(negative)} patients.")
    return Outcomes(np.where(times < 0, np.nan, times), events, notes)


def _lean(times: Matrix, events: Matrix) -> float:
    """Near 1 if only patients with the event have a time, and near -1 if only the others do."""
    known = [np.isfinite(times[events == value]) for value in (1, 0)]
    return float(known[0].mean() - known[1].mean()) if min(map(len, known)) >= MIN_GROUP else 0


def _joined(parts: list[Column], events: Matrix, notes: list[str]) -> Matrix:
    """Each patient's time, from the column that those with the same outcome usually have."""
    parts = sorted(parts, key=lambda part: -_lean(part.numbers, events))
    times = np.full(len(events), np.nan)
    for first, last in zip(parts, reversed(parts), strict=True):
        times = np.where(np.isnan(times), np.where(events == 1, first.numbers, last.numbers), times)
    if len(parts) > 1 and _lean(parts[0].numbers, events) > 0.5:
        name, is_dated = parts[0].name, np.isfinite(parts[0].numbers)
        for rows, what in (
            (is_dated & (events == 0), f"have a time in {name} but no event, and are censored"),
            (~is_dated & (events == 1), f"have the event but no time in {name}"),
        ):
            if count := int((rows & np.isfinite(times)).sum()):
                notes.append(f"Check the metadata: {some(count)} patients {what}.")
    return times


def _events(column: Column, value: str | None) -> tuple[Matrix, str]:
    """1 for an event, 0 for a censored time and NaN for neither, and a note that says which."""
    levels, shown = column.levels, listing(map(repr, column.counts()), 10)
    if column.kind == "identifier":
        raise ChoiceError(f"Column {column.name!r} identifies patients, so it holds no events.")
    if value is not None:
        wanted = value.strip().casefold().removesuffix(".0")
        happened = [level for level in levels if wanted in _readings(level)]
        if not set(happened) & set(column.counts()):
            raise MofaError(
                f"Fewer than {MIN_GROUP} patients have {value[:80]!r} in {column.name!r}. "
                f"Choose the event's value from: {shown}."
            )
    else:
        happened = _usual_events(column)
        if not happened and not (levels and all(_readings(level) & _NO for level in levels)):
            raise MofaError(
                f"It is not clear which value of {column.name!r} means that the event happened. "
                "Give event_value, or --event-value; any other value then counts as censored. "
                + " ".join([f"Its groups: {shown}.", *column.warnings])
            )
    events = np.where(column.labels == "", np.nan, np.isin(column.labels, happened))
    named = listing(repr(level) for level in happened if level in column.counts())
    rest = [f"{level!r} ({n})" for level, n in column.counts().items() if level not in happened]
    others = f": {listing(rest, 10)}" * (len(levels) > 2 and bool(rest))
    return events, f"An event is {column.name} = {named}. Any other value is censored{others}."


def _readings(level: str) -> set[str]:
    """The value, and each half of one such as cBioPortal's 1:DECEASED."""
    whole = level.casefold().removesuffix(".0")
    return {whole, *map(str.strip, whole.split(":"))}


def _usual_events(column: Column) -> list[str]:
    """The values that mean an event. Empty if that is in doubt."""
    levels, words = column.levels, set(_words(column.name))
    named = [level for level in levels if _readings(level) & _HAPPENED]
    if len(named) == 1 and len(levels) <= 2:
        return named
    if words & _REVERSED or (words & {"survival", "surv"} and not words & {"status", "event"}):
        return []
    is_clear = all(_readings(level) & (_YES | _NO) for level in levels)
    return [level for level in levels if is_clear and _readings(level) & _YES]
