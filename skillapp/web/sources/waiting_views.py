"""The waiting versions of one source or file, with their diffs, to activate or release together."""

from collections import defaultdict
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, allowed, authorize
from skillapp.catalog.lifecycle import running_rollout
from skillapp.catalog.second_person import SecondPersonRule
from skillapp.config.message import Message
from skillapp.errors import Conflict
from skillapp.publishing.waiting import Outcome, Review, Waiting, activate_waiting, release_waiting, review_waiting
from skillapp.releases.plan import Plan
from skillapp.web.releases.forms import ModeField
from skillapp.web.skills.activation import activation_warnings
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.forms import saving
from skillapp.web.ui.guard import PageRequest, page

_MOST_NAMED = 8


class ReleaseForm(forms.Form):
    auto = ModeField()
    percent = forms.FloatField(label=gettext_lazy("Start at, in percent"), min_value=0, max_value=100)


@page(Right.VIEW, anywhere=True)
def waiting(request: PageRequest) -> HttpResponse:
    if not (source := request.GET.get("source")):
        return redirect("sources")
    review = review_waiting(source, actor=request.actor)
    if request.method != "POST":
        return render(request, "sources/waiting.html", _context(review, request.actor))
    authorize(request.actor, Right.OPERATE, ANYWHERE)
    try:
        _report(request, _act(request, review))
    except Conflict as conflict:
        # The page is loaded again, so that the person reads what waits now.
        messages.error(request, conflict.text)
    return redirect(f"{reverse('waiting')}?{urlencode({'source': source})}")


def _act(request: PageRequest, review: Review) -> list[Outcome]:
    seen, only = request.POST.get("seen", ""), request.POST.getlist("only")
    chosen = review.chosen(seen, only)
    words = {"count": len(chosen), "source": review.source}
    if "release" not in request.POST:
        question = ngettext(
            "Activate %(count)s version of %(source)s?", "Activate %(count)s versions of %(source)s?", len(chosen)
        )
        ended = [each.name for each in chosen if running_rollout(each.version.skill)]
        reason = confirm(
            request,
            question % words,
            _("These skills get their new versions at once: %(names)s.") % {"names": _some(chosen)},
            _("The releases of %(names)s are aborted.") % {"names": name_list(ended)} if ended else "",
            warnings=_warnings(chosen),
            label=_("Activate"),
        )
        return activate_waiting(review.source, seen, actor=request.actor, only=only, reason=reason)
    form = ReleaseForm(request.POST)
    with saving(form):
        question = ngettext(
            "Release %(count)s version of %(source)s?", "Release %(count)s versions of %(source)s?", len(chosen)
        )
        follows = _("Each of these gets a gray release of its own, from %(percent)g%%: %(names)s.")
        reason = confirm(
            request,
            question % words,
            follows % {"percent": form.cleaned_data["percent"], "names": _some(chosen)},
            warnings=_warnings(chosen),
            label=_("Release"),
        )
        return release_waiting(review.source, seen, form.cleaned_data, actor=request.actor, only=only, reason=reason)


def _some(chosen: list[Waiting]) -> str:
    return name_list([each.name for each in chosen[:_MOST_NAMED]] + ["…"] * (len(chosen) > _MOST_NAMED))


def _warnings(chosen: list[Waiting]) -> list[str]:
    """A warning that many skills share is given once."""
    shared = defaultdict(list)
    for each in chosen:
        for warning in filter(None, [each.aborted, *activation_warnings(each.version)]):
            shared[warning].append(each)
    return [Message("{name}: {use}", name=_some(skills), use=warning) for warning, skills in shared.items()]


def _report(request: PageRequest, outcomes: list[Outcome]) -> None:
    refused = [each for each in outcomes if each.error]
    if count := len(outcomes) - len(refused):
        done = (
            ngettext("%(count)s release has started.", "%(count)s releases have started.", count)
            if "release" in request.POST
            else ngettext("%(count)s version is now stable.", "%(count)s versions are now stable.", count)
        )
        messages.success(request, done % {"count": count})
    for each in refused[:_MOST_NAMED]:
        messages.warning(request, each.error)
    if more := len(refused[_MOST_NAMED:]):
        messages.warning(request, ngettext("%s more was refused.", "%s more were refused.", more) % more)


def _context(review: Review, actor: Actor) -> dict[str, Any]:
    rule = SecondPersonRule(actor)
    operated = [each for each in review.waiting if allowed(actor, Right.OPERATE, each.name)]
    barred = {each.name: rule.why_barred(each.version) for each in operated}
    operated = [each for each in operated if not barred[each.name]]
    own = defaultdict(list)
    for change in review.files:
        if len(change.skills) == 1:
            own[change.skills[0]].append(change.file)
    return {
        "review": review,
        "rows": [(each, own[each.name], barred.get(each.name)) for each in review.waiting],
        "shared": [(change.skills, [change.file]) for change in review.files if len(change.skills) > 1],
        "operated": {each.name for each in operated},
        "releasable": any(each.stable for each in operated),
        "form": ReleaseForm(initial={"auto": "auto", "percent": f"{Plan().percent:g}"}, label_suffix=""),
    }


urlpatterns = [path("sources/waiting/", waiting, name="waiting")]
