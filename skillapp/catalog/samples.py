"""The bundled samples never stand in the way: they can be erased, history included."""

from django.apps import apps

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import authorize
from skillapp.access.policy_store import change_policy
from skillapp.catalog.lookup import version_numbers
from skillapp.config.message import Message
from skillapp.models.catalog import Blob, Skill, Version
from skillapp.spec.model import SkillSpec, name_key


def remove_samples(*, actor: Actor, reason: str = "") -> list[str]:
    authorize(actor, Right.OPERATE)
    with audited_change(actor, "samples.remove", "samples", reason) as change:
        change.before, change.after = {"samples": sample_names()}, {"samples": []}
        for skill in Skill.objects.filter(sample=True):
            erase_skill(skill)
        change_policy(actor=actor, samples_removed=True)
    return change.before["samples"]


def take_place_of(sample: Skill, spec: SkillSpec, *, actor: Actor) -> Skill:
    """Erases the sample, and returns a real skill that is off, retired or private if the sample was.

    The sample workflows that use it go too, or they would call the real skill. Call it inside an audited change.
    """
    for erased in erased_with(sample):
        with audited_change(
            actor, "skill.erase", erased.name, Message("{name} replaced a sample.", name=spec.name)
        ) as change:
            change.before = {"versions": version_numbers(erased)}
            erase_skill(erased)
    return Skill.objects.create(
        name=spec.name,
        key=sample.key,
        enabled=sample.enabled and spec.enabled,
        retired=sample.retired,
        overrides={"visibility": "private"} if sample.overrides.get("visibility") == "private" else {},
    )


def sample_names() -> list[str]:
    return list(Skill.objects.filter(sample=True).order_by("name").values_list("name", flat=True))


def sample_named(name: str) -> Skill | None:
    return Skill.objects.filter(key=name_key(name), sample=True).first()


def erased_with(sample: Skill) -> list[Skill]:
    """The sample itself comes last."""
    return [*(other for other in samples_using(sample.name) if other != sample), sample]


def samples_using(name: str) -> list[Skill]:
    return list(Skill.objects.filter(sample=True, versions__reaches__skill=name).distinct().order_by("name"))


def erase_skill(skill: Skill) -> None:
    """Call it inside an audited change."""
    digests = {digest for manifest in skill.versions.values_list("manifest", flat=True) for digest in manifest.values()}
    for model in apps.get_app_config("skillapp").get_models():
        if column := getattr(model, "erased_with_skill", None):
            model._default_manager.filter(**{column: skill.name}).delete()
    skill.delete()
    for manifest in Version.objects.values_list("manifest", flat=True).iterator():
        digests -= set(manifest.values())
    Blob.objects.filter(digest__in=digests).delete()
