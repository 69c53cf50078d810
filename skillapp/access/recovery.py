"""The way in when passwords are off and the provider is down, or no admin is left: a link from the command line."""

from contextlib import suppress

from django.core import signing
from django.utils import timezone
from django.utils.crypto import salted_hmac

from skillapp.access.actor import SYSTEM, Actor, Right, Role
from skillapp.access.audit import audited_change
from skillapp.access.authorization import authorize
from skillapp.access.teams import from_provider
from skillapp.access.users import change_user, create_user
from skillapp.config.message import Message
from skillapp.errors import Conflict, NotFound
from skillapp.models.access import User
from skillapp.models.fields import storable

LINK_MINUTES = 15
_SALT = "recovery"


def recover_admin(name: str, *, actor: Actor, reason: str = "") -> str:
    """Makes this user an active admin, new if need be, and returns the secret part of a link that signs them in."""
    authorize(actor, Right.ADMINISTER)
    with audited_change(actor, "user.recover", name, reason) as change:
        user = User.objects.filter(username=storable(name)).first() or create_user(name, Role.ADMIN, None, actor=actor)
        if from_provider(user):
            raise Conflict(
                Message("{name} signs in through the provider, which would take the role away again.", name=name),
                hint=Message("Give a new name, such as rescue."),
            )
        change_user(user.username, actor=actor, role=Role.ADMIN, active=True, reason=reason)
        change.after = {"link": "issued"}
    return signing.dumps([user.pk, _state(user)], salt=_SALT)


def recovering_user(token: str) -> User:
    with suppress(signing.BadSignature):
        pk, state = signing.loads(token, salt=_SALT, max_age=LINK_MINUTES * 60)
        if (user := User.objects.filter(pk=pk, is_active=True).first()) and state == _state(user):
            return user
    raise NotFound(
        Message("This link is not valid, has expired or has been used."),
        hint=Message("`skill-console user recover NAME` prints a new one."),
    )


def use_recovery_link(token: str) -> User:
    with audited_change(SYSTEM, "user.recover", recovering_user(token).username) as change:
        user = recovering_user(token)  # again, now that changes take turns
        user.last_login = timezone.now()
        user.save(update_fields=["last_login"])
        change.after = {"link": "used"}
    return user


def _state(user: User) -> str:
    """Any sign-in changes this, and so ends the link."""
    return salted_hmac(_SALT, f"{user.last_login}{user.password}", algorithm="sha256").hexdigest()[:20]
