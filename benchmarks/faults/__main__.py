"""Two replicas under mixed load, through faults, model swaps and a soak.

It starts its own PostgreSQL and Redis on loopback, and exits with 1 if any check fails.
"""

import argparse
import sys
import time

from benchmarks.faults import trials
from benchmarks.faults.hospital import open_hospital
from benchmarks.servers.processes import NotInstalled

_TRIALS = {
    "faults": (trials.faults, 100),
    "cluster": (trials.faults, 100),
    "swaps": (trials.swaps, 10),
    "soak": (trials.soak, 600),
}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--only", choices=_TRIALS, action="append", help="may be repeated")
    parser.add_argument(
        "--count", type=int, help="faults, swaps or seconds; by default 100, 10, 600"
    )
    parser.add_argument("--patients", type=int, default=24)
    parser.add_argument("--rest", type=float, default=0.1, help="seconds between a client's calls")
    options = parser.parse_args()
    passed = True
    for name in options.only or _TRIALS:
        trial, count = _TRIALS[name]
        count, started = options.count or count, time.monotonic()
        print(f"\n{name}: {count}, on {options.patients} simulated patients")
        with open_hospital(options.patients, cluster=name == "cluster") as hospital:
            results = trial(hospital, count, options.rest)
        outcomes = ", ".join(f"{n:,} {what}" for what, n in hospital.ledger.outcomes.most_common())
        print(f"{time.monotonic() - started:.0f} s; requests: {outcomes}", *results, sep="\n")
        passed &= all(result.passed for result in results)
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except NotInstalled as error:
        sys.exit(f"Error: {error}")
