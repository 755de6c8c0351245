"""Times Wardcast beside other model servers on the same core, and prints the ratios."""

from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from app.models import ModelBundle, locate
from benchmarks.medications_bundle import paper_scale_bundle
from benchmarks.serving import calls
from benchmarks.serving.day import hospital_day
from benchmarks.serving.deployment import Setup, deploy, parser_for, set_up
from benchmarks.serving.peers.lineup import day_peer, medication_peers
from benchmarks.serving.peers.race import Race

_RACES = ["mosec", "mlserver", "replay", "day"]
_DAY_CALLS = 20_000


def main() -> None:
    # Every sixth patient is a newborn, for whom the model ranks nothing: 2,000 adults are left.
    parser = parser_for("peers", __doc__, patients=2400)
    parser.add_argument("races", nargs="*", help=f"any of {', '.join(_RACES)}; by default all")
    parser.add_argument("--connections", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.races) - set(_RACES):
        parser.error(f"there is no race named {', '.join(sorted(unknown))}")
    chosen, connections = options.races or _RACES, options.connections
    with set_up(options) as setup, TemporaryDirectory(prefix="wardcast-peers-") as temporary:
        setup = _at_paper_scale(setup, Path(temporary) / "bundle")
        ward, environments = setup.ward, options.folder or Path(temporary)
        adults = Random(ward.seed).sample(ward.adults, len(ward.adults))
        asks = [calls.medications(patient_id) for patient_id in adults]
        with deploy(setup) as deployment:
            race = Race(setup, deployment, asks, "probability", connections, options.rounds)
            if peers := [p for name, p in medication_peers(connections).items() if name in chosen]:
                race.report(f"Medications for {len(adults):,} adults", peers, environments)
            if "day" in chosen:
                day = [call for _, call in hospital_day(ward.everyone, _DAY_CALLS, ward.seed)]
                race = replace(race, calls=day, expected='{"')
                race.report("A hospital's day", [day_peer(connections)], environments)


def _at_paper_scale(setup: Setup, out: Path) -> Setup:
    bundle = paper_scale_bundle(ModelBundle(locate(setup.model)), out)
    size = bundle.manifest.tasks["medications"].details
    print(f"Medications model: random weights, {size['drugs']} drugs, {size['lstm_units']} units.")
    return replace(setup, model=str(out))


if __name__ == "__main__":
    main()
