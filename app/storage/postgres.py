"""PostgreSQL connections that notice a server which has restarted, and can leave one that hangs."""

import socket
import time
from contextlib import suppress
from typing import Any

from sqlalchemy import URL, Engine, event
from sqlalchemy.exc import InvalidatePoolError
from sqlalchemy.pool import ConnectionPoolEntry

_URL_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "10",
    "application_name": "wardcast",
}
# A replica that is paused or unplugged mid-write loses its locks before those who wait give up.
_SESSION = """
    SET idle_in_transaction_session_timeout = '10s';
    SET lock_timeout = '12s';
    SET tcp_keepalives_idle = 5;
    SET tcp_keepalives_interval = 2;
    SET tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""
# No server restarts in less, so busy connections are spared the check.
_IDLE_SECONDS = 0.05


def prepared(address: URL) -> URL:
    return address.set(drivername="postgresql+psycopg", query=_URL_DEFAULTS | dict(address.query))


class SocketWatch:
    """A second handle on the socket of each PostgreSQL connection, to test it or cut it."""

    def __init__(self) -> None:
        self._sockets: dict[object, socket.socket] = {}

    def watch(self, engine: Engine) -> None:
        event.listen(engine, "connect", self._opened, insert=True)
        event.listen(engine, "checkout", self._taken)
        event.listen(engine, "close", self._closed)

    def cut(self) -> None:
        """Fails every statement that is waiting. The driver has no timeout for a silent server."""
        for line in list(self._sockets.values()):
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

    def _opened(self, connection: Any, entry: ConnectionPoolEntry) -> None:
        line = self._sockets[connection] = socket.socket(fileno=socket.dup(connection.fileno()))
        line.setblocking(False)
        entry.info["taken_at"] = time.monotonic()
        try:
            connection.autocommit = True
            connection.execute(_SESSION)
        except BaseException:
            self._closed(connection, entry)
            connection.close()
            raise

    def _taken(self, connection: Any, entry: ConnectionPoolEntry, _: object) -> None:
        before, entry.info["taken_at"] = entry.info["taken_at"], (now := time.monotonic())
        if now - before > _IDLE_SECONDS and _has_hung_up(self._sockets[connection]):
            # The pool then replaces all its connections, and the caller sees no failure.
            raise InvalidatePoolError

    def _closed(self, connection: Any, _: ConnectionPoolEntry) -> None:
        if line := self._sockets.pop(connection, None):
            line.close()


def _has_hung_up(line: socket.socket) -> bool:
    """A server sends an idle connection nothing but its farewell. This costs no round trip."""
    try:
        line.recv(1, socket.MSG_PEEK)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
