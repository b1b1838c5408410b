"""The paths that are served, and the files under them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

MIN_GROUP = 10
SUFFIX = re.compile(r"\.([ct]sv(\.gz)?|parquet|xlsx)$", re.IGNORECASE)


class Source:
    def __init__(self, path: str | Path, ids: list[str], min_group: int) -> None:
        if not isinstance(ids, list) or type(min_group) is not int or min_group < 1:
            raise ValueError("ids must be a list, and the smallest group a whole number above 0")
        self.path = Path(os.path.expanduser(path)).resolve()
        self.ids, self.min_group = [name for name in map(folded, ids) if name], min_group

    def files(self) -> Iterator[Path]:
        """Leaves out hidden files, Excel's lock files, and links that lead outside the path."""
        found = [self.path]
        for folder, folders, names in os.walk(self.path):
            folders[:] = [name for name in folders if name[0] != "."]
            found += [Path(folder, name) for name in names if not name.startswith((".", "~$"))]
        for path in (path.resolve() for path in found if SUFFIX.search(path.name)):
            if path.is_relative_to(self.path) and SUFFIX.search(path.name) and path.is_file():
                yield path


def folded(name: str) -> str:
    """`Patient ID` and `patient_id` are one name."""
    return re.sub(r"[\W_]", "", str(name).casefold())
