"""The console's own health: the status page, and the metrics for Prometheus."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe

from skillapp.access.actor import Right
from skillapp.errors import Refusal
from skillapp.runtime.current import current_runtime
from skillapp.runtime.status import read_status
from skillapp.web.ui.guard import PageRequest, page


@page(Right.VIEW)
def status(request: PageRequest) -> HttpResponse:
    return render(request, "runtime/status.html", {"status": read_status(current_runtime(), actor=request.actor)})


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    """Prometheus reads this, so it needs an API key and not a sign-in."""
    from skillapp.health.metrics import MEDIA_TYPE, metrics_text

    try:
        actor = current_runtime().authenticator.actor_in_thread(request.headers.get("Authorization", ""))
        return HttpResponse(metrics_text(actor=actor), content_type=MEDIA_TYPE)
    except Refusal as refusal:
        challenge = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else {}
        return JsonResponse({"success": False, "error": refusal.as_error()}, status=refusal.status, headers=challenge)


urlpatterns = [path("status/", status, name="status"), path("metrics", metrics, name="metrics")]
