"""API keys: who holds one, what it reaches, and when it was last used."""

import re
from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.core.validators import MaxLengthValidator
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right, Role
from skillapp.access.authorization import SkillFacts, allowed
from skillapp.access.key_grants import SCOPE, why_not_grantable, withheld_skills, withheld_warnings
from skillapp.access.keys import (
    actor_of_key,
    change_key,
    create_key,
    get_key,
    key_state,
    list_keys,
    read_key,
    revoke_key,
    rotate_key,
    unrevoked_key,
)
from skillapp.access.names import key_name_warnings, refuse_confusing_name
from skillapp.access.policy_store import read_policy
from skillapp.access.teams import team_names
from skillapp.catalog.logged_skills import find_logged_skill
from skillapp.catalog.scope import scope_gaps
from skillapp.errors import Refusal
from skillapp.models.access import ApiKey
from skillapp.models.catalog import Skill
from skillapp.runtime.current import current_runtime
from skillapp.web.access.forms import ROLES, offer_role_in_teams, role_field, role_in_words
from skillapp.web.skills.filters import every_label, search_words
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.forms import ChangesForm, NamesField, reason_field, saving, show_refusal
from skillapp.web.ui.guard import PageRequest, page
from skillapp.web.ui.team_choice import TeamField
from skillapp.web.ui.team_filter import ALL, TeamFilter

PASTED_KEY = re.compile(r"(skc_[0-9a-f]{6})[0-9a-f]")


def scope_field(label: Any) -> NamesField:
    too_many = MaxLengthValidator(1000, _("Give at most 1,000 names. A group stands for all of its skills."))
    return NamesField(label=label, longest=255, validators=[too_many])


class TermsForm(ChangesForm):
    skills = scope_field(_("Only these skills"))
    groups = scope_field(_("Only these groups"))
    granted = scope_field(_("Also these private skills"))
    last_day = forms.DateField(
        label=_("Last day"),
        required=False,
        widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"),
        help_text=_("Empty for a key that does not expire."),
    )
    rate_limit = forms.IntegerField(
        label=_("Calls a minute"), required=False, min_value=1, max_value=10**9, help_text=_("Empty for no limit.")
    )
    owner = forms.CharField(
        label=_("Owner"),
        required=False,
        max_length=150,
        widget=forms.TextInput({"autocomplete": "off"}),
        help_text=_(
            "The user whom it counts as, where a second person is required. With none, it is a person of its own."
        ),
    )
    reason = reason_field()

    def clean_last_day(self) -> date | None:
        day = self.cleaned_data["last_day"]
        if day and "last_day" in self.changed_data and not timezone.localdate() <= day < date(2999, 1, 1):
            raise forms.ValidationError(_("Choose today or a later day, or leave it empty."))
        return day

    def terms(self) -> dict[str, Any]:
        names = (*SCOPE, "last_day", "rate_limit", "owner")
        terms = {name: value for name, value in self.changes().items() if name in names}
        if "last_day" in terms:
            day = terms.pop("last_day")
            terms["expires_at"] = day and timezone.make_aware(datetime.combine(day + timedelta(days=1), time.min))
        return terms


class NewKeyForm(TermsForm):
    name = forms.CharField(
        label=_("Name"),
        max_length=100,
        widget=forms.TextInput({"autofocus": True, "autocomplete": "off", "placeholder": "support-agent"}),
        help_text=_("Its calls are logged under this name, so give each client a key of its own."),
    )
    team = TeamField(
        _("The whole console"),
        help_text=_("A team's key has its role in that team alone. An agent key keeps its scope."),
    )
    role = role_field(list(ROLES))


class KeyForm(TermsForm):
    regrant = forms.BooleanField(label=_("Let it reach them all the same"), required=False)


@page(Right.ADMINISTER, anywhere=True)
def key_list(request: PageRequest) -> HttpResponse:
    query, revoked = search_words(request), request.GET.get("state") == "revoked"
    if pasted := PASTED_KEY.search(query):
        return redirect(reverse("keys", query={"q": pasted[1]} | ({"state": "revoked"} if revoked else {})))
    chosen = TeamFilter.of(request, ALL)
    matching = list_keys(actor=request.actor).filter(Q(name__icontains=query) | Q(prefix__startswith=query[:10]))
    matching = matching if chosen.teams is None else matching.filter(team__in=chosen.teams)
    keys = matching.filter(revoked_at__isnull=not revoked)
    shown = Paginator(keys, 50).get_page(request.GET.get("page"))
    context = {
        "query": query,
        "revoked": revoked,
        "team_filter": chosen,
        "page": shown,
        "rows": [(key, key_state(key), ROLES[Role(key.role)][0]) for key in shown],
        "elsewhere": matching.filter(revoked_at__isnull=revoked).count() if query else 0,
    }
    return render(request, "access/keys.html", context)


@page(Right.ADMINISTER, anywhere=True)
@never_cache
def key_new(request: PageRequest) -> HttpResponse:
    form = NewKeyForm(request.POST or None)
    offer_role_in_teams(form, request.actor, request.GET.get("team", ""))
    if form.is_valid():
        name, role, terms = form.cleaned_data["name"], form.cleaned_data["role"], form.terms()
        # The page hides the scope from other roles, but still sends what was typed there.
        terms = {term: value for term, value in terms.items() if role is Role.AGENT or term not in SCOPE}
        team = form.cleaned_data.get("team")
        try:
            refuse_confusing_name(key_name_warnings(name))
            text = create_key(name, role, actor=request.actor, team=team, reason=form.cleaned_data["reason"], **terms)
            return _issued(request, name, text)
        except Refusal as refusal:
            show_refusal(form, refusal)
    return render(request, "access/key_new.html", {"form": form, "has_owners": _has_owners()})


@page(Right.ADMINISTER, anywhere=True)
def key_detail(request: PageRequest, name: str) -> HttpResponse:
    key = (unrevoked_key if request.method == "POST" else read_key)(name, actor=request.actor)
    last_day = key.expires_at and timezone.localdate(key.expires_at - timedelta(seconds=1))
    form = KeyForm(request.POST or None, initial=vars(key) | {"last_day": last_day})
    if form.is_valid():
        terms = form.terms()
        if form.cleaned_data["regrant"] and (withheld := withheld_skills(key)):
            terms["granted"] = [*form.cleaned_data["granted"], *withheld]
        if terms:
            with saving(form):
                change_key(name, actor=request.actor, reason=form.cleaned_data["reason"], **terms)
            messages.success(request, gettext("The key's terms are saved."))
        else:
            messages.info(request, gettext("Nothing was changed."))
        return redirect("key", name)
    context = {
        "key": key,
        "state": key_state(key),
        "role": role_in_words(Role(key.role), key.team),
        "form": form,
        "has_owners": bool(key.owner) or _has_owners(),
        "barred": None if allowed(request.actor, Right.ADMINISTER) else why_not_grantable(key),
    }
    return render(request, "access/key.html", context | _scope_of(key))


@page(Right.ADMINISTER, anywhere=True)
@require_POST
@never_cache
def key_rotate(request: PageRequest, name: str) -> HttpResponse:
    # A page that was left open must not replace a key that someone has just been given.
    key = unrevoked_key(name, actor=request.actor)
    if request.POST.get("prefix") != key.prefix:
        messages.warning(request, gettext("This key was rotated already. Its new value cannot be shown again."))
        return redirect("key", name)
    reason = confirm(
        request,
        gettext("Replace %(name)s with a new key?") % {"name": name},
        gettext("The old key stops working at once. The name, terms and history stay."),
        warnings=[_recent_use(key), _counts_as_other(request, key)],
        label=gettext("Rotate"),
    )
    return _issued(request, name, rotate_key(name, actor=request.actor, reason=reason))


@page(Right.ADMINISTER, anywhere=True)
@require_POST
def key_revoke(request: PageRequest, name: str) -> HttpResponse:
    key = read_key(name, actor=request.actor)
    if key.revoked_at:
        messages.info(request, gettext("%(name)s was revoked already.") % {"name": name})
        return redirect("key", name)
    reason = confirm(
        request,
        gettext("Revoke %(name)s?") % {"name": name},
        gettext("Whatever uses it is refused from then on. This cannot be undone."),
        warnings=[_recent_use(key)],
        label=gettext("Revoke"),
        danger=True,
    )
    revoke_key(name, actor=request.actor, reason=reason)
    messages.success(request, gettext("%(name)s is revoked.") % {"name": name})
    return redirect("keys")


def _has_owners() -> bool:
    """The field is out of sight until the console has a use for it."""
    return read_policy().second_person or bool(team_names())


def _counts_as_other(request: PageRequest, key: ApiKey) -> str:
    warning = gettext("The new key counts as %(owner)s, so hand it to them.") % {"owner": key.owner}
    return warning if key.owner not in ("", request.actor.name) else ""


def _recent_use(key: ApiKey) -> str:
    recent = key.last_used_at and timezone.now() - key.last_used_at < timedelta(days=1)
    return gettext("It was used in the last 24 hours.") if recent else ""


def _issued(request: PageRequest, name: str, text: str) -> HttpResponse:
    """Shows the key in the reply itself, since a redirect would have to store it somewhere on the way."""
    key, address = get_key(name), request.build_absolute_uri("/api/v1/skills")
    example = f'export SKILL_CONSOLE_KEY={text}\ncurl {address} -H "Authorization: Bearer $SKILL_CONSOLE_KEY"'
    return render(request, "access/key_issued.html", {"key": key, "text": text, "example": example, **_scope_of(key)})


def _scope_of(key: ApiKey) -> dict[str, Any]:
    skills = list(Skill.objects.filter(retired=False).order_by("key").values_list("name", "group", "private"))
    holder, names = actor_of_key(key), {name for name, _group, _private in skills}
    unknown = [name for name in (*key.skills, *key.granted) if name not in names and not find_logged_skill(name)]
    unknown += sorted(set(key.groups) - set(every_label("group")))
    gaps = scope_gaps(current_runtime().snapshot, holder)
    blocked = {gap.workflow for gap in gaps if gap.blocks}
    reached = [
        skill[0] for skill in skills if allowed(holder, Right.FIND, SkillFacts(*skill)) and skill[0] not in blocked
    ]
    return {
        "reached": reached,
        "total": len(skills),
        "unknown": unknown,
        "gaps": gaps,
        "withheld": withheld_warnings(key),
    }


urlpatterns = [
    path("keys/", key_list, name="keys"),
    path("keys/new/", key_new, name="key-new"),
    path("keys/named/<str:name>/", key_detail, name="key"),
    path("keys/named/<str:name>/rotate/", key_rotate, name="key-rotate"),
    path("keys/named/<str:name>/revoke/", key_revoke, name="key-revoke"),
]
