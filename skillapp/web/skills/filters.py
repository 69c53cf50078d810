"""Which skills the list shows. Every choice is in the address, so that a view of it can be shared."""

import json
from collections.abc import Callable
from typing import Any

import django_filters
from django.db.models import Case, Q, QuerySet, When
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from skillapp.access.actor import Actor, Right
from skillapp.access.teams import skills_allowed
from skillapp.kinds.registry import KINDS
from skillapp.models.catalog import LoggedSkill, Skill
from skillapp.models.fields import storable
from skillapp.publishing.waiting import waiting_versions
from skillapp.runtime.current import current_runtime
from skillapp.web.skills.status import running_rollouts
from skillapp.web.ui.components import EFFECTS, kind_label

BEST_MATCHES = 30

STATES = {
    "enabled": _("Enabled"),
    "disabled": _("Disabled"),
    "releasing": _("Being released"),
    "waiting": _("Has a waiting version"),
    "private": _("Private"),
    "pinned": _("Pinned"),
    "sample": _("Samples"),
    "retired": _("Retired"),
}


def search_words(request: HttpRequest) -> str:
    return storable(request.GET.get("q", "")).strip()[:500]


def matching(skills: QuerySet[Skill], query: str, actor: Actor) -> QuerySet[Skill]:
    """Names that hold the words, then what an agent's search would find, then other descriptions that hold them."""
    if not query:
        return skills
    ranked = current_runtime().discovery.search_catalog(current_runtime().snapshot, actor, query, limit=BEST_MATCHES)
    rank = Case(*(When(name=name, then=place) for place, name in enumerate(ranked)), default=len(ranked))
    named = Q(name__icontains=query)
    found = skills.filter(named | Q(name__in=ranked) | Q(description__icontains=query))
    by_name = Case(When(name__iexact=query, then=0), When(named, then=1), default=2)
    # With nothing ranked, `rank` is a bare 0, which PostgreSQL takes for a column's number.
    return found.order_by(by_name, *([rank] if ranked else []), "key")


def labels_in_use(field: str) -> list[str]:
    """The groups or the owners that skills have."""
    return list(Skill.objects.exclude(**{field: ""}).order_by(field).values_list(field, flat=True).distinct())


def every_label(field: str) -> list[str]:
    """Also those of the skills that are known only from logs."""
    return sorted({*labels_in_use(field), *LoggedSkill.objects.exclude(**{field: ""}).values_list(field, flat=True)})


def _choices(field: str) -> Callable[[], list[tuple[str, str]]]:
    return lambda: [(label, label) for label in labels_in_use(field)]


class SkillFilter(django_filters.FilterSet):
    state = django_filters.ChoiceFilter(
        label=_("State"), empty_label=_("Any state"), choices=list(STATES.items()), method="in_state"
    )
    kind = django_filters.ChoiceFilter(
        label=_("Kind"), empty_label=_("Any kind"), choices=lambda: [(name, kind_label(name)) for name in KINDS]
    )
    effects = django_filters.ChoiceFilter(
        label=_("Effects"), empty_label=_("Any effects"), choices=list(EFFECTS.items())
    )
    group = django_filters.ChoiceFilter(label=_("Group"), empty_label=_("Any group"), choices=_choices("group"))
    owner = django_filters.ChoiceFilter(label=_("Owner"), empty_label=_("Any owner"), choices=_choices("owner"))
    tag = django_filters.CharFilter(label=_("Tag"), method="tagged")

    def __init__(self, data: Any, actor: Actor) -> None:
        self._own = skills_allowed(actor, Right.VIEW, "name")
        super().__init__(data, Skill.objects.filter(retired=data.get("state") == "retired").order_by("key"))

    def in_state(self, skills: QuerySet[Skill], name: str, state: str) -> QuerySet[Skill]:
        conditions = {
            "enabled": Q(enabled=True),
            "disabled": Q(enabled=False),
            "releasing": Q(pk__in=running_rollouts().values("skill")) & self._own,
            "waiting": Q(pk__in=waiting_versions().values("skill")) & self._own,
        }
        return skills.filter(conditions.get(state, Q(**{state: True})))

    def tagged(self, skills: QuerySet[Skill], name: str, tag: str) -> QuerySet[Skill]:
        return skills.filter(tags__contains=json.dumps(tag))
