"""A model's discovered order sets, as draft PlanDefinitions."""

from typing import Any

from app.errors import InvalidInput
from app.models import ModelBundle
from app.order_sets.proposals import plan_definition
from app.site import Site
from app.tasks.orders.learned_sets import LearnedSet, read_learned_sets
from app.tasks.orders.networks import ORDER_SETS
from app.terminology.drugs import Lexicon


def proposals(bundle: ModelBundle) -> dict[str, dict[str, Any]]:
    """By each set's id."""
    if not bundle.has(ORDER_SETS):
        raise InvalidInput(bundle.why_missing(ORDER_SETS))
    sets = [s for s in read_learned_sets(bundle).sets if s.definition.origin == "discovered"]
    if not sets:
        raise InvalidInput("This model was trained on a catalogue, so it discovered no sets.")
    lexicon = Site(bundle.manifest.site).lexicon
    return {found.definition.id: _proposal(found, bundle, lexicon) for found in sets}


def _proposal(found: LearnedSet, bundle: ModelBundle, lexicon: Lexicon) -> dict[str, Any]:
    data = bundle.manifest.tasks[ORDER_SETS].data
    sentences = [
        f"Discovered by model {bundle.version} from what was ordered together for at least "
        f"{found.patients} {'simulated ' if data.simulated else ''}patients in: {data.name}.",
        "It describes past ordering, has no doses, and has not been reviewed by a clinician.",
        "For demonstration only." if data.unfit_for_care else "",
        data.credit,
    ]
    remarks = {
        code: f"Ordered within 24 hours in {share:.0%} of this set's uses."
        for code, share in found.shares.items()
    }
    return plan_definition(found.definition, " ".join(filter(None, sentences)), remarks, lexicon)
