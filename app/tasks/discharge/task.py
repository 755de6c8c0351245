"""The forecast and its card, put together for the service."""

from collections.abc import Callable, Sequence

from app.models import ModelBundle
from app.safety import Safety
from app.site import Site
from app.tasks.advice import Hook
from app.tasks.discharge.answers import DischargeOrder, DischargeRisk, RiskOptions
from app.tasks.discharge.cards import discharge_advice, is_near
from app.tasks.discharge.encoder import DischargeEncoder, DischargeState, read_saved
from app.tasks.discharge.inputs import FeatureRow
from app.tasks.discharge.model import HORIZONS, DischargeModel
from app.tasks.discharge.population import Population, Populations
from app.tasks.task import ModelSpec, PatientView, TaskAdvice, at_hooks
from app.timeline.clock import to_datetime


class DischargeTask:
    """Forecasts when adults, and infants in a NICU, will leave hospital."""

    name = "discharge"
    cards = ["discharge"]
    models = [
        ModelSpec(
            Population.ADULT.task,
            "an adult's probability of leaving hospital alive within 1 to 10 days",
            ("auroc_1d", "auroc_2d"),
        ),
        ModelSpec(
            Population.NICU.task,
            "a newborn's probability of leaving hospital within 1 to 10 days",
            ("auroc_1d", "auroc_2d"),
        ),
    ]

    def __init__(self, bundle: ModelBundle, site: Site, safety: Safety) -> None:
        self._bundle = bundle
        self._populations = Populations(site)
        self._models = {
            population: DischargeModel(bundle, population, site)
            for population in Population
            if bundle.has(population.task)
        }
        self._inputs = {population: model.inputs for population, model in self._models.items()}
        self._stamps = {population: bundle.stamp(population.task) for population in Population}

    def encoder(self, saved: bytes | None) -> DischargeEncoder:
        return DischargeEncoder(self._inputs, saved)

    def risk(
        self, patients: Sequence[PatientView], options: Sequence[RiskOptions]
    ) -> list[DischargeRisk]:
        return self._forecast(patients, lambda position, _: options[position].explain)

    def advise(self, patients: Sequence[PatientView], hooks: Sequence[Hook]) -> list[TaskAdvice]:
        return at_hooks({Hook.PATIENT_VIEW}, patients, hooks, self._advise)

    def _advise(self, patients: Sequence[PatientView]) -> list[TaskAdvice]:
        return [
            TaskAdvice([discharge_advice(risk)] if is_near(risk) else [], [risk])
            for risk in self._forecast(patients, lambda _, risk: is_near(risk))
        ]

    def _forecast(
        self, patients: Sequence[PatientView], explains: Callable[[int, DischargeRisk], bool]
    ) -> list[DischargeRisk]:
        """`explains` says, from an answer and its position, whether it is to have drivers."""
        answers = []
        waiting: dict[Population, dict[int, FeatureRow]] = {}
        for position, patient in enumerate(patients):
            saved = read_saved(patient.encoder_state.get(self.name))
            answers.append(answer := self._open_answer(patient, saved))
            if (population := answer.population) and not answer.unavailable:
                memory = saved.parts.get(population, b"")
                moment = self._inputs[population].moment(patient.time, patient.chart, memory)
                waiting.setdefault(population, {})[position] = moment
        for population, moments in waiting.items():
            model = self._models[population]
            scores = model.score(list(moments.values()))
            curves = scores.within.astype(float).round(6).tolist()
            for row, (position, within) in enumerate(zip(moments, curves, strict=True)):
                answer = answers[position]
                answer.within_days = {str(days): within[days - 1] for days in HORIZONS}
                answer.expected_date = model.expected_date(moments[position].time, within)
                answer.missing = model.inputs.missing(scores.rows[row])
                if explains(position, answer):
                    answer.drivers = model.drivers(scores, row)
        return answers

    def _open_answer(self, patient: PatientView, saved: DischargeState) -> DischargeRisk:
        found = patient.why_not_in_hospital or self._populations.of(
            patient.safety_chart, patient.time
        )
        order = _order_of_this_stay(patient, saved)
        if not isinstance(found, Population):
            stamp = self._stamps[Population.ADULT]
            return DischargeRisk(model=stamp, unavailable=found, discharge_order=order)
        return DischargeRisk(
            model=self._stamps[found],
            unavailable=None if found in self._models else self._bundle.why_missing(found.task),
            population=found,
            discharge_order=order,
        )


def _order_of_this_stay(patient: PatientView, saved: DischargeState) -> DischargeOrder | None:
    order, stay = saved.order, patient.chart.stay
    if order is None or stay is None or stay.admitted_at is None:
        return None
    # One placed before admission discharged the patient from emergency, or from an earlier stay.
    if order.known_at < stay.admitted_at:
        return None
    return DischargeOrder(order.source, order.display, to_datetime(order.known_at))
