"""Around every request: its id, its log line, its timing, and the answer to any failure."""

import os
import time
from functools import cache

import structlog
from prometheus_client import Histogram
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import response_for
from app.errors import Unauthenticated, Unavailable, WardcastError
from app.logs import describe
from app.serving import metrics

log = structlog.get_logger()

_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


@cache
def _timer(route: str, status: int) -> Histogram:
    return metrics.request_seconds.labels(route, status)


class RequestLog:
    """Middleware that logs and times each request, and turns any exception into its answer."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        # Never taken from the caller, whose own id could hold anything.
        request_id = os.urandom(8).hex()
        status = 499
        details: dict[str, object] = {}

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                marks = [(b"x-request-id", request_id.encode()), *_HEADERS]
                message["headers"] = [*message["headers"], *marks]
            await send(message)

        try:
            await self._app(scope, receive, send_marked)
        except ClientDisconnect:
            pass
        except Exception as error:
            details = _for_the_log(error)
            if status == 499:
                await response_for(error, scope["path"])(scope, receive, send_marked)
        # The template, not the path, which holds a patient's id.
        route = getattr(scope.get("route"), "path", "other")
        seconds = time.perf_counter() - started
        _timer(route, status).observe(seconds)
        (log.error if status == 500 else log.info)(
            "request", request_id=request_id, method=scope["method"], route=route, status=status,
            ms=round(seconds * 1000, 2), caller=scope.get("caller"),
            client=(scope.get("client") or [None])[0], **details,
        )  # fmt: skip


def _for_the_log(error: Exception) -> dict[str, object]:
    if isinstance(error, Unauthenticated | Unavailable):
        return {"cause": str(error)}
    return {"cause": type(error).__name__} if isinstance(error, WardcastError) else describe(error)
