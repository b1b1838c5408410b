"""`add`, `remove`, `import`, `trust` and `completion`."""

from pathlib import Path

from porthole.cli.commands.add import _done
from porthole.cli.context import Context
from porthole.cli.options import takes, word
from porthole.config import edits
from porthole.errors import ExitCode
from porthole.text import counted


@takes(word("file", "that program's configuration", type=Path))
async def import_servers(context: Context) -> ExitCode:
    from porthole.config.imports import import_file

    report = import_file(context.config, context.cwd / context.args.file)
    for note in report.notes + report.errors:
        context.console.note(note)
    path = edits.file_to_edit(context.config)
    names = f": {', '.join(report.added)}" if report.added else ""
    _done(
        context,
        f"Added {counted(len(report.added), 'server')} to {path}{names}",
        {"added": report.added, "errors": report.errors, "notes": report.notes, "file": str(path)},
    )
    return ExitCode.USAGE if report.errors and not report.added else ExitCode.DONE
