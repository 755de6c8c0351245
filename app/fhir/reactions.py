"""An allergy's reaction. Its words may be personal, so only its class is kept."""

from collections.abc import Iterable, Iterator
from typing import Any

from app.fhir.elements import Concept, Element
from app.terminology.drugs.reactions import reaction_coded, reactions_in
from app.timeline.details import ReactionClass

REACTION_SYSTEM = "urn:wardcast:reaction"
_SEVERITIES = ("mild", "moderate", "severe")
_MOST_READ = 50


class Reaction(Element):
    """Its details take any JSON: one in the wrong shape must not lose the allergy."""

    substance: Concept | None = None
    manifestation: Any = None
    description: Any = None
    severity: Any = None

    @classmethod
    def of(cls, classes: Iterable[ReactionClass]) -> "Reaction":
        codings = [{"system": REACTION_SYSTEM, "code": each.value} for each in sorted(classes)]
        return cls(manifestation=[{"coding": [coding]} for coding in codings] or None)

    @property
    def classes(self) -> set[ReactionClass]:
        found = {*_classes_in(self.manifestation), *_classes_in(self.description)}
        says_nothing = (self.manifestation or self.description) and not found
        is_understood = not says_nothing and (self.grade or not self.severity)
        return found if is_understood else found | {ReactionClass.UNREAD}

    @property
    def grade(self) -> str | None:
        return word_among(self.severity, _SEVERITIES)

    def without_words(self) -> "Reaction":
        kept = Reaction.of(self.classes)
        kept.substance, kept.severity = self.substance, self.grade
        return kept


def word_among(value: Any, words: Iterable[str]) -> str | None:
    """The first of `words` that a code, or a concept sent in its place, gives."""
    given = {text.strip().lower() for text in texts_in(value, ("coding", "code", "text"))}
    return next((word for word in words if word in given), None)


def texts_in(value: Any, keys: tuple[str, ...]) -> Iterator[str]:
    """The strings of a JSON value, following only these keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value[:_MOST_READ] if isinstance(value, list) else map(value.get, keys):
            yield from texts_in(item, keys)


def _classes_in(value: Any) -> Iterator[ReactionClass]:
    items = value if isinstance(value, list) else [value]
    if len(items) > _MOST_READ:
        yield ReactionClass.UNREAD
    for item in filter(None, items[:_MOST_READ]):
        # `concept` is where R5 puts it.
        codes = texts_in(item, ("concept", "coding", "code")) if isinstance(item, dict) else ()
        coded = set(filter(None, map(reaction_coded, codes)))
        keys = ("concept", "text") if coded else ("concept", "text", "coding", "display")
        texts = list(texts_in(item, keys))
        yield from coded.union(*map(reactions_in, texts))
        if coded:
            displays = texts_in(item, ("concept", "coding", "display"))
            yield from {r for text in displays for r in reactions_in(text)} - {ReactionClass.UNREAD}
        elif not texts:
            yield ReactionClass.UNREAD
