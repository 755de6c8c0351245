"""The network's size and training pace, from the number of order events."""

from training.modeling import Schedule
from training.tasks.medications.learning import Pace
from training.tasks.medications.network import Shape

WINDOW = 8
"""Consecutive moments of a patient that are trained together."""
RUN_IN = 6
"""The steps that the LSTM takes before a window's first moment."""

ONE_CORE_UP_TO = 30_000
"""Order events. More cores barely speed a small network, and their sums differ by machine."""

PAPER_SHAPE = Shape(128, 512, 512, 64, dropout=0.1, symbol_dropout=0.1)
_SHAPES = (
    (8000, Shape(32, 32, 128, 48, dropout=0.25, symbol_dropout=0.4)),
    (30_000, Shape(48, 32, 192, 48, dropout=0.4, symbol_dropout=0.4)),
    (150_000, Shape(64, 96, 256, 48, dropout=0.3, symbol_dropout=0.3)),
    (750_000, Shape(96, 256, 384, 64, dropout=0.2, symbol_dropout=0.2)),
)


def shape_for(events: int) -> Shape:
    return next((shape for most, shape in _SHAPES if events <= most), PAPER_SHAPE)


def pace_for(events: int) -> Pace:
    """Weight decay falls as steps grow, so that weights fade over about the same few epochs."""
    if events <= ONE_CORE_UP_TO:
        epochs, decay = min(max(80_000 // events, 10), 24), min(3500 / events, 3.0)
        return Pace(Schedule(epochs, 4e-3, decay, patience=3, averaging=0.99), 16)
    schedule = Schedule(10, 2e-3, 16_000 / events, patience=1, averaging=0.998, threads=None)
    return Pace(schedule, 16, parts=4)
