"""What commands print: results on stdout; notes and nested progress bars on stderr."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

T = TypeVar("T")

output = Console(highlight=False, markup=False, soft_wrap=True)
console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


@cache
def _bars() -> Progress:
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yields a function that advances the bar. Off a terminal, an outer bar prints one line."""
    bars = _bars()
    outermost = not bars.tasks
    task = bars.add_task(description, total=total)
    if outermost:
        bars.start()
    try:
        yield lambda amount: bars.advance(task, amount)
    finally:
        elapsed = next(t.elapsed for t in bars.tasks if t.id == task) or 0.0
        bars.remove_task(task)
        if outermost and not bars.disable:
            bars.stop()
        if outermost:
            console.print(f"{description}: {elapsed:.1f} s")


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with progress(description, total) as advance:
        for item in items:
            yield item
            advance(1)
