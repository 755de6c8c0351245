"""Ranking medications for a patient, past the safety screen."""

from collections.abc import Sequence

import numpy as np

from app.models import ModelBundle
from app.safety import DrugIndex, Safety, Screen
from app.safety.basket import drug_drafts
from app.site import Site
from app.tasks.advice import Hook
from app.tasks.medications import cards
from app.tasks.medications.answers import MedicationsAnswer, RankedDrug, UnrecognisedOrder
from app.tasks.medications.bags import Floats
from app.tasks.medications.encoder import MedicationsState
from app.tasks.medications.features import RankerInput
from app.tasks.medications.ranker import TASK, Ranker, with_drafts
from app.tasks.medications.supporting_facts import supporting_facts
from app.tasks.ranking import caveats_of, likeliest, why_not_ranked
from app.tasks.task import Encoder, ModelSpec, PatientView, TaskAdvice, WithheldDrug, at_hooks
from app.timeline.events import Event


class MedicationsTask:
    """Ranks the drugs that are likeliest to be ordered next, less those that safety withholds."""

    name = TASK
    cards = ["medications"]
    models = [
        ModelSpec(
            TASK,
            "the drugs likeliest to be ordered next, with probabilities",
            ("recall_at_10", "new_recall_at_10"),
        ),
    ]

    def __init__(self, bundle: ModelBundle, site: Site, safety: Safety) -> None:
        self._bundle, self._lexicon, self._safety = bundle, site.lexicon, safety
        self._stamp = bundle.stamp(TASK)
        self._ranker = Ranker(bundle, site.zone) if bundle.has(TASK) else None
        self.drug_codes = codes = self._ranker.vocabulary.drugs if self._ranker else ()
        self._places = {code: place for place, code in enumerate(codes)}
        self._drugs = {code: site.lexicon.describe(code) for code in codes}
        self._index = DrugIndex(self._drugs.values())

    def encoder(self, saved: bytes | None) -> Encoder | None:
        return self._ranker.encoder(saved) if self._ranker else None

    def rank(
        self, patients: Sequence[PatientView], top_ks: Sequence[int]
    ) -> list[MedicationsAnswer]:
        reasons = [self._why_unavailable(patient) for patient in patients]
        ranked = [p for p, reason in zip(patients, reasons, strict=True) if reason is None]
        rows = iter(self.probabilities(ranked))
        return [
            MedicationsAnswer(model=self._stamp, unavailable=reason)
            if reason
            else self._answer(patient, self._screen(patient), next(rows), top_k)
            for patient, reason, top_k in zip(patients, reasons, top_ks, strict=True)
        ]

    def advise(self, patients: Sequence[PatientView], hooks: Sequence[Hook]) -> list[TaskAdvice]:
        return at_hooks(cards.HOOKS, patients, hooks, self._advise)

    def _advise(self, patients: Sequence[PatientView]) -> list[TaskAdvice]:
        answers = self.rank(patients, [cards.CANDIDATES] * len(patients))
        return list(map(self._advice, patients, answers))

    def _advice(self, patient: PatientView, answer: MedicationsAnswer) -> TaskAdvice:
        if self._ranker is None or answer.unavailable:
            return TaskAdvice()
        suggested = cards.suggestions(answer, self._drugs, self._screen(patient))
        if not suggested:
            return TaskAdvice(answers=[answer])
        facts = supporting_facts(patient, self._ranker)
        return TaskAdvice([cards.advice(answer, suggested, facts)], [answer])

    def probabilities(self, patients: Sequence[PatientView]) -> Floats:
        """A row for each patient and a column for each of `drug_codes`, none of them screened."""
        if self._ranker is None or not patients:
            return np.zeros((0, len(self._drugs)), np.float32)
        return self._ranker.probabilities([_ranker_input(p, self._ranker) for p in patients])

    def _why_unavailable(self, patient: PatientView) -> str | None:
        if self._ranker is None:
            return self._bundle.why_missing(TASK)
        return why_not_ranked(patient, TASK, self._ranker.vocabulary.age_groups)

    def _screen(self, patient: PatientView) -> Screen:
        return self._safety.screen(patient.safety)

    def _answer(
        self, patient: PatientView, screen: Screen, probabilities: Floats, top_k: int
    ) -> MedicationsAnswer:
        drafts, reasons = drug_drafts(patient.drafts), screen.withheld(self._index)
        barred = sorted((self._places[c] for c in reasons), key=lambda p: (-probabilities[p], p))
        drafted = [self._places[draft.code] for draft in drafts if draft.code in self._places]
        wanted = np.ones(len(probabilities), bool)
        wanted[barred + drafted] = False
        best, active = likeliest(probabilities, wanted, top_k), patient.safety_chart.orders
        medications = []
        for place, probability in zip(best, probabilities[best].tolist(), strict=True):
            drug = self._drugs[code := self.drug_codes[place]]
            medications.append(
                RankedDrug(
                    code, drug.display, drug.rxcuis, probability, code in active, drug.recognised
                )
            )
        withheld = (self.drug_codes[place] for place in barred)
        return MedicationsAnswer(
            model=self._stamp,
            medications=medications,
            withheld=[WithheldDrug(c, self._drugs[c].display, reasons[c]) for c in withheld],
            unrecognised=self._unrecognised(patient, drafts),
            caveats=caveats_of(patient, screen),
        )

    def _unrecognised(
        self, patient: PatientView, drafts: Sequence[Event]
    ) -> list[UnrecognisedOrder]:
        known, describe = self._drugs, self._lexicon.describe
        orders = [
            UnrecognisedOrder(order.source, order.display)
            for order in (*patient.safety_chart.active_orders(), *drafts)
            if not (known.get(order.code) or describe(order.code)).recognised
        ]
        return sorted(orders, key=lambda order: order.order)


def _ranker_input(patient: PatientView, ranker: Ranker) -> RankerInput:
    ranker_input = RankerInput(
        patient.time, patient.chart, MedicationsState.read(patient.encoder_state.get(TASK))
    )
    if drafts := drug_drafts(patient.drafts):
        return with_drafts(ranker_input, drafts, ranker.tokens, ranker.advance)
    return ranker_input
