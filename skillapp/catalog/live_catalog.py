"""Keeps this process's snapshot in step with the database."""

import threading
from typing import Any

from django.db.models import OuterRef, Q, Subquery

from skillapp.access.authentication import KnownKey
from skillapp.access.keys import read_keys
from skillapp.access.oidc.group_map import read_token_scopes
from skillapp.access.policy import Policy
from skillapp.access.secrets import read_all_secrets
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.catalog.snapshot import Canary, ServedSkill, ServedVersion, Snapshot, with_overrides
from skillapp.execution.attempt import Code
from skillapp.models.catalog import Skill, Version
from skillapp.models.console import ConsoleState
from skillapp.models.polling import Poll
from skillapp.models.releases import Rollout
from skillapp.models.stored_calls import StoredCall
from skillapp.models.teams import SkillTeam
from skillapp.models.threads import in_thread, with_connection
from skillapp.spec.versions import digest_prefix

_REVISION = Poll(lambda: ConsoleState.objects.values_list("revision"))
_NOT_SERVED = ("stable__warnings", "stable__manifest", "stable__executables")


class LiveCatalog:
    def __init__(self) -> None:
        self.snapshot = Snapshot()
        self.known_keys: dict[int | None, KnownKey] = {}
        """Every key that this process has held, by id. One that was just revoked still has its last use here."""
        self._refreshing = threading.Lock()
        self._pinned: dict[tuple[str, str], tuple[ServedSkill, ServedVersion]] = {}

    def refresh(self, **_: Any) -> None:
        """It blocks, and reads only the skills that changed, so its cost does not grow with the catalog."""
        with self._refreshing:
            old = self.snapshot
            if (_REVISION.first() or 0) == old.revision:
                return
            revision, policy = ConsoleState.objects.values_list("revision", "policy").first() or (0, {})
            keys = {digest: self._kept(key) for digest, key in read_keys().items()}
            self.known_keys = self.known_keys | {key.actor.key_id: key for key in keys.values()}
            self.snapshot = Snapshot(
                revision,
                _skills_after(old),
                keys,
                read_all_secrets(),
                Policy.model_validate(policy),
                read_token_scopes(),
                _joinable(),
            )

    def _kept(self, key: KnownKey) -> KnownKey:
        """A key stays the same object through changes and rotations, because that object holds its last use."""
        known = self.known_keys.get(key.actor.key_id, key)
        if known != key:
            known.actor, known.expires_at = key.actor, key.expires_at
        return known

    async def version(self, skill: ServedSkill, number: str) -> ServedVersion:
        for serving in (skill.stable, skill.canary and skill.canary.version):
            if serving and serving.number == number:
                return serving
        digest = digest_prefix(number)
        cached = self._pinned.get((skill.name, number)) or self._pinned.get((skill.name, f"sha256:{digest}"))
        if cached is None or cached[0] is not skill:
            version = await in_thread(
                lambda: served_version(get_version(get_skill(skill.name), number), skill.overrides)
            )
            cached = self._pinned[skill.name, version.number] = skill, version
            if digest and (version.spec.fingerprint or version.code.digest).startswith(digest):
                self._pinned[skill.name, f"sha256:{digest}"] = cached
        return cached[1]


def served_version(version: Version, overrides: Any) -> ServedVersion:
    pk = version.pk
    code = Code(version.digest, version.spec, lambda: with_connection(lambda: Version.objects.get(pk=pk).read_files()))
    return ServedVersion(
        version.number,
        with_overrides(version.spec, overrides),
        code,
        approved=bool(version.approved_by),
        pinnable=version.was_stable and not version.rolled_back,
    )


def _skills_after(old: Snapshot) -> dict[str, ServedSkill]:
    skills = dict(old.skills)
    running = Rollout.objects.filter(state=Rollout.State.RUNNING, skill__revision__gt=old.revision)
    rollouts = {rollout.skill_id: rollout for rollout in running.select_related("canary")}
    changed = Skill.objects.filter(revision__gt=old.revision)
    teams = dict(SkillTeam.objects.filter(skill__in=changed.values("name")).values_list("skill", "team"))
    for skill in changed.select_related("stable").defer(*_NOT_SERVED).iterator(500):
        if skill.retired:
            skills.pop(skill.name, None)
        else:
            skills[skill.name] = _served_skill(skill, rollouts.get(skill.pk), teams.get(skill.name, ""))
    present = Skill.objects.filter(retired=False)
    if present.count() != len(skills):  # an erased skill leaves no row to carry a revision
        return {name: skills[name] for name in present.values_list("name", flat=True) if name in skills}
    return skills


def _joinable() -> frozenset[str]:
    """A call's rule may have changed with its skill, and a workflow's with the skill of any step."""
    changed_at = Subquery(Skill.objects.filter(name=OuterRef("skill")).values("revision"))
    outdated = Q(suspended_claim__gt=0) | Q(approval__isnull=False, keyed=False, revision__lt=changed_at)
    return frozenset(
        StoredCall.objects.filter(outdated, match__isnull=False).values_list("skill", flat=True).distinct()
    )


def _served_skill(skill: Skill, rollout: Rollout | None, team: str) -> ServedSkill:
    return ServedSkill(
        name=skill.name,
        stable=served_version(skill.stable, skill.overrides) if skill.stable else None,
        canary=_canary(rollout, skill) if rollout else None,
        enabled=skill.enabled,
        group=skill.group,
        private=skill.private,
        pinned=skill.pinned,
        overrides=skill.overrides,
        variables=skill.variables,
        fault_codes=frozenset(skill.fault_codes),
        log_payloads=skill.log_payloads,
        grants=frozenset(skill.grants),
        agent_grants=frozenset(skill.agent_grants),
        team=team,
    )


def _canary(rollout: Rollout, skill: Skill) -> Canary:
    version = served_version(rollout.canary, skill.overrides)
    if rollout.held or rollout.shadow:
        return Canary(rollout.pk, version, 0, rollout.salt, shadow=not rollout.held)
    return Canary(
        rollout.pk,
        version,
        rollout.percent,
        rollout.salt,
        rollout.breaking,
        frozenset(rollout.named_users),
        frozenset(rollout.named_keys),
    )
