"""Where extraction's jobs run: in this process, on this machine's cores, or on a Dask cluster."""

import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from app.errors import InvalidInput, Unavailable
from app.site import Site
from app.site.profile import SiteProfile

Job = TypeVar("Job")
Result = TypeVar("Result")

_CONNECT_SECONDS = 30


@dataclass(frozen=True)
class Pool:
    executor: Executor | None = None
    size: int = 1

    def map(
        self, work: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[Job, Result]]:
        """In order, and only a little ahead of the reader, so that memory stays bounded."""
        if self.executor is None:
            yield from ((job, work(job)) for job in jobs)
            return
        running: deque[tuple[Job, Future[Result]]] = deque()
        for job in jobs:
            running.append((job, self.executor.submit(work, job)))
            if len(running) > 2 * self.size:
                oldest, future = running.popleft()
                yield oldest, future.result()
        yield from ((job, future.result()) for job, future in running)


IN_PROCESS = Pool()


@contextmanager
def local_pool(size: int | None = None) -> Iterator[Pool]:
    """By default, a process for each core that this one may use."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    size = size or usable or 1
    if size == 1:
        yield IN_PROCESS
        return
    # A forked child would inherit the locks of polars's and torch's threads.
    with ProcessPoolExecutor(size, multiprocessing.get_context("spawn")) as executor:
        yield Pool(executor, size)


@contextmanager
def dask_pool(url: str) -> Iterator[Pool]:
    try:
        from distributed import Client
    except ImportError:
        raise InvalidInput('--dask needs Dask: pip install "wardcast[dask]"') from None
    try:
        client = Client(url, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise Unavailable(f"The Dask scheduler cannot be reached: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, _CONNECT_SECONDS)
        except TimeoutError:
            raise Unavailable("The Dask cluster has no workers") from None
        threads = sum(client.nthreads().values())  # type: ignore[no-untyped-call]
        yield Pool(client.get_executor(pure=False), threads)  # type: ignore[no-untyped-call]


@lru_cache(maxsize=1)
def site_from(profile: str) -> Site:
    """Jobs carry the profile as JSON, and each worker builds the site once."""
    return Site(SiteProfile.model_validate_json(profile))
