"""Where do notices go, and do they arrive?"""

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import get_language
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right
from skillapp.config.message import translated
from skillapp.config.settings import read_settings
from skillapp.errors import NotFound, Refusal
from skillapp.models.alerts import Channel, Delivery
from skillapp.monitoring.alerts.channels import (
    authorize_managing,
    change_channel,
    create_channel,
    delete_channel,
    editable_terms,
    get_channel,
    list_channels,
    managed_teams,
    require_unused,
)
from skillapp.monitoring.alerts.deliveries import (
    list_deliveries,
    retry_delivery,
    send_test,
    stuck_delivery,
    why_withheld,
)
from skillapp.monitoring.alerts.ownership import operated_teams
from skillapp.web.alerts.forms import ChannelForm
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.forms import show_refusal
from skillapp.web.ui.guard import PageRequest, back, page

PAGE_SIZE = 25


@page(Right.VIEW, anywhere=True)
def channel_list(request: PageRequest, made_secret: str = "") -> HttpResponse:
    deliveries = list_deliveries(actor=request.actor)
    channels = list_channels(actor=request.actor).order_by("team", "name")
    context = {
        "rows": [
            (each, stuck_delivery(each, deliveries) or deliveries.filter(channel=each).first()) for each in channels
        ],
        "managed": managed_teams(request.actor),
        "operated": operated_teams(request.actor),
        "kinds": Channel.Kind.choices,
        "made_secret": made_secret,
        "review_hour": read_settings().review_hour,
        "has_address": bool(settings.PUBLIC_URL),
    }
    return render(request, "alerts/channels.html", context)


@page(Right.OPERATE, anywhere=True)
@never_cache
@sensitive_post_parameters("url", "secret")
def new_channel(request: PageRequest, kind: str) -> HttpResponseBase:
    if kind not in Channel.Kind.values:
        raise NotFound(_("There is no kind of channel named %(kind)r.") % {"kind": kind[:60]})
    if not (teams := managed_teams(request.actor)):
        authorize_managing("", actor=request.actor)
    terms = {"kind": kind, "alerts": True, "language": get_language()}
    return _channel_page(request, ChannelForm(request.POST or None, terms, teams))


@page(Right.OPERATE, anywhere=True)
@never_cache
@sensitive_post_parameters("url", "secret")
def edit_channel(request: PageRequest, id: int) -> HttpResponseBase:
    channel = get_channel(id)
    authorize_managing(channel.team, actor=request.actor)
    if "delete" in request.POST:
        _delete(request, channel)
        return redirect("alert-channels")
    form = ChannelForm(request.POST or None, editable_terms(channel), managed_teams(request.actor), stored=True)
    return _channel_page(request, form, channel)


@page(Right.OPERATE, anywhere=True)
@require_POST
def try_channel(request: PageRequest, id: int) -> HttpResponse:
    _report_result(request, send_test(id, actor=request.actor))
    return redirect("alert-channels")


@page(Right.VIEW, anywhere=True)
def delivery_list(request: PageRequest) -> HttpResponse:
    deliveries, state = list_deliveries(actor=request.actor).defer(None), request.GET.get("state", "")
    if state in Delivery.State.values:
        deliveries = deliveries.filter(state=state)
    listed = Paginator(deliveries, PAGE_SIZE).get_page(request.GET.get("page"))
    rows = [(delivery, why_withheld(delivery)) for delivery in listed]
    context = {"page": listed, "rows": rows, "state": state, "operated": operated_teams(request.actor)}
    return render(request, "alerts/deliveries.html", context)


@page(Right.OPERATE, anywhere=True)
@require_POST
def retry(request: PageRequest, id: int) -> HttpResponseBase:
    _report_result(request, retry_delivery(id, actor=request.actor))
    return back(request, "alert-deliveries")


def _channel_page(request: PageRequest, form: ChannelForm, channel: Channel | None = None) -> HttpResponseBase:
    if form.is_valid():
        if channel and not form.changes():
            messages.info(request, _("Nothing was changed."))
            return redirect("alert-channels")
        try:
            made_secret = _save(request, form, channel)
        except Refusal as refusal:
            show_refusal(form, refusal)
        else:
            messages.success(request, _("The channel was saved. Send it a test."))
            # A redirect would have to carry the secret in a cookie or the session.
            return channel_list(request, made_secret) if made_secret else redirect("alert-channels")
    return render(
        request, "alerts/channel.html", {"form": form, "channel": channel}, status=422 if form.errors else 200
    )


def _save(request: PageRequest, form: ChannelForm, channel: Channel | None) -> str:
    if channel is None:
        return create_channel(form.terms(), actor=request.actor)[1]
    change_channel(channel.pk, form.terms(), actor=request.actor)
    return ""


def _delete(request: PageRequest, channel: Channel) -> None:
    require_unused(channel)
    others = Channel.objects.filter(team__in=["", channel.team]).exclude(pk=channel.pk)
    last = channel.alerts and not others.filter(alerts=True).exists()
    waiting = channel.deliveries.filter(state=Delivery.State.PENDING).exists()
    reason = confirm(
        request,
        _("Delete %(name)s?") % {"name": channel.name},
        _("Its address, its secret and its deliveries go with it."),
        warnings=[
            _("No other channel takes the alerts of rules that name none.") if last else "",
            _("Notices are still on their way to it, and will not be sent.") if waiting else "",
        ],
        label=_("Delete"),
        danger=True,
    )
    delete_channel(channel.pk, actor=request.actor, reason=reason)
    messages.success(request, _("%(name)s is deleted.") % {"name": channel.name})


def _report_result(request: PageRequest, delivery: Delivery) -> None:
    words = {"channel": delivery.channel.name, "error": translated(delivery.error)}
    if delivery.error:
        messages.error(request, _("%(channel)s did not take the notice. %(error)s") % words)
    else:
        messages.success(request, _("%(channel)s took the notice.") % words)


urlpatterns = [
    path("alerts/channels/", channel_list, name="alert-channels"),
    path("alerts/channels/new/<slug:kind>/", new_channel, name="alert-channel-new"),
    path("alerts/channels/<int:id>/", edit_channel, name="alert-channel"),
    path("alerts/channels/<int:id>/test/", try_channel, name="alert-channel-test"),
    path("alerts/deliveries/", delivery_list, name="alert-deliveries"),
    path("alerts/deliveries/<int:id>/retry/", retry, name="alert-delivery-retry"),
]
