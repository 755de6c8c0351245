"""Guards: a result, a diagnosis or another drug that speaks against a drug."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from app.safety.check import SafetyContext, findings_against
from app.safety.findings import SEVERITIES, CheckResult, Unchecked
from app.safety.gaps import Gap
from app.safety.kidney import Kidney
from app.safety.matching import Contraindication, DrugMatcher
from app.safety.results import latest_results
from app.safety.tables import Comparison, TableRow, built_in, comparison_in, lines_of
from app.site import Site
from app.terminology.codes import concept_unit
from app.terminology.drugs import Drug
from app.timeline.chart import Chart
from app.timeline.clock import DAY
from app.timeline.events import Event, Kind

_COLUMNS = ["drug", "except", "finding", "within days", "taking", "severity", "reason", "source"]


@dataclass(frozen=True)
class _FindingGuard:
    contraindication: Contraindication
    comparison: Comparison | None
    """None when the finding counts by being on record, as a diagnosis does."""
    within: float

    def raised_by(self, chart: Chart, concept: str, time: float) -> Contraindication | None:
        if self.comparison is None:
            diagnoses = (f for f in chart.findings[concept] if f.kind is not Kind.RESULT)
            recent = any(d.clinical_time >= time - self.within for d in diagnoses)
            return self.contraindication if recent else None
        results = latest_results(chart, concept, time, self.within)
        worst = results.worst_meeting(self.comparison)
        return self._because(results.stated(worst)) if worst else None

    def doubt(self, chart: Chart, concept: str, time: float) -> str:
        results = latest_results(chart, concept, time, self.within)
        return results.doubt_about(self.comparison) if self.comparison else ""

    def raised_by_kidney(self, kidney: Kidney, time: float) -> Contraindication | None:
        """Most laboratories report only the creatinine, so this reads the computed eGFR."""
        egfr, since = kidney.egfr, time - self.within
        if egfr is None or self.comparison is None or (kidney.measured_at or since) < since:
            return None
        return self._because(str(egfr)) if self.comparison.holds(egfr.value, egfr.bound) else None

    def _because(self, value: str) -> Contraindication:
        return replace(self.contraindication, reason=f"{self.contraindication.reason} ({value})")


class GuardCheck:
    """Holds a drug against the patient's results, diagnoses and other drugs."""

    name, kinds = "guards", ("guard",)

    def __init__(self, site: Site) -> None:
        self._lexicon = lexicon = site.lexicon
        table = site.profile.safety.guards or built_in("guards.csv")
        self._on_findings: dict[str, list[_FindingGuard]] = {}
        self._on_drugs: list[tuple[DrugMatcher, Contraindication]] = []
        for line in lines_of(table, _COLUMNS):
            drugs = DrugMatcher(
                line.drugs("drug", lexicon), line.drugs("except", lexicon, optional=True)
            )
            severity = line.choice("severity", SEVERITIES)
            contraindication = Contraindication(
                drugs, "guard", line.required("reason"), severity, line["source"]
            )
            if bool(line["finding"]) == bool(line["taking"]):
                raise line.fault("finding", "fill in either this column or 'taking'")
            if line["finding"]:
                concept, guard = _finding_guard(line, contraindication)
                self._on_findings.setdefault(concept, []).append(guard)
            else:
                self._on_drugs.append(
                    (DrugMatcher(line.drugs("taking", lexicon)), contraindication)
                )
        self._on_kidney = self._on_findings.pop("egfr", [])
        self._raised_by_drug = lru_cache(8192)(self._work_out)

    def check(self, order: Event, drug: Drug, context: SafetyContext) -> CheckResult:
        findings = findings_against(order, drug, context.derived(self.contraindications))
        doubts = [doubt for drugs, doubt in context.derived(self._doubts) if drugs.covers(drug)]
        return CheckResult(findings, [Unchecked(Gap.UNUSABLE_RESULT, doubt) for doubt in doubts])

    def _doubts(self, context: SafetyContext) -> list[tuple[DrugMatcher, str]]:
        return [
            (guard.contraindication.drugs, doubt)
            for concept, guards in self._on_findings.items()
            if concept in context.chart.findings
            for guard in guards
            if (doubt := guard.doubt(context.chart, concept, context.time))
        ]

    def contraindications(self, context: SafetyContext) -> list[Contraindication]:
        chart, time, kidney = context.chart, context.time, context.kidney
        drug_codes = [order.code for order in context.orders]
        ruled_out: list[Contraindication] = []
        for concept, guards in self._on_findings.items():
            if concept in chart.findings:
                ruled_out += filter(None, [g.raised_by(chart, concept, time) for g in guards])
        ruled_out += filter(
            None, [guard.raised_by_kidney(kidney, time) for guard in self._on_kidney]
        )
        for code in sorted(filter(self._raised_by_drug, drug_codes)):
            ruled_out += self._raised_by_drug(code)
        return ruled_out

    def _work_out(self, code: str) -> list[Contraindication]:
        drug = self._lexicon.describe(code)
        return [
            replace(
                contraindication,
                # Another order of the same drug changes its dose; it is not a second drug.
                drugs=contraindication.drugs._replace(spared=drug.ingredients),
                reason=f"{contraindication.reason} ({' / '.join(drug.ingredients)})",
            )
            for taking, contraindication in self._on_drugs
            if taking.covers(drug)
        ]


def _finding_guard(line: TableRow, contraindication: Contraindication) -> tuple[str, _FindingGuard]:
    comparison = comparison_in(line, "finding", line["finding"])
    concept = line.concept("finding", comparison.subject if comparison else line["finding"])
    if comparison is None and concept_unit(concept):
        raise line.fault("finding", "a measurement needs a limit, as in 'potassium > 5'")
    if comparison is None:
        # A diagnosis rules a drug out as an allergy does: even a flush can renew heparin's harm.
        contraindication = replace(
            contraindication, drugs=contraindication.drugs._replace(systemic_only=False)
        )
    within = line.number("within days") * DAY if line["within days"] else math.inf
    return concept, _FindingGuard(contraindication, comparison, within)
