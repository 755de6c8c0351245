"""The model of adults: choosing what it reads, and its ridge regression and boosted trees."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from app.site import Site
from app.tasks.forecast.adult.features import AdultInputs
from app.tasks.forecast.adult.signals import Signal, announces_discharge, signals_of
from app.tasks.forecast.adult.vocabulary import AdultVocabulary, TrackedResult
from app.tasks.forecast.model import Forecast
from app.timeline.events import Kind
from training.dataset.cohort import Cohort, Timeline
from training.modeling.survival.boosting import learn_trees
from training.modeling.survival.ridge import RidgeColumns, learn_ridge
from training.modeling.survival.stacking import Learner
from training.modeling.vocabulary import PatientCounts, PrivacyFloor

MOST_SIGNALS = 600
MOST_MEASUREMENTS = 40
_PATIENTS_FOR_VOCABULARY = 10_000


def choose_inputs(cohort: Cohort, inherited: AdultVocabulary | None) -> AdultInputs:
    sample = cohort.only(cohort.subjects[:: len(cohort) // _PATIENTS_FOR_VOCABULARY + 1])
    return AdultInputs(choose_vocabulary(sample, cohort.site, inherited), cohort.site)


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
        signals.vocabulary(PrivacyFloor.FORECAST_INPUT), key=lambda signal: not signal.broad
    )
    common_tests = [
        TrackedResult(*each)
        for each in measurements.vocabulary(PrivacyFloor.FORECAST_INPUT)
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


def adult_learners(
    inputs: AdultInputs, forecast: Forecast, emphasis: Mapping[str, float], seed: int
) -> list[Learner]:
    """Each learner gives one score for the near horizons, and one for any later ones."""
    at, near = inputs.layout, forecast.near_horizons
    groups = [days for days in (near, forecast.horizons[len(near) :]) if days]
    names = [column.name for column in inputs.columns]
    factors = [
        next((f for start, f in emphasis.items() if n.startswith(start)), 1.0) for n in names
    ]
    linear = RidgeColumns(np.r_[at.context, at.value, at.change], factors, names.index("stay_days"))
    broad = np.flatnonzero([signal.broad for signal in inputs.vocabulary.signals])
    recent, current = at.recency.start + broad, at.current.start + broad
    main = np.r_[at.context, at.counts, recent, current, at.value, at.change]
    return [partial(learn_ridge, linear, groups), partial(learn_trees, main, groups, seed)]
