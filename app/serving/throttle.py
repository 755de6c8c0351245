"""Long work giving way to predictions, with which it shares the process's one interpreter."""

from time import monotonic, sleep

_BUSY_WITHIN = 0.05
_FREE_STEPS = 2000
_WORK_SECONDS = 0.0004
_REST_PER_WORK = 3
_LONGEST_REST = 0.02

_last_request_at = -_BUSY_WITHIN


def note_request() -> None:
    global _last_request_at
    _last_request_at = monotonic()


def is_busy() -> bool:
    return monotonic() - _last_request_at < _BUSY_WITHIN


class Throttle:
    """Slows a long job while predictions are being asked for.

    Call it between the job's steps. The job then takes about a quarter of the time.
    """

    def __init__(self) -> None:
        self._steps = 0
        self._rested_at = 0.0

    def __call__(self) -> None:
        self._steps += 1
        # A short job is better finished: resting would hold up the writes that queue behind it.
        if self._steps <= _FREE_STEPS:
            self._rested_at = monotonic()
        elif (worked := monotonic() - self._rested_at) > _WORK_SECONDS:
            if is_busy():
                sleep(min(worked * _REST_PER_WORK, _LONGEST_REST))
            self._rested_at = monotonic()
