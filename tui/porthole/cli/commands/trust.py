"""`add`, `remove`, `import`, `trust` and `completion`."""

import shlex

from porthole.cli.commands.add import _done
from porthole.cli.context import Context
from porthole.config.trust import trust as trust_files
from porthole.errors import ExitCode
from porthole.secrets import Secrets
from porthole.text import one_line


async def trust(context: Context) -> ExitCode:
    config, redact = context.config, Secrets.of(context.config).redact
    trust_files(config.untrusted)
    lines = []
    for path in config.untrusted:
        lines.append(f"Trusted {path}, until it changes.")
        if path != config.path:
            lines.append(f"  It sets {', '.join(config.untrusted_variables) or 'nothing'}.")
            continue
        for server in config.servers.values():
            if target := server.url or shlex.join(server.command):
                action = f"connects to {target}" if server.url else f"runs {target}"
                lines.append("  " + one_line(redact(f"{server.name} {action}"), 1000))
    trusted = {"trusted": [str(path) for path in config.untrusted]}
    return _done(context, "\n".join(lines) or "Nothing in this folder needs trust.", trusted)
