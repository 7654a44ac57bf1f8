"""A study's SQLite file: its identity, its transactions, and rows that vouch for themselves."""

import errno
import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

type Row = tuple[Any, ...]

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"MAlo")

#: Each table also ends in a checksum. docs/study-file.md describes the contents.
_TABLES = {
    "study": "id INTEGER PRIMARY KEY, stamp TEXT, content TEXT",
    "axes": "id TEXT PRIMARY KEY, content TEXT, arrays BLOB",
    "markets": "id INTEGER PRIMARY KEY, content TEXT, arrays BLOB",
    "requests": "id INTEGER PRIMARY KEY, market INTEGER, status TEXT, content TEXT, cells BLOB",
    "ledgers": "market INTEGER PRIMARY KEY, content TEXT",
    "steering_fits": "market INTEGER PRIMARY KEY, completion BLOB",
    "report_fits": "market INTEGER PRIMARY KEY, completion BLOB",
    "history": "id INTEGER PRIMARY KEY, content TEXT",
}
_TABLES_BY_VERSION = {
    1: {table: columns for table, columns in _TABLES.items() if table != "axes"}
    | {
        "markets": "id INTEGER PRIMARY KEY, content TEXT, measurable BLOB",
        "requests": "id INTEGER PRIMARY KEY, market INTEGER, status TEXT, cells BLOB",
    },
    2: _TABLES,
}
# SQLite cannot be interrupted while it waits for a lock, so it waits in short spells.
_PATIENCE_SECONDS, _SPELL_SECONDS = 120, 0.1
_SYSTEM_ERRORS = {
    sqlite3.SQLITE_BUSY: errno.EBUSY,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_PERM: errno.EACCES,
    sqlite3.SQLITE_READONLY: errno.EROFS,
    sqlite3.SQLITE_TOOBIG: errno.EFBIG,
}


class StudyFileError(ValueError):
    """The file is damaged, is not a study, or comes from a newer release."""


class Database:
    """One open transaction."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self._path, self._connection = path, connection

    @property
    def version(self) -> int:
        return int(self._connection.execute("PRAGMA user_version").fetchone()[0])

    def rows(self, table: str) -> list[Any]:
        """A table's rows in the order of their keys. SQLite itself misses damage inside a value."""
        rows = self._connection.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall()
        if any(_checksum(row[:-1]) != row[-1] for row in rows):
            raise damaged(self._path, f"a row of the table {table} fails its checksum")
        return [row[:-1] for row in rows]

    def put(self, table: str, rows: Iterable[Row]) -> None:
        marks = ", ".join("?" * (_TABLES[table].count(",") + 2))
        signed = ((*row, _checksum(row)) for row in rows)
        self._connection.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({marks})", signed)

    def delete(self, table: str, keys: Iterable[object]) -> None:
        self._connection.executemany(f"DELETE FROM {table} WHERE id = ?", ((key,) for key in keys))

    def lay_out(self) -> None:
        """Makes the present format's tables. Those that an earlier one has alike are kept."""
        old = _TABLES_BY_VERSION.get(self.version, {})
        for table, columns in _TABLES.items():
            if old.get(table) != columns:
                self._connection.execute(f"DROP TABLE IF EXISTS {table}")
                self._connection.execute(_definition(table, columns))
        self._connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def damaged(path: Path, cause: object) -> StudyFileError:
    return StudyFileError(f"{path} is damaged ({cause}); restore it from a copy")


@contextmanager
def transaction(path: Path, *, write: bool = False) -> Iterator[Database]:
    """Everything inside takes effect together, and is on the disk when the block ends."""
    with _connected(path) as connection:
        _patiently(connection, "BEGIN IMMEDIATE" if write else "BEGIN")
        _check_identity(path, connection)
        yield Database(path, connection)
        _patiently(connection, "COMMIT")


@contextmanager
def creation(path: Path) -> Iterator[Database]:
    """The first transaction of a file that must not exist yet."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        message = "it exists, and a new study never overwrites a file"
        raise FileExistsError(errno.EEXIST, message, str(path)) from None
    try:
        with _connected(path) as connection:
            _patiently(connection, "BEGIN IMMEDIATE")
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            (file := Database(path, connection)).lay_out()
            yield file
            _patiently(connection, "COMMIT")
    except BaseException:
        path.unlink()
        raise


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection lasts one transaction, so none is ever shared by threads or across a fork."""
    # Not by opening it: closing any descriptor of a file drops the process's locks on it.
    if not path.is_file():
        code = errno.EISDIR if path.is_dir() else errno.ENOENT
        raise OSError(code, os.strerror(code), str(path))
    try:
        uri = f"{path.as_uri()}?mode=rw"
        connection = sqlite3.connect(uri, timeout=_SPELL_SECONDS, isolation_level=None, uri=True)
        with closing(connection):  # which rolls back what is not committed
            connection.text_factory = lambda text: text.decode(errors="replace")
            # The rollback journal keeps a study in one file. EXTRA also flushes its deletion,
            # without which a power cut could undo an acknowledged commit.
            try:
                for pragma in ("trusted_schema = OFF", "synchronous = EXTRA", "fullfsync = ON"):
                    _patiently(connection, f"PRAGMA {pragma}")
            except UnicodeDecodeError:  # SQLite's own message quotes the garbled schema
                raise damaged(path, "its tables are garbled") from None
            yield connection
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _SYSTEM_ERRORS:
            raise OSError(_SYSTEM_ERRORS[code], str(error), str(path)) from None
        if code == sqlite3.SQLITE_NOTADB:
            raise StudyFileError(f"{path} is not a malocate study") from None
        raise damaged(path, error) from None


def _patiently(connection: sqlite3.Connection, statement: str) -> sqlite3.Cursor:
    """Runs a statement that may have to wait for a lock."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return connection.execute(statement)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise


def _definition(table: str, columns: str) -> str:
    return f"CREATE TABLE {table} ({columns}, checksum INTEGER)"


def _check_identity(path: Path, connection: sqlite3.Connection) -> None:
    if _patiently(connection, "PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise StudyFileError(f"{path} is not a malocate study")
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise StudyFileError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade malocate"
        )
    # A trigger, a view or a computed column would be the file's own code.
    schema = connection.execute("SELECT type, name, sql FROM sqlite_master").fetchall()
    # SQLite keeps tables and indexes of its own, such as the statistics of ANALYZE.
    found = {
        sql
        for kind, name, sql in schema
        if kind not in ("table", "index") or not str(name).startswith("sqlite_")
    }
    expected = {_definition(*table) for table in _TABLES_BY_VERSION.get(version, {}).items()}
    if not expected or found != expected:
        raise damaged(path, "its tables are not those of a study")


def _checksum(row: Row) -> int:
    checksum = 0
    for field in row:
        checksum = zlib.crc32(field if isinstance(field, bytes) else str(field).encode(), checksum)
    return checksum
