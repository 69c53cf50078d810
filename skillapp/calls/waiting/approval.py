"""Decides whether a call needs a person's approval."""

from collections.abc import Mapping
from typing import Any

from skillapp.calllog.record import Source
from skillapp.calls.call import Call
from skillapp.catalog.snapshot import ServedSkill, ServedVersion
from skillapp.config.message import Message
from skillapp.errors import Conflict
from skillapp.spec.approval import asks
from skillapp.spec.model import Approval

APPROVAL_REQUIRED = "APPROVAL_REQUIRED"


def approval_for(skill: ServedSkill, version: ServedVersion, values: dict[str, Any]) -> Approval | None:
    """Returns the rule that asks. Stable's holds for every version, so that a pin or a draft cannot go round it."""
    for rule in (skill.stable and skill.stable.spec.approval, version.spec.approval):
        if rule and asks(rule, values):
            return rule
    return None


def lacked_approval(envelope: Mapping[str, Any]) -> bool:
    """Whether a call that cannot wait was stopped, in itself or at a workflow's step, for want of approval."""
    error = envelope["error"] or {}
    refused = envelope["outcome"] == "refused" and error.get("code") == APPROVAL_REQUIRED
    return refused or (error.get("code"), error.get("cause")) == ("STEP_FAILED", APPROVAL_REQUIRED)


class GatesNeverApprove:
    """The admission step of a pipeline that has no database, so that its gates skip what a console's gates skip."""

    async def admit(self, call: Call) -> None:
        if call.request.source is Source.TEST and approval_for(call.skill, call.version, call.values):
            raise Conflict(
                Message("This call to {skill} needs a person's approval.", skill=call.skill.name),
                code=APPROVAL_REQUIRED,
            )
