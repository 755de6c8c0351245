"""How often the safety checks would have interrupted a hospital's past orders, and with what.

python -m benchmarks.alert_burden EXPORT [--list N] [--kind KIND] [--dataset FOLDER]
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from app.safety import Safety
from app.site import Site
from app.site.profile import read_profile
from benchmarks.tables import print_table
from training.dataset.extraction import extract
from training.tasks.renal.alerts import Signed, alerts_in


def replay(export: Path, dataset: Path) -> list[Signed]:
    profile = export / "site.toml"
    site = Site(read_profile(profile) if profile.exists() else None)
    safety = Safety(site)
    return [
        alert
        for timeline in extract(export, site, dataset)
        for alert in alerts_in(timeline.events, safety, later=False)
        if isinstance(alert, Signed)
    ]


def print_rates(orders: Sequence[Signed]) -> None:
    kinds = Counter(kind for order in orders for kind in {f.kind for f in order.interruptions})
    gaps = Counter(gap for order in orders for gap in order.gaps_on_card)
    counts = [
        *((f"Interrupted: {kind}", count) for kind, count in kinds.most_common()),
        ("**Interrupted**", sum(bool(order.interruptions) for order in orders)),
        *((f"Not-checked card: {gap}", count) for gap, count in gaps.most_common()),
        ("**Not-checked card**", sum(bool(order.gaps_on_card) for order in orders)),
    ]
    rows = ((name, count, 100 * count / len(orders)) for name, count in counts)
    print_table(f"{len(orders):,} medication orders", ["Outcome", "Orders", "Per 100"], rows)


def print_commonest(orders: Sequence[Signed], most: int, kinds: Sequence[str]) -> None:
    findings = [f for order in orders for f in order.interruptions if f.kind in (kinds or [f.kind])]
    examples = {(f.kind, f.rule, f.drug): f.message for f in findings}
    counts = Counter((f.kind, f.rule, f.drug) for f in findings)
    rows = ((count, key[0], key[1], examples[key]) for key, count in counts.most_common(most))
    print_table("The commonest interruptions", ["Orders", "Kind", "Rule", "Example"], rows)
    cards = Counter((o.verdict.drug.code, gap) for o in orders for gap in o.gaps_on_card[:1])
    reasons = ((count, *key) for key, count in cards.most_common(most))
    print_table("The commonest not-checked cards", ["Orders", "Drug", "Reason"], reasons)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="a folder of FHIR, with its site.toml")
    parser.add_argument("--list", type=int, default=50, help="show the N commonest findings")
    parser.add_argument("--kind", action="append", default=[], help="list only this kind")
    parser.add_argument("--dataset", type=Path, help="keep the timelines here, for the next run")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        orders = replay(options.export, options.dataset or Path(scratch) / "dataset")
    if not orders:
        parser.error("the export holds no medication orders")
    print_rates(orders)
    print_commonest(orders, options.list, options.kind)


if __name__ == "__main__":
    main()
