from typing import Any, Final, Literal

from axes.utils import reset
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac

from skillapp.access.actor import SYSTEM, Actor, Right, Role
from skillapp.access.audit import audited_change
from skillapp.access.authorization import OfTeam, authorize
from skillapp.access.names import SYSTEM_NAME_TAKEN, folded, stored_user_name, users_named
from skillapp.access.teams import from_provider, require_own_roles, require_team, set_member, skills_of_teams
from skillapp.config.message import Message, joined
from skillapp.config.settings import read_settings
from skillapp.errors import Conflict, NotFound, Refusal
from skillapp.models.access import User
from skillapp.models.fields import storable

NO_ROLE: Final = "none"
"""Takes away a person's role over the whole console."""


def actor_of_user(user: User) -> Actor:
    teams = {team: Role(role) for team, role in user.memberships.values_list("team", "role")}
    return Actor(user.username, Role(user.role) if user.role else None, teams=teams, skill_teams=skills_of_teams(teams))


def create_user(name: str, role: Role | Literal["none"], password: str | None, *, actor: Actor, team: str = "") -> User:
    """With a team, the role holds in that team, and the person has none over the whole console."""
    authorize(actor, Right.ADMINISTER)
    if team:
        require_team(team)
        if role == NO_ROLE:
            raise Refusal(Message("A member of a team needs a role in it.")).at("role")
    user = _new_user(name, NO_ROLE if team else role, password)
    with transaction.atomic():
        with audited_change(actor, "user.create", user.username) as change:
            change.after = _store(user)
        if team:
            set_member(team, user, Role(role), actor=actor)
    return user


def summarize_user(user: User) -> dict[str, Any]:
    """What the API and the commands show of a person."""
    teams = dict(sorted((each.team, each.role) for each in user.memberships.all()))
    facts = {"name": user.username, "role": user.role or NO_ROLE, "teams": teams}
    return facts | {"active": user.is_active, "signed_in_at": user.last_login, "from_provider": from_provider(user)}


def get_user(name: str) -> User:
    user = User.objects.filter(username=storable(name)).first()
    if user is None:
        raise NotFound(Message("There is no user named {name!r}.", name=name[:150]))
    return user


def sign_in_name(typed: str) -> str:
    """The user's name as it is stored. Any other name is folded, so that a lock-out does not show who exists."""
    names = users_named(typed)
    return typed if typed in names else min(names, default=folded(typed)[:150])


def change_user(
    name: str, *, actor: Actor, role: Role | Literal["none"] | None = None, active: bool | None = None, reason: str = ""
) -> None:
    """A user is deactivated and never deleted, so that a name in the audit log always means one person."""
    authorize(actor, Right.ADMINISTER)
    with audited_change(actor, "user.change", name, reason) as change:
        user = get_user(name)
        if role and _personal(role) != user.role:
            require_own_roles(user)
        change.before = {"role": user.role, "active": user.is_active}
        user.role = _personal(role) if role else user.role
        user.is_active = user.is_active if active is None else active
        user.save(update_fields=["role", "is_active"])
        change.after = {"role": user.role, "active": user.is_active}
        if change.before["role"] == Role.ADMIN and not User.objects.filter(role=Role.ADMIN, is_active=True).exists():
            raise Conflict(
                Message("{name} is the last admin.", name=name),
                code="LAST_ADMIN",
                hint=Message("Make someone else an admin first."),
            )
        # On reactivation too: 1.0.0 left a deactivated user's sessions in place.
        if change.before["active"] != user.is_active:
            end_sessions(user)


def change_member(team: str, name: str, role: Role | None, *, actor: Actor, reason: str = "") -> None:
    """Gives the user of that name, in any letter case, a role in the team. With no role, they leave it."""
    authorize(actor, Right.ADMINISTER, OfTeam(team))
    set_member(team, get_user(stored_user_name(name, "user")), role, actor=actor, reason=reason)


def set_password(name: str, password: str, *, actor: Actor) -> User:
    """Users set their own password, and admins anyone's. This ends the user's sessions, and lifts a lockout."""
    if actor.key_id is not None or actor.name != name:
        authorize(actor, Right.ADMINISTER)
    user = get_user(name)
    _give_password(user, password)
    with audited_change(actor, "user.password", name) as change:
        user.save(update_fields=["password"])
        reset(username=name)
        change.after = {"password": "replaced"}
    return user


def setup_token() -> str | None:
    """The secret part of the link that creates the first admin, or None once there is one."""
    # The provider can take the last admin's role away, and that must not bring an old link back to life.
    if User.objects.filter(Q(role=Role.ADMIN) | Q(identity__isnull=False)).exists() or not read_settings().passwords:
        return None
    return salted_hmac("setup", "", algorithm="sha256").hexdigest()[:40]


def check_setup_token(token: str) -> None:
    expected = setup_token()
    if expected is None or not constant_time_compare(token, expected):
        raise NotFound(
            Message("This link is not valid, or has been used."),
            hint=Message("Sign in, or add a user with `skill-console user create NAME --role admin --password-stdin`."),
        )


def create_first_admin(token: str, name: str, password: str) -> User:
    user = _new_user(name, Role.ADMIN, password)
    with audited_change(SYSTEM, "user.create", name, Message("The first admin, from the setup link")) as change:
        check_setup_token(token)
        change.after = _store(user)
    return user


def end_sessions(user: User) -> None:
    live = Session.objects.filter(expire_date__gt=timezone.now())
    theirs = [session.pk for session in live.iterator() if session.get_decoded().get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(pk__in=theirs).delete()


def _personal(role: Role | Literal["none"]) -> str:
    """Returns the role as it is stored."""
    if role is Role.AGENT:
        raise Refusal(
            Message("The agent role is for API keys."), hint=Message("Choose viewer, author, operator or admin.")
        )
    return "" if role == NO_ROLE else role


def _new_user(name: str, role: Role | Literal["none"], password: str | None) -> User:
    # The sign-in form normalises what is typed, so any other spelling could never sign in.
    user = User(username=User.normalize_username(storable(name)), role=_personal(role))
    try:
        user.clean_fields(exclude=["password"])
    except ValidationError as error:
        message = Message("{name!r} cannot name a user.", name=name[:150])
        raise Refusal(joined(message, *error.messages)).at("name") from None
    if password is None:
        user.set_unusable_password()
    else:
        _give_password(user, password)
    return user


def require_passwords(user: User | None = None) -> None:
    """Refuses a password that could not be used, or that would let its owner outlast their groups."""
    if user and from_provider(user):
        raise Conflict(Message("{name} signs in through the identity provider, with no password.", name=user.username))
    if not read_settings().passwords:
        hint = Message("Map the person's group to a role. `skill-console user recover NAME` lets an admin in.")
        raise Conflict(Message("Passwords are switched off in this console."), hint=hint)


def _give_password(user: User, password: str) -> None:
    require_passwords(user)
    if storable(password) != password:
        raise Refusal(Message("The password holds a character that cannot be typed.")).at("password")
    if folded(password.strip()) == folded(user.username):
        message = Message("The password is the same as the username.")
        raise Refusal(message, hint=Message("Choose another.")).at("password")
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise Refusal(" ".join(error.messages)).at("password") from None
    user.set_password(password)


def _store(user: User) -> dict[str, str]:
    if folded(user.username) == SYSTEM.name:
        raise Refusal(SYSTEM_NAME_TAKEN, hint=Message("Choose another.")).at("name")
    if taken := users_named(user.username):
        raise Conflict(Message("A user named {name!r} exists already.", name=taken[0])).at("name")
    user.save()
    return {"role": user.role}
