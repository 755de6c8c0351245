"""A few of the facts that the model read, in words. They are inputs, not attributions."""

import numpy as np

from app.tasks.advice import first_few
from app.tasks.medications.encoder import TRACE, MedicationsState, Traces
from app.tasks.medications.ranker import TASK, Ranker
from app.tasks.medications.vocabulary import DECILES, DrugUse
from app.tasks.task import PatientView
from app.timeline.clock import DAY
from app.timeline.events import Kind

_MOST_NAMES = 3


def supporting_facts(patient: PatientView, ranker: Ranker) -> list[str]:
    traces = np.frombuffer(MedicationsState.read(patient.encoder_state.get(TASK)).traces, TRACE)
    recent = traces[traces["seen_at"] > patient.time - DAY]
    recent = recent[(-recent["seen_at"]).argsort(kind="stable")]
    known = ranker.tokens.drug_of
    named = {
        "Being ordered now": sorted({d.display for d in patient.drafts if d.code in known}),
        "Active, ordered in the last 24 hours": _active_drugs(recent, patient, ranker),
        "Flagged results in the last 24 hours": _flagged_results(recent, ranker),
    }
    lines = [f"{label}: {first_few(names, _MOST_NAMES)}" for label, names in named.items() if names]
    return [*_whereabouts(patient, ranker), *lines]


def _whereabouts(patient: PatientView, ranker: Ranker) -> list[str]:
    if (stay := patient.chart.stay) is None:
        return []
    facts = [f"Day {int((patient.time - stay.started_at) // DAY) + 1} of the stay"]
    if stay.service in ranker.tokens.item_of[Kind.SERVICE]:
        facts.append(f"service {stay.service}")
    if stay.unit in ranker.tokens.item_of[Kind.TRANSFER]:
        facts.append(f"unit {stay.unit}")
    return [", ".join(facts)]


def _active_drugs(recent: Traces, patient: PatientView, ranker: Ranker) -> list[str]:
    ordered = recent["token"][ranker.tokens.family[recent["token"]] == DrugUse.ORDERED]
    codes = (ranker.vocabulary.drugs[drug] for drug in ordered.tolist())
    return [orders[-1].display for code in codes if (orders := patient.chart.orders.get(code))]


def _flagged_results(recent: Traces, ranker: Ranker) -> list[str]:
    flagged = recent["token"][recent["band"] > DECILES].tolist()
    items = (ranker.vocabulary.items[token - ranker.tokens.first_item] for token in flagged)
    return list(dict.fromkeys(item.display or item.code for item in items))
