from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.access.policy_store import change_policy
from skillapp.catalog.lookup import get_skill
from skillapp.config.message import Message
from skillapp.errors import Conflict


def set_catch_all(name: str, *, actor: Actor, reason: str = "") -> None:
    """An empty name leaves the console without one. Every team's agents get it, so no role in a team will do."""
    authorize(actor, Right.OPERATE)
    if name:
        skill = get_skill(name)
        if skill.retired or skill.stable is None:
            raise Conflict(
                Message("{name} has no version in service.", name=name),
                hint=Message("Choose a skill that agents can reach."),
            )
    change_policy(actor=actor, reason=reason, catch_all=name)
