"""What Porthole asks of a supervisor, and how that can fail."""

import os

# Where a watched server finds the proxy. It is below the ports that programs pick for themselves.
PROXY_PORT = 1023
# Shared memory. In a namespace, a rehearsal or a listed server has an empty one of its own.
SCRATCH = "/dev/shm"
# What any program may need to write to. None of it is on a disk.
DEVICES: tuple[str, ...] = ("/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts", SCRATCH)
# Programs name their threads there, and CUDA fails if it cannot. Root could change the kernel.
DEVICES += ("/proc",) if os.getuid() else ()


class Plan:
    """How to start one server. It crosses to the supervisor as its `vars`.

    It is no dataclass, since that import would slow each start.
    """

    def __init__(self, **fields: object) -> None:
        # With no program, the supervisor confines, probes and reports, and starts nothing.
        self.program = ""
        self.arguments: list[str] = []
        self.environment: dict[str, str] = {}
        self.cwd = "/"
        self.reach = "open"
        # A private folder, which the supervisor removes when it ends. Only a confined one has it.
        self.folder = ""
        # Real paths, each allowed or denied. The nearest one at or above a file decides.
        self.read: dict[str, bool] = {"/": True}
        self.write: dict[str, bool] = {"/": True}
        # Whether the entry has `read` or `write`, so that the rules must hold or nothing starts.
        self.listed = False
        # Folders whose names it may see though it may not read them, so that it can import.
        self.listable: list[str] = []
        # Hidden files that read as empty, since libraries look for them unasked.
        self.blank: list[str] = []
        # Porthole's own files, which no entry can reveal.
        self.withheld: list[str] = []
        # Whether it is an open server, from which only private files and the state are hidden.
        self.only_hides = False
        # Private files and folders. They may be replaced or appear later, which no mount survives.
        self.private: list[str] = []
        # For the probe: each of the entry's `hidden` paths, and a file there to try.
        self.private_baits: dict[str, str] = {}
        # For hints: the stores of credentials.
        self.credentials: list[str] = []
        # For the probe: a file of Porthole's own that is hidden, and a name that is protected.
        self.hidden_bait = self.protected_bait = ""
        self.discard_writes = False
        # A launcher's caches. A rehearsal really writes there if no overlay can take the writes.
        self.caches: list[str] = []
        # Whether `hosts` lists a loopback address, and the name localhost.
        self.loopback = self.localhost = False
        # The port of a server that speaks HTTP, or 0.
        self.port = 0
        # On macOS: the sandbox-exec command, and the descriptor of the proxy's listening socket.
        self.sandbox: list[str] = []
        self.listener = -1
        # Descriptors that the probe opens before confinement: the folder, and sockets to aim at.
        self.real_folder = -1
        self.targets: dict[str, int] = {}
        vars(self).update(fields)

    @property
    def scratch(self) -> str:
        """The temporary folder of a server that may not write to the usual one."""
        return f"{self.folder}/scratch"

    def refuse_writes(self) -> None:
        """Leave a rehearsal only its scratch folder, where its writes cannot be discarded."""
        self.write = dict.fromkeys([*DEVICES, *self.caches, self.scratch], True)
        self.use_scratch()

    def use_scratch(self) -> None:
        self.environment |= {"TMPDIR": self.scratch, "XDG_CACHE_HOME": self.scratch}
        # Java ignores TMPDIR.
        options = self.environment.get("JAVA_TOOL_OPTIONS", "")
        self.environment["JAVA_TOOL_OPTIONS"] = f'"-Djava.io.tmpdir={self.scratch}" {options}'


class Means:
    """What this machine offers for confining one process. It also crosses as its `vars`."""

    def __init__(self, **fields: object) -> None:
        self.namespaces = False
        # Landlock's ABI version, or 0.
        self.landlock = 0
        # Whether the supervisor is told of system calls, and can act on the server's sockets.
        self.notices = self.sockets = False
        vars(self).update(fields)


class Failure(Exception):
    """Why a server did not start. `step` is namespaces, confinement, files, writes or start."""

    def __init__(self, step: str, reason: str) -> None:
        super().__init__(reason)
        self.step = step


class during:
    """Turns an OSError into the Failure of a step."""

    def __init__(self, step: str, what: str) -> None:
        self._step, self._what = step, what

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, OSError):
            raise Failure(self._step, f"{self._what} ({error.strerror or error})") from error


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def upwards(path: str) -> list[str]:
    """An absolute path, and each folder above it."""
    found = [path]
    while path != "/":
        found.append(path := parent(path))
    return found


def allows(rules: dict[str, bool], path: str) -> bool:
    """What a plan's `read` or `write` says of a real path."""
    return next((rules[each] for each in upwards(path) if each in rules), False)
