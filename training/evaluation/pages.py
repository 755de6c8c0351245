"""Self-contained HTML pages. Only plots pass unescaped, and matplotlib escapes their text."""

import re
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from app.models.manifest import Estimate
from training.evaluation import figures
from training.metrics.report_items import SERVED, Plot, Table

_HALF_PAGE_POINTS = 420


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("training.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["SERVED"] = SERVED
    environment.filters.update(parts=figures.parts_of, text=figures.text_of)
    environment.tests["estimate"] = lambda value: isinstance(value, Estimate)
    environment.tests["plot"] = lambda value: isinstance(value, Plot)
    environment.tests["wide"] = _is_wide
    return environment


def _is_wide(item: Table | Plot) -> bool:
    """Whether it needs more than half of the page."""
    if isinstance(item, Table):
        return len(item.header) > 3
    width = re.search(r'width="(\d+)', item.svg)
    return width is not None and int(width[1]) > _HALF_PAGE_POINTS


def render(template: str, **content: object) -> str:
    made = {"today": datetime.now(UTC).date(), "release": version("wardcast")}
    return _templates().get_template(template).render(**made, **content)
