"""Poorer machines, imitated for this process and whatever it starts."""

import errno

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


def cap_landlock(version):
    """A kernel enforces only what is asked of it, so it is enough to report an older version."""
    command = channel.python_command
    cap = f"import {channel.__package__}.landlock as l; v = l.version(); "
    cap += f"l.version = lambda: min(v, {version}); m.main("
    channel.python_command = lambda *given: [w.replace("m.main(", cap) for w in command(*given)]
