"""The porthole-tables command."""

import argparse
import gc
import json
import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from porthole_tables.sources import MIN_GROUP, Source

if TYPE_CHECKING:
    from porthole_tables.database import Database


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="porthole-tables",
        description="Serve summaries and read-only SQL on CSV, TSV, Parquet and xlsx files over "
        "MCP, on standard input and output.",
    )
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="PATH", help="a file or a folder")
    add("--ids", default="", metavar="A,B", help="the columns that identify a person, main first")
    add("--min-group", type=int, default=MIN_GROUP, metavar="N", help="default: %(default)s")
    example = '{"path": "data", "ids": ["mrn"], "min_group": 5}'
    add("--source", action="append", default=[], metavar="JSON", help=f"repeatable: {example}")
    add("--max-seconds", type=float, default=60, metavar="N", help="for one query; default: 60")
    add("--max-gb", type=float, default=4, metavar="N", help="of memory; default: 4")
    options = parser.parse_intermixed_args()
    shared = {"ids": options.ids.split(","), "min_group": options.min_group}
    try:
        entries = [*({"path": path} for path in options.paths), *map(json.loads, options.source)]
        sources = [Source(**shared | entry) for entry in entries]
    except (ValueError, TypeError):
        parser.error(f"--min-group must be above 0, and a source is written {example}")
    if missing := [path for path in options.paths if not path.exists()]:
        parser.error(f"{missing[0]} does not exist")
    if min(options.max_seconds, options.max_gb) <= 0:
        parser.error("--max-seconds and --max-gb must be above 0")

    def start() -> "Database":
        from porthole_tables.database import Database

        database = Database(sources, options.max_seconds, options.max_gb)
        worker.submit(database.preload)
        return database

    # DuckDB's own limit leaves out what its functions allocate.
    with suppress(ValueError, OSError):
        most = int((1.5 * options.max_gb + 1) * 1e9)
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # DuckDB reads the files in one thread while this one imports the SDK, which takes as long.
    gc.disable()
    worker = ThreadPoolExecutor(1)
    database = worker.submit(start)
    from porthole_tables.server import serve

    gc.freeze()
    gc.enable()
    serve(database.result(), worker)
    # Nothing is written, so there is no reason to wait for a file that is still being read.
    os._exit(0)
