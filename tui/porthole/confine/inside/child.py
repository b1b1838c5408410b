"""Confine the process that is about to become the server, with the means that this machine has."""
# ruff: noqa: PTH112, PTH208

import _socket
import os

from porthole.confine.inside import channel, kernel, landlock, mounts, notices, probe, seccomp
from porthole.confine.inside.file_calls import WRITING
from porthole.confine.inside.landlock import Ruleset
from porthole.confine.inside.network import set_up_network
from porthole.confine.inside.plan import SCRATCH, Failure, Means, Plan, during, parent


def confine(plan: Plan, supervisor: _socket.socket, *, namespaces: bool) -> tuple[str, list[str]]:
    """Returns what the probe then finds. On macOS it is called again, under sandbox-exec."""
    if plan.real_folder >= 0:
        return probe.run(plan, Means(), [])
    probe.open_targets(plan)
    if plan.sandbox:
        for descriptor in (supervisor.fileno(), plan.real_folder, *plan.targets.values()):
            os.set_inheritable(descriptor, True)
        channel.send(supervisor, "sandboxed", vars(plan))
        with during("confinement", "sandbox-exec could not be run"):
            os.execv(plan.sandbox[0], plan.sandbox + channel.python_command(supervisor.fileno()))
    with during("confinement", "confining it failed"):
        means = _means(plan, namespaces=namespaces)
        return probe.run(plan, means, _confine(plan, means, supervisor))


def _means(plan: Plan, *, namespaces: bool) -> Means:
    if kernel.PROCESSOR not in kernel.PROCESSORS:
        raise Failure("confinement", f"Porthole has no filter for {kernel.PROCESSOR} Linux")
    means = Means(namespaces=namespaces, landlock=landlock.version(), notices=notices.possible())
    means.sockets = means.notices and plan.reach != "open" and notices.can_take_descriptors()
    if plan.listed and not means.landlock:
        raise Failure("files", "that takes Landlock, which this kernel lacks or has switched off")
    return means


def _confine(plan: Plan, means: Means, supervisor: _socket.socket) -> list[str]:
    """Returns the paths that mounts made read-only."""
    namespaces = means.namespaces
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
    needs_own_network = plan.reach == "watched" or (plan.port and plan.reach == "sealed")
    if needs_own_network and not (namespaces or means.sockets):
        lack = "this machine allows neither user namespaces nor a supervisor for its system calls"
        raise Failure("namespaces", lack)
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
    return read_only


def _enter_namespaces(plan: Plan, *, own_memory: bool) -> list[str]:
    closed = plan.reach != "open"
    with during("namespaces", "this machine does not allow user namespaces"):
        kinds = kernel.NEW_IPC * (not plan.only_hides) | kernel.NEW_NETWORK * closed
        kernel.enter_new_namespaces(kernel.NEW_MOUNTS | kinds)
        mounts.check_permitted()
    if closed:
        with during("confinement", "its network could not be set up"):
            set_up_network(plan)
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


def _install_filter(plan: Plan, means: Means) -> tuple[Ruleset | None, list[int]]:
    """Returns Landlock's rules, yet to be entered, and the descriptor for notices, if any."""
    rules = Ruleset(plan, means) if means.landlock else None
    relied_on = bool(rules) and (plan.listed or not means.namespaces)
    opens = _opens_to_see(plan, means, rules) if means.notices else 0
    truncation = not relied_on or means.landlock >= landlock.TRUNCATION
    steps = seccomp.program(kernel.PROCESSOR, plan, means, opens=opens, truncation=truncation)
    if means.notices:
        if (listener := seccomp.install_with_notices(steps)) <= 0:
            raise OSError("there is no descriptor for its notices")
        return rules, [listener]
    seccomp.install(steps)
    return rules, []


def _opens_to_see(plan: Plan, means: Means, rules: Ruleset | None) -> int:
    """Seeing an open() slows it, so plain reads are seen only where they would go wrong."""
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
