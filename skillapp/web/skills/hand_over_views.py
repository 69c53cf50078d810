"""Handing skills and sources over to another team, from a skill's settings, the list of skills or Sources."""

from collections.abc import Collection
from functools import partial

from django.contrib import messages
from django.http import HttpResponseBase
from django.shortcuts import redirect
from django.urls import path
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right
from skillapp.access.authorization import OfTeam, allowed
from skillapp.errors import Refusal
from skillapp.publishing.hand_over import hand_over
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.guard import PageRequest, back, page

_MOST_NAMED = 8


@page(Right.ADMINISTER)
@require_POST
def hand_over_one(request: PageRequest, name: str) -> HttpResponseBase:
    _hand_over(request, [name])
    stays = allowed(request.actor, Right.OPERATE, OfTeam(request.POST["team"]))
    return redirect("skill-settings" if stays else "skill", name)


@page(Right.ADMINISTER, anywhere=True)
@require_POST
def hand_over_many(request: PageRequest) -> HttpResponseBase:
    names, sources = request.POST.getlist("skill"), request.POST.getlist("source")
    if not (names or sources):
        raise Refusal(_("Select the skills first."))
    _hand_over(request, names, sources)
    return back(request, "sources" if sources else "skills")


def _hand_over(request: PageRequest, names: Collection[str], sources: Collection[str] = ()) -> None:
    """An operator of the new team approves its secrets by agreeing to the warnings that name them."""
    if (team := request.POST.get("team")) is None:
        raise Refusal(_("Choose the team.")).at("team")
    stays = allowed(request.actor, Right.OPERATE, OfTeam(team))
    run = partial(hand_over, names, team, sources=sources, actor=request.actor, approve=stays)
    plan = run(dry_run=True)
    if not (plan.skills or plan.sources):
        messages.info(request, _("Nothing was changed: that was already so."))
        return
    named = plan.skills or plan.sources
    words = {"names": name_list(named[:_MOST_NAMED] + ["…"] * (len(named) > _MOST_NAMED)), "team": team}
    reason = confirm(
        request,
        (_("Hand %(names)s over to %(team)s?") if team else _("Leave %(names)s with no team?")) % words,
        _("The versions, calls and history go along."),
        _("So do these sources: %(names)s.") % {"names": name_list(plan.sources)} if plan.sources else "",
        "" if stays else _("You will no longer see calls or files there, and cannot take this back."),
        warnings=plan.warnings,
        label=_("Hand over"),
        danger=not stays,
    )
    done = run(reason=reason)
    messages.success(
        request, (_("Handed %(names)s over to %(team)s.") if team else _("Left %(names)s with no team.")) % words
    )
    for warning in done.warnings[:_MOST_NAMED]:
        messages.warning(request, warning)


urlpatterns = [
    path("skills/<str:name>/hand-over/", hand_over_one, name="skill-hand-over"),
    path("catalog/hand-over/", hand_over_many, name="hand-over"),
]
