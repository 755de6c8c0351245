"""The model card.

Training fills in what it can know. The rest is the site's to answer, in the bundle's
`site-answers.toml`, and is marked as blank until then.
"""

import tomllib
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from app.bundle import Bundle
from app.bundle.manifest import Estimate, IntendedUse, Manifest, credits_of
from app.bundle.source_attributes import GROUPS, Question
from app.errors import InvalidInput
from app.terminology.site.profile import DataOrigin
from app.terminology.tables import read_text

CARD = "model-card.json"
SITE_ANSWERS = "site-answers.toml"
BLANK = "(blank: for the site to fill in)"


class TaskCard(BaseModel):
    data: DataOrigin
    started_from: list[DataOrigin]
    trained_at: datetime
    patients: int
    population: str
    method: str
    metrics: dict[str, Estimate]
    details: dict[str, str | int | float]
    demographics: dict[str, int]


class Attribute(BaseModel):
    key: str
    title: str
    text: str
    blank: bool
    from_site: bool


class AttributeGroup(BaseModel):
    title: str
    attributes: list[Attribute]


class ModelCard(BaseModel):
    version: str
    intended_use: IntendedUse
    credits: list[str]
    tasks: dict[str, TaskCard]
    not_trained: dict[str, str]
    source_attributes: list[AttributeGroup]


def model_card(bundle: Bundle, site_answers: Path | None = None) -> ModelCard:
    """`site_answers` defaults to the bundle's own file, which has no checksum."""
    manifest, own = bundle.manifest, bundle.folder / SITE_ANSWERS
    path = site_answers or (own if own.exists() else None)
    answers = _read_answers(path) if path else {}
    return ModelCard(
        version=bundle.version,
        intended_use=bundle.stamp().intended_use,
        credits=credits_of(manifest.tasks.values()),
        tasks={name: TaskCard(**dict(task)) for name, task in manifest.tasks.items()},
        not_trained=manifest.not_trained,
        source_attributes=[
            AttributeGroup(title=title, attributes=_attributes(questions, manifest, answers))
            for title, questions in GROUPS.items()
        ],
    )


def answers_template() -> str:
    lines = ["# The site's part of the model card. An answer follows what training filled in."]
    for title, questions in GROUPS.items():
        lines += ["", f"# {title}"]
        lines += [f'{q.key} = ""  # {q.title}{" (optional)" * bool(q.answer)}' for q in questions]
    return "\n".join(lines) + "\n"


def _attributes(
    questions: Iterable[Question], manifest: Manifest, answers: dict[str, str]
) -> list[Attribute]:
    attributes = []
    for question in questions:
        known = question.answer if isinstance(question.answer, str) else question.answer(manifest)
        added = answers.get(question.key, "").strip()
        text = f"{known}\n{added}".strip()
        attributes.append(
            Attribute(
                key=question.key,
                title=question.title,
                text=text or BLANK,
                blank=not text,
                from_site=bool(added),
            )
        )
    return attributes


def _read_answers(path: Path) -> dict[str, str]:
    try:
        answers = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"{path}: {error}") from None
    keys = {question.key for questions in GROUPS.values() for question in questions}
    for key, answer in answers.items():
        if key not in keys:
            raise InvalidInput(f"{path}: the model card has no attribute called {key}")
        if not isinstance(answer, str):
            raise InvalidInput(f"{path}: {key} must be text in quotes")
    return answers
