"""The policy `second_person`: whoever published a version does not also let it serve."""

from functools import cached_property

from skillapp.access.actor import COMMAND_LINE_PREFIX, SYSTEM, Actor
from skillapp.access.policy_store import read_policy
from skillapp.config.message import Message
from skillapp.errors import Forbidden
from skillapp.models.access import ApiKey, AuditEntry
from skillapp.models.catalog import Version


class SecondPersonRequired(Forbidden):
    code = "SECOND_PERSON_REQUIRED"


class SecondPersonRule:
    """Answers for one actor. It reads the policy and the keys once, so that a list can ask of every row."""

    def __init__(self, actor: Actor) -> None:
        self.actor = actor

    @cached_property
    def required(self) -> bool:
        return read_policy().second_person

    def bars(self, version: Version) -> bool:
        if not self.required:
            return False
        mine = {self.actor.id, self.actor.person}
        return not self._with_aliases(mine).isdisjoint(self._with_aliases(self._publishers(version)))

    def _publishers(self, version: Version) -> set[str]:
        person, name = version.publisher, version.published_by
        if name == SYSTEM.name and person in ("", SYSTEM.person):
            # A scheduled refresh fetches what the source's importer chose, who may well run that source.
            imports = AuditEntry.objects.filter(subject=version.source, action__endswith=".import")
            if entry := imports.filter(at__lte=version.published_at).order_by("pk").last():
                return {self._key_named(entry.actor) if entry.by_key else f"user:{entry.actor}"}
        if not person:  # an earlier release noted only the name, which may be a user's or a key's
            return {f"user:{name}", self._key_named(name)}
        return {person} if person == f"user:{name}" else {person, self._key_named(name)}

    def _key_named(self, name: str) -> str:
        return next((key for key, (key_name, _) in self._keys.items() if key_name == name), "")

    def _with_aliases(self, people: set[str]) -> set[str]:
        """A key also counts as its present owner, and the command line as the user with that login name."""
        owners = {f"user:{owner}" for key, (_, owner) in self._keys.items() if owner and key in people}
        return {person.replace(f"user:{COMMAND_LINE_PREFIX}", "user:", 1) for person in people | owners if person}

    @cached_property
    def _keys(self) -> dict[str, tuple[str, str]]:
        return {f"key:{pk}": (name, owner) for pk, name, owner in ApiKey.objects.values_list("pk", "name", "owner")}


def require_second_person(version: Version, actor: Actor) -> None:
    """Call it in the change that activates the version, releases it or gives it secrets."""
    if not SecondPersonRule(actor).bars(version):
        return
    words = {"skill": version.skill.name, "number": version.number, "name": actor.name}
    message = (
        Message("{name} published {skill} {number}, so a second person must approve it.", **words)
        if actor.name == version.published_by
        else Message("{name} counts as the publisher of {skill} {number}, so a second person must approve it.", **words)
    )
    raise SecondPersonRequired(message, hint=Message("Ask another operator of {skill}.", skill=version.skill.name))
