"""Every feature on inputs that nothing was tuned to, at the usual size and at ten times that."""

from collections.abc import Iterator

from tests.benchmarks.rows import Row
from tests.benchmarks.wide import commands, gateway, people, screen

PARTS = {
    "gateway": gateway.rows,
    "commands": commands.rows,
    "screen": screen.rows,
    "people": people.rows,
}


def measure(*parts: str) -> Iterator[Row]:
    for part in parts or PARTS:
        yield from PARTS[part]()
