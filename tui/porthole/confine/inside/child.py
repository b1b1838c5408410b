"""The process that becomes the server: it confines itself, probes, reports, and runs it."""
# ruff: noqa: PTH108, PTH112, PTH208

import _socket
import marshal
import os
import sys

from porthole.confine.inside import channel
from porthole.confine.inside.plan import SCRATCH, Failure, Means, Plan, during, parent

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from socket import socket

    from porthole.confine.inside.landlock import Ruleset
else:
    import _signal as signal


def run(plan: Plan, supervisor: _socket.socket, *, namespaces: bool) -> None:
    try:
        os.setsid()
        if not plan.folder:
            _become_server(plan, supervisor, ("", []))
            return
        from porthole.confine.inside import probe

        targets = probe.open_targets(plan) if plan.reach != "open" else {}
        plan.real_folder = os.open(plan.folder, os.O_RDONLY)
        if plan.sandbox:
            _enter_sandbox(plan, supervisor, targets)
        with during("confinement", "confining it failed"):
            means, read_only = _confine(plan, supervisor, namespaces=namespaces)
            probe.check(plan, means, targets)
            guarded = probe.check_files(plan, read_only), probe.check_private(plan)
        _become_server(plan, supervisor, guarded)
    except Failure as failure:
        channel.send(supervisor, "failed", failure.step, str(failure))


def _confine(
    plan: Plan, supervisor: _socket.socket, *, namespaces: bool
) -> tuple[Means, list[str]]:
    """Returns the means that were used, and the paths that mounts made read-only."""
    # All of it is loaded now, since Porthole's own code may lie in a folder that gets hidden.
    from porthole.confine.inside import kernel, landlock, notices, seccomp  # noqa: F401

    if kernel.PROCESSOR not in kernel.PROCESSORS:
        raise Failure("confinement", f"Porthole has no filter for {kernel.PROCESSOR} Linux")
    means = Means(namespaces=namespaces, landlock=landlock.version(), notices=notices.possible())
    means.sockets = means.notices and plan.reach != "open" and notices.can_take_descriptors()
    if plan.listed and not means.landlock:
        raise Failure("files", "that takes Landlock, which this kernel lacks or has switched off")
    uses_memory = any(path.startswith(f"{SCRATCH}/") for path in (plan.cwd, *plan.read))
    own_memory = namespaces and (plan.discard_writes or (plan.listed and not uses_memory))
    read_only = _enter_namespaces(plan, own_memory=own_memory) if namespaces else []
    if plan.discard_writes and not namespaces:
        plan.refuse_writes()
    if (plan.listed or plan.discard_writes) and not own_memory and means.notices:
        _keep_from_shared_memory(plan)
    descriptors = [os.open("/", os.O_PATH)]
    if namespaces and plan.reach != "open":
        descriptors += [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")]
    kernel.drop_privileges()
    with during("confinement", "this kernel does not allow a seccomp filter"):
        try:
            rules, listener = _install_filter(plan, means)
        except OSError:
            means.notices = means.sockets = False
            rules, listener = _install_filter(plan, means)
    if (plan.reach == "watched" or (plan.port and plan.reach == "sealed")) and not (
        namespaces or means.sockets
    ):
        raise Failure(
            "namespaces",
            "this machine allows neither user namespaces nor a supervisor for its system calls",
        )
    if plan.only_hides and not (namespaces or (rules and rules.splits)):
        raise Failure("namespaces", "this machine cannot supervise Landlock")
    grants = [(each.split, each.inodes) for each in (rules.read, rules.write)] if rules else []
    state = (vars(means), plan.read, plan.write, grants)
    channel.send(supervisor, "filtered", *state, descriptors=descriptors + listener)
    # With this process's copy open, a supervisor that has died would leave calls waiting.
    for each in listener:
        os.close(each)
    if rules:
        rules.enter()
    if not (rules and rules.splits):
        plan.protected_bait = ""
    return means, read_only


def _enter_namespaces(plan: Plan, *, own_memory: bool) -> list[str]:
    from porthole.confine.inside import kernel, mounts, network

    closed = plan.reach != "open"
    with during("namespaces", "this machine does not allow user namespaces"):
        kinds = kernel.NEW_IPC * (not plan.only_hides) | kernel.NEW_NETWORK * closed
        kernel.enter_new_namespaces(kernel.NEW_MOUNTS | kinds)
        mounts.check_permitted()
    if closed:
        with during("confinement", "its network could not be set up"):
            network.set_up(plan)
    if plan.discard_writes:
        with during("writes", "its files cannot be made read-only"):
            mounts.discard_writes(plan)
    with during("confinement", "private files could not be hidden from it"):
        if own_memory and not plan.discard_writes:
            mounts.empty_shared_memory()
        return mounts.protect(plan)


def _keep_from_shared_memory(plan: Plan) -> None:
    """Programs need that folder, but not what others have put in it."""
    for name in os.listdir(SCRATCH) if os.path.isdir(SCRATCH) else ():
        for rules in (plan.write, plan.read)[: 1 + plan.listed]:
            rules.setdefault(f"{SCRATCH}/{name}", False)


def _install_filter(plan: Plan, means: Means) -> "tuple[Ruleset | None, list[int]]":
    """Returns Landlock's rules, yet to be entered, and the descriptor for notices, if any."""
    from porthole.confine.inside import kernel, landlock, seccomp

    rules = landlock.Ruleset(plan, means) if means.landlock else None
    relied_on = bool(rules) and (plan.listed or not means.namespaces)
    steps = seccomp.program(
        kernel.PROCESSOR,
        means,
        closed=plan.reach != "open",
        opens=_opens_to_see(plan, means, rules) if means.notices else 0,
        truncation=not relied_on or means.landlock >= landlock.TRUNCATION,
        attributes=means.namespaces or not plan.discard_writes,
        only_files=plan.only_hides,
    )
    if means.notices:
        if (listener := seccomp.install_with_notices(steps)) <= 0:
            raise OSError("there is no descriptor for its notices")
        return rules, [listener]
    seccomp.install(steps)
    return rules, []


def _opens_to_see(plan: Plan, means: Means, rules: "Ruleset | None") -> int:
    """Seeing an open() slows it, so plain reads are seen only where they would go wrong."""
    from porthole.confine.inside.file_calls import WRITING

    if plan.only_hides or (plan.localhost and not means.namespaces):
        return -1
    if not rules:
        return 0
    if not rules.read.split:
        return WRITING * bool(rules.write.split) | os.O_DIRECTORY * bool(plan.listable)
    # A file that appears in a split folder later has no grant.
    in_use = {plan.cwd, plan.environment.get("TMPDIR", "/tmp"), *plan.read} - {"/", SCRATCH}
    busy = rules.read.split.intersection(map(os.path.realpath, in_use))
    busy |= rules.read.split.intersection(map(parent, plan.private))
    return -1 if busy or plan.blank or not rules.read.complete else WRITING | os.O_DIRECTORY


def _enter_sandbox(plan: Plan, supervisor: _socket.socket, targets: "dict[str, socket]") -> None:
    """Go on in `main`, under sandbox-exec."""
    numbers = {way: target.fileno() for way, target in targets.items()}
    notes = os.open(f"{plan.folder}/plan", os.O_RDWR | os.O_CREAT, 0o600)
    os.unlink(f"{plan.folder}/plan")
    os.pwrite(notes, marshal.dumps((vars(plan), supervisor.fileno(), numbers)), 0)
    for descriptor in (notes, supervisor.fileno(), plan.real_folder, *numbers.values()):
        os.set_inheritable(descriptor, True)
    channel.send(supervisor, "filtered", {}, plan.read, plan.write, [])
    with during("confinement", "sandbox-exec could not be run"):
        os.execv(plan.sandbox[0], plan.sandbox + channel.python_command("child", notes))


def main(notes: int) -> None:
    from socket import socket

    from porthole.confine.inside import probe

    with open(notes, "rb") as file:
        fields, line, numbers = marshal.load(file)
    plan, supervisor = Plan(**fields), _socket.socket(fileno=line)
    for descriptor in (line, plan.real_folder, *numbers.values()):
        os.set_inheritable(descriptor, False)
    try:
        targets = {way: socket(fileno=each) for way, each in numbers.items()}
        probe.check(plan, Means(), targets)
        _become_server(plan, supervisor, (probe.check_files(plan, []), probe.check_private(plan)))
    except Failure as failure:
        channel.send(supervisor, "failed", failure.step, str(failure))


def _become_server(plan: Plan, supervisor: _socket.socket, guarded: tuple[str, list[str]]) -> None:
    if sys.platform == "linux":
        from porthole.confine.inside import kernel

        kernel.set_option(kernel.PARENT_DEATH_SIGNAL, signal.SIGKILL)
    channel.send(supervisor, "confined", guarded)
    if channel.receive(supervisor)[0] != ("go",):
        return
    # Python ignores these two, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    with during("start", f"its folder {plan.cwd} cannot be entered"):
        os.chdir(plan.cwd)
    with during("start", f"{plan.program} cannot be run, or its #! line is wrong"):
        os.execve(plan.program, plan.arguments, plan.environment)
