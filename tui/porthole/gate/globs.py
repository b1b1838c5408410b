"""Read and write the `SERVER` and `SERVER.TOOL` globs of the options that grant something."""

import re
import shlex
from collections.abc import Collection
from fnmatch import fnmatchcase

from porthole.models.verdicts import Origin


def names(glob: str, tool: Origin, servers: Collection[str]) -> bool:
    """Whether the glob names this tool.

    Server and tool are matched apart, so that `lab.*` does not reach a server called `lab.public`.
    Where the glob starts with configured names, the longest of them is the server.
    """
    ends = [*(at for at, character in enumerate(glob) if character == "."), len(glob)]
    known = {*servers, *map(literal, servers)}
    ends = [end for end in ends if glob[:end] in known][-1:] or ends
    return any(
        fnmatchcase(tool.server, glob[:end])
        and (end == len(glob) or fnmatchcase(tool.tool, glob[end + 1 :]))
        for end in ends
    )


def glob_of(tool: Origin, servers: Collection[str]) -> str:
    """The glob that names this tool and no other."""
    name = literal(tool.tool)
    longer = (other for other in servers if len(other) > len(tool.server))
    if any(f"{tool.server}.{tool.tool}.".startswith(f"{other}.") for other in longer):
        # With every character in brackets, no part can be read as another server's name.
        name = "".join(each if each in "!^" else f"[{each}]" for each in tool.tool)
    return f"{literal(tool.server)}.{name}"


def literal(name: str) -> str:
    """The glob that matches only this name."""
    return re.sub(r"[*?[]", r"[\g<0>]", name)


def option(name: str, glob: str) -> str:
    """The option as it would be typed in a shell."""
    return f"{name}{'=' if glob.startswith('-') else ' '}{shlex.quote(glob)}"
