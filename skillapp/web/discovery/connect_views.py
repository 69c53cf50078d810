"""How to connect an agent or an MCP client to this console."""

import shlex
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import never_cache

from skillapp.access.actor import Actor, Right, Role
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.access.keys import create_key
from skillapp.access.names import key_name_warnings, refuse_confusing_name
from skillapp.access.oidc.options import tokens_are_on
from skillapp.access.teams import skills_allowed
from skillapp.agent.available_skills import AvailableSkills
from skillapp.calllog.otlp.counts import read_arrivals, read_refused
from skillapp.calllog.record import Source
from skillapp.discovery.listing import Asker
from skillapp.models.calls import Call
from skillapp.runtime.current import current_runtime
from skillapp.web.discovery.client_settings import (
    KEY,
    USER_ID,
    ToolCall,
    client_settings,
    curl_tool_calls,
    curl_tools,
    exporter_variables,
)
from skillapp.web.playground.examples import example_arguments, worked_examples
from skillapp.web.ui.forms import saving
from skillapp.web.ui.guard import PageRequest, page
from skillapp.web.ui.team_choice import TeamField, offer_own_team

MANY_TOOLS = 40
_RECENT_CALLS = 5_000


class KeyForm(forms.Form):
    name = forms.CharField(
        label=_("Name"),
        max_length=100,
        widget=forms.TextInput({"autocomplete": "off", "placeholder": "my-agent"}),
        help_text=_("Its calls are logged under this name. It may call every public skill."),
    )
    team = TeamField()

    def __init__(self, actor: Actor, data: Any = None) -> None:
        super().__init__(data)
        offer_own_team(self, actor, Right.ADMINISTER)


@page(Right.VIEW, anywhere=True)
@never_cache
def connect(request: PageRequest) -> HttpResponse:
    snapshot, base = current_runtime().snapshot, _base_url(request)
    available = AvailableSkills(current_runtime().discovery, snapshot, Asker(Actor("any agent", Role.AGENT)))
    listing = available.listing
    tools = listing.callable.versions
    groups = sorted({version.spec.group for version in tools.values()} - {""})
    mode = request.GET.get("mode") or ("search" if len(tools) > MANY_TOOLS else "all")
    group = request.GET.get("group", "") if mode != "search" and request.GET.get("group") in groups else ""
    url = base + ("/mcp/search" if mode == "search" else "/mcp") + (f"?{urlencode({'group': group})}" if group else "")
    call = _example_call(available, group)
    searched = call and ToolCall("call_skill", {"name": call.name, "arguments": call.arguments})
    clients = client_settings(url, searched if mode == "search" else call)
    context = {
        "url": url,
        "searching": mode == "search",
        "tools": len(listing.callable.in_group(group).versions),
        "many": MANY_TOOLS,
        "instructions": len(listing.versions) - len(tools),
        "groups": groups,
        "group": group,
        "clients": clients,
        "client": next((each for each in clients if each.id == request.GET.get("client")), clients[0]),
        "list_tools": curl_tools(base),
        "call_tools": call and curl_tool_calls(base, call),
        "install": f"npx skills add {shlex.quote(base)}",
        "public_index": snapshot.policy.public_index,
        "last_call": _last_mcp_call(request.actor),
        "takes_tokens": tokens_are_on(),
    }
    return render(request, "discovery/connect.html", context | _key_step(request))


@page(Right.VIEW, anywhere=True)
@never_cache
def connect_traces(request: PageRequest) -> HttpResponse:
    base = _base_url(request)
    context = {"variables": exporter_variables(base), "traces_url": f"{base}/v1/traces", **_arrivals(request)}
    return render(request, "discovery/connect_traces.html", context | _key_step(request))


@page(Right.VIEW, anywhere=True)
def arrivals(request: PageRequest) -> HttpResponse:
    return render(request, "discovery/arrivals.html", _arrivals(request))


def _arrivals(request: PageRequest) -> dict[str, Any]:
    return {"services": read_arrivals(actor=request.actor), "refused": read_refused(actor=request.actor)}


def _base_url(request: PageRequest) -> str:
    return settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")


def _key_step(request: PageRequest) -> dict[str, Any]:
    if request.method == "POST":
        return {"export_key": f"export {KEY}={shlex.quote(_new_key(request))}"}
    return {"key_form": KeyForm(request.actor)}


def _new_key(request: PageRequest) -> str:
    authorize(request.actor, Right.ADMINISTER, ANYWHERE)
    form = KeyForm(request.actor, request.POST)
    with saving(form):
        refuse_confusing_name(key_name_warnings(form.cleaned_data["name"]))
        return create_key(
            form.cleaned_data["name"], Role.AGENT, actor=request.actor, team=form.cleaned_data.get("team")
        )


def _example_call(available: AvailableSkills, group: str) -> ToolCall | None:
    """Picks a call that changes nothing, since people paste it unread. A skill with example arguments is preferred."""
    versions = available.listing.callable.in_group(group).versions.values()
    for version in sorted(versions, key=lambda version: not worked_examples(version.spec)):
        if not available.changes_things(version.spec.name):
            arguments = example_arguments(version.spec, invent=True)
            if not version.argument_check.check(arguments, context={}, user_id=USER_ID).problems:
                return ToolCall(version.spec.name, arguments)
    return None


def _last_mcp_call(actor: Actor) -> Call | None:
    """Looks among the newest calls only, since the source column has no index."""
    newest = Call.objects.order_by("-seq").values_list("seq", flat=True).first() or 0
    recent = Call.objects.filter(skills_allowed(actor, Right.VIEW), seq__gt=newest - _RECENT_CALLS, source=Source.MCP)
    return recent.only("id", "at", "skill", "caller", "outcome").order_by("-seq").first()


urlpatterns = [
    path("connect/", connect, name="connect"),
    path("connect/traces/", connect_traces, name="connect-traces"),
    path("connect/traces/arrivals/", arrivals, name="connect-arrivals"),
]
