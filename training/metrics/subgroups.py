"""Results by sex, age and race, with small groups censored."""

from collections.abc import Callable, Mapping, Sequence

from training.dataset.people import SMALLEST_GROUP, Person, demographic_groups
from training.metrics.bootstrap import Bootstrap, BootstrapSamples
from training.metrics.report_items import Cell, Table

CENSORED = f"<{SMALLEST_GROUP}"
CENSORING = (
    f"Groups of fewer than {SMALLEST_GROUP} patients are pooled, "
    "and a pool that is still so small is censored."
)


def group_row(name: str, patients: int, figures: Sequence[Cell]) -> list[Cell]:
    """A group's name, size and figures, or only its name if it is too small to show."""
    if patients < SMALLEST_GROUP:
        return [name, CENSORED, *[None] * len(figures)]
    return [name, patients, *figures]


def subgroup_table(
    bootstrap: Bootstrap,
    people: Sequence[Person],
    measure: Callable[[Bootstrap], Mapping[str, BootstrapSamples]],
    title: str = "By sex, age and race",
) -> Table:
    """`people` has one entry a patient. `measure` gives the columns, from a group's bootstrap."""
    columns = list(measure(bootstrap))

    def row(name: str, members: list[bool]) -> list[Cell]:
        figures = measure(bootstrap.within(members))
        return group_row(name, sum(members), [figures[column].estimate() for column in columns])

    rows = [row(name, members) for name, members in demographic_groups(people)]
    return Table(title, ["Group", "Patients", *columns], rows, CENSORING)
