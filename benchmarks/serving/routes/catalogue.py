"""Every route, at a small and a large size."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

from app.cds.queries import QUERY_FOR_TYPE
from app.tasks.advice import Hook
from benchmarks.servers.bundles import another_version
from benchmarks.serving import calls
from benchmarks.serving.calls import SERIAL, Call, get, post
from benchmarks.serving.deployment import Deployment, Setup, deploy
from benchmarks.serving.histories import LONG, SHORT, many_stays
from benchmarks.serving.routes.timing import Case, measure
from benchmarks.serving.ward import Ward
from benchmarks.tables import print_table

_COLUMNS = [f"{size}: {what}" for size in ("Small", "Large") for what in ("ms", "CPU ms", "state")]
_LATE = {"an hour late": timedelta(hours=1), "three days late": timedelta(days=3)}


def report_routes(setup: Setup) -> None:
    ward = setup.ward
    with deploy(setup) as deployment:

        def rows(groups: Iterator[tuple[Case, ...]]) -> Iterator[list[object]]:
            for cases in groups:
                costs = measure(deployment, cases, setup.seconds / 20)
                yield [cases[0].name, *(x for c in costs for x in (c.wall_ms, c.cpu_ms, c.state))]

        for patient_id, size in (("short", SHORT), ("long", LONG)):
            record = many_stays(patient_id, size, ward.now, ward.seed)
            deployment.connection.ask(calls.feed(*record))
        small, large = (_about(patient_id, deployment, ward) for patient_id in ("short", "long"))
        title = f"Routes about a patient with {SHORT:,} (small) or {LONG:,} (large) resources"
        print_table(title, ["Call", *_COLUMNS], rows(zip(small, large, strict=True)))
        header = ["Call (small; large)", *_COLUMNS]
        print_table("Routes by size of request", header, rows(_sized(deployment, ward)))
        single = ((case,) for case in _of_one_size(deployment))
        print_table("Routes of one size", ["Call", "ms", "CPU ms", "State"], rows(single))


def cold(deployment: Deployment, name: str, call: Call) -> Case:
    return Case(name, [[call]], before=deployment.redis.client.flushall)


def prefetch_only(size: int, ward: Ward) -> Call:
    """A hook call about a patient whom the store has never heard of."""
    record = many_stays(
        "visitor", size, ward.now, ward.seed, lambda each: each["resourceType"] in QUERY_FOR_TYPE
    )
    return calls.hook("order-select", "visitor", record)


def _about(patient_id: str, deployment: Deployment, ward: Ward) -> Iterator[Case]:
    predict = calls.medications(patient_id)
    reads = {
        "medications": predict,
        "medications, all of them": calls.medications(patient_id, top_k=10_000),
        "medications, a draft": calls.medications(
            patient_id, draft_orders=[calls.draft(patient_id)]
        ),
        "orders": calls.orders(patient_id),
        "order-sets": calls.order_sets(patient_id),
        "dose-check": calls.dose_check(patient_id),
        "dose-risk": calls.dose_risk(patient_id),
        "discharge-risk": calls.discharge_risk(patient_id),
        **{f"hook {hook}": calls.hook(hook, patient_id) for hook in Hook},
        "timeline, first page": get(f"/patients/{patient_id}/timeline", "events"),
    }
    for name, back in (("6 hours", timedelta(hours=6)), ("2 days", timedelta(days=2))):
        at = (ward.now - back).isoformat()
        reads[f"medications, `at` {name} ago"] = calls.medications(patient_id, at=at)
    recent = many_stays(patient_id, SHORT, ward.now, ward.seed)[:100]
    reads["hook order-select, 100 stored resources prefetched"] = calls.hook(
        "order-select", patient_id, recent
    )
    yield from (Case.reading(name, call) for name, call in reads.items())
    yield cold(deployment, "medications, cold", predict)
    yield cold(deployment, "hook order-select, cold", calls.hook("order-select", patient_id))
    yield from _writes(patient_id, predict)


def _writes(patient_id: str, predict: Call) -> Iterator[Case]:
    result = calls.result(patient_id)
    for name, late in _LATE.items():
        arrival = calls.feed(calls.result(patient_id, late))
        yield Case.writing(f"a result {name}, then medications", arrival, predict)
    yield Case.writing("a new result, then medications", calls.feed(result), predict)
    signing = calls.feed(calls.signed_order(patient_id))
    yield Case.writing("a new order, then medications", signing, predict)
    yield Case.writing("POST a result", post("/fhir/Observation", result))
    path = f"/fhir/Observation/{patient_id}-amended"
    put = replace(post(path, result | {"id": f"{patient_id}-amended"}), method="PUT")
    yield Case.writing("PUT a result", put)
    yield Case.writing("PUT, DELETE, then medications", put, Call("DELETE", path), predict)


def _sized(deployment: Deployment, ward: Ward) -> Iterator[tuple[Case, ...]]:
    def pair(name: str, make: Callable[[int], Call], *sizes: int) -> tuple[Case, ...]:
        title = f"{name} ({'; '.join(f'{size:,}' for size in sizes)})"
        return tuple(Case.reading(title, make(size)) for size in sizes)

    def new_patient(size: int, patient_id: str = f"p{SERIAL}") -> Call:
        return calls.feed(*many_stays(patient_id, size, ward.now, ward.seed))

    def associations(size: int) -> Call:
        likely = deployment.connection.ask(calls.orders("short"))["orders"] or [{"code": "none"}]
        items = [order["code"] for order in likely[:size]]
        return post("/associations", {"items": items}, "associations")

    def erasing(size: int) -> Case:
        admit = partial(deployment.connection.ask, new_patient(size, "erased"))
        erase = Call("DELETE", "/patients/erased")
        return Case(f"erase, resources ({SHORT}; 2,000)", [[erase]], before=admit)

    yield pair("prefetch-only hook, resources", partial(prefetch_only, ward=ward), SHORT, 5000)
    yield pair("associations, items", associations, 1, 10)
    yield pair("feedback, outcomes", partial(_feedback, deployment), 1, 100)
    yield pair("census, listed", lambda n: calls.census(f"?limit={n}"), 10, ward.patients)
    yield pair("audit log, entries", lambda n: get(f"/admin/audit?limit={n}", "entries"), 10, 1000)
    yield pair("POST a Bundle, resources", new_patient, SHORT, 5000)
    yield erasing(SHORT), erasing(2000)


def _feedback(deployment: Deployment, size: int) -> Call:
    """About cards that were served: demo-3 is always due a renal one."""
    served = (deployment.connection.ask(calls.hook("order-select", "demo-3")) for _ in range(size))
    outcome = {"outcome": "accepted", "outcomeTimestamp": datetime.now(UTC).isoformat()}
    outcomes = [{"card": answer["cards"][0]["uuid"], **outcome} for answer in served]
    return post("/cds-services/order-select/feedback", {"feedback": outcomes})


def _of_one_size(deployment: Deployment) -> Iterator[Case]:
    paths = ["/health/live", "/health/ready", "/metrics", "/model", "/cds-services"]
    paths += ["/fhir/metadata", "/", "/docs", "/openapi.json"]
    yield from (Case.reading(f"GET `{path}`", get(path)) for path in paths)
    edition = deployment.folder / "another-edition"
    another_version(edition)
    swap = Call("POST", "/admin/model", json.dumps({"bundle": str(edition)}), "version")
    back = Call("POST", "/admin/model/rollback", expects="version")
    yield Case.writing("swap the model, and roll it back", swap, back)
