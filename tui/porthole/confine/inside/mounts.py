"""The server's view of the files: private ones hidden and, in a rehearsal, no lasting write."""
# ruff: noqa: PTH102, PTH103, PTH110, PTH112, PTH114, PTH119, PTH123

import os
import struct

from porthole.confine.inside import kernel
from porthole.confine.inside.light import ignoring_errors, succeeds
from porthole.confine.inside.plan import SCRATCH, Plan, allows, parent, upwards

_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE = 1, 32, 0x1000, 0x4000
# Whether mounts made later on the host appear here: never, or always.
_PRIVATE, _FOLLOWER = 0x40000, 0x80000
_AT_RECURSIVE = 0x8000


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    kernel.call("mount", *map(os.fsencode, (source, target, kind)), flags, options.encode())


def check_permitted() -> None:
    """Changes nothing, but fails in a user namespace that was granted no capability."""
    _mount("", "/", flags=_RECURSIVE | _FOLLOWER)


def protect(plan: Plan) -> list[str]:
    """Cover what may not be read, and make read-only what may not be written. Returns those."""
    handles = {}
    for path in sorted(plan.read | plan.write):
        # A link is left alone, and its target has a rule of its own.
        if os.path.exists(path) and not os.path.islink(path):
            handles[path] = f"/proc/self/fd/{os.open(path, os.O_PATH)}"
    closed = f"{plan.folder}/closed"
    changed: set[str] = set()
    read_only = []
    for path, source in handles.items():
        is_folder = os.path.isdir(source)
        if not allows(plan.read, path):
            if not allows(plan.read, parent(path)):
                continue
            if is_folder:
                mode = "711" if path in plan.listable else "311"
                _mount("hidden", path, "tmpfs", options=f"mode={mode}")
            else:
                _mount(os.devnull if path in plan.blank else closed, path, flags=_BIND)
        elif changed.intersection(upwards(path)):
            _make_place(path, is_folder)
            _mount(source, path, flags=_BIND | _RECURSIVE)
        elif allows(plan.write, parent(path)) and not allows(plan.write, path):
            _mount(path, path, flags=_BIND | _RECURSIVE)
        else:
            continue
        changed.add(path)
        if not allows(plan.write, path):
            read_only.append(path)
    for path in read_only:
        _remount(path, _READ_ONLY)
    return read_only


def _make_place(path: str, is_folder: bool) -> None:
    """Inside a cover, make something to mount a revealed path on."""
    if not os.path.exists(path):
        os.makedirs(path if is_folder else parent(path), exist_ok=True)
        if not is_folder:
            os.mknod(path)


def replace(path: str, text: str, folder: str) -> None:
    if os.path.exists(path):
        substitute = f"{folder}/{os.path.basename(path)}"
        with open(substitute, "wb") as file:
            file.write(text.encode())
        _mount(substitute, path, flags=_BIND)


def empty_shared_memory() -> None:
    _mount("scratch", SCRATCH, "tmpfs")


def discard_writes(plan: Plan) -> None:
    """Everything becomes read-only. Where servers usually write, an overlay takes the writes."""
    _make_read_only()
    empty_shared_memory()
    home = plan.environment.get("HOME", "")
    cache = plan.environment.get("XDG_CACHE_HOME", f"{home}/.cache")
    temporary = plan.environment.get("TMPDIR", "/tmp")
    usual = [home, cache, temporary, plan.cwd, "/tmp", "/var/tmp"]
    covered: list[str] = []
    for folder in sorted({os.path.realpath(path) for path in usual if os.path.isdir(path)}):
        beneath = any(folder.startswith(f"{other}/") for other in covered)
        if folder != "/" and not beneath and _overlay(folder, f"{SCRATCH}/.layer{len(covered)}"):
            covered.append(folder)
    for folder in plan.caches:
        if not os.access(folder, os.W_OK) and not _overlay(folder, f"{SCRATCH}/.layer{folder}"):
            # A launcher cannot start without writing there, unless it was read-only all along.
            with ignoring_errors():
                _mount(folder, folder, flags=_BIND | _RECURSIVE)
                _remount(folder, 0)
    for variable, folder in (("TMPDIR", temporary), ("XDG_CACHE_HOME", cache)):
        if not os.access(folder, os.W_OK):
            plan.environment[variable] = f"{SCRATCH}/{variable.lower()}"
            os.mkdir(plan.environment[variable])


def _make_read_only() -> None:
    change = struct.pack("QQQQ", _READ_ONLY, 0, _PRIVATE, 0)
    everything = kernel.AT_WORKING_FOLDER, b"/", _AT_RECURSIVE
    if succeeds(kernel.call, "mount_setattr", *everything, change, len(change)):
        return
    # Before Linux 5.12, each mount has to be changed by itself.
    _mount("", "/", flags=_RECURSIVE | _PRIVATE)
    with open("/proc/self/mountinfo", "rb") as file:
        points = [line.split()[4].decode("unicode_escape").encode("latin-1") for line in file]
    for point in map(os.fsdecode, points):
        # One that cannot be reached cannot be written to either.
        if os.path.exists(point):
            _remount(point, _READ_ONLY)


def _remount(point: str, mode: int) -> None:
    if (flags := os.statvfs(point).f_flag) & os.ST_RDONLY != mode:
        kept = flags & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        _mount("", point, flags=_REMOUNT | _BIND | mode | kept)


def _overlay(folder: str, layer: str) -> bool:
    """The kernel refuses before 5.11, and for a folder with mounts inside. It stays read-only."""
    with ignoring_errors():
        for part in ("upper", "work"):
            os.makedirs(f"{layer}/{part}", exist_ok=True)
        # By descriptor, since a comma or colon in the path would be read as a separator.
        lower = f"/proc/self/fd/{os.open(folder, os.O_PATH)}"
        options = f"userxattr,lowerdir={lower},upperdir={layer}/upper,workdir={layer}/work"
        _mount("overlay", folder, "overlay", options=options)
        return True
    return False
