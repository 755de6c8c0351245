"""Progress notes. Only the numbers that the site's patterns find in them are kept."""

import base64
from email.message import Message
from typing import Literal

from app.errors import InvalidInput
from app.fhir.elements import Element
from app.fhir.note_values import LONGEST_NOTE, extract_values
from app.fhir.resources.base import Fact
from app.fhir.times import FhirTime
from app.site import Site
from app.site.nicu import NoteField


class Attachment(Element):
    content_type: str = ""
    data: str = ""
    creation: FhirTime | None = None


class Content(Element):
    attachment: Attachment | None = None


class DocumentReference(Fact):
    status: Literal["", "current", "superseded", "entered-in-error"] = ""
    doc_status: Literal["", "preliminary", "final", "amended", "entered-in-error"] = ""
    date: FhirTime | None = None
    content: list[Content] = []
    extracted: dict[NoteField, float] = {}
    """In each concept's unit, with 1 for yes and 0 for no. What a sender puts here is replaced."""

    @property
    def retracted(self) -> bool:
        return self.status == "superseded" or "entered-in-error" in (self.status, self.doc_status)

    def missing_field(self) -> str | None:
        return None

    def drop_free_text(self, site: Site) -> None:
        attachments = [part.attachment for part in self.content if part.attachment]
        self.content, self.extension = [], []
        self.date = self.date or next((a.creation for a in attachments if a.creation), None)
        self.extracted = extract_values("\n".join(map(_plain_text, attachments)), site)


def _plain_text(attachment: Attachment) -> str:
    header = Message()
    header["Content-Type"] = attachment.content_type
    if header.get_content_type() != "text/plain":
        return ""
    try:
        content = base64.b64decode(attachment.data)[:LONGEST_NOTE]
        return content.decode(header.get_content_charset("utf-8"), "replace")
    except (ValueError, LookupError):
        raise InvalidInput(
            "DocumentReference.content.attachment: data is not base64 text in a known charset"
        ) from None
