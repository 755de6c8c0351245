"""`wardcast export-order-sets`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument

from app.cli.options import Model
from app.errors import InvalidInput
from app.progress import console


def export_order_sets(
    out: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
    model: Model,
) -> None:
    """Write a model's discovered order sets as draft PlanDefinitions, for a committee to review."""
    from app.models import ModelBundle, locate
    from app.tasks.orders.set_proposals import proposals

    sets = proposals(ModelBundle(locate(model)))
    # Files from an earlier export may hold a committee's edits.
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InvalidInput(f"{out} is not an empty folder; choose another")
    out.mkdir(parents=True, exist_ok=True)
    for set_id, plan in sets.items():
        text = json.dumps(plan, indent=2, ensure_ascii=False)
        (out / f"{set_id}.json").write_text(text + "\n", "utf-8")
        console.print(f"{set_id}  {plan['title']}")
    console.print(f"Wrote {len(sets)} draft PlanDefinitions to {out}.")
