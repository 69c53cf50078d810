"""What a person should hear before a change to a skill. A command asks for it first, wherever the console is."""

from typing import Literal

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.catalog.dependents import rollback_warnings, stopping_warnings, version_warnings
from skillapp.catalog.lookup import get_skill, get_version

ChangeKind = Literal["disable", "retire", "activate", "rollback"]


def warnings_before(change: ChangeKind, name: str, number: str = "", *, actor: Actor) -> list[str]:
    """`number` is the version to activate or release, or the one that a rollback is to leave."""
    authorize(actor, Right.OPERATE, name)
    if change == "activate":
        return version_warnings(name, number)
    if change != "rollback":
        return stopping_warnings(name)
    skill = get_skill(name)
    return [] if number and get_version(skill, number) != skill.stable else rollback_warnings(name)
