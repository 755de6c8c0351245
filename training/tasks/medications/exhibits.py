"""The medications task's tables and plots."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from app.timeline.clock import HOUR
from training.dataset.people import NOT_RECORDED, POOLED, SMALLEST_GROUP
from training.metrics.bootstrap import Bootstrap
from training.metrics.exhibits import SERVED, Cell, Plot, Table
from training.metrics.plots import line_plot
from training.metrics.subgroups import CENSORING, group_row
from training.tasks.medications.scoring import PRECISION_DEPTHS, RECALLS, Marks


def recall_table(
    title: str,
    models: Mapping[str, Marks],
    columns: Mapping[str, str],
    bootstrap: Bootstrap,
    caption: str,
) -> Table:
    """`columns` maps a heading to one of the recalls."""
    rows: list[list[Cell]] = [
        [model, *(marks.recall(bootstrap, name).estimate() for name in columns.values())]
        for model, marks in models.items()
    ]
    return Table(title, ["Model", *columns], rows, caption)


def new_and_repeated(models: Mapping[str, Marks], bootstrap: Bootstrap) -> Table:
    columns = {
        "New in the stay": "new_recall_at_10",
        "Repeated": "repeat_recall_at_10",
        "Without active drugs and flushes": "card_recall_at_10",
    }
    wanted = dict(zip(RECALLS, models[SERVED].wanted.sum(axis=0), strict=True))
    caption = (
        f"{wanted['new_recall_at_10'] / wanted['recall_at_10']:.0%} of ordered drugs were new in "
        "the stay. The last column drops active drugs and flushes from both the ranking and the "
        "orders, as a card does."
    )
    return recall_table("Recall at 10, new and repeated drugs", models, columns, bootstrap, caption)


def by_service(models: Mapping[str, Marks], services: Sequence[str], bootstrap: Bootstrap) -> Table:
    patient = models[SERVED].patient
    members = defaultdict(set)
    for service, number in zip(services, patient.tolist(), strict=True):
        members[service].add(number)
    named = {s: s or NOT_RECORDED for s, group in members.items() if len(group) >= SMALLEST_GROUP}
    labels = np.array([named.get(service, POOLED) for service in services])
    rows: list[list[Cell]] = []
    for label in sorted(set(labels.tolist()), key=lambda name: (name == POOLED, name)):
        events = labels == label
        recalls = [marks.where(events).recall(bootstrap).estimate() for marks in models.values()]
        patients = len(np.unique(patient[events]))
        rows.append(group_row(label, patients, [int(events.sum()), *recalls]))
    caption = f"The service known when the order event opened. {CENSORING}"
    return Table(
        "Recall at 10 by service", ["Service", "Patients", "Events", *models], rows, caption
    )


def precision_over_a_day(marks: Marks) -> list[Plot]:
    hours = np.arange(1, 49) / 2
    caption = "Patients who left during the day stay in the denominator."
    plots = []
    for title, y_label, summary in (
        ("Precision over 24 hours", "Share of the drugs ordered", np.mean),
        ("Any hit over 24 hours", "Share of lists with a drug ordered", np.any),
    ):
        lines = {
            f"top {depth}": (
                hours,
                [summary(marks.ordered_within(h * HOUR, depth), axis=1).mean() for h in hours],
            )
            for depth in PRECISION_DEPTHS
        }
        plots.append(line_plot(title, lines, "Hours after the prediction", y_label, caption))
    return plots
