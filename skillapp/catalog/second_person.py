"""The policy `second_person`: whoever published a version does not also let it serve."""

from functools import cached_property

from django.db.models import Q

from skillapp.access.actor import COMMAND_LINE_PREFIX, SYSTEM, Actor, Right, Role
from skillapp.access.authorization import allowed
from skillapp.access.policy import Policy
from skillapp.access.policy_store import read_policy
from skillapp.access.teams import team_of_skill
from skillapp.catalog.folders import approval_refusal
from skillapp.config.message import Message, comma_list, joined
from skillapp.errors import Forbidden
from skillapp.models.access import ApiKey, AuditEntry, User
from skillapp.models.catalog import Version

_OPERATING_ROLES = [role for role in Role if allowed(Actor("", role), Right.OPERATE)]
_MOST_NAMED = 5


class SecondPersonRequired(Forbidden):
    code = "SECOND_PERSON_REQUIRED"


class SecondPersonRule:
    """Answers for one actor. It reads the policy and the keys once, so that a list can ask of every row."""

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self._operators: dict[str, list[str]] = {}

    @cached_property
    def policy(self) -> Policy:
        return read_policy()

    @property
    def required(self) -> bool:
        return self.policy.second_person

    def bars(self, version: Version) -> bool:
        return self.required and bool(self._aliases({self.actor.id, self.actor.person}) & self._publishers(version))

    def refusal(self, version: Version) -> SecondPersonRequired | None:
        if not self.bars(version):
            return None
        words = {"skill": version.skill.name, "number": version.number, "name": self.actor.name}
        message = (
            Message("{name} published {skill} {number}, so a second person must approve it.", **words)
            if self.actor.name == version.published_by
            else Message(
                "{name} counts as the publisher of {skill} {number}, so a second person must approve it.", **words
            )
        )
        return SecondPersonRequired(message, hint=self.who_can(version))

    def why_barred(self, version: Version) -> str:
        """What a page says in place of the buttons that would be refused, or "" if none would be."""
        refusal = approval_refusal(version, self.actor) or self.refusal(version)
        return joined(refusal.message, refusal.hint) if refusal else ""

    def who_can(self, version: Version) -> str:
        """Names the people who may approve the version, those of its team first."""
        publishers = self._publishers(version) if self.required else set()
        names = [name for name in self._operators_of(version.skill.name) if f"user:{name}" not in publishers]
        if not names:
            return Message("No other user may approve it yet: an admin can make one an operator.")
        return Message(
            "These people can: {names}.", names=comma_list(names[:_MOST_NAMED] + ["…"] * (len(names) > _MOST_NAMED))
        )

    def _operators_of(self, skill: str) -> list[str]:
        team = team_of_skill(skill)
        if team not in self._operators:
            users = User.objects.filter(is_active=True).order_by("username").values_list("username", flat=True)
            conditions = Q(memberships__team=team, memberships__role__in=_OPERATING_ROLES), Q(role__in=_OPERATING_ROLES)
            self._operators[team] = list(dict.fromkeys(name for each in conditions for name in users.filter(each)))
        return self._operators[team]

    def _publishers(self, version: Version) -> set[str]:
        person, name = version.publisher, version.published_by
        if name == SYSTEM.name and person in ("", SYSTEM.person):
            # A scheduled refresh fetches what the source's importer chose, who may well run that source.
            imports = AuditEntry.objects.filter(subject=version.source, action__endswith=".import")
            if entry := imports.filter(at__lte=version.published_at).order_by("pk").last():
                return self._aliases({self._key_ids.get(entry.actor, "") if entry.by_key else f"user:{entry.actor}"})
        key = self._key_ids.get(name, "")
        if not person:  # an earlier release noted only the name, which may be a user's or a key's
            return self._aliases({f"user:{name}", key})
        return self._aliases({person} if person == f"user:{name}" else {person, key})

    def _aliases(self, people: set[str]) -> set[str]:
        """A key also counts as its present owner, and the command line as the user with that login name."""
        people = people | {self._owners.get(person, "") for person in people}
        return {person.replace(f"user:{COMMAND_LINE_PREFIX}", "user:", 1) for person in people if person}

    @cached_property
    def _key_ids(self) -> dict[str, str]:
        return {name: f"key:{pk}" for pk, name in ApiKey.objects.values_list("pk", "name")}

    @cached_property
    def _owners(self) -> dict[str, str]:
        return {
            f"key:{pk}": f"user:{owner}" for pk, owner in ApiKey.objects.exclude(owner="").values_list("pk", "owner")
        }


def require_second_person(version: Version, actor: Actor) -> None:
    """Call it in the change that activates the version, releases it or gives it secrets."""
    if refusal := SecondPersonRule(actor).refusal(version):
        raise refusal
