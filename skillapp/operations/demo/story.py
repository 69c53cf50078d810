"""What the demo's authors and operators did, and when. Each event is the real operation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from skillapp.access.actor import Actor, Role
from skillapp.calllog.flagging import Subject
from skillapp.calllog.profiles import learn
from skillapp.catalog.lifecycle import activate_version
from skillapp.catalog.skill_settings import configure_skill
from skillapp.errors import Conflict
from skillapp.operations.demo import revisions
from skillapp.operations.demo.revisions import Revision
from skillapp.publishing.publish import publish_tree
from skillapp.publishing.publisher import PublishOptions
from skillapp.releases.rollouts import change_rollout, start_rollout
from skillapp.spec.sources.tree import Tree

AUTHOR = Actor("demo-author", Role.AUTHOR)
OPERATOR = Actor("demo-operator", Role.OPERATOR)

_OWNERS = {
    "Orders team": ("search_orders", "query_order_status", "query_return_policy", "order_inquiry", "analyze_sentiment"),
    "Payments team": ("issue_refund",),
    "Delivery team": ("query_logistics",),
    "Workplace team": ("project_info_query", "user_search", "knowledge_retrieve", "get_project_briefing"),
    "Mobile team": ("query_weather",),
}
# The defaults would take hours at the demo's pace.
_QUICK = {"min_calls": 25, "min_seconds": 120, "fault_margin": 10, "rejection_margin": 20, "slow_margin": 20}


@dataclass(frozen=True)
class StoryEvent:
    days_ago: float
    happen: Callable[[], object]


def open_shop(samples: Tree) -> None:
    _publish(samples)
    for owner, names in _OWNERS.items():
        for name in names:
            configure_skill(name, actor=OPERATOR, owner=owner)


def events(samples: Tree) -> list[StoryEvent]:
    """Returns the events, earliest first."""
    release, activate = partial(_release, samples), partial(_activate, samples)
    return [
        StoryEvent(20, partial(release, revisions.PROJECT_WITH_A_TYPO, "Adds the size of the team.", auto=True)),
        StoryEvent(12, partial(release, revisions.PROJECT_FIXED, "Fixes the typo in 1.1.0.", auto=True, min_calls=60)),
        StoryEvent(
            6.5, partial(activate, revisions.KNOWLEDGE_WITH_UNCODED_ERRORS, "Splits the index. A small change.")
        ),
        StoryEvent(4, partial(activate, revisions.LOGISTICS_THAT_IS_SLOW, "Asks the carrier, for fresher tracking.")),
        StoryEvent(2, partial(release, revisions.SEARCH_THAT_IS_BETTER, "Puts an exact name first.")),
        StoryEvent(1.5, partial(learn, Subject(revisions.PROJECT_FIXED.skill, revisions.PROJECT_FIXED.number))),
        StoryEvent(
            1.5,
            partial(release, revisions.PROJECT_THAT_IS_THE_WRONG_ONE, "Tidies the lookup.", auto=True, percent=25),
        ),
        StoryEvent(
            0.75, partial(release, revisions.WEATHER_THAT_CRASHES, "Logs the city that was asked for.", auto=True)
        ),
        StoryEvent(0.25, partial(_publish, revisions.RETURNS_THAT_BREAKS_CALLERS.tree(samples))),
        StoryEvent(0.25, partial(_publish, revisions.KNOWLEDGE_FIXED.tree(samples))),
    ]


def begin_the_climb() -> None:
    """This runs last, so that the time that the release's step still needs is reckoned from the live traffic."""
    change_rollout(revisions.SEARCH_THAT_IS_BETTER.skill, {"percent": 25, "auto": True}, actor=OPERATOR)


def _release(samples: Tree, revision: Revision, reason: str, **plan: Any) -> None:
    _publish(revision.tree(samples))
    start_rollout(revision.skill, revision.number, _QUICK | plan, actor=OPERATOR, reason=reason)


def _activate(samples: Tree, revision: Revision, reason: str) -> None:
    _publish(revision.tree(samples))
    activate_version(revision.skill, revision.number, actor=OPERATOR, reason=reason)


def _publish(tree: Tree) -> None:
    for result in publish_tree(tree, PublishOptions("the demo", samples=True), actor=AUTHOR):
        if result.status == "refused":
            raise Conflict(f"The demo cannot publish {result.name}: {' '.join(map(str, result.problems))}")
