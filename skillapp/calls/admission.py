"""The steps that decide whether a call may run."""

from typing import Protocol

from skillapp.access.unavailable_secrets import UnavailableSecrets
from skillapp.calllog.record import Source
from skillapp.calls.call import Call
from skillapp.calls.outcomes import invalid_arguments
from skillapp.calls.request import Answer
from skillapp.config.message import Message
from skillapp.errors import Conflict
from skillapp.spec.model import Effects


class Deferred(Exception):
    """A step raises this once it has stored the call. The caller gets `answer`, and nothing is logged yet."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class Admission(Protocol):
    async def admit(self, call: Call) -> None:
        """Returns to let the call go on. A `Refusal` skips the later steps, and is the call's logged answer.

        A step may wait: the call's clock has not started, and it holds no slot and no idempotency claim. A repeat with
        an `Idempotency-Key` passes through the steps too, and gets the first answer even if one of them refuses it.
        """


class EnabledCheck:
    async def admit(self, call: Call) -> None:
        # Gates may try a disabled skill: that is how it earns its way back.
        if not call.skill.enabled and (call.request.source is not Source.TEST or call.request.within):
            hint = Message("Only an operator can enable it.")
            raise Conflict(Message("{skill} is disabled.", skill=call.skill.name), code="SKILL_DISABLED", hint=hint)


class ShadowCheck:
    """Stops a shadow call at any step or fallback that does more than read, whatever was true when it began."""

    async def admit(self, call: Call) -> None:
        if call.request.shadow and call.version.spec.effects is not Effects.READ:
            raise Conflict(
                Message("{skill} may write, so it is never shadowed.", skill=call.skill.name), code="NOT_CALLABLE"
            )


class ArgumentsCheck:
    """Sets `call.values` to the arguments after aliases, repairs and defaults."""

    async def admit(self, call: Call) -> None:
        arguments, caller = call.request.arguments, call.request.caller
        if not isinstance(arguments, dict):
            message = Message('The arguments must be a JSON object, such as {{"name": "value"}}.')
            raise invalid_arguments(call.skill.name, [{"field": "arguments", "kind": "type", "message": message}])
        checked = call.version.argument_check.check(arguments, context=caller.context, user_id=caller.user_id)
        call.values, call.record.repairs, call.record.context = checked.values, checked.repairs, checked.context
        if checked.problems:
            raise invalid_arguments(call.skill.name, checked.problems)


class SecretsCheck:
    """Gives an approved version those of its team's secrets that it declares. Folders need that approval too."""

    async def admit(self, call: Call) -> None:
        if not call.version.spec.needs_approval:
            return
        names = call.version.spec.secrets
        label = f"{call.skill.name} {call.version.number}"
        if not call.version.approved:
            if names:
                message = Message("{label} needs secrets, and no operator has approved that version.", label=label)
            else:
                message = Message("{label} needs folders, and no operator has approved that version.", label=label)
            raise Conflict(
                message, code="NOT_CALLABLE", hint=Message("An operator approves it on the skill's Runtime tab.")
            )
        secrets = call.snapshot.secrets_of(call.skill.team)
        if missing := [name for name in names if name not in secrets.values]:
            trouble = UnavailableSecrets.of(missing, secrets.stored)
            raise Conflict(
                Message("{label} needs {what}.", label=label, what=trouble.what), code="NOT_CALLABLE", hint=trouble.fix
            )
        call.secrets = {name: secrets.values[name] for name in names}


CHECKS: tuple[Admission, ...] = (EnabledCheck(), ShadowCheck(), ArgumentsCheck(), SecretsCheck())
