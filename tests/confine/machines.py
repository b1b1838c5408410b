"""Poorer machines, imitated for this process and whatever it starts."""

import errno
import sys

from porthole.confine.inside import channel

# A system call, and the error that it gives. With 0 it reports success and does nothing.
BROKEN_CALLS = {
    "no-namespaces": ("unshare", errno.EPERM),
    "no-mounts": ("mount", errno.EACCES),
    "no-landlock": ("landlock_create_ruleset", errno.ENOSYS),
    "no-mount-setattr": ("mount_setattr", errno.ENOSYS),
    "no-taking": ("pidfd_getfd", errno.EPERM),
    "idle-mount-setattr": ("mount_setattr", 0),
    "idle-seccomp": ("seccomp", 0),
    "idle-landlock": ("landlock_restrict_self", 0),
}


def impose(limit):
    from porthole.confine.inside import kernel, seccomp

    if limit == "no-capabilities":
        kernel.drop_privileges()
    elif limit.startswith("landlock-"):
        cap_landlock(int(limit.removeprefix("landlock-")))
    else:
        kernel.set_option(38, 1)
        load, if_equal, answer = 0x20, 0x15, 0x06
        allow = (answer, 0, 0, seccomp.ALLOW)
        if limit == "no-notices":
            # As on WSL 2: there can be only one listener, and it is taken.
            seccomp.install_with_notices([allow])
            return
        name, code = BROKEN_CALLS[limit]
        matched = [(load, 0, 0, 0), (if_equal, 0, 1, kernel.number(name))]
        seccomp.install([*matched, (answer, 0, 0, 0x50000 | code), allow])


def first_running(code):
    """A stand-in for `python_command` whose supervisors run some code before their work."""
    command = channel.python_command
    return lambda *given: [word.replace("m.main(", f"{code}; m.main(") for word in command(*given)]


def cap_landlock(version):
    """A kernel enforces only what is asked of it, so it is enough to report an older version."""
    cap = f"import {channel.__package__}.landlock as l; v = min(l.version(), {version})"
    channel.python_command = first_running(f"{cap}; l.version = lambda: v")


def limit_servers(monkeypatch, *limits):
    """Limit only the servers that this test starts."""
    folder = __file__.rpartition("/")[0]
    code = f"sys.path.append({folder!r}); import machines; [*map(machines.impose, {limits})]"
    monkeypatch.setattr(channel, "python_command", first_running(code))


def stock_ubuntu(monkeypatch):
    """No mounts, and Landlock 4."""
    limit_servers(monkeypatch, "no-mounts")
    cap_landlock(4)


if __name__ == "__main__":
    # python machines.py "LIMIT..." ARGUMENT... runs `porthole ARGUMENT...` under the limits.
    for each in sys.argv.pop(1).split():
        impose(each)
    from porthole.cli import main

    main()
