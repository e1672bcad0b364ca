"""A store in one schema of a PostgreSQL database.

It borrows a connection for each transaction, and keeps nothing in the session. So the stores of
a process can share a few, and a pooler may hand each transaction to another server process.

Where the database's encoding is neither UTF8 nor SQL_ASCII, text that is not ASCII is stored as the
character ESC and then Python's backslash escapes.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from lowloss.base.errors import LowlossError
from lowloss.store import forks
from lowloss.store.database import Database, Rows, StoreError

if TYPE_CHECKING:
    from lowloss.store.connections import Connection

Result = TypeVar("Result")

# The server ends a worker's session if it stalls for 20 seconds while holding the lock.
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '20s'; "
)
# The key of the advisory lock on creating and dropping tables: "lowloss" in ASCII.
_CREATION_LOCK = 0x6C6F776C6F7373
# A store's tables have this prefix, and a named agent lives in the schema of it and its name.
_PREFIX = "lowloss_"
_LOCK_NOT_AVAILABLE, _UNIQUE_VIOLATION, _DEADLOCK = "55P03", "23505", "40P01"
_READ_ONLY, _NO_SUCH_TABLE = "25006", "42P01"


class _Failure(StoreError):
    """`code` is the server's SQLSTATE. `stale` says that a new connection may do better."""

    code: str | None = None
    stale = False


class Postgres(Database):
    exclusive = False

    def __init__(self, url: str, agent: str | None, timeout: float) -> None:
        try:
            from lowloss.store.connections import pool_for
        except ImportError:
            raise StoreError(
                "a PostgreSQL store needs a driver: pip install 'lowloss[postgres]'."
            ) from None
        settings = _settings_of(url)
        super().__init__(_name_of(settings, agent), timeout)
        self.agent, self._password = agent, settings.get("password")
        self._pool = pool_for(settings, timeout)
        self._patience = self._pool.patience
        self._schema = None if agent is None else _PREFIX + agent
        self._connection: Connection | None = None  # while one is borrowed
        self._connected = self._fresh = False
        self._deadline: float | None = None  # while an answer is awaited, over all tries
        forks.watch_connections(self)

    @property
    def connected(self) -> bool:
        return self._connected

    def execute(self, statement: str, values: Sequence[Any] = ()) -> Rows:
        def run(connection: "Connection") -> Rows:
            cursor = self._send(connection, statement, values)
            rows: Rows = [] if cursor.rownumber is None else cursor.fetchall()
            return rows

        try:
            return self._ask(run)
        except _Failure as failure:
            if not failure.stale:
                raise
        return self._ask(run, last_try=True)

    def cursor(self) -> Any:
        return self._borrow(time.monotonic() + self._patience).main_cursor

    def disconnect(self) -> None:
        forks.notice()
        connection, self._connection = self._connection, None
        self._connected = self.in_transaction = False
        if connection is not None:
            connection.close()
            self._pool.give_back(None)
        self._pool.leave(self)

    def disown(self) -> None:
        self._connection, self._deadline = None, None
        self._connected = self.in_transaction = False

    def lock(self, query: str = "SELECT 1", values: Sequence[int] = ()) -> Rows:
        # One message, to save round trips.
        script = f"{_BEGIN}SELECT 1 FROM {{schema}}lowloss_store FOR UPDATE; {query}"
        return self.execute(script, values)

    def lock_to_create(self) -> None:
        self._lock_tables()
        exists = "SELECT 1 FROM pg_namespace WHERE nspname = ?"
        if self.agent is not None and not self.execute(exists, [self._schema]):
            self.execute(f'CREATE SCHEMA "{self._schema}"')

    def insert(self, table: str, columns: str, rows: Rows) -> None:
        target = f"{{schema}}{table} ({columns})"

        def copy_rows(connection: "Connection") -> None:
            with connection.main_cursor.copy(self._text(f"COPY {target} FROM STDIN")) as copy:
                for row in rows:
                    copy.write_row(row)

        if len(rows) == 1:
            self.execute(f"INSERT INTO {target} VALUES ({', '.join('?' * len(rows[0]))})", rows[0])
        else:
            self._ask(copy_rows)

    def try_insert(self, statement: str, values: Sequence[Any]) -> bool:
        def run(connection: "Connection") -> bool:
            return bool(self._send(connection, statement, values).rowcount)

        began = time.monotonic()
        try:
            return self._ask(run, expected=(_LOCK_NOT_AVAILABLE, _UNIQUE_VIOLATION))
        except _Failure as failure:
            # Another writer's lock refuses it at once. A lock on a whole table uses up its time.
            waited = time.monotonic() - began >= self._pool.lock_timeout / 1000
            refused = failure.code == _LOCK_NOT_AVAILABLE and not waited
            if refused or failure.stale or failure.code == _UNIQUE_VIOLATION:
                return False
            raise

    def tables(self) -> set[str]:
        if self._schema is None:
            self.execute("SELECT 1")  # The schema is known once there has been a connection.
        query = "SELECT tablename FROM pg_tables WHERE schemaname = ?"
        return {name for (name,) in self.execute(query, [self._schema])}

    def agents(self) -> list[str]:
        """The names of the database's named agents."""
        rows = self.execute("SELECT schemaname FROM pg_tables WHERE tablename = 'lowloss_store'")
        return [schema.removeprefix(_PREFIX) for (schema,) in rows if schema.startswith(_PREFIX)]

    def is_read_only(self) -> bool:
        """If it is, the next connection looks for a primary again."""
        if self.execute("SELECT current_setting('transaction_read_only')") == [("off",)]:
            return False
        self._pool.close_idle()
        return True

    def check_writable(self) -> None:
        self.lock()  # Locking a row writes to the server's log, and so the commit is a real one.
        self.commit()

    def delete(self) -> bool:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return self._drop()
            except _Failure as failure:
                # Workers lock the tables in either order, so a drop can deadlock with one.
                if failure.code != _DEADLOCK or time.monotonic() > deadline:
                    raise

    @contextmanager
    def unhurried(self) -> Iterator[None]:
        before, self._patience = self._patience, math.inf
        try:
            yield
        finally:
            self._patience = before

    def finish_tables(self) -> None:
        """A published table refuses updates unless a replica can tell its rows apart."""
        keyless = self.execute(
            "SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
            " WHERE nspname = ? AND starts_with(relname, ?) AND relkind = 'r'"
            " AND relreplident = 'd'"
            " AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)",
            [self._schema, _PREFIX],
        )
        for (table,) in keyless:
            self.execute(f"ALTER TABLE {{schema}}{_quoted(table)} REPLICA IDENTITY FULL")

    def _lock_tables(self) -> None:
        self.execute(f"{_BEGIN}SELECT pg_advisory_xact_lock({_CREATION_LOCK})")

    def _drop(self) -> bool:
        """Nothing cascades: a user's view on the tables stops it, and a user's table stays."""
        self._lock_tables()
        ours = sorted((name for name in self.tables() if name.startswith(_PREFIX)), reverse=True)
        if ours:
            self.execute(f"DROP TABLE {', '.join('{schema}' + _quoted(name) for name in ours)}")
        if ours and self.agent is not None:
            self.execute(
                f'DO $$ BEGIN DROP SCHEMA "{self._schema}"; EXCEPTION'
                " WHEN dependent_objects_still_exist OR insufficient_privilege THEN END $$"
            )
        self.commit()
        return bool(ours)

    def _ask(
        self,
        work: Callable[["Connection"], Result],
        *,
        last_try: bool = False,
        expected: tuple[str, ...] = (),
    ) -> Result:
        """Do `work` on a connection, which is kept only if a transaction is then open."""
        forks.notice()
        deadline, self._deadline = self._deadline or time.monotonic() + self._pool.patience, None
        may_repeat = not (last_try or self.in_transaction)
        try:
            connection = self._borrow(deadline)
            result = work(connection)
        except Exception as error:
            failure = self._failure(error, may_repeat)
            if failure.stale:
                self._deadline = deadline
            if failure.code in expected:
                self._give_back()
            else:
                self.disconnect()
            raise failure from None
        except BaseException:
            self.disconnect()
            raise
        self.in_transaction = bool(connection.pgconn.transaction_status)
        if not self.in_transaction:
            self._give_back()
        return result

    def _borrow(self, deadline: float) -> "Connection":
        if (connection := self._connection) is None:
            connection, self._fresh = self._pool.take(self, deadline)
            self._connection, self._connected = connection, True
        connection.patience = self._patience
        connection.deadline = math.inf if self._patience == math.inf else deadline
        if not self._words:
            if self._schema is None:
                ((first,),) = connection.main_cursor.execute("SELECT current_schema()")
                self._schema = first or ""
            # Naming the schema in every statement keeps the rest of the search path out of it.
            schema = f"{_quoted(self._schema)}." if self._schema else ""
            self._words = {"value": "%s", "schema": schema, "key": "BIGINT", "bytes": "BYTEA"}
            self._words["nowait"] = "FOR UPDATE OF s NOWAIT"
        return connection

    def _give_back(self) -> None:
        connection, self._connection = self._connection, None
        self._pool.give_back(connection)

    def _send(self, connection: "Connection", statement: str, values: Sequence[Any]) -> Any:
        """The cursor, at the result of the last statement."""
        cursor, text = connection.main_cursor, self._text(statement)
        if text.startswith(_BEGIN):
            # Several statements in one message cannot take parameters. These are whole numbers.
            script = _BEGIN + connection.preamble + text.removeprefix(_BEGIN)
            cursor.execute(script % tuple(map(int, values)), prepare=False)
        else:
            preamble = "" if self.in_transaction else connection.preamble
            cursor.execute(preamble + text, values or None)
        while cursor.nextset():
            pass
        return cursor

    def _failure(self, error: Exception, may_repeat: bool) -> _Failure:
        from lowloss.store.connections import MOST_CONNECTIONS, Crowded, Silent

        code, silent = getattr(error, "sqlstate", None), isinstance(error, Silent)
        reason = " ".join(str(error).split()).rstrip(".")
        what = f"failed: {reason.replace(self._password, '***') if self._password else reason}."
        if silent:
            what = f"has not answered for {self._pool.patience:g} s."
        elif isinstance(error, Crowded):
            what = f"has had all its {MOST_CONNECTIONS} connections in use for the whole timeout."
        elif code == _NO_SUCH_TABLE:
            what = f"has been deleted, or has lost a table: {reason.partition(' LINE')[0]}."
        elif code == _READ_ONLY:
            what = "is read-only, as a standby or a full server is."
        failure = _Failure(str(self._busy() if code == _LOCK_NOT_AVAILABLE else self.error(what)))
        failure.code, failure.read_only = code, code == _READ_ONLY
        if self._connection is not None and (self._connection.closed or code == _READ_ONLY):
            self._pool.close_idle()  # They lead to the same server.
            failure.stale = may_repeat and not (silent or self._fresh)
        return failure


def _settings_of(url: str) -> dict[str, Any]:
    """What libpq reads in `url`. Its own complaints quote the URL, so none is passed on."""
    from psycopg import Error
    from psycopg.conninfo import conninfo_to_dict

    try:
        settings: dict[str, Any] | None = None if "\0" in url else conninfo_to_dict(url)
    except (Error, UnicodeError):
        settings = None
    # A sign in a password that was not escaped leaves the rest of it in the host or the port.
    if settings is None or not (
        all(_is_host(host) for host in settings.get("host", "").split(","))
        and all(port.isdecimal() for port in settings.get("port", "").split(",") if port)
    ):
        raise malformed()
    return settings


def _is_host(host: str) -> bool:
    return host.startswith("/") or set(host[1:]).isdisjoint("@&=")


def malformed() -> LowlossError:
    return LowlossError(
        "the store's URL is malformed, or has a setting that libpq does not know. It should be "
        "like postgresql://user:password@host/database, with signs such as @ and / in any of "
        "those parts written as %40 and %2F."
    )


def _name_of(settings: dict[str, Any], agent: str | None) -> str:
    """A URL for messages, of only those settings that are no secret."""
    hosts, ports = (settings.get(name, "").split(",") for name in ("host", "port"))
    ports = ports if len(ports) == len(hosts) else ports[:1] * len(hosts)
    servers = ",".join(f"{h}:{port}" if port else h for h, port in zip(hosts, ports, strict=True))
    user = f"{settings['user']}@" if "user" in settings else ""
    query = "" if agent is None else f"?agent={agent}"
    return f"postgresql://{user}{servers}/{settings.get('dbname', '')}{query}"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
