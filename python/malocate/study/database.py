"""A study's SQLite file: its identity, its transactions, and rows that vouch for themselves."""

import errno
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

type Row = tuple[Any, ...]

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"MAlo")

#: Each table also ends in a checksum. docs/command-line.md describes the contents.
_TABLES = {
    "study": "id INTEGER PRIMARY KEY, stamp TEXT, content TEXT",
    "markets": "id INTEGER PRIMARY KEY, content TEXT, measurable BLOB",
    "requests": "id INTEGER PRIMARY KEY, market INTEGER, status TEXT, cells BLOB",
    "ledgers": "market INTEGER PRIMARY KEY, content TEXT",
    "steering_fits": "market INTEGER PRIMARY KEY, completion BLOB",
    "report_fits": "market INTEGER PRIMARY KEY, completion BLOB",
    "history": "id INTEGER PRIMARY KEY, content TEXT",
}
_PATIENCE_SECONDS = 120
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


def damaged(path: Path, cause: object) -> StudyFileError:
    return StudyFileError(f"{path} is damaged ({cause}); restore it from a copy")


@contextmanager
def transaction(path: Path, *, write: bool = False) -> Iterator[Database]:
    """Everything inside takes effect together, and is on the disk when the block ends."""
    with _connected(path) as connection:
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        _check_identity(path, connection)
        yield Database(path, connection)
        connection.execute("COMMIT")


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
            connection.execute("BEGIN IMMEDIATE")
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            for table, columns in _TABLES.items():
                connection.execute(f"CREATE TABLE {table} ({columns}, checksum INTEGER)")
            yield Database(path, connection)
            connection.execute("COMMIT")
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
        connection = sqlite3.connect(uri, timeout=_PATIENCE_SECONDS, isolation_level=None, uri=True)
        with closing(connection):  # which rolls back what is not committed
            connection.text_factory = lambda text: text.decode(errors="replace")
            # The rollback journal keeps a study in one file. EXTRA also flushes its deletion,
            # without which a power cut could undo an acknowledged commit.
            try:
                for pragma in ("trusted_schema = OFF", "synchronous = EXTRA", "fullfsync = ON"):
                    connection.execute(f"PRAGMA {pragma}")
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


def _check_identity(path: Path, connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise StudyFileError(f"{path} is not a malocate study")
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise StudyFileError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade malocate"
        )
    # A trigger, a view or a computed column would be the file's own code.
    schema = connection.execute("SELECT sql FROM sqlite_master").fetchall()
    expected = {
        (f"CREATE TABLE {t} ({columns}, checksum INTEGER)",) for t, columns in _TABLES.items()
    }
    if version < 1 or set(schema) != expected:
        raise damaged(path, "its tables are not those of a study")


def _checksum(row: Row) -> int:
    checksum = 0
    for field in row:
        checksum = zlib.crc32(field if isinstance(field, bytes) else str(field).encode(), checksum)
    return checksum
