"""Choosing the signals and measurements that an adult model reads."""

from collections.abc import Iterable

from app.site import Site
from app.tasks.discharge.adult.signals import Signal, announces_discharge, signals_of
from app.tasks.discharge.adult.vocabulary import AdultVocabulary, TrackedResult
from app.timeline.events import Kind
from training.dataset.cohort import Timeline
from training.modeling.vocabulary import PatientCounts, PrivacyFloor

MOST_SIGNALS = 600
MOST_MEASUREMENTS = 40


def choose_vocabulary(
    timelines: Iterable[Timeline], site: Site, inherited: AdultVocabulary | None = None
) -> AdultVocabulary:
    """The items that the most patients have, and all those of a model being fine-tuned."""
    signals, measurements = PatientCounts[Signal](), PatientCounts[tuple[str, str, str]]()
    for timeline in timelines:
        kinds = {(e.kind, e.code, e.category, e.display) for e in timeline.events}
        signals.add_patient(signal for kind in kinds for signal in signals_of(*kind, site.lexicon))
        measurements.add_patient(
            (e.code, e.display, e.unit)
            for e in timeline.events
            if e.kind is Kind.RESULT and e.value is not None
        )
    common_signals = sorted(
        signals.vocabulary(PrivacyFloor.DISCHARGE_INPUT), key=lambda signal: not signal.broad
    )
    common_tests = [
        TrackedResult(*each)
        for each in measurements.vocabulary(PrivacyFloor.DISCHARGE_INPUT)
        if not announces_discharge("", each[1])
    ]
    by_name: dict[str, Signal] = {}
    for signal in (*(inherited.signals if inherited else ()), *common_signals[:MOST_SIGNALS]):
        by_name.setdefault(signal.name, signal)
    by_code: dict[str, TrackedResult] = {}
    for test in (*(inherited.measurements if inherited else ()), *common_tests[:MOST_MEASUREMENTS]):
        by_code.setdefault(test.code, test)
    return AdultVocabulary(
        sorted(by_name.values(), key=lambda signal: not signal.broad),
        list(by_code.values()),
        weekdays=not site.profile.data.dates_shifted,
    )
