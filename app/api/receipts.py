"""Answering a write in FHIR."""

from urllib.parse import quote

from app.api.problems import outcome
from app.fhir.entries import count_changes
from app.serving.ingest import Receipt


def receipt_resource(receipt: Receipt) -> dict[str, object]:
    bundle = receipt.bundle
    if bundle is None or bundle.type not in ("transaction", "batch"):
        return _summary(receipt)
    parsed = receipt.parsed
    responses: list[dict[str, object]] = [{"status": "200 OK"}] * len(bundle.entry)
    for position, what in parsed.skipped_at.items():
        skipped = outcome(("information", "not-supported", f"Accepted, and not stored: {what}"))
        responses[position] = {"status": "200 OK", "outcome": skipped}
    for position, key in parsed.existing_at.items():
        responses[position] = {"status": "200 OK", "location": key}
    for entry in parsed.entries:
        if not entry.about_nobody:
            responses[entry.position] = {"status": "200 OK", "location": entry.key}
    for problem in parsed.problems:
        refusal = outcome(("error", "invalid", problem.message))
        responses[problem.position] = {"status": "422 Unprocessable Entity", "outcome": refusal}
    for move in receipt.refused:
        refusal = outcome(("error", "conflict", move.message))
        responses[move.entry.position] = {"status": "409 Conflict", "outcome": refusal}
    reply: dict[str, object] = {"resourceType": "Bundle", "type": f"{bundle.type}-response"}
    return reply | {"entry": [{"response": r} for r in responses]} if responses else reply


def location(receipt: Receipt) -> dict[str, str]:
    """The header that tells the sender of a lone resource which id it has here."""
    parsed = receipt.parsed
    keys = [*parsed.existing_at.values(), *(e.key for e in parsed.entries[:2] if e.resource)]
    return {"Content-Location": quote(keys[0])} if len(keys) == 1 and not receipt.bundle else {}


def _summary(receipt: Receipt) -> dict[str, object]:
    parsed = receipt.parsed
    stored, unchanged = count_changes(parsed.entries, receipt.changed)
    counts = f"{stored} stored, {unchanged} unchanged, {parsed.skipped.total()} skipped"
    skipped = (f"Skipped {count}: {what}" for what, count in parsed.skipped.most_common(50))
    return outcome(
        ("information", "informational", counts),
        *(("information", "not-supported", text) for text in skipped),
    )
