"""Safety findings as advice for a clinician."""

from collections.abc import Iterator, Sequence
from typing import Any

from app.safety import Flag
from app.safety.limits import Regimen
from app.safety.scope import SEVERITIES
from app.tasks.advice import Advice, ChangeDraft, Passage, Proposal, RemoveDraft
from app.tasks.renal.answers import Conflict, DoseCheck, DoseRisk, KidneyFunction
from app.timeline.clock import to_datetime
from app.timeline.dosing import Step
from app.timeline.events import Event

_UCUM = "http://unitsofmeasure.org"


def dose_advice(check: DoseCheck, drafts: Sequence[Event] = ()) -> Advice | None:
    """About `drafts`, or about the active orders when there are none."""
    flags = sorted(check.flags, key=_gravest_first)
    flagged = {flag.order for flag in flags}
    unchecked = [entry for entry in check.not_checked if entry.order not in flagged]
    if not (flags or unchecked):
        return None
    findings = list(dict.fromkeys(f"{flag.message} Source: {flag.source}." for flag in flags))
    gaps = list(dict.fromkeys(f"{_name(entry.drug)}: {entry.reason}" for entry in unchecked))
    passages = [
        Passage("Findings" if drafts else "Active orders", findings),
        Passage("Not checked", gaps),
        Passage("Kidney function", list(_kidney_lines(check.kidney))),
    ]
    if flags:
        headline = flags[0].message.partition(". ")[0].rstrip(".")
        summary = f"{'' if drafts else 'Active order. '}{headline}{_more(len(findings))}"
    else:
        summary = f"Renal dose not checked: {gaps[0].rstrip('.')}{_more(len(gaps))}"
    return Advice(
        kind="renal",
        summary=summary,
        severity=flags[0].severity if flags else "info",
        passages=passages,
        proposals=list(_proposals(flags, drafts)),
        facts=[*findings, *gaps],
    )


def conflict_advice(
    check: DoseCheck, drafts: Sequence[Event] = (), unmapped: bool = False
) -> Advice | None:
    """A guard's mere remark, such as on warfarin beside heparin, is made once: on the draft."""
    conflicts = [c for c in check.conflicts if drafts or c.severity != "info"]
    conflicts.sort(key=_gravest_first)
    if not (conflicts or unmapped):
        return None
    findings = list(dict.fromkeys(conflict.message for conflict in conflicts))
    headline = (findings or check.caveats)[0].rstrip(".")
    at_fault = {conflict.order for conflict in conflicts}
    passages = [Passage("Findings", findings), Passage("Not checked", check.caveats)]
    return Advice(
        kind="allergy",
        summary=f"{'' if drafts else 'Active order. '}{headline}{_more(len(findings))}",
        severity=conflicts[0].severity if conflicts else "info",
        passages=passages,
        proposals=[RemoveDraft(d.source, d.display) for d in drafts if d.source in at_fault],
        facts=[*findings, *check.caveats],
    )


def risk_advice(answer: DoseRisk, at_least: float) -> Advice | None:
    if answer.risk is None or answer.risk["any"] < at_least:
        return None
    chances = [
        f"Any such dose: {answer.risk['any']:.0%}",
        f"One or more a day: {answer.risk['1_per_day']:.0%}",
    ]
    raising = [driver.in_words for driver in answer.drivers if driver.effect > 0]
    passages = [Passage("Chance within 30 days", chances), Passage("Raised by", raising)]
    return Advice(
        kind="renal",
        summary=f"{answer.risk['any']:.0%} chance of a dose that is wrong for the kidneys",
        passages=passages,
        model=answer.model,
        facts=chances,
    )


def _gravest_first(finding: Flag | Conflict) -> int:
    return -SEVERITIES.index(finding.severity)


def _more(count: int) -> str:
    return f" (and {count - 1} more)" if count > 1 else ""


def _name(drug: str) -> str:
    return "Draft order" if drug == "unnamed" else drug.replace("+", " / ").capitalize()


def _kidney_lines(kidney: KidneyFunction) -> Iterator[str]:
    if egfr := kidney.egfr_bound or kidney.egfr:
        yield f"eGFR {egfr} mL/min/1.73 m²"
    if kidney.crcl is not None:
        yield f"CrCl {kidney.crcl} mL/min (Cockcroft-Gault; weight {kidney.weight_kg:g} kg)"
    if kidney.creatinine is not None:
        trend = f", {kidney.trend}" if kidney.trend else ""
        yield f"Creatinine {kidney.creatinine:g} mg/dL{trend}"
    if (hours := kidney.hours_old) is not None:
        yield f"Measured {hours:.0f} h ago" if hours < 48 else f"Measured {hours / 24:.0f} days ago"
    if kidney.dialysis:
        yield "On dialysis"


def _proposals(flags: Sequence[Flag], drafts: Sequence[Event]) -> Iterator[Proposal]:
    for draft in drafts:
        own = [flag for flag in flags if flag.order == draft.source]
        # With two findings, keeping one limit could still break the other.
        if len(own) == 1 and (regimen := own[0].suggestion) and draft.dosing:
            description = f"Change {draft.display} to {regimen}"
            yield ChangeDraft(draft.source, description, _dosage(regimen, draft.dosing.steps[0]))
        if own:
            yield RemoveDraft(draft.source, draft.display)


def _dosage(regimen: Regimen, step: Step) -> dict[str, Any]:
    """The new timing keeps the order's own start and end."""
    repeat: dict[str, Any] = {"frequency": 1, "period": regimen.every_hours, "periodUnit": "h"}
    ends = {"start": step.starts_at, "end": step.ends_at}
    if step.days:
        repeat["boundsDuration"] = _quantity(step.days, "d")
    elif period := {k: to_datetime(t).isoformat() for k, t in ends.items() if t is not None}:
        repeat["boundsPeriod"] = period
    return {
        "text": f"{regimen}{' as needed' if step.as_needed else ''}",
        "timing": {"repeat": repeat},
        "doseAndRate": [{"doseQuantity": _quantity(regimen.mg, "mg")}],
    }


def _quantity(value: float, unit: str) -> dict[str, Any]:
    return {"value": value, "unit": unit, "system": _UCUM, "code": unit}
