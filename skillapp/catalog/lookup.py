from django.db.models import Q

from skillapp.catalog.snapshot import skill_not_found
from skillapp.config.message import Message, comma_list
from skillapp.errors import Conflict, NotFound
from skillapp.models.catalog import Skill, Version
from skillapp.models.fields import storable
from skillapp.spec.versions import digest_prefix, is_version, sort_key


def get_skill(name: str) -> Skill:
    """Finds retired skills too, and ignores a key's scope. For an agent, use `Snapshot.find`."""
    skill = Skill.objects.select_related("stable").filter(name=storable(name)).first()
    if skill is None:
        raise skill_not_found(name, Skill.objects.filter(retired=False).values_list("name", flat=True))
    return skill


def version_numbers(skill: Skill) -> list[str]:
    """The highest number comes first."""
    return sorted(skill.versions.values_list("number", flat=True), key=sort_key, reverse=True)


def get_version(skill: Skill, number: str) -> Version:
    """`1.10.0` also finds a version that its author wrote as `1.10`. What is no number may begin a digest."""
    numbers = version_numbers(skill)
    same = [other for other in numbers if is_version(number) and sort_key(other) == sort_key(number)]
    if number not in numbers and not same:
        if version := _version_with_digest(skill, digest_prefix(number)):
            return version
        raise NotFound(
            Message("{name} has no version {number!r}.", name=skill.name, number=number[:100]),
            code="VERSION_NOT_FOUND",
            hint=Message("Its newest are {numbers}.", numbers=comma_list(numbers[:5])),
        )
    return skill.versions.get(number=number if number in numbers else same[0])


def logged_number(name: str, text: str) -> str:
    """Turns a digest into the number that calls are logged under. A log may also name versions that were never here."""
    skill = Skill.objects.filter(name=storable(name)).first() if digest_prefix(text) else None
    if skill is None or skill.versions.filter(number=text).exists():
        return text
    version = _version_with_digest(skill, digest_prefix(text))
    return version.number if version else text


def _version_with_digest(skill: Skill, prefix: str) -> Version | None:
    """Of versions with one digest, as saves in a watched folder leave, it is the stable one or else the newest."""
    if not prefix:
        return None
    likely = skill.versions.filter(Q(digest__startswith=prefix) | Q(spec_json__contains=f'"fingerprint":"{prefix}'))
    found = [
        one for one in likely.order_by("pk") if one.digest.startswith(prefix) or one.content_digest.startswith(prefix)
    ]
    if len({version.content_digest for version in found}) > 1:
        numbers = comma_list(version.number for version in found[:5])
        message = Message(
            "The digests of {name} {numbers} all begin with {prefix}.", name=skill.name, numbers=numbers, prefix=prefix
        )
        raise Conflict(message, code="AMBIGUOUS_VERSION", hint=Message("Give more of the digest."))
    return max(found, key=lambda version: (version.pk == skill.stable_id, version.pk), default=None)


def shown_version(skill: Skill) -> Version:
    """The version that stands for the skill: the stable one, or the newest while none is."""
    return skill.stable or skill.versions.latest("pk")
