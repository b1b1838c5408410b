"""The porthole-module command."""

import argparse
import os
import signal
import sys
from typing import TextIO


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="porthole-module",
        description="Serve the public functions of Python modules as MCP tools, "
        "on standard input and output.",
    )
    add = parser.add_argument
    add("modules", nargs="+", metavar="MODULE", help="a name such as lab.stats, or a .py file")
    add("--read-only", action="store_true", help="tell clients that no function changes anything")
    options = parser.parse_args()

    wire = _take_standard_streams()
    # Otherwise Ctrl+C would look like an error in whichever function is running.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A script must not parse our arguments as its own, nor wait for a plot window to close.
    del sys.argv[1:]
    os.environ.setdefault("MPLBACKEND", "Agg")

    from porthole_module.catalog import collect_tools
    from porthole_module.server import serve

    tools = collect_tools(options.modules, lambda line: print(line, file=sys.stderr))
    if not tools:
        parser.exit(2, f"{parser.prog}: there is no function to serve.\n")
    serve(tools, *wire, read_only=options.read_only)


def _take_standard_streams() -> tuple[TextIO, TextIO]:
    """Keep the protocol's pipes to ourselves.

    From here on, Python code, C code and child processes all read an empty input and print to
    standard error. The SDK does the same, but only once it serves, which is after the imports.
    """
    reader = os.fdopen(os.dup(0), encoding="utf-8", errors="replace")
    writer = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    empty = os.open(os.devnull, os.O_RDONLY)
    os.dup2(empty, 0)
    os.close(empty)
    os.dup2(2, 1)
    sys.stdout = os.fdopen(1, "w", 1, "utf-8", "backslashreplace", closefd=False)
    return reader, writer
