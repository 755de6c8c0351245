"""Picking things out of cards."""


def of_kind(cards, kind):
    return [card for card in cards if card["source"]["topic"]["display"] == kind]


def actions(cards, kind=None):
    chosen = of_kind(cards, kind) if kind else cards
    return [a for card in chosen for s in card.get("suggestions", []) for a in s["actions"]]


def by_type(resources):
    """A prefetch under keys that say nothing, with a search result for each type."""
    types = dict.fromkeys(resource["resourceType"] for resource in resources)
    return {"conditions": None} | {
        f"item{number}": searchset([r for r in resources if r["resourceType"] == kind])
        for number, kind in enumerate(types)
    }


def searchset(resources, next_url=None):
    result = {"resourceType": "Bundle", "type": "searchset"}
    result["entry"] = [{"resource": resource} for resource in resources]
    return result | ({"link": [{"relation": "next", "url": next_url}]} if next_url else {})


def warnings(cards):
    return [card for card in cards if card["indicator"] != "info"]
