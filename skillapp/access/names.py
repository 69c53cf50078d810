"""Users and keys act under their names in the logs, so a name that two of them share is confusing there.

The pages refuse such a name. The API and the command line only warn of it, since scripts may rely on it.
"""

import unicodedata

from skillapp.access.actor import COMMAND_LINE_PREFIX, SYSTEM
from skillapp.config.message import Message
from skillapp.errors import NotFound, Refusal
from skillapp.models.access import ApiKey, User

SYSTEM_NAME_TAKEN = Message("The audit log uses the name {name!r} for the console itself.", name=SYSTEM.name)


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def users_named(name: str) -> list[str]:
    """The stored names that differ from this one at most by case. Users from 1.0.0 can make them more than one."""
    return [each for each in User.objects.values_list("username", flat=True) if folded(each) == folded(name)]


def stored_user_name(typed: str, field: str) -> str:
    """Returns the name of the user who is meant, in any letter case. The refusal is put at that field."""
    names = users_named(typed)
    if not names:
        raise NotFound(Message("There is no user named {name!r}.", name=typed[:150])).at(field)
    return typed if typed in names else min(names)


def user_name_warnings(name: str) -> list[str]:
    keys = [each for each in ApiKey.objects.values_list("name", flat=True) if folded(each) == folded(name)]
    return [
        Message("An API key named {name!r} exists already, and the two are easily confused in the logs.", name=key)
        for key in keys[:1]
    ]


def key_name_warnings(name: str) -> list[str]:
    if folded(name) == SYSTEM.name:
        return [SYSTEM_NAME_TAKEN]
    if folded(name).startswith(COMMAND_LINE_PREFIX):
        return [
            Message(
                "The audit log uses names that begin with {prefix!r} for the command line.", prefix=COMMAND_LINE_PREFIX
            )
        ]
    return [
        Message("A user named {name!r} exists already, and the two are easily confused in the logs.", name=user)
        for user in users_named(name)[:1]
    ]


def refuse_confusing_name(warnings: list[str]) -> None:
    if warnings:
        raise Refusal(warnings[0], hint=Message("Choose another name.")).at("name")
