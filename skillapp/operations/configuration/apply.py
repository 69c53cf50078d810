"""Plans and applies a configuration file. A plan runs the same operations as an apply, and takes them back."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from django.db import transaction

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import ANYWHERE, allowed, authorize
from skillapp.access.policy import Policy
from skillapp.access.policy_store import assuming_policy, read_policy
from skillapp.access.teams import team_for_new
from skillapp.errors import Forbidden, Refusal
from skillapp.models.fields import storable
from skillapp.operations.configuration import channels, comparison, policy, rules, secrets, skills, sources, teams
from skillapp.operations.configuration.model import Configuration
from skillapp.operations.configuration.reading import read_configuration, refusal_for
from skillapp.operations.configuration.reconciliation import Reconciliation
from skillapp.operations.configuration.report import ApplyOptions, ConfigurationPlan
from skillapp.spec.diagnostics import Diagnostics

# A thing is made before what needs it, and removed after.
_ORDER: list[Callable[[Reconciliation], None]] = [
    policy.apply_policy,
    teams.apply_teams,
    teams.apply_group_map,
    secrets.check_secrets,
    sources.apply_sources,
    sources.prune_sources,
    skills.apply_skills,
    channels.apply_channels,
    rules.apply_rules,
    channels.prune_channels,
    policy.finish_policy,
    secrets.prune_secrets,
    teams.prune_teams,
]


def plan_configuration(content: bytes, file: str, options: ApplyOptions, *, actor: Actor) -> ConfigurationPlan:
    """Says what `apply_configuration` would do, and is refused where that would be.

    For an actor who may apply nothing, the file is only compared with what that actor may view.
    """
    return _reconcile(content, file, options, actor, only_plans=True)


def apply_configuration(content: bytes, file: str, options: ApplyOptions, *, actor: Actor) -> ConfigurationPlan:
    """Makes all of the changes in one transaction, or none."""
    return _reconcile(content, file, options, actor, only_plans=False)


def _reconcile(
    content: bytes, file: str, options: ApplyOptions, actor: Actor, *, only_plans: bool
) -> ConfigurationPlan:
    only_reads = only_plans and not allowed(actor, Right.OPERATE, ANYWHERE)
    authorize(actor, Right.VIEW if only_reads else Right.OPERATE, ANYWHERE)
    file = storable(file)[-200:]
    configuration, diagnostics = read_configuration(content, file)
    team = _team(configuration, diagnostics, actor, only_reads=only_reads)
    if not configuration.names_teams:  # then all of it is the key's team's, if that has one
        configuration = configuration.model_copy(update={"team": team})

    def begin(**how: Any) -> Reconciliation:
        own = replace(diagnostics, problems=list(diagnostics.problems))
        return Reconciliation(configuration, own, actor, team, options, only_plans=only_plans, **how)

    if only_reads:
        return comparison.compare(begin(only_reads=True))
    # The first pass takes no lock. It is the only one when nothing differs.
    listed = _pass(begin())
    if not (listed.unchecked if only_plans else listed.changes):
        return listed.result()
    offers = {}
    if listed.to_read:
        with assuming_policy(_coming_policy(begin(runs=True))):
            offers = {source: sources.outcome_of(read) for source, read in listed.to_read.items()}
    # The differences are found again under the lock, so they take in whatever was changed meanwhile.
    with audited_change(actor, "config.apply", file, options.reason) as change:
        plan = _pass(begin(runs=True, offers=offers)).result()
        if only_plans:
            transaction.set_rollback(True)
        elif plan.changes:
            change.team = team
            change.after = {"changes": len(plan.changes), "sha256": hashlib.sha256(content).hexdigest()}
            change.after |= options.model_dump(exclude={"reason"}, exclude_defaults=True)
    return plan


def _pass(work: Reconciliation) -> Reconciliation:
    for section in _ORDER:
        section(work)
    return work


def _team(configuration: Configuration, diagnostics: Diagnostics, actor: Actor, *, only_reads: bool) -> str:
    if configuration.team in configuration.teams and allowed(actor, Right.VIEW if only_reads else Right.ADMINISTER):
        return configuration.team  # the file makes it, if it is new
    try:
        return team_for_new(actor, Right.VIEW if only_reads else Right.OPERATE, configuration.team or None)
    except Refusal as refusal:
        diagnostics.error("team", refusal.message, refusal.hint)
        raise refusal_for(diagnostics.problems, refusal if isinstance(refusal, Forbidden) else None) from None


def _coming_policy(work: Reconciliation) -> Policy:
    """A source is read with the hosts and the proxy that the file sets, if the actor may set them."""
    with transaction.atomic():
        policy.apply_policy(work)
        coming = read_policy()
        transaction.set_rollback(True)
    return coming
