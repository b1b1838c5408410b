"""A network namespace with only loopback, and commands that run in it."""

import subprocess
import sys
from contextlib import ExitStack

from tests.confine import machines
from tests.support.commands import PORTHOLE


class Namespace(ExitStack):
    def __init__(self):
        super().__init__()
        # What Porthole's machine is made to lack.
        self.limits = ""
        holder = self._start(
            ["unshare", "-rn", "sh", "-c", "ip link set lo up && echo up && exec cat"], "up"
        )
        self._enter = ["nsenter", "-t", str(holder.pid), "-U", "-n", "--preserve-credentials"]

    def _start(self, command, ready):
        pipe = subprocess.PIPE
        process = self.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True)
        )
        self.callback(process.kill)
        assert any(ready in line for line in process.stdout), f"{command} did not start"
        return process

    def command(self, *words):
        return [*self._enter, *map(str, words)]

    def serve(self, *words, ready):
        """Run it until the namespace closes. Returns once it has printed `ready`."""
        self._start(self.command(*words), ready)

    @property
    def program(self):
        return [sys.executable, machines.__file__, self.limits] if self.limits else [PORTHOLE]

    def porthole(self, *args, status=0):
        """Its output, with its standard error if it is meant to fail."""
        done = subprocess.run(
            self.command(*self.program, *args),
            input="",
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert status in (None, done.returncode), done.stdout + done.stderr
        return done.stdout + (done.stderr if status != 0 and "--json" not in args else "")
