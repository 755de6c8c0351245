"""Timing one call at a time."""

import gc
import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from benchmarks.serving.calls import Call
from benchmarks.serving.deployment import Deployment
from benchmarks.serving.machine import CpuClock

ROUNDS = 3


@dataclass(frozen=True)
class Case:
    name: str
    steps: Sequence[Sequence[Call]]
    """Taken in turn. The calls of one step are timed together."""
    before: Callable[[], object] | None = None
    """Runs ahead of each step, and is not counted."""
    most: int = 300
    """Steps in a round."""

    @classmethod
    def reading(cls, name: str, *calls: Call) -> "Case":
        return cls(name, [[call] for call in calls])

    @classmethod
    def writing(cls, name: str, *step: Call) -> "Case":
        """Few steps, so that the record stays near the size that it is meant to have."""
        return cls(name, [step], most=10)


@dataclass
class Cost:
    walls: list[float] = field(default_factory=list)
    cpu_seconds: float = 0
    state_reads: Counter[str] = field(default_factory=Counter)
    answers: int = 0
    unavailable: int = 0

    @property
    def wall_ms(self) -> float:
        return 1000 * statistics.median(self.walls)

    @property
    def cpu_ms(self) -> float:
        return 1000 * self.cpu_seconds / len(self.walls)

    @property
    def scored(self) -> bool:
        """False when most answers only said that no model applies, which costs next to nothing."""
        return self.unavailable <= self.answers / 2

    @property
    def state(self) -> str:
        total = self.state_reads.total()
        shares = [
            work.replace("_", " ") + (f" {count / total:.0%}" if count < total else "")
            for work, count in self.state_reads.most_common()
        ]
        return ", ".join(shares if self.scored else [*shares, "**no model applied**"])


def measure(deployment: Deployment, cases: Sequence[Case], seconds: float) -> list[Cost]:
    """The cases take turns, so that a drift in the machine's speed falls on all of them."""
    costs = [Cost() for _ in cases]
    for case in cases:
        if case.before is None:
            for call in case.steps[-1]:
                deployment.connection.ask(call)
    gc.collect()
    for _ in range(ROUNDS):
        for case, cost in zip(cases, costs, strict=True):
            reads = deployment.state_reads()
            _time_round(deployment, case, cost, seconds / ROUNDS)
            cost.state_reads += deployment.state_reads() - reads
    return costs


def _time_round(deployment: Deployment, case: Case, cost: Cost, seconds: float) -> None:
    clock = CpuClock([deployment.service])
    answers = []
    deadline, started = time.monotonic() + seconds, _once_idle(clock)
    for _ in range(case.most):
        if case.before:
            cost.cpu_seconds += _once_idle(clock) - started
            case.before()
            started = _once_idle(clock)
        step = case.steps[len(cost.walls) % len(case.steps)]
        sent = [(call, *deployment.connection.send(call)) for call in step]
        cost.walls.append(sum(wall for *_, wall in sent))
        answers += sent
        if time.monotonic() > deadline:
            break
    cost.cpu_seconds += _once_idle(clock) - started
    for call, status, content, _ in answers:
        answer = call.check(status, content)
        if call.expects:
            cost.answers += 1
            cost.unavailable += answer.get(call.expects) is None


def _once_idle(clock: CpuClock) -> float:
    """The service logs a call after answering it, and its clock lags while it runs."""
    time.sleep(0.001)
    return clock()
