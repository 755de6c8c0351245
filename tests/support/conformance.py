"""The rules of CDS Hooks 2.0 for what a service sends, and FHIR R4B validation."""

from fhir.resources.R4B import get_fhir_model_class


def assert_valid_fhir(resource):
    get_fhir_model_class(resource["resourceType"]).model_validate(resource)


def _empties(value, path):
    if value is None or value in ("", [], {}):
        yield f"{path} is null or empty"
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _empties(item, f"{path}.{name}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _empties(item, f"{path}[{index}]")


def _lacking(value, path, *names):
    return [f"{path}.{name} is missing" for name in names if not isinstance(value.get(name), str)]


def _action_faults(action, path):
    yield from _lacking(action, path, "description")
    if action.get("type") not in ("create", "update", "delete"):
        yield f"{path}.type is not create, update or delete"
    elif action["type"] == "delete":
        yield from _lacking(action, path, "resourceId")
    elif not isinstance(action.get("resource"), dict):
        yield f"{path}.resource is not an object"


def _card_faults(card, path):
    yield from _lacking(card, path, "summary")
    yield from _lacking(card.get("source") or {}, f"{path}.source", "label")
    if len(card.get("summary") or "") >= 140:
        yield f"{path}.summary is too long"
    if card.get("indicator") not in ("info", "warning", "critical"):
        yield f"{path}.indicator is not info, warning or critical"
    if "suggestions" in card and card.get("selectionBehavior") not in ("any", "at-most-one"):
        yield f"{path}.selectionBehavior is missing"
    for index, suggestion in enumerate(card.get("suggestions") or []):
        yield from _lacking(suggestion, f"{path}.suggestions[{index}]", "label")
        for action in suggestion.get("actions") or []:
            yield from _action_faults(action, f"{path}.suggestions[{index}].actions")
    for reason in card.get("overrideReasons") or []:
        yield from _lacking(reason, f"{path}.overrideReasons", "system", "code", "display")
    for link in card.get("links") or []:
        yield from _lacking(link, f"{path}.links", "label", "url", "type")
        if link.get("type") not in ("absolute", "smart"):
            yield f"{path}.links.type is not absolute or smart"
        if "appContext" in link and link.get("type") != "smart":
            yield f"{path}.links.appContext is only for smart links"


def response_faults(response):
    if not isinstance(response, dict) or not isinstance(response.get("cards"), list):
        return ["cards is missing"]
    filled = {name: value for name, value in response.items() if (name, value) != ("cards", [])}
    faults = list(_empties(filled, "response")) if filled else []
    for index, card in enumerate(response["cards"]):
        faults += _card_faults(card, f"cards[{index}]")
    return faults


def discovery_faults(discovery):
    if not isinstance(discovery.get("services"), list):
        return ["services is missing"]
    faults = list(_empties(discovery, "discovery"))
    for service in discovery["services"]:
        faults += _lacking(service, "services", "hook", "id", "description")
    return faults


def assert_conforming_cards(response):
    """The specification's rules, and those that Wardcast adds."""
    assert response_faults(response) == []
    assert list(response) == ["cards"]
    cards = response["cards"]
    assert len(cards) <= 3
    # A draft's own warning comes before a graver one on an active order.
    is_remark = [card["indicator"] == "info" for card in cards]
    assert is_remark == sorted(is_remark)
    for card in cards:
        assert card["source"]["topic"]["code"].isalnum()
        for suggestion in card.get("suggestions", []):
            assert not suggestion.get("isRecommended")
            (action,) = suggestion["actions"]
            if action["type"] == "create":
                assert_valid_fhir(action["resource"])
