"""Work out which servers of another client's file can be added, and as what."""

from dataclasses import dataclass, field
from pathlib import Path

from porthole.config.edits import check_entry, file_to_edit
from porthole.config.entries import read_server
from porthole.config.foreign_entry import ForeignEntry
from porthole.config.other_clients import listed_in
from porthole.config.settings import Config
from porthole.errors import UsageError
from porthole.models.plain import JsonObject


class NoServers(UsageError):
    """The file can be read, but lists no server."""


@dataclass
class Import:
    """The entries to add. The good ones are kept even if others are bad."""

    entries: dict[str, JsonObject] = field(default_factory=dict)
    # Entries that could not be read, and settings that were left out.
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def take(self, config: Config, path: Path) -> None:
        """Add the servers of one file, which is only read."""
        found = listed_in(path, Path(config.variables.get("HOME") or Path.home()))
        if not found:
            raise NoServers(f'{path} lists no server, under "mcpServers", "servers" or the like.')
        for listed in found:
            name = listed.name
            try:
                foreign = ForeignEntry(listed)
                check_entry(name, foreign.entry)
            except UsageError as error:
                cause = str(error).removeprefix(f'Server "{name}": ')
                self.errors.append(f'{path}: "{name}" was skipped: {cause}')
                continue
            if name in config.servers or name in self.entries:
                self.notes.append(self._already(config, name, foreign.entry))
            else:
                self.entries[name] = foreign.entry
                self.notes += [f'"{name}": {note}' for note in foreign.notes]

    def _already(self, config: Config, name: str, entry: JsonObject) -> str:
        folder = file_to_edit(config).parent
        first = config.servers.get(name) or read_server(name, self.entries[name], folder)
        same = first.identity == read_server(name, entry, folder).identity
        advice = "" if same else f" To replace it, first run: porthole remove {name}"
        return f'"{name}" is already configured, and is left as it is.{advice}'
