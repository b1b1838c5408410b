"""The answers' shapes, which become the tools' output schemas, and how numbers are rounded.

None stands for a missing number.
"""

import math
from typing import NotRequired

from typing_extensions import TypedDict  # pydantic refuses typing's before Python 3.12

MIN_GROUP = 5  # patients; a smaller group is not named or reported by value
FEW = f"fewer than {MIN_GROUP}"
ACTIVE_R2 = 2.5  # percent, summed over views

Numbers = dict[str, float | None]
Symbols = dict[str, str | None]


class DataSummary(TypedDict):
    views: dict[str, dict[str, int]]
    subtype_counts: dict[str, int]
    label: str | None
    groups: NotRequired[dict[str, int]]
    notes: list[str]


class SplitSummary(TypedDict):
    n_train: int
    n_test: int
    features_per_view: dict[str, int]
    notes: list[str]


class ActiveFactors(TypedDict):
    active_factors: list[str]
    total_r2: Numbers
    stability: NotRequired[Numbers]
    notes: list[str]


class FactorR2(TypedDict):
    factor: str
    r2_by_view: Numbers
    top_view: str | None
    r2_of_pseudo_data: NotRequired[Numbers]
    r2_by_group: NotRequired[dict[str, Numbers]]
    notes: list[str]


class VarianceExplained(TypedDict):
    r2: dict[str, Numbers]
    r2_of_all_factors: Numbers
    r2_of_pseudo_data: NotRequired[dict[str, Numbers]]
    factor_correlations: Numbers
    notes: list[str]


class FactorRow(TypedDict):
    factor: str
    caution: NotRequired[str]  # what the checks of the fit found


class Association(FactorRow):
    eta_squared: float | None
    patients: int
    left_out: int


class HeldOutAssociation(FactorRow):
    eta_squared_train: float | None
    eta_squared_test: float | None
    left_out_train: int
    left_out_test: int


class TopFeatures(TypedDict):
    factor: str
    view: str
    top_negative: dict[str, float]
    top_positive: dict[str, float]
    names: NotRequired[dict[str, str]]
    symbols: Symbols
    notes: list[str]


class FeatureWeights(TypedDict):
    feature: str
    weights: dict[str, Numbers]
    symbols: Symbols
    notes: list[str]


class Confused(TypedDict):
    true: str
    predicted: str
    count: int


class Classification(TypedDict):
    metrics: dict[str, float]
    most_confused: Confused | None
    notes: list[str]


class Score(TypedDict):
    metric: str
    value: float
    low: float
    high: float


class Confusion(TypedDict):
    confusion: dict[str, dict[str, int]]
    scores: list[Score]
    n_test: int
    notes: list[str]


class ColumnSummary(TypedDict):
    column: str
    kind: str
    patients: int
    missing: int
    summary: str


class ColumnAssociation(FactorRow):
    column: NotRequired[str]
    eta_squared: NotRequired[float | None]
    r: NotRequired[float | None]
    p_groups: NotRequired[float | None]
    p_trend: NotRequired[float | None]
    p_value: float | None
    p_adjusted: float | None


class Associations(TypedDict):
    column: str
    kind: str
    patients: int
    left_out: int
    associations: list[ColumnAssociation]
    notes: list[str]


class Group(TypedDict):
    group: str
    mean: float
    sd: float
    patients: int


class FactorByGroup(TypedDict):
    factor: str
    column: str
    groups: list[Group]
    left_out: int
    notes: list[str]


class Hazard(FactorRow):
    hazard_ratio: float | None
    low: float | None
    high: float | None
    p_value: float | None
    p_adjusted: float | None


class Covariate(TypedDict):
    covariate: str
    per: str
    hazard_ratio: float | None
    low: float | None
    high: float | None
    p_value: float | None


class Survival(TypedDict):
    time: str
    event: str
    patients: int
    events: int
    left_out: int
    factors: list[Hazard]
    covariates: list[Covariate]
    notes: list[str]


class EnrichedSet(TypedDict):
    set: str
    genes: int
    end: str
    mean_weight: float | None
    p_value: float | None
    p_adjusted: float | None


class Enrichment(TypedDict):
    factor: str
    view: str
    sets_tested: int
    sets: list[EnrichedSet]
    notes: list[str]


def some(count: int) -> str:
    """A count of patients that does not single out a few."""
    return str(count) if count >= MIN_GROUP else FEW


def rounded(value: float) -> float | None:
    return round(float(value), 3) + 0.0 if math.isfinite(value) else None


def significant(value: float, digits: int = 3) -> float | None:
    return float(f"{value:.{digits}g}") if math.isfinite(value) else None


def round_step(least: float) -> float:
    """The first of 1, 2 and 5 times a power of ten that reaches `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * times for times in (1, 2, 5, 10, 20) if power * times >= least)
