import math
from dataclasses import replace
from itertools import groupby

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.tasks.medications.encoder import TRACE, MedicationsState
from app.timeline.chart import Chart
from app.timeline.events import Kind
from app.timeline.replay import replay
from tests.medications import ward
from tests.medications.ward import POTASSIUM, admission, order, potassium, stop, view

seeds = st.integers(1000, 2000)


@settings(max_examples=20)
@given(seeds, st.sets(st.integers(0, 35)))
def test_saving_and_resuming_anywhere_gives_the_same_answer(task, seed, pauses):
    events, chart, encoder = ward.stay(seed)[:-1], Chart(), task.encoder(None)
    for number, (_, instant) in enumerate(groupby(events, key=lambda event: event.known_at)):
        replay(instant, chart, [encoder])
        if number in pauses:
            encoder = task.encoder(encoder.save())
    at_once = view(task, events, 140)
    resumed = replace(at_once, encoder_state={task.name: encoder.save()})
    np.testing.assert_allclose(*task.probabilities([at_once, resumed]), rtol=1e-4)


def test_a_record_longer_than_one_call_of_the_graph_folds_the_same(task):
    events, chart, encoder = ward.stay(1, rounds=300)[:-1], Chart(), task.encoder(None)
    for _, day in groupby(events[1:], key=lambda event: event.known_at // 86400):
        replay(day, chart, [encoder])
        encoder.save()
    whole = MedicationsState.read(view(task, events, 3000).encoder_state[task.name])
    states = [
        np.frombuffer(m.state, np.float32) for m in (whole, MedicationsState.read(encoder.save()))
    ]
    np.testing.assert_allclose(*states, atol=1e-5)


@settings(max_examples=10)
@given(st.lists(st.tuples(seeds, st.floats(0.001, 60)), min_size=2, max_size=6))
def test_an_answer_does_not_depend_on_who_shares_the_batch(task, moments):
    patients = [view(task, ward.stay(seed), hour) for seed, hour in moments]
    alone = np.concatenate([task.probabilities([patient]) for patient in patients])
    np.testing.assert_allclose(task.probabilities(patients), alone, rtol=1e-4)


def test_the_order_of_a_charts_drugs_does_not_matter(task):
    patient = view(task, ward.stay(7), 40)
    chart = patient.chart.copy()
    chart.orders = dict(reversed(chart.orders.items()))
    assert np.array_equal(
        task.probabilities([patient]), task.probabilities([replace(patient, chart=chart)])
    )


@settings(max_examples=15)
@given(st.floats(0.001, 0.99))
def test_a_stop_that_may_be_backdated_changes_nothing_until_an_hour_has_passed(task, wait):
    first, second = order(POTASSIUM, 1), order(POTASSIUM, 5)
    running = [*admission(), first, stop(first, 3), second, order(ward.INSULIN, 8.0005)]

    def chances(hour):
        records = running, [*running, stop(second, 8)]
        return [task.probabilities([view(task, record, hour)]) for record in records]

    assert np.array_equal(*chances(8 + wait))
    assert not np.array_equal(*chances(9.01 + wait))


def test_memory_stops_growing_with_the_history(task):
    long, longer = (view(task, ward.stay(1, rounds)[:-1], 99_999) for rounds in (400, 1600))
    assert len(longer.encoder_state[task.name]) == len(long.encoder_state[task.name])


def test_counts_decay_to_the_latest_sighting(task):
    doses = [order(POTASSIUM, hour, Kind.ADMINISTRATION) for hour in (1, 25)]
    memory = MedicationsState.read(view(task, doses, 30).encoder_state[task.name])
    (trace,) = np.frombuffer(memory.traces, TRACE)
    assert trace["seen_at"] == ward.at(25)
    assert trace["counts"][:2] == pytest.approx([1 + math.exp(-1), 1 + math.exp(-1 / 7)])


def test_a_result_in_another_unit_is_not_given_a_decile(task):
    def chances(value, unit):
        result = msgspec.structs.replace(potassium(4.0, 1), value=value, unit=unit)
        return task.probabilities([view(task, [*admission(), result], 1.5)])

    assert np.array_equal(chances(2.9, "mg/dL"), chances(19.0, "mg/dL"))
    assert not np.array_equal(chances(2.9, "mmol/L"), chances(4.9, "mmol/L"))
