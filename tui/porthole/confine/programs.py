"""A server's program: where it is, what environment it gets, and which files belong to it."""

import os
import re
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from porthole.config.programs import data_words, programs_in, runs_container
from porthole.config.settings import ServerConfig
from porthole.confine.inside.plan import Plan
from porthole.errors import Unreachable

CA_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "DENO_CERT"),
    *("GIT_SSL_CAINFO", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"),
)
PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_R_LIBRARIES = ("R_LIBS", "R_LIBS_USER", "R_LIBS_SITE")
_BASE = {
    *("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "TMPDIR", "TZ", "LANG", "LANGUAGE"),
    *("LD_LIBRARY_PATH", "JAVA_HOME", *_R_LIBRARIES, "SSL_CERT_DIR", *CA_VARIABLES),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"),
}
_FOR_CONTAINERS = {
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"),
    "CONTAINER_HOST",
}
_PRIVILEGED = ("sudo", "doas", "su", "pkexec", "snap", "flatpak", "bwrap", "firejail")
_CLASS_PATH = r"-cp|-classpath|--class-path"
_COMES_WITH = {"uvx": "uv", "npx": "Node.js", "npm": "Node.js", "node": "Node.js", "bunx": "Bun"}
_LANGUAGES = (
    *({".py", ".so"}, {".js", ".mjs", ".cjs", ".ts", ".node"}, {".R", ".r"}),
    *({".jar", ".java", ".class"}, {".sh"}, {".rb"}, {".pl"}),
)
_CODE = {suffix: language for language in _LANGUAGES for suffix in language}
_PROJECT_FILES = ("package.json", "pyproject.toml", "DESCRIPTION", "renv.lock")
_PROJECT_PARTS = ("uv.lock", ".python-version", "tsconfig.json", "src", "lib", "dist", "build")
# What a runtime or launcher looks for in its working folder.
_LOCAL_SETTINGS = (*_PROJECT_FILES, "node_modules", "uv.toml", ".Rprofile", "renv", "NAMESPACE")
# Where runtimes keep the user's libraries, in the home folder.
_USER_LIBRARIES = (
    *(".local/lib", ".cache/ms-playwright", ".node_modules", ".m2/repository", ".gradle/caches"),
    *("R/*-library", "Library/R", ".cache/R/renv", ".Rprofile"),
)
_SEARCH_PATHS = ("LD_LIBRARY_PATH", "NODE_PATH", "CLASSPATH", *_R_LIBRARIES)
# How many entries of a folder are looked at, so that a large one adds nothing to a start.
_MOST_ENTRIES = 500
_BIN = ("bin", "sbin", "shims")
_INSTALLATION_SIGNS = (
    *("pyvenv.cfg", "conda-meta", "lib/python3*", "lib/node_modules", "libexec"),
    *("lib*/R", "lib/*.jar"),
)
_INSTALLATION_PARTS = (
    *("bin", "lib", "lib64", "libexec", "include", "share", "etc", "ssl", "pyvenv.cfg"),
    *("conf", "jre", "release"),
    # These belong to pyenv and its kin.
    *("shims", "versions", "version", "plugins"),
)


class Launcher(NamedTuple):
    """A program that downloads a server and then runs it."""

    name: str
    interpreter: str
    # Each folder that it must write to: the variable that names it, and its usual place.
    caches: Mapping[str, str]
    settings: tuple[str, ...]

    def folders(self, environment: Mapping[str, str]) -> dict[str, str]:
        home = environment.get("HOME", "")
        cache = environment.get("XDG_CACHE_HOME", f"{home}/.cache")
        data = environment.get("XDG_DATA_HOME", f"{home}/.local/share")
        return {
            name: environment.get(name) or usual.format(home=home, cache=cache, data=data)
            for name, usual in self.caches.items()
        }


_UV_FOLDERS = {
    "UV_CACHE_DIR": "{cache}/uv",
    "UV_TOOL_DIR": "{data}/uv/tools",
    "UV_PYTHON_INSTALL_DIR": "{data}/uv/python",
}
_PNPM_FOLDERS = {"PNPM_HOME": "{data}/pnpm", "npm_config_cache_dir": "{cache}/pnpm"}
_LAUNCHERS = {
    ("uv", "uvx"): ("python3", _UV_FOLDERS, (".config/uv",)),
    ("pipx",): ("python3", {"PIPX_HOME": "{data}/pipx"}, (".config/pip",)),
    ("npm", "npx"): ("node", {"npm_config_cache": "{home}/.npm"}, (".npmrc",)),
    ("pnpm", "pnpx"): ("node", _PNPM_FOLDERS, (".npmrc",)),
    ("bunx",): ("node", {"BUN_INSTALL_CACHE_DIR": "{home}/.bun/install/cache"}, (".npmrc",)),
}


def add_program(plan: Plan, server: ServerConfig, variables: Mapping[str, str]) -> None:
    """Fill in what is run and where. Its environment is a small base, and its own `env`."""
    folder = Path(os.path.expanduser(server.cwd)).absolute()
    if not folder.is_dir():
        raise Unreachable(f"{server.name} cannot start: its `cwd`, {folder}, is not a folder.")
    # Rich would wrap a traceback in mid-word, and a secret that is split is not recognised.
    plan.environment = {"PATH": os.environ.get("PATH", os.defpath), "COLUMNS": "400"}
    names = _BASE | _FOR_CONTAINERS if runs_container(server.command) else _BASE
    for name, value in variables.items():
        if name in names or name.startswith("LC_") or name.lower() in PROXIES:
            plan.environment[name] = value
    plan.environment |= server.env
    plan.program = find_program(server, plan.environment["PATH"], folder)
    plan.arguments, plan.cwd = [plan.program, *server.command[1:]], str(folder.resolve())


def find_program(server: ServerConfig, search_path: str, folder: Path) -> str:
    """A bare name is looked up on PATH, then beside Porthole. Nothing is ever split at spaces."""
    name = os.path.expanduser(server.command[0])
    if os.sep in name:
        path = folder / name
        if shutil.which(path):
            return str(path)
        if os.path.isfile(path):  # noqa: PTH113
            raise Unreachable(
                f"{server.name} cannot start: {path} is not executable. "
                "Allow it with chmod +x, or put its interpreter first in `command`."
            )
        problem = f"there is no program at {path}. Correct its `command`."
    else:
        beside = [Path(sys.executable).parent, Path(sys.argv[0]).parent]
        places = [search_path, *(str(place) for place in beside if place.is_absolute())]
        if found := shutil.which(name, path=os.pathsep.join(filter(None, places))):
            return str(Path(found).absolute())
        problem = (
            f'the program "{name}" is not on PATH. '
            f"Install {_COMES_WITH.get(name, 'it')}, or give its full path in `command`."
        )
    if " " in name:
        problem += ' Arguments are separate items, as in ["program", "argument"].'
    raise Unreachable(f"{server.name} cannot start: {problem}")


def privileged_program(command: list[str]) -> str:
    """The program in the command, if any, that cannot start without gaining privileges."""
    found = filter(None, map(shutil.which, programs_in(command)))
    return next((name for it in found if (name := Path(it).resolve().name) in _PRIVILEGED), "")


def launcher_of(command: list[str]) -> Launcher | None:
    for name in (Path(word).name for word in programs_in(command)):
        for names, details in _LAUNCHERS.items():
            if name in names:
                return Launcher(name, *details)
    return None


def nearest_entries(top: str | Path, skipped: Collection[str] = ()) -> Iterator[os.DirEntry[str]]:
    """The first entries in and below a folder. Hidden folders and packages are not entered."""
    folders, left = [str(top)], _MOST_ENTRIES
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if (left := left - 1) < 0:
                    return
                yield entry
                if entry.is_dir(follow_symlinks=False) and not (
                    entry.path in skipped
                    or entry.name.startswith((".", "node_modules", "renv"))
                    or os.path.exists(f"{entry.path}/pyvenv.cfg")  # noqa: PTH110 (it never raises)
                ):
                    folders.append(entry.path)


class OwnFiles:
    """A server's program and libraries, found from how they are installed."""

    def __init__(self, plan: Plan, private: set[str]) -> None:
        command, folder, environment = plan.arguments, Path(plan.cwd), plan.environment
        self.paths = {folder / name for name in _LOCAL_SETTINGS}
        # Folders that it imports from, so it must be able to list them.
        self.listable: set[Path] = set()
        self._path = environment.get("PATH", os.defpath)
        self._home = Path(environment.get("HOME", "/"))
        self._private = private
        self._seen: set[Path] = set()
        for word in programs_in(command):
            self._program(word if os.sep not in word else str(folder / word))
        if java := environment.get("JAVA_HOME"):
            self._program(f"{java}/bin/java")
        # A script may also be named inside a word, as in source("server.R") or app.py:main.
        for word in {*command[1:], *re.split(r"""[\s'"():=]+""", " ".join(command[1:]))}:
            if Path(word).suffix in _CODE and os.path.isfile(folder / word):  # noqa: PTH113
                self._script((folder / word).resolve())
        # Node also runs a package's folder, or a script without its suffix.
        run = set(command[1:]).difference(data_words(command))
        for path in [folder / f"{word}{end}" for word in run for end in (".js", "/package.json")]:
            if os.path.isfile(path):  # noqa: PTH113 (it never raises)
                self._script(path.resolve())
        launcher = launcher_of(command)
        runs_project = launcher and (launcher.name in ("uv", "npm", "pnpm") or "." in run)
        if runs_project or "-m" in command:
            self._code_in(folder)
        if launcher:
            self._program(launcher.interpreter)
            self._program(str(folder / ".venv/bin/python"))
            self.paths.update(self._home / name for name in launcher.settings)
        for place in filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)):
            self._code_in(folder / place)
        lists = [environment.get(name, "") for name in _SEARCH_PATHS]
        lists += [word for option, word in pairwise(command) if re.fullmatch(_CLASS_PATH, option)]
        for place in filter(None, os.pathsep.join(lists).split(os.pathsep)):
            # The working folder is often on such a list, and holds data too.
            if folder.is_relative_to(library := (folder / place.removesuffix("*")).resolve()):
                self._code_below(library, _CODE[".jar"] | {".so"})
            else:
                self.paths.add(library)
        self.paths.update(path for name in _USER_LIBRARIES for path in self._home.glob(name))

    def _is_new(self, path: Path) -> bool:
        new = path not in self._seen
        self._seen.add(path)
        return new

    def _program(self, name: str) -> None:
        if not (found := shutil.which(name, path=self._path)) or not self._is_new(Path(found)):
            return
        real = Path(found).resolve()
        self.paths.add(real)
        places = {Path(found).parent, real.parent}
        installed = [self._installation(each.parent) for each in places if each.name in _BIN]
        with suppress(OSError), real.open("rb") as file:
            if (head := file.read(512)).startswith(b"#!"):
                # Installers write a long path on the second line, for /bin/sh to run.
                lines = os.fsdecode(head[2:]).split("\n")
                named = lines[:2] if "exec'" in "".join(lines[1:2]) else lines[:1]
                for word in re.findall(r"[^\s'\"]+", " ".join(named)):
                    self._program(word)
                if not any(installed) or "node_modules" in real.parts:
                    self._script(real)

    def _installation(self, prefix: Path) -> bool:
        """Add a virtual environment, a conda environment, or a language's own folder."""
        if prefix in (self._home, self._home / ".local", Path("/"), Path("/usr")):
            return True
        if not any(next(prefix.glob(sign), None) for sign in _INSTALLATION_SIGNS):
            return False
        if self._is_new(prefix):
            self.paths.update(prefix / part for part in _INSTALLATION_PARTS)
            for line in _lines(prefix / "pyvenv.cfg"):
                if base := re.match(r"home\s*=\s*(.+)", line):
                    self._installation(Path(base[1]).resolve().parent)
            for packages in prefix.glob("lib/python3*/site-packages"):
                self._editable_packages(packages)
        return True

    def _editable_packages(self, packages: Path) -> None:
        for file in packages.glob("*.pth"):
            for line in _lines(file):
                if line.startswith("/"):
                    self._code_in(Path(line))
        for file in packages.glob("__editable__*finder.py"):
            for line in _lines(file):
                if line.startswith("MAPPING"):
                    self.paths.update(map(Path, re.findall(r"'(/[^']+)'", line)))

    def _script(self, script: Path) -> None:
        self.paths.add(script)
        if modules := [folder for folder in script.parents if folder.name == "node_modules"]:
            self.paths.add(modules[-1])
            return
        folders = {script.parent}
        if script.suffix != ".py":
            folders.update(each for each in script.parents if (each / "package.json").exists())
        for folder in folders:
            self._code_in(folder, script)
            self._code_below(folder, _CODE.get(script.suffix, _CODE[".js"]))

    def _code_in(self, folder: Path, script: Path | None = None) -> None:
        """Add the code in a folder, and none of the data beside it."""
        with suppress(OSError), os.scandir(folder) as entries:
            is_project = any((folder / name).exists() for name in _PROJECT_FILES)
            code = {folder / name for name in _PROJECT_FILES + _PROJECT_PARTS if is_project}
            code.update(
                Path(entry)
                for entry in islice(entries, 4 * _MOST_ENTRIES)
                if entry.name.endswith((*_CODE, "node_modules"))
                or (entry.is_dir() and os.path.isfile(f"{entry.path}/__init__.py"))  # noqa: PTH113
            )
            self.paths |= code | {folder / "__pycache__"}
            if code - {script}:
                self.listable.add(folder)

    def _code_below(self, folder: Path, suffixes: set[str]) -> None:
        """Add one language's files in a folder's subfolders, unless those are private."""
        for entry in nearest_entries(folder, self._private) if folder != self._home else ():
            if entry.name.endswith(tuple(suffixes)) and entry.is_file(follow_symlinks=False):
                self.paths.add(Path(entry))
                self.listable.add(Path(entry).parent)


def _lines(file: Path) -> Iterator[str]:
    with suppress(OSError):
        yield from file.read_text(errors="replace").splitlines()
