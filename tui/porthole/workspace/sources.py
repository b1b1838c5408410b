"""The files on this machine that a server's code comes from, and which of them have changed."""

import os
import re
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain, islice
from pathlib import Path
from typing import Self

from porthole.config.files import read_text
from porthole.config.programs import imports_from, scripts
from porthole.config.settings import Config, ServerConfig
from porthole.config.variables import expand
from porthole.errors import UsageError
from porthole.gate.globs import literal

# How many files and folders are looked at, nearest first. A script may lie in a home folder.
MAX_ENTRIES = 20_000
# A folder that starts with this many files that are not source holds data.
_DATA_FILES = 200
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_ANY_CODE = (*_JAVASCRIPT, ".py", ".sh", ".rb", ".R", ".jar", ".go", ".rs", ".java", ".kt", ".cs")
_INSTALLED = {"node_modules", "site-packages", "dist-packages", "__pycache__"}
# A folder that holds one of these is an environment or a build's cache.
_NOT_SOURCE = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}
_PROJECT_RUNNERS = ("uv", "poetry", "pixi", "npm", "pnpm", "yarn", "bun", "deno", "go", "cargo")


@dataclass(frozen=True)
class Source:
    """Absolute globs, in which `*` also crosses folders. Without any, the code is not local."""

    globs: tuple[str, ...]

    @classmethod
    def of(cls, server: ServerConfig, config: Config) -> Self:
        try:
            server = expand(server, config)
        except UsageError:
            return cls(())
        folder, command = Path(server.cwd).absolute(), server.command
        if isinstance(server.watch, list):
            named = [os.path.normpath(folder / os.path.expanduser(glob)) for glob in server.watch]
            return cls(tuple(f"{each}/*" if Path(each).is_dir() else each for each in named))
        globs = []
        for script in (Path(os.path.realpath(folder / word)) for word in scripts(command)):
            if script.parent.is_dir() and _INSTALLED.isdisjoint(script.parts):
                suffixes = _JAVASCRIPT if script.suffix in _JAVASCRIPT else (script.suffix,)
                globs += [f"{_literal(script.parent)}/*{suffix}" for suffix in suffixes]
        if imports_from(folder, command):
            globs.append(f"{_literal(folder)}/*.py")
        elif not globs and command and (server.watch or _runs_a_project(folder, command)):
            globs += [f"{_literal(folder)}/*{suffix}" for suffix in _ANY_CODE]
            if "/" in command[0]:
                globs.append(_literal(Path(os.path.normpath(folder / command[0]))))
        return cls(tuple(dict.fromkeys(globs)))

    def holds(self, path: str) -> bool:
        # Editors keep their drafts and locks beside the file.
        is_draft = re.search(r"/[.#][^/]*$|~$", path)
        return any(
            fnmatchcase(path, glob.replace("**/", "*")) and not (is_draft and glob.endswith("*"))
            for glob in self.globs
        ) and not path.rpartition("/")[2].startswith(".#")

    def has_like(self, path: str) -> bool:
        """Whether a file elsewhere is of a kind that a link here could lead to."""
        return any(glob.endswith(("*", Path(path).suffix or "*")) for glob in self.globs)

    def folders(self) -> list[str]:
        """Where a save shows. For a link to a file, that is beside the file itself."""
        found = (
            path if is_folder else str(Path(path).resolve().parent)
            for path, is_folder in islice(self._walk(), MAX_ENTRIES)
            if is_folder or (self.holds(path) and Path(path).is_symlink() and Path(path).exists())
        )
        return list(dict.fromkeys(found))

    def changed_since(self, moment: float, most: int = MAX_ENTRIES) -> list[str]:
        files = (path for path, is_folder in islice(self._walk(), most) if not is_folder)
        return [path for path in files if self.holds(path) and has_changed(path, moment)]

    def _is_not_source(self, entries: list[os.DirEntry[str]]) -> bool:
        if any(each.name in _NOT_SOURCE for each in entries):
            return True
        return len(entries) == _DATA_FILES and not any(self.holds(each.path) for each in entries)

    def _walk(self) -> Iterator[tuple[str, bool]]:
        """Each path and whether it is a folder, leaving out what was installed or is hidden."""
        roots: dict[str, bool] = {}
        for glob in self.globs:
            start, *rest = re.split(r"[*?]|\[(?![*?[]\])", glob, maxsplit=1)
            root = re.sub(r"\[([*?[])\]", r"\1", start.rpartition("/")[0]) or "/"
            roots[root] = roots.get(root, False) or bool(rest)
        waiting, seen = deque(roots.items()), set(map(os.path.realpath, roots))
        while waiting:
            folder, is_deep = waiting.popleft()
            with suppress(OSError), os.scandir(folder) as listing:
                first = list(islice(listing, _DATA_FILES))
                if folder not in roots and self._is_not_source(first):
                    continue
                yield folder, True
                for entry in chain(first, listing):
                    if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):  # noqa: PTH112
                        yield entry.path, False
                    elif is_deep:
                        # A link may lead to a folder that is known, or in a circle.
                        inside = {os.path.realpath(it): it for it in _source_folders(entry)}
                        waiting += [(inside[real], True) for real in inside.keys() - seen]
                        seen.update(inside)


def _source_folders(entry: os.DirEntry[str]) -> list[str]:
    """The folder itself, or of installed packages those that `npm link` or a workspace links."""
    if entry.name != "node_modules":
        return [entry.path] * may_hold_source(entry.name)
    packages = chain(Path(entry).glob("*"), Path(entry).glob("@*/*"))
    links = (each for each in packages if each.is_symlink() and each.is_dir())
    return [str(each) for each in links if _INSTALLED.isdisjoint(each.resolve().parts)]


def watch(config: Config, servers: Iterable[str] | None = None) -> list[str]:
    """Turn `watch` on for these servers, or else for all whose source is at hand. Names them."""
    if servers is None:
        servers = [name for name, each in config.servers.items() if Source.of(each, config).globs]
    chosen = [config.server(name) for name in servers]
    for server in chosen:
        if not server.command and not server.problem:
            raise UsageError(f"{server.name} is a URL, so Porthole cannot restart it on a save.")
        server.watch = server.watch or True
    return [server.name for server in chosen]


def may_hold_source(folder_name: str) -> bool:
    return not folder_name.startswith(".") and folder_name not in _INSTALLED


def has_changed(path: str, moment: float) -> bool:
    """A file that is gone has changed. One from the future has a wrong clock, and has not."""
    try:
        facts = os.stat(path)  # noqa: PTH116 (on every call's path)
    except OSError:
        return not os.path.lexists(path)
    return moment < facts.st_ctime <= time.time()


def _runs_a_project(folder: Path, command: list[str]) -> bool:
    """Through a project's runner, or as a program or package that the project installs."""
    program = Path(command[0]).name
    if program in _PROJECT_RUNNERS:
        return not {"run", "start"}.isdisjoint(command)
    if imports_from(folder / "src", command):
        return True
    try:
        project = read_text(folder / "pyproject.toml")
    except UsageError:
        return False
    return bool(re.search(rf"""(?m)^["']?{re.escape(program)}["']? *= *["'][\w.]+:""", project))


def _literal(path: Path) -> str:
    return literal(str(path).removesuffix("/"))
