"""What the operating system knows about the store's file: where it lies, and who locks it."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

MOUNTS = Path("/proc/self/mounts")
_SHARED = (
    *("nfs", "cifs", "smb", "afs", "afp", "lustre", "gpfs", "beegfs", "ceph", "glusterfs"),
    *("panfs", "wekafs", "pvfs", "orangefs", "ocfs", "gfs", "9p", "virtiofs", "vboxsf"),
    *("webdav", "fuse.", "macfuse"),
)
_LOCAL_FUSE = ("fuse.fuse-overlayfs", "fuse.gocryptfs", "fuse.encfs")
# The byte of SQLite's -shm file that a writer locks.
_WRITER_BYTE = 120


def is_shared(folder: Path) -> bool:
    """Whether other machines may reach the folder too, as on a cluster's network file system."""
    inside = f"{folder.resolve()}/"
    mounts = {
        point: kind for point, kind in _mounts() if inside.startswith(f"{point.rstrip('/')}/")
    }
    kind = mounts[max(mounts, key=len)] if mounts else ""
    return kind.startswith(_SHARED) and kind not in _LOCAL_FUSE


def _mounts() -> list[tuple[str, str]]:
    """Each mount point, and its kind of file system."""
    try:
        if sys.platform == "darwin":
            import subprocess

            listing = subprocess.run(["/sbin/mount"], capture_output=True, text=True).stdout
            return re.findall(r"(?m) on (.+) \((\w+)", listing)
        rows = (line.split() for line in os.fsdecode(MOUNTS.read_bytes()).splitlines())
        return [(row[1].replace("\\040", " "), row[2]) for row in rows]
    except OSError:
        return []


def lock_holder(path: Path) -> str:
    """A sentence on the process that is writing to the file. Only Linux can name it."""
    with suppress(OSError):
        files = {each.stat().st_ino: each for each in (path, Path(f"{path}-shm")) if each.exists()}
        locks = r"(?m)^\d+: POSIX +\w+ +WRITE (\d+) \w+:\w+:(\d+) (\d+)"
        for process, inode, first in re.findall(locks, Path("/proc/locks").read_text()):
            file = files.get(int(inode))
            if (
                file
                and int(process) != os.getpid()
                and (file == path or int(first) <= _WRITER_BYTE)
            ):
                status = Path(f"/proc/{process}/stat").read_text(errors="replace")
                if status.rpartition(") ")[2].startswith("T"):
                    return (
                        f"Process {process} was stopped while writing to it. Resume that with fg,"
                        f" or run: kill -CONT {process}"
                    )
                return f"Process {process} is writing to it."
    return "Another process is using it. If you stopped one with ctrl+z, resume it with fg."
