"""Instruction skills at /.well-known/agent-skills, as the Agent Skills discovery index 0.2.0 has them."""

from collections.abc import Callable
from functools import wraps
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.utils.cache import get_conditional_response
from django.views.decorators.http import require_safe

from skillapp.access.actor import Actor, Role
from skillapp.calls.baggage import with_baggage
from skillapp.calls.request import Caller
from skillapp.catalog.snapshot import ServedVersion, Snapshot
from skillapp.discovery.agent_skills import DEFINITION, Package, by_standard_name
from skillapp.discovery.listing import Asker
from skillapp.discovery.reads import count_read
from skillapp.errors import NotFound, Refusal
from skillapp.runtime.current import current_runtime
from skillapp.spec.files import digest_of

_SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"
_ANYONE = Actor("(no key)", Role.AGENT)
_IDS = {"user_id": "X-User-Id", "session_id": "X-Session-Id"}


def _for_agents(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @require_safe
    @wraps(view)
    def serve(request: HttpRequest, **parts: str) -> HttpResponse:
        try:
            snapshot = current_runtime().snapshot
            asker = _asker(request, snapshot)
            response = view(
                request,
                asker,
                by_standard_name(current_runtime().discovery.listed(snapshot, asker).versions.values()),
                **parts,
            )
        except Refusal as refusal:
            challenge = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else {}
            body = {"success": False, "error": refusal.as_error()}
            return JsonResponse(body, status=refusal.status, headers=challenge)
        response["ETag"], response["Cache-Control"] = f'"{digest_of(response.content)}"', "private, no-cache"
        return get_conditional_response(request, response["ETag"], response=response) or response

    return serve


def _asker(request: HttpRequest, snapshot: Snapshot) -> Asker:
    key = request.headers.get("Authorization", "")
    is_open = snapshot.policy.public_index and not key
    actor = _ANYONE if is_open else current_runtime().authenticator.actor_in_thread(key)
    ids = {field: (request.GET.get(field) or request.headers.get(header, ""))[:200] for field, header in _IDS.items()}
    return Asker(actor, with_baggage(Caller.model_validate(ids), request.headers.get("baggage", "")))


@_for_agents
def index(request: HttpRequest, asker: Asker, versions: dict[str, ServedVersion]) -> HttpResponse:
    # The download must be of the version that the digest is of.
    query = urlencode({field: value for field in _IDS if (value := getattr(asker.caller, field))})
    skills = [_entry(current_runtime().discovery.package_of(versions[name]), query) for name in sorted(versions)]
    return JsonResponse({"$schema": _SCHEMA, "skills": skills})


@_for_agents
def download(
    request: HttpRequest, asker: Asker, versions: dict[str, ServedVersion], name: str, file: str = ""
) -> HttpResponse:
    """The archive, or with `file` one file of the skill."""
    package = current_runtime().discovery.package_of(versions[name]) if name in versions else None
    if package is None or not (file or package.others):
        raise NotFound(f"There is nothing at {request.path[:200]!r}.", hint="index.json has each skill's address.")
    content = package.read(file) if file else package.download()
    if request.method == "GET" and file in ("", DEFINITION):
        count_read(versions[name], asker.actor)
    # A browser must never run a skill's HTML or SVG as a page of the console.
    media_type = {"": "application/zip", DEFINITION: "text/markdown; charset=utf-8"}.get(file)
    return HttpResponse(content, content_type=media_type or "application/octet-stream")


def _entry(package: Package, query: str) -> dict[str, str]:
    url = f"{package.name}.zip" if package.others else f"{package.name}/{DEFINITION}"
    return {
        "name": package.name,
        "type": "archive" if package.others else "skill-md",
        "description": package.description,
        "url": f"{url}?{query}" if query else url,
        "digest": f"sha256:{package.download_digest}",
    }


urlpatterns = [
    path(".well-known/agent-skills/index.json", index, name="agent-skills"),
    path(".well-known/agent-skills/<slug:name>.zip", download),
    path(".well-known/agent-skills/<slug:name>/<path:file>", download),
]
