"""Reading an export back, and checking it against FHIR."""

import json

from tests.support.conformance import assert_valid_fhir


def resources_in(folder):
    paths = sorted(folder.glob("*.ndjson"))
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def shape(element):
    if isinstance(element, dict):
        return tuple((name, shape(value)) for name, value in element.items())
    if isinstance(element, list):
        return frozenset(map(shape, element))
    return type(element), len(element) if isinstance(element, str) and element[4:5] == "-" else 0


def walk(element):
    yield element
    if isinstance(element, dict | list):
        for child in element.values() if isinstance(element, dict) else element:
            yield from walk(child)


def assert_conforms(resources):
    """Checks unique ids, references, and one resource of each shape against FHIR."""
    names = {f"{each['resourceType']}/{each['id']}" for each in resources}
    assert len(names) == len(resources)
    for each in resources:
        for link in ("subject", "patient", "encounter", "context", "partOf", "request"):
            parts = (part for part in walk(each.get(link)) if isinstance(part, str))
            assert names.issuperset(parts)
        assert len(each["id"]) <= 64
    for each in {shape(each): each for each in resources}.values():
        assert_valid_fhir(each)
        assert not any(part in ("", [], {}, None) for part in walk(each))
