"""What Uvicorn's connections lack: bodies after an offer to upgrade, and an end to stalling."""

import asyncio
import sys
from collections import OrderedDict
from contextlib import suppress
from typing import Any, ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from lowloss.serve.limits import MAX_HEAD, SLOWEST_UPLOAD, STALL_SECONDS


class Waiting:
    """The connections that wait for their client, the one that has waited longest first."""

    def __init__(self, room: int, keep_alive: float) -> None:
        self.room, self.keep_alive = room, keep_alive
        self.seconds: OrderedDict[Connection, float] = OrderedDict()  # how long each has left

    def pass_second(self) -> None:
        """Seconds are counted, not read from a clock, so a busy service blames no client."""
        for connection, left in list(self.seconds.items()):
            if left > 0:
                self.seconds[connection] = left - 1
            else:
                self.drop(connection)

    def drop(self, connection: "Connection") -> None:
        del self.seconds[connection]
        connection.connections.discard(connection)
        connection.transport.abort()


def room_for_connections(agents: int) -> int:
    """How many connections the limit on open files allows, once it is as high as it may be."""
    if sys.platform == "win32":
        return 500  # as `select` allows
    import resource

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(max(files - 64 - 4 * agents, files // 2), 10_000)


class Connection(HttpToolsProtocol):
    """Where there is no room for a new connection, the one that has waited longest gives way."""

    waiting: ClassVar[Waiting]  # set on the subclass of each server

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.parser: Any = _Parser(self)
        self._unanswered = 0  # requests that have arrived in full
        self._head: int | None = None  # bytes of an unfinished head, after its first packet

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait(self.waiting.keep_alive)
        if len(self.connections) > self.waiting.room:
            self.waiting.drop(next(iter(self.waiting.seconds)))

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.waiting.seconds.pop(self, None)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._head is not None:
            self._head += len(data)
        super().data_received(data)
        if self._head is not None and self._head > MAX_HEAD:
            self.send_400_response(f"The headers are past the limit of {MAX_HEAD:,} bytes.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head = 0
        if self._unanswered <= 0:
            self._wait(STALL_SECONDS)

    def on_headers_complete(self) -> None:
        self._head = None
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        if (left := self.waiting.seconds.get(self)) is not None:
            self._wait(min(left + len(body) / SLOWEST_UPLOAD, STALL_SECONDS))

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()
            self._unanswered += 1
            self._settle()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._unanswered -= 1
        self._settle()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._wait(self.waiting.keep_alive)  # for a client that reads no answers

    def _settle(self) -> None:
        if self._unanswered > 0 and not self.flow.write_paused:
            self.waiting.seconds.pop(self, None)
        elif self._unanswered >= 0:  # Otherwise a refused body is still coming.
            self._wait(self.waiting.keep_alive)

    def _wait(self, seconds: float) -> None:
        if self in self.connections:
            self.waiting.seconds[self] = seconds
            self.waiting.seconds.move_to_end(self)


class _Parser:
    """Declines every offer to upgrade, such as Java's of HTTP/2, as RFC 9110 (7.8) allows.

    The library stops at the end of such a request's head, and takes it to have no body. So the
    head is read again without the offer.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._renew()

    def feed_data(self, data: bytes | memoryview) -> None:
        while True:
            try:
                return self._parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                data = self._head_without_offer() + data[upgrade.args[0] :]
                self._renew()

    def _head_without_offer(self) -> bytes:
        method, version = self.get_method(), self.get_http_version().encode()
        if method == b"CONNECT":
            raise httptools.HttpParserError("this is no proxy")
        headers = [b"%b: %b" % each for each in self._connection.headers if each[0] != b"upgrade"]
        line = b"%b %b HTTP/%b" % (method, self._connection.url, version)
        return b"\r\n".join([line, *headers, b"", b""])

    def _renew(self) -> None:
        self._parser = parser = httptools.HttpRequestParser(self._connection)
        parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as Uvicorn does
        self.get_method, self.get_http_version = parser.get_method, parser.get_http_version
        self.should_upgrade, self.should_keep_alive = (
            parser.should_upgrade,
            parser.should_keep_alive,
        )
