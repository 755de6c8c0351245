"""The dose check, the dose risk and their cards, put together for the service."""

from collections.abc import Sequence
from typing import TypeVar

from app.models import ModelBundle, ModelStamp
from app.safety import Flag, Safety, active_orders, drug_drafts
from app.safety.allergies import allergy_caveats, unmapped_allergies
from app.site import Site
from app.tasks.advice import Advice, Hook
from app.tasks.renal import cards
from app.tasks.renal.answers import Conflict, DoseCheck, DoseRisk, KidneyFunction, NotChecked
from app.tasks.renal.encoder import FirstDay, RenalEncoder, decode
from app.tasks.renal.features import features_of, why_outside_cohort
from app.tasks.renal.risk import TASK, RiskModel
from app.tasks.task import Encoder, Keep, PatientView, discard
from app.timeline.clock import to_datetime
from app.timeline.events import Event

_ORDER_HOOKS = (Hook.ORDER_SELECT, Hook.ORDER_SIGN)

Checked = TypeVar("Checked", DoseCheck, DoseRisk)


class RenalTask:
    name = TASK

    def __init__(self, bundle: ModelBundle, site: Site, safety: Safety) -> None:
        self._site, self._safety = site, safety
        self._model = RiskModel(bundle) if bundle.has(TASK) else None
        self._why_missing = bundle.why_missing(TASK)
        self._bundle_stamp, self._model_stamp = bundle.stamp(), bundle.stamp(TASK)

    def encoder(self, saved: bytes | None) -> Encoder | None:
        return RenalEncoder(saved) if self._model else None

    def dose_check(
        self, patients: Sequence[PatientView], options: Sequence[None]
    ) -> list[DoseCheck]:
        """Each patient's drafts, beside their active orders."""
        return list(map(self._check_drafts, patients))

    def dose_risk(self, patients: Sequence[PatientView], options: Sequence[None]) -> list[DoseRisk]:
        """Each patient's active orders, and their risk where the model applies."""
        answers = list(map(self._check_active, patients))
        self._add_risks(patients, answers)
        return answers

    def active_findings(self, patient: PatientView) -> tuple[list[Flag], list[NotChecked]]:
        """The renal flags on the active orders, and those of a rule's drugs that went unchecked."""
        verdicts = self._safety.judge_active(patient.safety_chart, patient.time)
        flags = [flag for verdict in verdicts for flag in verdict.flags]
        return flags, [NotChecked.of(verdict) for verdict in verdicts if verdict.gaps]

    def advise(self, patient: PatientView, hook: Hook, keep: Keep = discard) -> list[Advice]:
        """Findings on drafts come before those on active orders."""
        advice: list[Advice | None] = []
        if drafts := drug_drafts(patient.drafts):
            check, unmapped = (
                self._check_drafts(patient),
                bool(unmapped_allergies(patient.safety_chart)),
            )
            advice.append(cards.conflict_advice(check, drafts, unmapped))
            advice.append(cards.dose_advice(check, drafts))
        active = self._check_active(patient)
        advice.append(cards.conflict_advice(active))
        # While ordering, a remark on some other, active order is not worth an interruption.
        if hook not in _ORDER_HOOKS or any(flag.severity != "info" for flag in active.flags):
            advice.append(cards.dose_advice(active))
        if hook is Hook.PATIENT_VIEW:
            self._add_risks([patient], [active])
            advice.append(cards.risk_advice(active, self._site.profile.safety.risk_card_from))
        return [each for each in advice if each is not None]

    def _check_drafts(self, patient: PatientView) -> DoseCheck:
        drafts = patient.drafts
        return self._check(DoseCheck, self._bundle_stamp, patient, drug_drafts(drafts), drafts)

    def _check_active(self, patient: PatientView) -> DoseRisk:
        """Without the drafts: what they add is said of them."""
        orders = active_orders(patient.safety_chart, patient.drafts)
        return self._check(DoseRisk, self._model_stamp, patient, orders, ())

    def _check(
        self,
        answer: type[Checked],
        stamp: ModelStamp,
        patient: PatientView,
        orders: Sequence[Event],
        drafts: Sequence[Event],
    ) -> Checked:
        situation = self._safety.situation(patient.safety_chart, patient.time, drafts)
        verdicts = [self._safety.renal.judge(order, situation) for order in orders]
        return answer(
            model=stamp,
            kidney=KidneyFunction.of(situation.kidney, patient.time),
            flags=[flag for verdict in verdicts for flag in verdict.flags],
            not_checked=[NotChecked.of(verdict) for verdict in verdicts if verdict.gaps],
            no_rule=[v.order.source for v in verdicts if not (v.rules or v.gaps)],
            conflicts=[Conflict.of(*met) for met in self._safety.conflicts(orders, situation)],
            caveats=allergy_caveats(patient.safety_chart),
        )

    def _add_risks(self, patients: Sequence[PatientView], answers: Sequence[DoseRisk]) -> None:
        scored, rows = [], []
        for patient, answer in zip(patients, answers, strict=True):
            saved = patient.encoder_state.get(TASK)
            day = decode(saved).first_day if saved else None
            answer.unavailable = self._why_no_risk(patient, day)
            if day is not None and answer.unavailable is None:
                answer.risk_from = to_datetime(day.predicted_at)
                scored.append(answer)
                rows.append(features_of(day, patient.chart, self._site))
        if self._model and rows:
            for answer, risk in zip(scored, self._model.explain(rows), strict=True):
                answer.risk, answer.drivers = risk.probabilities, risk.drivers

    def _why_no_risk(self, patient: PatientView, day: FirstDay | None) -> str | None:
        if self._model is None:
            return self._why_missing
        return patient.why_not_in_hospital or why_outside_cohort(day, patient.chart, patient.time)
