"""`trust`: let the project's files start programs and change settings."""

from porthole.cli.commands.add import done
from porthole.cli.context import Context
from porthole.config.files import read_text
from porthole.config.layers import effects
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
        lines += ["  " + one_line(redact(line), 1000) for line in effects(path, read_text(path))]
    trusted = {"trusted": [str(path) for path in config.untrusted]}
    return done(context, "\n".join(lines) or "Nothing in this folder needs trust.", trusted)
