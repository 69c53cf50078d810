"""`{% load files %}`: previews of the files that a call returned. The console's own records say which those are."""

import codecs
import re
from contextlib import suppress
from typing import Any, NamedTuple

from django import template
from django.db.models import Q
from django.template import RequestContext

from skillapp.access.actor import Actor
from skillapp.calls.files.download import INERT_IMAGES
from skillapp.calls.files.reading import kept_files, may_read
from skillapp.calls.files.store import read_chunk
from skillapp.config.limits import MIB
from skillapp.errors import Refusal
from skillapp.models.calls import Call
from skillapp.models.files import StoredFile
from skillapp.results.file_urls import file_id_in, file_ids_in

register = template.Library()

_MOST_LISTED = 500
_MOST_PREVIEWED = 12
_LARGEST_PREVIEW = 10 * MIB
_EXCERPT_BYTES, _EXCERPT_LINES = 2000, 12
_TEXT = re.compile(r"text/.*|application/(.*\+)?(json|xml|yaml)")


class Preview(NamedTuple):
    file: StoredFile
    is_image: bool = False
    excerpt: str = ""


@register.inclusion_tag("files/previews.html", takes_context=True)
def answer_files(context: RequestContext, envelope: dict[str, Any]) -> dict[str, Any]:
    ids = [file_id_in(file["url"]) for file in envelope.get("files", ())]
    return _previews(Q(pk__in=ids), ids, context["actor"]) if ids else {}


@register.inclusion_tag("files/previews.html", takes_context=True)
def call_files(context: RequestContext, call: Call, has_steps: bool) -> dict[str, Any]:
    """A workflow's files are those of its steps that its result holds."""
    ids = file_ids_in(call.result)[:_MOST_LISTED]
    returned = Q(call_id=call.id) | Q(pk__in=ids if has_steps else [])
    return _previews(returned, ids, context["actor"]) | {"as_card": True}


def _previews(returned: Q, in_result: list[str], actor: Actor) -> dict[str, Any]:
    places = {file_id: place for place, file_id in enumerate(in_result)}
    found = sorted(kept_files().filter(returned), key=lambda file: (places.get(file.pk, len(places)), file.name))
    readable = [file for file in found if may_read(file, actor)]
    return {
        "previews": [_preview(file) if at < _MOST_PREVIEWED else Preview(file) for at, file in enumerate(readable)],
        "withheld": len(found) - len(readable),
        "expired": bool(in_result) and not kept_files().filter(pk__in=in_result).exists(),
    }


def _preview(file: StoredFile) -> Preview:
    if file.size and _TEXT.fullmatch(file.mime_type):
        with suppress(Refusal, UnicodeDecodeError):
            start = codecs.getincrementaldecoder("utf-8-sig")().decode(read_chunk(file, 0)[:_EXCERPT_BYTES])
            lines = start.splitlines()
            is_cut = len(lines) > _EXCERPT_LINES or file.size > _EXCERPT_BYTES
            return Preview(file, excerpt="\n".join([*lines[:_EXCERPT_LINES], *(["…"] if is_cut else [])]))
    return Preview(file, is_image=file.mime_type in INERT_IMAGES and 0 < file.size <= _LARGEST_PREVIEW)
