"""A hospital's order sets, from CSV files or PlanDefinitions."""

from app.errors import InvalidInput
from app.order_sets.plans import read_plans
from app.order_sets.sets import KINDS, Member, Orderable, OrderKind, OrderSet
from app.order_sets.sheets import read_sheet
from app.site import Site
from app.site.fields import SiteFile

__all__ = ["KINDS", "Member", "OrderKind", "OrderSet", "Orderable", "read_catalogue"]


def read_catalogue(site: Site) -> list[OrderSet]:
    files = site.profile.order_sets.catalogue
    sets = read_plans(filter(_is_json, files), site)
    sets += [found for file in files if not _is_json(file) for found in read_sheet(file, site)]
    listed = ", ".join(file.name for file in files[:10])
    if files and not sets:
        raise InvalidInput(f"The catalogue ({listed}) holds no order set that is in use.")
    by_id: dict[str, OrderSet] = {}
    for order_set in sets:
        if by_id.setdefault(order_set.id.casefold(), order_set) != order_set:
            raise InvalidInput(
                f"The catalogue ({listed}) has two different sets with the id {order_set.id}; "
                "remove or retire one."
            )
    return list(by_id.values())


def _is_json(file: SiteFile) -> bool:
    return file.name.lower().endswith("json")
