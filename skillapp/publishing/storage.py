"""Stores one version, whole or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from django.db.models import QuerySet

from skillapp.access.actor import Actor
from skillapp.access.audit import audited_change
from skillapp.access.policy_store import read_policy
from skillapp.access.teams import assign_skill
from skillapp.catalog.changes import save_skill
from skillapp.catalog.lifecycle import make_stable
from skillapp.catalog.logged_skills import take_over_settings
from skillapp.catalog.lookup import version_numbers
from skillapp.catalog.required_gates import unmet_gates
from skillapp.catalog.samples import take_place_of
from skillapp.catalog.validation import name_clash
from skillapp.catalog.workflow_effects import follow_steps, with_current_effects
from skillapp.config.message import Message
from skillapp.errors import Conflict
from skillapp.models.catalog import Blob, Skill, Version
from skillapp.models.fields import storable
from skillapp.publishing.numbering import is_development, number_development, number_version
from skillapp.publishing.ownership import Ownership
from skillapp.spec.diagnostics import Problem, Unloadable
from skillapp.spec.files import Executable, Found, digest_of
from skillapp.spec.model import SkillSpec, name_key
from skillapp.spec.sources.tree import is_left_out, virtual_environments


@dataclass(frozen=True)
class Candidate:
    found: Found
    spec: SkillSpec
    digest: str
    source: str
    sample: bool
    dev: bool
    """It was saved while its folder is watched."""
    exported: bool
    exact: bool = False
    """It was saved in the editor, where no change may be lost, even to another skill's part of a shared file."""
    commit: str = ""

    @property
    def content_digest(self) -> str:
        return self.spec.fingerprint or self.digest

    def stored_version(self) -> Version | None:
        """Finds the version with the same files. A development save does not count for a real publishing."""
        known = Version.objects.filter(skill__name=self.spec.name).select_related("skill")
        versions = known.filter(digest=self.digest) or known.filter(pk__in=self._same_without_modes(known))
        same = sorted(
            {*versions, *self._same_but_for_others(known)},
            key=lambda version: (version.pk != version.skill.stable_id, -version.pk),
        )
        if self.dev or self.exported:
            return next(iter(same), None)
        return next((v for v in same if v.number == self.spec.version or not is_development(v.number)), None)

    @cached_property
    def manifest(self) -> dict[str, str]:
        return {path: digest_of(content) for path, content in self.found.files.items()}

    def _same_but_for_others(self, versions: QuerySet[Version]) -> list[Version]:
        """A change to one function of a file makes no new version of the others."""
        if self.exact or not self.spec.fingerprint:
            return []
        return [version for version in versions if version.spec_json.get("fingerprint") == self.spec.fingerprint]

    def _same_without_modes(self, versions: QuerySet[Version]) -> list[int]:
        """A version stored by 1.0.0 has no modes, and may hold clutter. Neither makes the same folder a new version."""
        manifests = versions.filter(executables__isnull=True).values_list("pk", "manifest")
        return [pk for pk, manifest in manifests if _without_clutter(manifest) == self.manifest]


def _without_clutter(manifest: dict[str, str]) -> dict[str, str]:
    environments = virtual_environments(manifest)
    return {path: digest for path, digest in manifest.items() if not is_left_out(path, environments)}


def store_version(
    candidate: Candidate,
    warnings: Sequence[Problem],
    *,
    actor: Actor,
    ownership: Ownership,
    follows: str | None = None,
    reason: str = "",
    held: bool = False,
) -> Version:
    """Raises `Unloadable` when its name or its number cannot stand, and `Forbidden` for another team's name."""
    spec, files, manifest = candidate.spec, candidate.found.files, candidate.manifest
    blobs = {manifest[path]: Blob(digest=manifest[path], content=content) for path, content in files.items()}
    with audited_change(actor, "skill.publish", spec.name, reason) as change:
        team = ownership.team_for(spec.name, replaces_sample=not candidate.sample)
        if follows is not None:
            _require_last(spec.name, follows)
        skill = _skill_for(spec, candidate.sample, actor)
        if raced := candidate.stored_version():
            return raced
        number, taken_over = _number(candidate, skill), {} if skill.revision else take_over_settings(skill)
        if team and not skill.revision:
            assign_skill(skill.name, team, actor=actor)
            taken_over["team"] = team
        Blob.objects.bulk_create(blobs.values(), ignore_conflicts=True, batch_size=100)
        version = skill.versions.create(
            number=number,
            digest=candidate.digest,
            spec_json=spec.model_dump(mode="json"),
            manifest=manifest,
            executables=sorted(path for path, content in files.items() if isinstance(content, Executable)),
            warnings=[vars(warning) for warning in warnings],
            source=storable(candidate.source),
            path=storable(candidate.found.path),
            published_by=actor.name,
            publisher=actor.person,
            commit=candidate.commit,
        )
        if spec.workflow:
            follow_steps(version)
        # A version that needs secrets or folders waits: activating it is how an operator approves it.
        waits = held or spec.needs_approval
        if skill.stable is None and not (waits or read_policy().second_person or unmet_gates(version)):
            make_stable(skill, version)
        # An edit in the browser leaves the skill with the source that syncs it.
        skill.source = (skill.source if follows else "") or version.source
        save_skill(skill, change)
        change.after = {"version": number, "digest": version.digest, "source": version.source} | taken_over
        if version.commit:
            change.after["commit"] = version.commit
    return version


def _require_last(name: str, number: str) -> None:
    last = Version.objects.filter(skill__name=name).last()
    if last and last.number != number:
        message = Message(
            "{published_by} published {name} {number} while you were editing.",
            published_by=last.published_by,
            name=name,
            number=last.number,
        )
        raise Conflict(message, code="CHANGED_MEANWHILE", hint=Message("Nothing was saved."))


def _number(candidate: Candidate, skill: Skill) -> str:
    numbers = version_numbers(skill)
    if candidate.dev and numbers:
        return number_development(candidate.spec, numbers)
    return number_version(
        with_current_effects(candidate.spec), numbers, lambda number: skill.versions.get(number=number).spec
    )


def _skill_for(spec: SkillSpec, sample: bool, actor: Actor) -> Skill:
    skill = Skill.objects.select_related("stable").filter(key=name_key(spec.name)).first()
    if skill is not None and skill.sample and not sample:
        return take_place_of(skill, spec, actor=actor)
    if skill is None:
        return Skill.objects.create(name=spec.name, key=name_key(spec.name), enabled=spec.enabled, sample=sample)
    if skill.name != spec.name:
        raise Unloadable(name_clash(spec, skill.name))
    return skill
