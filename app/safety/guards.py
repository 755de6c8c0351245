"""Guards: a result, a diagnosis or another drug that speaks against a drug."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from app.safety.comparisons import Comparison, comparison_in
from app.safety.kidney import Kidney
from app.safety.results import possibly_latest
from app.safety.scope import SEVERITIES, Contraindication, DrugMatcher
from app.safety.sheets import Line, lines_of
from app.site.fields import SiteFile
from app.terminology.codes import concept_unit
from app.terminology.drugs import Lexicon
from app.timeline.chart import Chart
from app.timeline.clock import DAY
from app.timeline.events import Event, Kind

_COLUMNS = ["drug", "except", "finding", "within days", "taking", "severity", "reason", "source"]


@dataclass(frozen=True)
class _FindingGuard:
    bar: Contraindication
    comparison: Comparison | None
    """None when the finding counts by being on record, as a diagnosis does."""
    within: float

    def raised_by(
        self, findings: list[Event], latest: list[Event], time: float
    ) -> Contraindication | None:
        since = time - self.within
        if self.comparison is None:
            diagnoses = (finding for finding in findings if finding.kind is not Kind.RESULT)
            return self.bar if any(d.clinical_time >= since for d in diagnoses) else None
        for result in latest:
            value, bound = result.value or 0.0, result.comparator
            if self.comparison.holds(value, bound) and result.clinical_time >= since:
                return self._because(f"{bound}{value:g} {result.unit}".strip())
        return None

    def raised_by_kidney(self, kidney: Kidney, time: float) -> Contraindication | None:
        """Most laboratories report only the creatinine, so this reads the computed eGFR."""
        egfr, since = kidney.egfr, time - self.within
        if egfr is None or self.comparison is None or (kidney.measured_at or since) < since:
            return None
        return self._because(str(egfr)) if self.comparison.holds(egfr.value, egfr.bound) else None

    def _because(self, value: str) -> Contraindication:
        return replace(self.bar, reason=f"{self.bar.reason} ({value})")


class Guards:
    def __init__(self, table: SiteFile, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._on_findings: dict[str, list[_FindingGuard]] = {}
        self._on_drugs: list[tuple[DrugMatcher, Contraindication]] = []
        for line in lines_of(table, _COLUMNS):
            scope = DrugMatcher(
                line.drugs("drug", lexicon), line.drugs("except", lexicon, optional=True)
            )
            severity = line.choice("severity", SEVERITIES)
            bar = Contraindication(
                scope, "guard", line.required("reason"), severity, line["source"]
            )
            if bool(line["finding"]) == bool(line["taking"]):
                raise line.fault("finding", "fill in either this column or 'taking'")
            if line["finding"]:
                concept, guard = _finding_guard(line, bar)
                self._on_findings.setdefault(concept, []).append(guard)
            else:
                self._on_drugs.append((DrugMatcher(line.drugs("taking", lexicon)), bar))
        self._on_kidney = self._on_findings.pop("egfr", [])
        self._raised_by_drug = lru_cache(8192)(self._work_out)

    def bars(
        self, chart: Chart, time: float, kidney: Kidney, drug_codes: Iterable[str]
    ) -> list[Contraindication]:
        bars: list[Contraindication] = []
        for concept, guards in self._on_findings.items():
            if findings := chart.findings.get(concept):
                latest = possibly_latest([f for f in findings if f.value is not None])
                bars += filter(None, [guard.raised_by(findings, latest, time) for guard in guards])
        bars += filter(None, [guard.raised_by_kidney(kidney, time) for guard in self._on_kidney])
        for code in sorted(filter(self._raised_by_drug, drug_codes)):
            bars += self._raised_by_drug(code)
        return bars

    def _work_out(self, code: str) -> list[Contraindication]:
        drug = self._lexicon.describe(code)
        return [
            replace(
                bar,
                # Another order of the same drug changes its dose; it is not a second drug.
                scope=bar.scope._replace(spared=drug.ingredients),
                reason=f"{bar.reason} ({' / '.join(drug.ingredients)})",
            )
            for taking, bar in self._on_drugs
            if taking.covers(drug)
        ]


def _finding_guard(line: Line, bar: Contraindication) -> tuple[str, _FindingGuard]:
    comparison = comparison_in(line, "finding", line["finding"])
    concept = line.concept("finding", comparison.subject if comparison else line["finding"])
    if comparison is None and concept_unit(concept):
        raise line.fault("finding", "a measurement needs a limit, as in 'potassium > 5'")
    if comparison is None:
        # A diagnosis rules a drug out as an allergy does: even a flush can renew heparin's harm.
        bar = replace(bar, scope=bar.scope._replace(systemic_only=False))
    within = line.number("within days") * DAY if line["within days"] else math.inf
    return concept, _FindingGuard(bar, comparison, within)
