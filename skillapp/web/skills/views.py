"""A skill's overview and files."""

import posixpath
from collections.abc import Callable
from urllib.parse import quote, unquote, urlencode

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _

from skillapp.access.actor import Right
from skillapp.access.authorization import allowed, authorize
from skillapp.catalog.comparison import as_text
from skillapp.catalog.logged_skills import find_logged_skill
from skillapp.catalog.lookup import get_skill, get_version, shown_version, version_numbers
from skillapp.catalog.snapshot import with_overrides
from skillapp.config.message import joined
from skillapp.discovery.reads import reads_of
from skillapp.errors import NotFound
from skillapp.models.catalog import Blob, Skill, Version
from skillapp.spec.approval import not_in_force
from skillapp.spec.diagnostics import Problem
from skillapp.web.playground.examples import curl_line
from skillapp.web.skills.schema_table import field_rows
from skillapp.web.ui.guard import PageRequest, page
from skillapp.web.ui.markup import markdown


def asked_version(skill: Skill, number: str | None) -> Version:
    return get_version(skill, number) if number else shown_version(skill)


@page(Right.FIND)
def overview(request: PageRequest, name: str) -> HttpResponse:
    if find_logged_skill(name):
        return redirect("skill-health", name)
    skill = get_skill(name)
    version = asked_version(skill, request.GET.get("version"))
    if version != shown_version(skill):
        authorize(request.actor, Right.VIEW, name)
    spec, is_own = with_overrides(version.spec, skill.overrides), allowed(request.actor, Right.VIEW, name)
    if not is_own and (skill.private or skill.retired or version != skill.stable):
        spec = spec.model_copy(update={"body": ""})  # no agent key of the reader's would be given it
    url = request.build_absolute_uri(f"/api/v1/skills/{quote(skill.name)}{'/invoke' if spec.callable else ''}")
    context = {
        "skill": skill,
        "version": version,
        "spec": spec,
        "examples": spec.examples[:6],
        "not_in_force": [joined(reason, fix) for _, reason, fix in not_in_force(spec)],
        "parameters": field_rows(spec.parameters),
        "returns": field_rows(spec.returns),
        "instructions": markdown(spec.body, _file_links(version)) if is_own else markdown(spec.body),
        "warnings": [Problem(**warning).message for warning in version.warnings],
        "takes_over": any(warning.get("rule") == "takeover" for warning in version.warnings),
        "reads": None if spec.callable or not is_own else reads_of(skill.name, actor=request.actor),
        "curl": curl_line(spec, url, "" if version == skill.stable else version.number),
    }
    return render(request, "skills/overview.html", context)


@page(Right.VIEW)
def files(request: PageRequest, name: str) -> HttpResponse:
    skill = get_skill(name)
    version = asked_version(skill, request.GET.get("version"))
    paths = sorted(version.manifest, key=lambda each: (each != version.spec.definition, "/" in each, each.casefold()))
    chosen = request.GET.get("path", "")
    if "download" in request.GET:
        return _download(version, chosen)
    # Another version may lack the file that was open.
    chosen = chosen if chosen in paths else paths[0]
    content = _read(version, chosen)
    context = {"skill": skill, "version": version, "numbers": version_numbers(skill), "paths": paths, "path": chosen}
    return render(request, "skills/files.html", context | {"size": len(content), "text": as_text(content)})


def _file_links(version: Version) -> Callable[[str], str]:
    """Makes a link from the instructions to another of the skill's files open that file."""

    def relink(href: str) -> str:
        folder = posixpath.dirname(version.spec.definition)
        file = posixpath.normpath(posixpath.join(folder, unquote(href.partition("#")[0])))
        if file not in version.manifest:
            return href
        query = urlencode({"version": version.number, "path": file})
        return f"{reverse('skill-files', args=[version.skill.name])}?{query}"

    return relink


def _read(version: Version, file: str) -> bytes:
    if file not in version.manifest:
        raise NotFound(_("Version %(number)s has no such file.") % {"number": version.number})
    return bytes(Blob.objects.get(pk=version.manifest[file]).content)


def _download(version: Version, file: str) -> HttpResponse:
    response = HttpResponse(_read(version, file), content_type="application/octet-stream")
    response["Content-Disposition"] = content_disposition_header(True, posixpath.basename(file)) or "attachment"
    return response


urlpatterns = [
    path("skills/<str:name>/", overview, name="skill"),
    path("skills/<str:name>/files/", files, name="skill-files"),
]
