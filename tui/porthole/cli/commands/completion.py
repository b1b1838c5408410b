"""`add`, `remove`, `import`, `trust` and `completion`."""

from porthole.cli.commands.add import _done
from porthole.cli.context import Context
from porthole.cli.options import takes, word
from porthole.errors import ExitCode


@takes(word("shell", "bash, zsh or fish", choices=("bash", "zsh", "fish")))
async def completion(context: Context) -> ExitCode:
    from argcomplete.shell_integration import shellcode

    script = shellcode(["porthole"], shell=context.args.shell)
    return _done(context, script, {"script": script}, raw=True)
