"""Safety findings as advice for a clinician."""

from collections.abc import Iterator, Sequence
from typing import Any

from app.safety import Safety, SafetyContext
from app.safety.allergies import unmapped_allergies
from app.safety.findings import SEVERITIES, Regimen
from app.safety.report import Conflict, Flag, KidneyFunction, SafetyReport
from app.tasks.advice import Advice, ChangeDraft, Hook, Passage, Proposal, RemoveDraft
from app.timeline.clock import to_datetime
from app.timeline.dosing import Step
from app.timeline.events import Event

_UCUM = "http://unitsofmeasure.org"


def safety_advice(safety: Safety, context: SafetyContext, hook: Hook) -> list[Advice]:
    """Findings on drafts come before those on active orders."""
    advice: list[Advice | None] = []
    if drafts := context.drug_drafts:
        check = SafetyReport.of(safety.review_drafts(context), context)
        advice.append(conflict_advice(check, drafts, bool(unmapped_allergies(context.chart))))
        advice.append(dose_advice(check, drafts))
    active = SafetyReport.of(safety.review_active(context), context)
    advice.append(conflict_advice(active))
    # While ordering, a remark on some other, active order is not worth an interruption.
    ordering = hook in (Hook.ORDER_SELECT, Hook.ORDER_SIGN)
    if not ordering or any(flag.severity != "info" for flag in active.flags):
        advice.append(dose_advice(active))
    return [each for each in advice if each is not None]


def dose_advice(check: SafetyReport, drafts: Sequence[Event] = ()) -> Advice | None:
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
    check: SafetyReport, drafts: Sequence[Event] = (), unmapped: bool = False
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
