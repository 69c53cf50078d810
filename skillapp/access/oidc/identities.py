"""The users whom the provider signs in. Each is known by issuer and subject, and has roles from the map alone."""

import itertools
import logging
import re
import unicodedata
from typing import NamedTuple

from skillapp.access.actor import SYSTEM, Role
from skillapp.access.audit import audited_change
from skillapp.access.names import folded
from skillapp.access.oidc.group_map import give_roles, read_group_map, roles_for
from skillapp.access.users import end_sessions
from skillapp.config.message import Message, comma_list
from skillapp.config.settings import read_settings
from skillapp.errors import Forbidden
from skillapp.models.access import ApiKey, User
from skillapp.models.sign_in import Identity

logger = logging.getLogger(__name__)


class Person(NamedTuple):
    issuer: str
    subject: str
    name: str
    """The name that the provider suggests. It identifies nobody."""
    groups: frozenset[str] | None
    """It is None when the provider sent no such claim."""


def admit_person(person: Person) -> User:
    """Applies the map, and returns the user to sign in. Roles that were lost stay lost when it raises `Forbidden`."""
    groups = sorted(person.groups or ())
    with audited_change(SYSTEM, "user.sign-in", person.subject):
        roles = roles_for(groups, read_group_map())
        identity = Identity.objects.filter(issuer=person.issuer, subject=person.subject).first()
        if identity is None and not roles:
            raise _no_role(person)
        identity = identity or _enrol(person)
        identity.groups = groups
        identity.save(update_fields=["groups"])
        user, was_admin = identity.user, identity.user.role == Role.ADMIN
        give_roles(user, roles, actor=SYSTEM, reason=Message("Their groups at the provider, at a sign-in."))
        if not roles:
            end_sessions(user)
    if was_admin and not User.objects.filter(role=Role.ADMIN, is_active=True).exists():
        logger.warning("%s was the last admin. `skill-console user recover NAME` makes one.", user.username)
    if not user.is_active:
        raise Forbidden(
            Message("The account {name} is deactivated in this console.", name=user.username),
            hint=Message("An admin can reactivate it."),
        )
    if not roles:
        raise _no_role(person)
    return user


def _enrol(person: Person) -> Identity:
    user = User(username=_free_name(person.name or person.subject), role="")
    user.set_unusable_password()
    with audited_change(SYSTEM, "user.create", user.username, Message("A first sign-in.")) as change:
        user.save()
        change.after = {"issuer": person.issuer, "subject": person.subject}
        return Identity.objects.create(user=user, issuer=person.issuer, subject=person.subject)


def _free_name(wanted: str) -> str:
    """A name that a user or a key has already gets a number, so that it always means one actor."""
    name = re.sub(r"[^\w.@+-]+", "-", unicodedata.normalize("NFKC", wanted))[:140].strip("-.") or "user"
    names = *User.objects.values_list("username", flat=True), *ApiKey.objects.values_list("name", flat=True)
    taken = {folded(each) for each in (*names, SYSTEM.name)}
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if folded(each) not in taken)


def _no_role(person: Person) -> Forbidden:
    if person.groups is None:
        hint = Message(
            "The provider sent no claim named {claim}. Ask an admin to check the console's client there.",
            claim=read_settings().oidc_groups_claim,
        )
    elif not person.groups:
        hint = Message("The provider says that you are in no group. Ask an admin which one to join.")
    else:
        shown = comma_list(sorted(person.groups)[:30])
        hint = Message("Your groups are: {groups}. Ask an admin to give one of them a role.", groups=shown)
    return Forbidden(Message("None of your groups has a role in this console."), hint=hint)
