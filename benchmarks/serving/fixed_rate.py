"""Open-loop load: calls fall due at a fixed rate, and each is timed from when it fell due."""

import select
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from httptools import HttpResponseParser

from benchmarks.servers.processes import LOOPBACK
from benchmarks.serving.calls import Call
from benchmarks.serving.peak import Traffic

_CONNECTIONS = 256
_PATIENCE_SECONDS = 30


@dataclass
class Latencies:
    seconds: list[float] = field(default_factory=list)
    lags: list[float] = field(default_factory=list)
    """How late each call was sent. That time is in `seconds` too."""
    failed: int = 0


class _Exchange:
    def __init__(self, due: float) -> None:
        self.due, self.body, self.complete = due, b"", False
        self.parser = HttpResponseParser(self)

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        self.complete = True


def at_fixed_rate(
    traffic: Traffic, rate: float, seconds: float, until: Callable[[], bool] = lambda: False
) -> Latencies:
    requests = [_request(call, traffic.key) for call in traffic.calls]
    with ExitStack() as stack:
        address = (LOOPBACK, traffic.port)
        idle = [stack.enter_context(socket.create_connection(address)) for _ in range(_CONNECTIONS)]
        return _Run(idle, requests, traffic.expected.encode()).go(rate, seconds, until)


class _Run:
    def __init__(self, idle: list[socket.socket], requests: Sequence[bytes], expected: bytes):
        self._idle, self._requests, self._expected = idle, requests, expected
        self._busy: dict[socket.socket, _Exchange] = {}
        self._latencies = Latencies()

    def go(self, rate: float, seconds: float, until: Callable[[], bool]) -> Latencies:
        start = time.perf_counter()
        for number in range(max(int(rate * seconds), 1)):
            due = start + number / rate
            # Answers that have come are read first, or a generator that is behind would delay them.
            self._receive(0)
            while (wait := due - time.perf_counter()) > 0 or not self._idle:
                self._receive(wait if self._idle else _PATIENCE_SECONDS)
            connection = self._idle.pop()
            self._busy[connection] = _Exchange(due)
            self._latencies.lags.append(-wait)
            connection.sendall(self._requests[number % len(self._requests)])
            if until():
                break
        while self._busy:
            self._receive(_PATIENCE_SECONDS)
        return self._latencies

    def _receive(self, seconds: float) -> None:
        # Of the ways to wait, only select's timeout is finer than a millisecond.
        readable = select.select(list(self._busy), [], [], seconds)[0]
        if not readable and seconds >= _PATIENCE_SECONDS:
            raise TimeoutError("the service stopped answering")
        for connection in readable:
            exchange = self._busy[connection]
            if not (received := connection.recv(2**16)):
                raise ConnectionError("the service hung up")
            exchange.parser.feed_data(received)
            if exchange.complete:
                self._latencies.seconds.append(time.perf_counter() - exchange.due)
                right = exchange.parser.get_status_code() == 200 and self._expected in exchange.body
                self._latencies.failed += not right
                del self._busy[connection]
                self._idle.append(connection)


def _request(call: Call, key: str) -> bytes:
    body = call.filled()
    head = (
        f"{call.method} {call.path} HTTP/1.1\r\nHost: {LOOPBACK}\r\nAuthorization: Bearer {key}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body
