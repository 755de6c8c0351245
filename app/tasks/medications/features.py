"""The model's inputs at a moment, from the chart and the memory. Training calls this too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

import numpy as np
from numpy.typing import NDArray

from app.tasks.medications.bags import Bags, Floats, Integers
from app.tasks.medications.encoder import (
    DECAY_TIMES,
    ORDER_EVENT_SPAN,
    STOP_DELAY,
    TRACE,
    MedicationsState,
    Traces,
    symbols_of,
)
from app.tasks.medications.vocabulary import FAMILIES, ITEM_KINDS, DrugUse, Tokens
from app.tasks.runs import run_ends
from app.timeline.chart import Chart
from app.timeline.clock import DAY, HOUR, MINUTE, YEAR
from app.timeline.events import Kind

# Ages are read from tables, in steps of about 6% from one minute to several years.
_BINS_PER_E_FOLD = 16
_BIN_AGES = MINUTE * np.expm1(np.arange(256) / _BINS_PER_E_FOLD)


def _ramps(*ages: float) -> Floats:
    """Column k falls from 1 at `ages[k]` to 0 at the next age, evenly in log time."""
    knots = np.log1p(np.array(ages) / MINUTE)
    falling = (knots[1:] - np.log1p(_BIN_AGES / MINUTE)[:, None]) / np.diff(knots)
    ramps: Floats = falling.clip(0, 1).astype(np.float32)
    return ramps


_RECENCY = _ramps(0, 10 * MINUTE, HOUR, 5 * HOUR, 16 * HOUR, 36 * HOUR, 4 * DAY, 20 * DAY, 3 * YEAR)
_WINDOWS = _ramps(2 * MINUTE, 40 * MINUTE, 8 * HOUR, 4 * DAY)
_HISTORY = {DrugUse.ORDERED, DrugUse.AT_HOME, Kind.PROCEDURE, Kind.CONDITION, Kind.ALLERGY}
_LASTING = np.array([family in _HISTORY for family in (*DrugUse, *ITEM_KINDS)])

VIEWS = _WINDOWS.shape[1] + 3
"""The sums over a patient's traces: by recency, the open step, what stands now, and history."""
USE_FEATURES = _RECENCY.shape[1] + len(DECAY_TIMES) + 6
CIRCUMSTANCES = 13 + 3 * _RECENCY.shape[1] + FAMILIES * VIEWS


@dataclass(frozen=True, slots=True)
class RankerInput:
    """One patient at one time, as the ranker reads them."""

    time: float
    chart: Chart
    memory: MedicationsState
    drafted: Sequence[str] = ()
    """Drugs that count as active although the chart lacks them."""


@dataclass(frozen=True, slots=True)
class RankerFeatures:
    """The input tensors for a batch of patients."""

    bags: Bags
    circumstances: Floats
    pairs: Integers
    """`moment * drug_count + drug`, for each drug that the patient has a history with."""
    histories: Floats
    """For each pair, the features of each use of the drug."""


def features_of(patients: Sequence[RankerInput], tokens: Tokens, zone: tzinfo) -> RankerFeatures:
    seen = _Seen.at(patients, tokens)
    bags, totals = _bags(seen, tokens, len(patients))
    facts = np.array([_facts(patient, zone) for patient in patients], np.float32)
    waits = _RECENCY[_age_bins(np.array([_waits(patient) for patient in patients]))]
    circumstances = np.concatenate([facts, waits.reshape(len(patients), -1), totals], axis=1)
    return RankerFeatures(bags, circumstances, *_histories(seen, tokens))


@dataclass(frozen=True, slots=True)
class _Seen:
    """The traces of a batch, end to end, and how each stands at its own moment."""

    traces: Traces
    patient: Integers
    token: Integers
    age: NDArray[np.float64]
    age_bin: Integers
    in_stay: NDArray[np.bool_]
    in_open_step: NDArray[np.bool_]
    standing: NDArray[np.bool_]

    @classmethod
    def at(cls, patients: Sequence[RankerInput], tokens: Tokens) -> "_Seen":
        traces = np.frombuffer(b"".join([m.memory.traces for m in patients]), TRACE)
        sizes = [len(m.memory.traces) // TRACE.itemsize for m in patients]
        patient, token = np.arange(len(patients)).repeat(sizes), traces["token"].astype(np.int64)
        times = np.array([(m.time, _arrival(m), m.memory.opened_at) for m in patients])
        since = traces["seen_at"] - times.T.repeat(sizes, axis=1)
        standing = np.zeros((len(patients), tokens.count), bool)
        for row, each in zip(standing, patients, strict=True):
            row[_standing_tokens(each, tokens)] = True
        # A drug that has just been stopped must look exactly like one that is still active, so
        # no active drug shows its stops.
        stops = (tokens.family[token] == DrugUse.STOPPED).nonzero()[0]
        orders = patient[stops], token[stops] % tokens.drug_count
        is_hidden = standing[orders] | (since[0, stops] >= -STOP_DELAY)
        standing[orders] = is_hidden
        shown = np.ones(len(traces), bool)
        shown[stops] = ~is_hidden
        patient, token, since = patient[shown], token[shown], since.compress(shown, axis=1)
        age, (in_stay, in_open_step) = -since[0], since[1:] >= 0
        flags = in_stay, in_open_step, standing[patient, token]
        return cls(traces.compress(shown), patient, token, age, _age_bins(age), *flags)


def _age_bins(ages: NDArray[np.float64]) -> Integers:
    bins = np.log1p(np.maximum(ages, 0) / MINUTE) * _BINS_PER_E_FOLD
    return np.asarray(np.minimum(bins, len(_BIN_AGES) - 1), np.int64)


def _arrival(patient: RankerInput) -> float:
    stay = patient.chart.stay
    return patient.time if stay is None else stay.started_at


def _standing_tokens(patient: RankerInput, tokens: Tokens) -> list[int]:
    """The orders of the active drugs, the unit and the service."""
    found = list(map(tokens.input_drug_of.get, (*patient.chart.orders, *patient.drafted)))
    if (stay := patient.chart.stay) is not None:
        found.append(tokens.item_of[Kind.TRANSFER].get(stay.unit))
        found.append(tokens.item_of[Kind.SERVICE].get(stay.service))
    return [token for token in found if token is not None]


def _bags(seen: _Seen, tokens: Tokens, count: int) -> tuple[Bags, Floats]:
    """Also how much of each family is in each view."""
    family = tokens.family[seen.token]
    weights = np.empty((len(family), VIEWS), np.float32)
    weights[:, :-3] = _WINDOWS.take(seen.age_bin, axis=0)
    weights[:, -3], weights[:, -2] = seen.in_open_step, seen.standing
    weights[:, -1] = _LASTING[family]
    totals = np.zeros((count * FAMILIES, VIEWS), np.float32)
    group = seen.patient * FAMILIES + family
    if len(group):
        starts = np.concatenate(([0], run_ends(group)[:-1] + 1))
        totals[group[starts]] = np.add.reduceat(weights, starts)
    # A panel of forty results must not drown the one order placed beside it.
    weights /= np.sqrt(totals + 1).take(group, axis=0)
    symbols = symbols_of(seen.token, seen.traces["band"], tokens)
    bags = Bags(np.bincount(seen.patient, minlength=count), symbols, weights)
    return bags, np.asarray(np.log1p(totals).reshape(count, -1) / 2, np.float32)


def _histories(seen: _Seen, tokens: Tokens) -> tuple[Integers, Floats]:
    rows = (seen.token < tokens.first_item).nonzero()[0]
    use, drug = np.divmod(seen.token[rows], tokens.drug_count)
    traces, age = seen.traces.take(rows), seen.age[rows].astype(np.float32)
    decay = np.exp(age / -DECAY_TIMES.astype(np.float32)[:, None])
    columns = np.empty((USE_FEATURES, len(rows)), np.float32)
    columns[0], columns[1] = 1, traces["band"]
    columns[2], columns[3] = seen.in_stay[rows], seen.in_open_step[rows]
    columns[4] = seen.standing[rows]
    # Drugs dosed by the day, such as warfarin, are ordered at about yesterday's hour.
    columns[5] = np.cos(age * np.float32(math.tau / DAY)) * np.sqrt(decay[0])
    columns[6 : 6 + len(DECAY_TIMES)] = np.log1p(traces["counts"].T * decay)
    columns[6 + len(DECAY_TIMES) :] = _RECENCY.take(seen.age_bin[rows], axis=0).T
    pair = seen.patient[rows] * tokens.drug_count + drug
    pairs = np.bincount(pair).nonzero()[0]
    histories = np.zeros((len(pairs), len(DrugUse), USE_FEATURES), np.float32)
    histories[pairs.searchsorted(pair), use] = columns.T
    return pairs, histories.reshape(len(pairs), len(DrugUse) * USE_FEATURES)


def _waits(patient: RankerInput) -> tuple[float, float, float]:
    """The time since arrival, since admission and since the last order event."""
    stay, time = patient.chart.stay, patient.time
    admitted_at = time if stay is None or stay.admitted_at is None else stay.admitted_at
    return time - _arrival(patient), time - admitted_at, time - patient.memory.opened_at


def _facts(patient: RankerInput, zone: tzinfo) -> tuple[float, ...]:
    chart, opened_at = patient.chart, patient.memory.opened_at
    local = datetime.fromtimestamp(patient.time, zone)
    clock = (local.hour + local.minute / 60) * math.tau / 24
    age = chart.age_years(patient.time)
    return (
        *(wave(clock * turns) for wave in (math.sin, math.cos) for turns in (1, 2, 3)),
        0.0 if age is None else (min(age, 100) - 60) / 30,
        (chart.sex == "female") - (chart.sex == "male"),
        min(math.log1p(chart.earlier_stays), 3) / 2,
        chart.stay is None or chart.stay.admitted_at is None,
        opened_at < _arrival(patient),
        patient.time - opened_at < ORDER_EVENT_SPAN,
        bool(patient.drafted),
    )
