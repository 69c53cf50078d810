"""The map from the identity provider's groups to roles and to the scope of access tokens."""

from collections import Counter
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right, Role
from skillapp.access.key_grants import SCOPE
from skillapp.access.oidc.group_map import MappedGroup, find_entry, map_group, read_group_map, unmap_group
from skillapp.access.oidc.options import sign_in_is_on, tokens_are_on
from skillapp.access.teams import team_names
from skillapp.config.settings import read_settings
from skillapp.errors import Conflict, Refusal
from skillapp.models.sign_in import Identity
from skillapp.runtime.current import current_runtime
from skillapp.web.access.forms import PERSONAL_ROLES, ROLES, role_field
from skillapp.web.access.key_views import scope_field
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.forms import ChangesForm, reason_field, show_refusal
from skillapp.web.ui.guard import PageRequest, page
from skillapp.web.ui.team_choice import TeamField, offer_teams


class EntryForm(ChangesForm):
    group = forms.CharField(
        label=pgettext_lazy("of people", "Group"),
        max_length=255,
        widget=forms.TextInput({"autofocus": True, "autocomplete": "off", "list": "seen-groups"}),
        help_text=_("Exactly as the provider writes it, with the same capitals."),
    )
    team = TeamField(_("The whole console"), label=_("The role holds for"))
    skills = scope_field(_("Only these skills"))
    groups = scope_field(_("Only these groups of skills"))
    granted = scope_field(_("Also these private skills"))
    reason = reason_field()

    def __init__(self, data: QueryDict | None, entry: MappedGroup | None) -> None:
        super().__init__(data, initial=entry.model_dump(mode="json") if entry else {})
        roles = [*PERSONAL_ROLES * sign_in_is_on(), *[Role.AGENT] * tokens_are_on()]
        if entry:
            roles = [Role.AGENT] if entry.for_tokens else [*PERSONAL_ROLES]
            del self.fields["group"]
        self.fields["role"] = role_field(roles)
        offer_teams(self, [] if entry else ["", *team_names()])
        self.has_scope = entry.for_tokens if entry else tokens_are_on()

    def entry(self, stored: MappedGroup | None) -> MappedGroup:
        """The page hides the fields that the chosen role does not take."""
        values: dict[str, Any] = stored.model_dump() | self.changes() if stored else self.cleaned_data
        taken = ("team",) if values["role"] in PERSONAL_ROLES else SCOPE
        return MappedGroup.of(**{name: values[name] for name in ("group", "role", *taken) if name in values})


@page(Right.ADMINISTER)
def group_map(request: PageRequest) -> HttpResponse:
    _require_issuer()
    seen, entries = _seen_groups(), read_group_map()
    context = {
        "people": [(entry, ROLES[entry.role][0], seen[entry.group]) for entry in entries if not entry.for_tokens],
        "scopes": [entry for entry in entries if entry.for_tokens],
        "provider": current_runtime().authenticator.provider,
        "sign_in": sign_in_is_on(),
        "tokens": tokens_are_on(),
    }
    return render(request, "access/group_map.html", context)


@page(Right.ADMINISTER)
def group_entry(request: PageRequest) -> HttpResponse:
    """Adds an entry, or changes the one that the query names."""
    _require_issuer()
    stored = _entry_in(request.GET) if "group" in request.GET else None
    form = EntryForm(request.POST or None, stored)
    if form.is_valid():
        try:
            entry = form.entry(stored)
            if not stored and any(other.key == entry.key and other != entry for other in read_group_map()):
                raise Conflict(gettext("The map has this entry already. Change it there.")).at("group")
            map_group(entry, actor=request.actor, reason=form.cleaned_data["reason"])
        except Refusal as refusal:
            show_refusal(form, refusal)
        else:
            messages.success(request, gettext("The entry for %(group)s is saved.") % {"group": entry.group})
            return _back_to_map(request, entry)
    return render(request, "access/group_entry.html", {"form": form, "entry": stored, "seen": sorted(_seen_groups())})


@page(Right.ADMINISTER)
@require_POST
def group_unmap(request: PageRequest) -> HttpResponse:
    _require_issuer()
    entry = _entry_in(request.POST)
    words = {"group": entry.group, "role": ROLES[entry.role][0]}
    reason = confirm(
        request,
        gettext("Remove this entry for %(group)s?") % words,
        gettext("Its access tokens lose these skills at once, unless another group gives them.")
        if entry.for_tokens
        else gettext("Its people lose the role %(role)s at once, unless another group gives it.") % words,
        warnings=[gettext("You are in this group.")] if _affects(request, entry) else [],
        label=gettext("Remove"),
        danger=True,
    )
    unmap_group(*entry.key, actor=request.actor, reason=reason)
    messages.success(request, gettext("The entry for %(group)s is removed.") % words)
    return _back_to_map(request, entry)


def _require_issuer() -> None:
    if not read_settings().oidc_issuer:
        raise Http404


def _entry_in(given: QueryDict) -> MappedGroup:
    return find_entry(given.get("group", ""), given.get("team", ""), given.get("tokens") == "true")


def _seen_groups() -> Counter[str]:
    identities = Identity.objects.filter(user__is_active=True)
    return Counter(group for groups in identities.values_list("groups", flat=True) for group in groups)


def _affects(request: PageRequest, entry: MappedGroup) -> bool:
    identity = getattr(request.user, "identity", None)
    return bool(identity and not entry.for_tokens and entry.group in identity.groups)


def _back_to_map(request: PageRequest, entry: MappedGroup) -> HttpResponse:
    still_admin = not _affects(request, entry) or Identity.objects.filter(user=request.user.pk, user__role=Role.ADMIN)
    return redirect("group-map" if still_admin else "home")


urlpatterns = [
    path("group-map/", group_map, name="group-map"),
    path("group-map/entry/", group_entry, name="group-entry"),
    path("group-map/remove/", group_unmap, name="group-unmap"),
]
