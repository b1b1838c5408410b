"""Where a cohort's files are, and the little that must be known of it to list the tools."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from porthole_mofa.errors import MofaError, choose, split_names

MODEL_FILE = "model.hdf5"
SETTINGS_FILE = "settings.json"
IDS_FILE = "ids.csv"
VIEW_NAME = re.compile(r"\w[\w .+-]*")

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds the data inside the package; a checkout holds it at the top.
DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parents[1] / "data"
PACKED_MODEL = DATA / "model"
PACKED_TABLES = DATA / "brca"
PACKED_GENE_SETS = {name: DATA / f"gene-sets/{name}.gmt.gz" for name in ("hallmark", "reactome")}


class Endpoint(NamedTuple):
    """A time, and the column that says whether it ended in an event."""

    time: str = ""  # a column, or several joined by commas
    event: str = ""
    value: str | None = None  # that means the event happened, where the column leaves doubt

    @property
    def name(self) -> str:
        return self.time.partition(",")[0]

    def columns(self, known: Collection[str]) -> list[str]:
        return split_names([self.time, self.event], known)


@dataclass(frozen=True)
class Tables:
    """A user's tables, with the options that settle what the files leave open."""

    views: dict[str, Path] = field(default_factory=dict)
    metadata: Path | None = None
    label: str | None = None
    id_column: str | None = None
    samples_in: str | None = None
    decimal: str | None = None
    columns: list[str] | None = None  # the only metadata columns to know
    missing: list[str] = field(default_factory=list)  # further words for no value in metadata
    gene_sets: dict[str, Path] = field(default_factory=dict)  # beside the packed ones
    endpoints: list[Endpoint] = field(default_factory=list)
    patients: str | None = None  # whom tests use: "all" or "training"
    feature_names: list[Path] = field(default_factory=list)

    @property
    def collections(self) -> dict[str, Path]:
        """Every collection of gene sets, the user's own first."""
        return self.gene_sets | PACKED_GENE_SETS | self.gene_sets

    def wanted(self, columns: list[str]) -> list[str]:
        """Those of the metadata's columns that `columns` leaves, or another option names."""
        if self.columns is None:
            return columns
        timed = (name for end in self.endpoints for name in end.columns(columns))
        named = filter(None, [*self.columns, self.label, *timed])
        kept = {choose("metadata column", name, columns) for name in named}
        return [name for name in columns if name in kept]


@dataclass(frozen=True)
class Choices:
    """How to fit."""

    factors: int | None = None
    max_features: int = 2000
    test_size: float | None = None
    iterations: int = 500
    seed: int = 42
    seeds: int = 3
    projection: str = "joint"
    group: str | None = None
    with_data: bool = True
    exclude: list[str] = field(default_factory=list)
    where: list[str] = field(default_factory=list)
    likelihoods: dict[str, str] = field(default_factory=dict)
    transforms: dict[str, str] = field(default_factory=dict)


class Outline(NamedTuple):
    views: list[str]
    factors: list[str]
    label: str | None
    columns: list[str]

    @property
    def default_view(self) -> str:
        return "transcriptomics" if "transcriptomics" in self.views else self.views[0]

    @property
    def factor_range(self) -> str:
        return f"{self.factors[0]} to {self.factors[-1]}"

    def factor(self, name: str) -> int:
        """The position of "Factor2", "factor 2" or "2"."""
        digits = name.casefold().strip().removeprefix("factor").strip(" _")
        wanted = f"Factor{digits}" if f"Factor{digits}" in self.factors else name
        return self.factors.index(choose("factor", wanted, self.factors))


def factor_names(count: int) -> list[str]:
    return [f"Factor{number}" for number in range(1, count + 1)]


def split_part(path: Path) -> tuple[Path, str]:
    """The file, and what follows a `#`: a worksheet, a layer, or the start of columns' names."""
    name, mark, part = path.name.partition("#")
    return (path.with_name(name), part) if mark and name and not path.exists() else (path, "")


def model_file(path: Path) -> Path:
    file = path / MODEL_FILE if path.is_dir() else path
    if not file.is_file():
        raise MofaError(
            f"{file} does not exist. --model takes a MOFA .hdf5 file, "
            "or a folder written by `porthole-mofa fit`."
        )
    return file


def recorded_settings(path: Path = PACKED_MODEL) -> Any:
    return json.loads((path / SETTINGS_FILE).read_bytes())


def recorded_outline(path: Path) -> Outline | None:
    """The outline of a folder that `fit` wrote, read without any science library."""
    try:
        settings = recorded_settings(path)
        factors, columns = factor_names(settings["factors"]), settings.get("columns", [])
        return Outline(list(settings["views"]), factors, settings["label"], columns)
    except (OSError, ValueError, KeyError, TypeError):
        return None  # The model file holds the same facts; it only takes longer to open.
