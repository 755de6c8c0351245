"""The share of a hospital's dosed orders that a dose ceiling was applied to.

python -m benchmarks.dose_coverage EXPORT [--list N] [--dataset FOLDER]
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from app.safety.findings import Verdict
from app.safety.gaps import Gap
from benchmarks.alert_burden import replay
from benchmarks.tables import print_table

HELD, NOT_APPLIED, NO_CEILING = (
    "Held to a ceiling",
    "Its ceiling could not be applied",
    "No ceiling",
)
_UNMEASURED = {Gap.NO_DOSE, Gap.NO_RATE, Gap.NO_LIMIT}


def is_dosed(verdict: Verdict) -> bool:
    """Whether it states an amount of drug. A volume of fluid or a sliding scale does not."""
    return any(step.mg or step.amount for step in verdict.order.steps)


def coverage(verdict: Verdict) -> str:
    if not verdict.drug.recognised:
        return "Drug not recognised"
    if not any(rule.endswith(" ceiling") for rule in verdict.rules):
        return NO_CEILING
    return HELD if _UNMEASURED.isdisjoint(verdict.gaps) else NOT_APPLIED


def report(verdicts: Sequence[Verdict], most: int) -> None:
    dosed = [(coverage(each), each.drug.code) for each in verdicts if is_dosed(each)]
    counts = Counter(outcome for outcome, _ in dosed)
    rows = ((outcome, count, 100 * count / len(dosed)) for outcome, count in counts.most_common())
    title = f"{len(dosed):,} dosed orders, of {len(verdicts):,}"
    print_table(title, ["Outcome", "Orders", "Per 100"], rows)
    misses = Counter(each for each in dosed if each[0] != HELD).most_common(most)
    print_table("The commonest misses", ["Orders", "Outcome", "Drug"], ((n, *m) for m, n in misses))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="a folder of FHIR, with its site.toml")
    parser.add_argument("--list", type=int, default=20, help="show the N commonest misses")
    parser.add_argument("--dataset", type=Path, help="keep the timelines here, for the next run")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        orders = replay(options.export, options.dataset or Path(scratch) / "dataset")
    report([order.verdict for order in orders], options.list)


if __name__ == "__main__":
    main()
