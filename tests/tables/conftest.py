import pytest

from porthole_tables.database import Database
from porthole_tables.query import query
from porthole_tables.sources import Source
from porthole_tables.summaries import Summaries, describe


class Folder:
    """A folder of files, and the server's three tools on it, without a process."""

    def __init__(self, path, ids=("mrn", "name"), min_group=10, seconds=60, gigabytes=1):
        self.path = path
        self.database = Database([Source(path, list(ids), min_group)], seconds, gigabytes)
        self._summaries = Summaries(self.database)

    def write(self, name, header, rows=()):
        lines = [header, *(",".join("" if c is None else str(c) for c in row) for row in rows)]
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_text("\n".join(lines) + "\n")

    def _begin(self):
        self.database.files_read = set()
        self.database.refresh()
        return self.database

    def describe(self):
        return describe(self._begin())

    def summarize(self, table="t", **arguments):
        self._begin()
        return self._summaries.summarize(table, **arguments)

    def query(self, sql, **inputs):
        return query(self._begin(), sql, inputs)["rows"]


@pytest.fixture
def make_folder(tmp_path):
    return lambda **options: Folder(tmp_path.resolve(), **options)


@pytest.fixture
def folder(make_folder):
    return make_folder()


@pytest.fixture
def wards(folder):
    """Wards of 40, 30, 20 and 3 people. Their ages are 0 to 92."""
    names = "A" * 40 + "B" * 30 + "C" * 20 + "D" * 3
    rows = [(f"{i:05}", f"Person{i}", ward, i, 100.5 + i) for i, ward in enumerate(names)]
    folder.write("t.csv", "mrn,name,ward,age,sbp", rows)
    return folder
