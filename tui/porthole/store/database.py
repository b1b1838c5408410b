"""Open the SQLite file safely from any thread or process, and explain what goes wrong."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import apsw

from porthole.errors import StoreError
from porthole.models.plain import Json
from porthole.secrets import Secrets
from porthole.store.disk import is_shared, lock_holder
from porthole.store.migrations import APPLICATION_ID, MIGRATIONS

BUSY_SECONDS = 30
# A wait is announced once it has lasted this long.
QUIET_SECONDS = 1
_RESERVE_BYTES = 4 << 20
_WAY_OUT = "It is untouched. Move it away, and Porthole starts a new one."

Parameters = Sequence[Any] | Mapping[str, Any]


class DiskFull(StoreError):
    """A write found no room."""


class Database:
    """The file and two connections to it, so that a long write never holds up a reader."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        self.path = path
        self.on_wait: Callable[[str], None] | None = None
        self._secrets = secrets
        self._connections: dict[str, apsw.Connection] = {}
        self._locks = {"read": threading.RLock(), "write": threading.RLock()}
        self._reserve = path.with_name(f"{path.name}-reserve")
        self._erasing = False
        self._writer: int | None = None
        self._patience: float = BUSY_SECONDS
        self.times_closed = 0

    def text(self, text: str) -> str:
        """Text as it may be stored: without secrets, and encodable."""
        return self._secrets.redact(text).encode(errors="backslashreplace").decode()

    def clean(self, value: Json) -> Json:
        return self._secrets.redact_json(value)

    def json(self, value: Json) -> str:
        return json.dumps(self.clean(value), separators=(",", ":"))

    def rows(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        # Without a write-ahead log, a thread's own transaction would block its reading.
        role = "write" if self._writer == threading.get_ident() else "read"
        with self.connection(role) as connection:
            return connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        """The first cell of a query's answer, or None."""
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    def write(self, sql: str, parameters: Parameters) -> int:
        """Run one statement, and say how many rows it changed."""
        with self.writing() as connection:
            connection.execute(sql, parameters)
            return connection.changes()

    @contextmanager
    def writing(self) -> Iterator[apsw.Connection]:
        """A transaction. One inside another joins it."""
        with self.connection("write") as connection, _transaction(connection):
            outer, self._writer = self._writer, threading.get_ident()
            try:
                yield connection
            finally:
                self._writer = outer

    @contextmanager
    def connection(self, role: str) -> Iterator[apsw.Connection]:
        with self._locks[role]:
            try:
                if role not in self._connections:
                    self._connections[role] = self._open()
                yield self._connections[role]
            except (apsw.Error, OSError) as error:
                raise self._explained(error) from error

    @contextmanager
    def idle(self) -> Iterator[None]:
        """Keep this process out of the file, so that suspending it blocks no other."""
        with self._locks["write"], self._locks["read"]:
            yield

    @contextmanager
    def erasing(self) -> Iterator[None]:
        """Lend out the disk space that is held in reserve."""
        self._erasing = True
        try:
            with suppress(OSError):
                self._reserve.unlink()
            yield
        finally:
            self._erasing = False
            self.keep_reserve()

    def erase(self, work: Callable[[apsw.Connection], object]) -> None:
        """Run a transaction that deletes much, also where the disk has no room to log it all."""
        with self.connection("write") as connection:
            _erase(connection, work)

    def settle(self) -> bool:
        """Leave deleted rows nowhere in the file or its log. False if a reader prevents that."""
        with self.connection("write") as connection:
            _wipe_free_pages(connection)
            free, pages = connection.pragma("freelist_count"), connection.pragma("page_count")
            # Rewriting the file costs as much as what stays, so it waits until much has gone.
            if free > pages / 3:
                _empty_log(connection)
                disk = os.statvfs(self.path)
                needed = (pages - free) * connection.pragma("page_size")
                if disk.f_bavail * disk.f_frsize > needed * 1.1:
                    with suppress(apsw.FullError, apsw.IOError):
                        connection.execute("VACUUM")
            # SQLite does not itself wait for a rival that is emptying the log too.
            wait, tries = self._waiter(), 0
            while not (is_empty := _empty_log(connection)) and wait(tries):
                tries += 1
            return is_empty

    def used_bytes(self) -> int:
        pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        return int(self.value(f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}"))

    def verify(self) -> None:
        """Read every page, to find damage that no query has met yet."""
        # SQLite checks a search index against what the connection last saw of it.
        self.close()
        if (finding := self.value("PRAGMA quick_check(1)")) != "ok":
            raise StoreError(f"The store {self.path} is damaged ({finding}). {_WAY_OUT}")

    def stop_waiting(self) -> None:
        """From now on, wait only as long as a working process would keep the file locked."""
        self._patience = QUIET_SECONDS / 2

    def close(self) -> None:
        self.times_closed += 1
        for role, lock in self._locks.items():
            with lock:
                if connection := self._connections.pop(role, None):
                    connection.close()

    def _open(self) -> apsw.Connection:
        if not self.path.exists():
            # Closing a descriptor of the file would drop this process's locks, so none is opened.
            apsw.Connection(str(self.path)).close()
            self.path.chmod(0o600)
        connection = apsw.Connection(str(self.path))
        try:
            connection.set_busy_handler(self._waiter())
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        self.keep_reserve()
        return connection

    def _prepare(self, connection: apsw.Connection) -> None:
        version = self._version(connection)
        connection.pragma("foreign_keys", "on")
        connection.pragma("secure_delete", "on")
        connection.pragma("journal_size_limit", 8_000_000)
        # A write-ahead log needs memory that all its users share, so only one machine may use it.
        if not self._connections and is_shared(self.path.parent):
            with suppress(apsw.BusyError):
                connection.pragma("journal_mode", "delete")
        elif version == 0:
            self._start_log(connection)
        if connection.pragma("journal_mode") == "wal":
            # This survives a killed process without a disk flush for every call.
            connection.pragma("synchronous", "normal")
        if version < len(MIGRATIONS):
            _erase(connection, self._migrate)

    def _version(self, connection: apsw.Connection) -> int:
        version, application, tables = connection.execute(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema)"
            " FROM pragma_user_version, pragma_application_id"
        ).get
        if application != APPLICATION_ID and tables:
            raise StoreError(f"{self.path} is not a Porthole store. {_WAY_OUT}")
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{self.path} was written by a newer Porthole (schema {version}; this one reads up"
                f" to {len(MIGRATIONS)}). It is untouched. Upgrade Porthole to use it."
            )
        return int(version)

    def _start_log(self, connection: apsw.Connection) -> None:
        """Switch a new file to WAL. SQLite does not itself wait for a rival that does the same."""
        wait = self._waiter()
        for tries in count():
            try:
                connection.pragma("journal_mode", "wal")
                return
            except apsw.BusyError:
                if not wait(tries):
                    raise

    def _migrate(self, connection: apsw.Connection) -> None:
        # Another process may have got there first.
        for script in MIGRATIONS[self._version(connection) :]:
            connection.execute(script).fetchall()
        connection.pragma("application_id", APPLICATION_ID)
        connection.pragma("user_version", len(MIGRATIONS))

    def keep_reserve(self) -> None:
        """Hold back disk space for erasing, which has to write before it frees anything."""
        with suppress(OSError):
            wanted = 1 << max(self.path.stat().st_size.bit_length(), 18)
            held = self._reserve.stat().st_size if self._reserve.exists() else 0
            disk = os.statvfs(self.path)
            # It must not take the room that the next calls need.
            missing = min(wanted, _RESERVE_BYTES) - held
            if 0 < missing < disk.f_bavail * disk.f_frsize / 2 and not self._erasing:
                self._reserve.touch(0o600)
                with self._reserve.open("ab") as reserve:
                    reserve.write(bytes(missing))

    def _waiter(self) -> Callable[[int], bool]:
        """A handler for a locked file: it sleeps, and says whether to try again."""
        began, announced = 0.0, False

        def wait(tries: int) -> bool:
            nonlocal began, announced
            if not tries:
                began, announced = time.monotonic(), False
            waited = time.monotonic() - began
            if waited > QUIET_SECONDS and not announced and self.on_wait:
                announced = True
                self.on_wait(f"Waiting for the store. {lock_holder(self.path)}")
            time.sleep(min(0.001 * (tries + 1), 0.02))
            return waited < self._patience

        return wait

    def _explained(self, error: apsw.Error | OSError) -> StoreError:
        if isinstance(error, apsw.CorruptError | apsw.NotADBError):
            return StoreError(f"The store {self.path} is damaged ({error}). {_WAY_OUT}")
        if isinstance(error, apsw.FullError | apsw.IOError):
            return DiskFull(
                f"The store {self.path} cannot be written ({error}). If the disk is full, free"
                " some space, or run: porthole forget --before DATE. What was stored is safe."
            )
        if isinstance(error, apsw.BusyError):
            return StoreError(f"The store {self.path} stayed locked. {lock_holder(self.path)}")
        return StoreError(f"The store {self.path} cannot be used: {error}.")


@contextmanager
def _transaction(connection: apsw.Connection) -> Iterator[None]:
    if connection.in_transaction:
        yield
        return
    connection.execute("BEGIN IMMEDIATE")
    try:
        yield
        connection.execute("COMMIT")
    finally:
        # After some errors SQLite has rolled back already.
        if connection.get_autocommit() is False:
            connection.execute("ROLLBACK")


def _erase(connection: apsw.Connection, work: Callable[[apsw.Connection], object]) -> None:
    """Freed pages are overwritten, which the log must hold. Without room, that is done after."""
    try:
        with _transaction(connection):
            work(connection)
    except (apsw.FullError, apsw.IOError, DiskFull):
        _empty_log(connection)
        with _not_overwriting(connection):
            # The table marks the debt, should this process be killed before it is paid.
            connection.execute("CREATE TABLE IF NOT EXISTS filler (zeros)")
            work(connection)
        _wipe_free_pages(connection)


@contextmanager
def _not_overwriting(connection: apsw.Connection) -> Iterator[None]:
    connection.pragma("secure_delete", "fast")
    try:
        with _transaction(connection):
            yield
    finally:
        connection.pragma("secure_delete", "on")


def _wipe_free_pages(connection: apsw.Connection) -> None:
    """Fill every free page with a row of zeros, a few at a time, and free them again."""
    if not connection.table_exists("main", "filler"):
        return
    row = (connection.pragma("page_size") - 96,)
    while free := connection.pragma("freelist_count"):
        _empty_log(connection)
        with _transaction(connection):
            rows = [row] * min(free // 2 + 1, 100)
            connection.executemany("INSERT INTO filler VALUES (zeroblob(?))", rows)
    with _not_overwriting(connection):
        connection.execute("DROP TABLE IF EXISTS filler")


def _empty_log(connection: apsw.Connection) -> bool:
    busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0]
    return not busy
