"""The recipe for a new check in docs/architecture.md, followed to the letter."""

from app.safety import stage
from app.safety.check import findings_against
from app.safety.findings import CheckResult
from app.safety.matching import Contraindication, DrugMatcher
from tests.hooks.reading import of_kind


class ShortageCheck:
    name, kinds = "shortage", ("shortage",)

    def __init__(self, site):
        drugs = DrugMatcher(frozenset({"acetaminophen"}))
        self.short = Contraindication(drugs, "shortage", "The pharmacy has none", "warning")

    def check(self, order, drug, context):
        return CheckResult(findings_against(order, drug, [self.short]))

    def contraindications(self, context):
        return [self.short]


def test_a_new_check_reaches_every_answer(monkeypatch, start_service, chart):
    monkeypatch.setattr(stage, "CHECKS", [*stage.CHECKS, ShortageCheck])
    service = start_service()
    service.feed(chart)
    draft = chart.draft("acetaminophen", 650, "Q6H")

    check = service.post("/predict/dose-check", {"patient_id": chart.id, "draft_orders": [draft]})
    assert [conflict["kind"] for conflict in check["conflicts"]] == ["shortage"]
    (card,) = of_kind(service.cards(chart.hook("order-sign", [draft])), "shortage")
    assert "The pharmacy has none" in card["summary"]
    withheld = {drug["code"]: drug["reason"] for drug in service.medications(chart)["withheld"]}
    assert withheld["acetaminophen|oral"] == "The pharmacy has none"

    service.feed(chart.order("acetaminophen", 2, 650, "Q6H"))
    (row,) = service.get("/census", worklist="pharmacist")["units"][0]["patients"]
    assert row["conflicts"] == service.get(f"/patients/{chart.id}/dose-risk")["conflicts"] != []
