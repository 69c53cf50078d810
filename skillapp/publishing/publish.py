"""Publishing, with the checks of every package."""

from collections.abc import Iterator, Mapping

from django.conf import settings

from skillapp.access.actor import Actor
from skillapp.access.policy_store import read_policy
from skillapp.catalog.approval_rules import check_approvers
from skillapp.catalog.dependents import stored_spec
from skillapp.config.limits import Limits
from skillapp.execution.options import WorkerOptions
from skillapp.execution.probe import Probe
from skillapp.gates.routing.competing_skills import CompetingInFolder, CompetingSkills
from skillapp.gates.routing.takeovers import CompetingAtPublishing
from skillapp.gates.validations import validations
from skillapp.models.catalog import Skill
from skillapp.publishing.publisher import Publisher, PublishOptions
from skillapp.publishing.report import Published
from skillapp.spec.model import SkillSpec
from skillapp.spec.sources.tree import Tree


def publish_tree(tree: Tree, options: PublishOptions, *, actor: Actor) -> Iterator[Published]:
    return new_publisher(options, actor=actor).publish(tree)


def new_publisher(options: PublishOptions, *, actor: Actor, competitors: CompetingSkills | None = None) -> Publisher:
    """`competitors` saves building a search index, for one skill in a running console."""
    limits, team = Limits.from_environment(), options.require_right(actor).team
    if options.samples and competitors is None:
        # The shop's samples share their subject, and a first start should not warn of it.
        competitors = CompetingInFolder({})
    # Broken cases fail a gate later, and do not stop a version from being stored.
    checks = validations(
        limits,
        lambda specs: competitors or CompetingAtPublishing(specs, team),
        broken_cases="warning",
        stored=stored_spec,
    )
    return Publisher(actor, options, new_probe(), limits, specs_in_service(), [check_approvers, *checks])


def new_probe() -> Probe:
    options = WorkerOptions.from_environment(hidden=(settings.HOME,))
    return Probe(settings.CACHE, options, allow_builds=read_policy().allow_builds)


def specs_in_service() -> Mapping[str, SkillSpec]:
    skills = Skill.objects.filter(retired=False).select_related("stable")
    return {skill.name: skill.stable.spec for skill in skills.iterator(500) if skill.stable}
