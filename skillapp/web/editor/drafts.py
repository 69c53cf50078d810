"""A draft on its way to the browser and back. The browser holds it, and sends it whole with each request."""

import base64
from collections.abc import Mapping
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from pydantic import Base64UrlBytes, BaseModel, ValidationError

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.calls.payloads import read_json
from skillapp.catalog.comparison import as_text
from skillapp.config.limits import MIB, Limits
from skillapp.errors import Malformed, TooLarge
from skillapp.models.catalog import Blob
from skillapp.models.fields import storable
from skillapp.publishing.editing.drafts import Draft, readable_digests
from skillapp.spec.files import Executable, digest_of, digest_of_files, with_mode
from skillapp.spec.model import SkillSpec
from skillapp.spec.sources.tree import DEFINITIONS
from skillapp.web.playground.forms import CallerForm
from skillapp.web.ui.guard import PageRequest
from skillapp.web.ui.markup import markdown
from skillapp.web.ui.team_choice import TeamField, offer_own_team
from skillapp.web.workflows.graph import draft_graph

MOST_EDITABLE_BYTES = 4 * MIB
MOST_UPLOADED_BYTES = 4 * MIB
"""Uploads travel with each check until the draft is saved."""


class SentFile(BaseModel):
    path: str
    text: str = ""
    digest: str = ""
    """Stands for a stored file that was not changed, which so keeps its bytes."""
    data: Base64UrlBytes = b""
    """A file that was uploaded and not changed since."""
    executable: bool = False


class SentDraft(BaseModel):
    skill: str = ""
    follows: str = ""
    files: list[SentFile]


class _TeamForm(forms.Form):
    team = TeamField()

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        offer_own_team(self, actor, Right.PUBLISH)


def open_editor(request: PageRequest, files: Mapping[str, str], *, note: str = "") -> HttpResponse:
    """The editor on a new skill that begins with these files."""
    return editor_page(request, Draft({path: text.encode() for path, text in files.items()}), note=note)


def editor_page(request: PageRequest, draft: Draft, **context: Any) -> HttpResponse:
    # What the browser keeps an unsaved draft under.
    subject = draft.skill or f"new/{digest_of_files(draft.files)[:16]}"
    state = browser_state(draft, request.actor)
    context |= {"state": state, "keep_as": f"draft/{request.user.pk}/{subject}", "caller": CallerForm()}
    if not draft.skill:
        context["team"] = _TeamForm(request.actor).fields.get("team")
    return render(request, "editor/editor.html", context | {"most_uploaded": MOST_UPLOADED_BYTES})


def preview(spec: SkillSpec) -> str:
    """Returns what is shown beside a draft, which is redrawn as its author types."""
    if spec.capabilities.has_steps:
        return draft_graph(spec)
    return "" if spec.callable else markdown(spec.body)


def browser_state(draft: Draft, actor: Actor) -> dict[str, Any]:
    """A file with no `text` cannot be edited, only replaced, renamed or deleted."""
    digests = {path: digest_of(content) for path, content in draft.files.items()}
    stored = readable_digests(digests.values(), draft.skill, actor=actor)
    files: dict[str, dict[str, Any]] = {}
    room = MOST_EDITABLE_BYTES
    for path in sorted(draft.files, key=lambda path: len(draft.files[path])):
        content, digest = draft.files[path], digests[path] if digests[path] in stored else ""
        room -= len(content)
        text = as_text(content) if room >= 0 or not digest else None
        exact = digest or (text is not None and text.encode() == content)
        data = "" if exact else base64.urlsafe_b64encode(content).decode()
        files[path] = {"path": path, "text": text, "digest": digest, "data": data}
        if isinstance(content, Executable):
            files[path]["executable"] = True
    return {"skill": draft.skill, "follows": draft.follows, "files": [files[p] for p in sorted(files, key=_order)]}


def read_draft(text: str, limits: Limits, actor: Actor) -> Draft:
    try:
        sent = SentDraft.model_validate(read_json(text, _("The draft")))
    except ValidationError:
        raise Malformed(_("The draft could not be read."), hint=_("Reload the page.")) from None
    if len(sent.files) > limits.skill_files:
        raise TooLarge(_("A skill may have at most %(most)d files.") % {"most": limits.skill_files})
    if sent.skill:
        authorize(actor, Right.PUBLISH, sent.skill)
    digests = {storable(file.digest) for file in sent.files if file.digest}
    blobs = Blob.objects.in_bulk(readable_digests(digests, storable(sent.skill), actor=actor))
    stored = {digest: bytes(blob.content) for digest, blob in blobs.items()}
    files = {
        storable(file.path): with_mode(_content(file, stored), 0o755 if file.executable else 0o644)
        for file in sent.files
    }
    if sum(map(len, files.values())) > limits.skill_bytes:
        raise TooLarge(_("A skill may have at most %(most)d bytes.") % {"most": limits.skill_bytes})
    return Draft(files, sent.skill, sent.follows)


def _content(file: SentFile, stored: Mapping[str, bytes]) -> bytes:
    if not file.digest:
        return file.data or file.text.encode(errors="replace")
    if file.digest not in stored:
        message = _("%(path)s is no longer stored.") % {"path": storable(file.path)[:200]}
        raise Malformed(message, hint=_("Change it or delete it."))
    return stored[file.digest]


def _order(path: str) -> tuple[bool, bool, bool, str]:
    return path.rpartition("/")[2].lower() not in DEFINITIONS, not path.endswith(".py"), "/" in path, path.casefold()
