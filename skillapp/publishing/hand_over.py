"""Gives skills to another team. Their versions, calls and audit entries go with them, since those go by name."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from django.db import transaction
from pydantic import BaseModel, Field

from skillapp.access.actor import Actor, Right, Role
from skillapp.access.audit import audited_change
from skillapp.access.authorization import OfTeam, allowed, authorize
from skillapp.access.key_grants import scope_beyond_team
from skillapp.access.secrets import stored_secrets
from skillapp.access.teams import assign_skill, require_team, team_of_skill
from skillapp.catalog.changes import save_skill, withdraw_grants
from skillapp.catalog.grants import granted_elsewhere, others_private
from skillapp.catalog.lifecycle import approve_version, running_rollout
from skillapp.catalog.lookup import get_skill
from skillapp.config.message import Message, Text, comma_list
from skillapp.errors import Conflict, Forbidden
from skillapp.gates.routing.gate import is_takeover
from skillapp.models.access import ApiKey, Secret
from skillapp.models.catalog import Skill, Version
from skillapp.models.fields import storable
from skillapp.models.gates import GateReport
from skillapp.models.sources import Source
from skillapp.publishing.ownership import acting_on, has_history
from skillapp.publishing.sources.registry import type_of
from skillapp.publishing.sources.store import team_of_source, terms_of
from skillapp.publishing.waiting import label_of, skills_of_source

_QUOTING_RULES = ("takeover", "dependents")
"""Their warnings quote the requests and the files of the team's other skills."""


class HandOver(BaseModel):
    team: str
    skills: list[str] = Field(default=[], description="Those that changed teams. None do if they were there already.")
    sources: list[str] = Field(default=[], description="Those that went along with their skills.")
    warnings: list[Text] = []
    dry_run: bool = False


def hand_over_skill(name: str, team: str, *, actor: Actor, reason: str = "", approve: bool = False) -> HandOver:
    return hand_over([name], team, actor=actor, reason=reason, approve=approve)


def hand_over_source(name: str, team: str, *, actor: Actor, reason: str = "", approve: bool = False) -> HandOver:
    return hand_over([], team, sources=[name], actor=actor, reason=reason, approve=approve)


def hand_over(
    names: Collection[str],
    team: str,
    *,
    sources: Collection[str] = (),
    actor: Actor,
    reason: str = "",
    approve: bool = False,
    dry_run: bool = False,
) -> HandOver:
    """Hands over all of the skills and sources, or none. An admin of the giving team may, and "" is no team.

    With `approve`, what is in service may read the new team's secrets. That takes an operator of the new team.
    """
    for name in names:
        authorize(actor, Right.ADMINISTER, name)
    if approve:
        authorize(actor, Right.OPERATE, OfTeam(team))
    # This change is here for its lock. Each skill and source gets an entry of its own.
    with transaction.atomic(), audited_change(actor, "skill.hand_over", team):
        if team:
            require_team(team)
        result = _Transfer(team, actor, reason, approve, HandOver(team=team, dry_run=dry_run)).run(names, sources)
        transaction.set_rollback(dry_run)
    return result


@dataclass
class _Transfer:
    team: str
    actor: Actor
    reason: str
    approve: bool
    result: HandOver

    def run(self, names: Collection[str], source_names: Collection[str]) -> HandOver:
        for name in source_names:
            team_of_source(name, self.actor, Right.ADMINISTER)
        owners = {name: self._owner_of(name) for name in names}
        for source in Source.objects.exclude(team=self.team).order_by("name"):
            skills = dict(skills_of_source(source).values_list("name", "retired"))
            if source.name in source_names or _goes_along(source, skills, names):
                owners |= dict.fromkeys(skills, source.team)
                self._move_source(source)
        moving = {name: owner for name, owner in sorted(owners.items()) if owner != self.team}
        for name, owner in moving.items():
            self._move_skill(name, owner)
        # A workflow may have gone along with its private steps, so grants are settled once all have moved.
        for skill in Skill.objects.filter(name__in=moving).order_by("name"):
            self._settle_grants(skill)
        return self.result

    def _owner_of(self, name: str) -> str:
        owner = team_of_skill(storable(name))
        authorize(self.actor, Right.ADMINISTER, OfTeam(owner))
        if not (owner or has_history(name)):
            get_skill(name)
        return owner

    def _move_source(self, source: Source) -> None:
        terms = terms_of(source)
        secrets = type_of(terms).secrets(terms)
        if unagreed := self._unagreed(secrets, source.team):
            raise Conflict(
                Message(
                    "Each refresh of {name} would send it these secrets as the new team has them: {names}.",
                    name=source.name,
                    names=comma_list(unagreed),
                ),
                code="APPROVAL_NEEDED",
                hint=Message("Someone who is also an operator of the new team must hand it over, and approve that."),
            )
        self.result.warnings += self._secret_warnings(source.name, secrets, source.team)
        with audited_change(self.actor, "source.hand_over", label_of(source), self.reason) as change:
            change.team, change.before, change.after = self.team, {"team": source.team}, {"team": self.team}
            Source.objects.filter(pk=source.pk).update(team=self.team)
        self.result.sources.append(source.name)

    def _move_skill(self, name: str, owner: str) -> None:
        skill = Skill.objects.select_related("stable").filter(name=name).first()
        with audited_change(self.actor, "skill.hand_over", name, self.reason) as change:
            change.before, change.after = {"team": owner}, {"team": self.team}
            assign_skill(name, self.team, actor=self.actor)
            if skill:
                if lapsed := self._end_approvals(skill, owner):
                    change.before["approved_versions"] = lapsed
                _drop_quotations(skill)
                save_skill(skill, change)
        self.result.skills.append(name)
        if skill:
            self.result.warnings += [*self._keep_serving(skill, owner), *_key_warnings(skill, owner)]

    def _gained(self, secrets: Collection[str], owner: str) -> list[str]:
        """The names that now stand for another secret."""
        own = set(Secret.objects.filter(name__in=secrets).values_list("team", "name"))
        teams = {owner, self.team} - {""}
        return sorted(name for name in stored_secrets(self.team) if any((team, name) in own for team in teams))

    def _unagreed(self, secrets: Collection[str], owner: str) -> list[str]:
        """An approval from outside the team holds for no name, since the team may set a secret of that name later."""
        if self.approve:
            return []
        return self._gained(secrets, owner) if self._operates_there else sorted(secrets)

    @property
    def _operates_there(self) -> bool:
        return allowed(self.actor, Right.OPERATE, OfTeam(self.team))

    def _end_approvals(self, skill: Skill, owner: str) -> list[str]:
        """`approve` is no exception. It gives a new approval, to the versions in service alone."""
        lapsed = [
            version.number
            for version in skill.versions.exclude(approved_by="")
            if (secrets := version.spec.secrets) and (not self._operates_there or self._gained(secrets, owner))
        ]
        skill.versions.filter(number__in=lapsed).update(approved_by="")
        return lapsed

    def _keep_serving(self, skill: Skill, owner: str) -> Iterator[str]:
        rollout, actor = running_rollout(skill), acting_on(skill.name, self.team, self.actor)
        for version in filter(None, (skill.stable, rollout.canary if rollout else None)):
            label, waiting = f"{skill.name} {version.number}", Version.objects.filter(pk=version.pk, approved_by="")
            if self.approve and version.spec.secrets and waiting.exists():
                with suppress(Forbidden):  # the policy asks for a second person
                    approve_version(skill.name, version.number, actor=actor, reason=self.reason)
            if version.spec.secrets and waiting.exists():
                yield Message(
                    "{label} refuses calls until an operator of its new team lets it have its secrets.", label=label
                )
            yield from self._secret_warnings(label, version.spec.secrets, owner)
        if rollout:
            yield Message(
                "The release of {name} {number} goes on, and is the new team's to watch.",
                name=skill.name,
                number=rollout.canary.number,
            )

    def _secret_warnings(self, label: str, secrets: Sequence[str], owner: str) -> Iterator[str]:
        """Someone from outside the new team is not told which secrets it has."""
        if not (secrets and self._operates_there):
            return
        if gained := self._gained(secrets, owner):
            names = comma_list(gained)
            yield Message("{label} gets the new team's values of these secrets: {names}.", label=label, names=names)
        if missing := sorted(set(secrets) - stored_secrets(self.team)):
            names = comma_list(missing)
            yield Message("{label} fails until the new team sets these secrets: {names}.", label=label, names=names)

    def _settle_grants(self, skill: Skill) -> None:
        lost = {workflow: [skill.name] for workflow in (granted_elsewhere(skill.name) if skill.private else ())}
        if names := others_private(get_skill(skill.name).grants, self.team):
            lost[skill.name] = names
        for workflow, names in lost.items():
            withdraw_grants(workflow, names)
            self.result.warnings.append(
                Message(
                    "The workflow {workflow} loses its grant of another team's private skills: {names}.",
                    workflow=workflow,
                    names=comma_list(names),
                )
            )


def _goes_along(source: Source, retired: dict[str, bool], names: Collection[str]) -> bool:
    """A source and its skills are one team's, so it goes with all of those that are not retired, and with no fewer."""
    if not (chosen := sorted(retired.keys() & set(names))):
        return False
    if any(name not in names and not is_retired for name, is_retired in retired.items()):
        raise Conflict(
            Message("{name} is one of the skills of the source {source}.", name=chosen[0], source=source.name),
            code="PART_OF_SOURCE",
            hint=Message("Hand over the source with all of them, or forget the source first."),
        )
    return True


def _key_warnings(skill: Skill, owner: str) -> Iterator[str]:
    """A team's agent key reaches another team's private skill only on the word of an admin of the whole console."""
    keys = ApiKey.objects.filter(team=owner, role=Role.AGENT, revoked_at=None).order_by("name")
    for key in keys if owner and skill.private else ():
        kept, words = scope_beyond_team(key), {"key": key.name, "name": skill.name}
        if skill.name in kept.skills or skill.group in kept.groups:
            yield Message("The key {key} keeps {name}, which an admin of the whole console gave it.", **words)
        elif skill.name in (*key.skills, *key.granted) or skill.group in key.groups:
            yield Message("The key {key} loses {name}, which is private.", **words)


def _drop_quotations(skill: Skill) -> None:
    """The new team gets the skill's history, but nothing of the skills that stay behind."""
    for version in skill.versions.only("skill", "warnings"):
        kept = [warning for warning in version.warnings if warning.get("rule") not in _QUOTING_RULES]
        if kept != version.warnings:
            skill.versions.filter(pk=version.pk).update(warnings=kept)
    for stored in GateReport.objects.filter(version__skill=skill, gate="routing"):
        stored.report["results"] = [each for each in stored.report["results"] if not is_takeover(each["name"])]
        stored.save(update_fields=["report"])
