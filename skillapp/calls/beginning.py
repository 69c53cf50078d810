"""Turns a request into a call on one version, or turns it away."""

import asyncio

from skillapp.access.actor import Right
from skillapp.access.authorization import allowed, authorize
from skillapp.calllog.record import Source
from skillapp.calls.call import Call
from skillapp.calls.grace import GRACE
from skillapp.calls.payloads import require_within_limits
from skillapp.calls.rate_limits import RateLimits
from skillapp.calls.request import CallRequest
from skillapp.calls.routing import version_to_call
from skillapp.catalog.snapshot import Catalog, ServedSkill, ServedVersion
from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.errors import Conflict, Forbidden, Unavailable
from skillapp.releases.split import Reason


async def begin_call(request: CallRequest, catalog: Catalog, limits: Limits, rate_limits: RateLimits) -> Call:
    """A request that is refused here never becomes a call, so it is not logged."""
    authorize(request.actor, Right.CALL, request.skill)
    if request.actor.rate_limit and not request.parent_id and request.source is not Source.TEST:
        rate_limits.admit(request.actor)
    snapshot = catalog.snapshot
    if request.draft:
        skill = snapshot.skills.get(request.skill) or ServedSkill(request.skill, None)
    else:
        skill = snapshot.find(request.skill, request.actor)
    version, reason = await _choose(catalog, skill, request)
    if not version.spec.callable:
        hint = Message("Read it with GET /api/v1/skills/{skill}, and follow it.", skill=skill.name)
        raise Conflict(
            Message("{skill} holds instructions and is not called.", skill=skill.name),
            code="NOT_CALLABLE",
            hint=hint,
        )
    require_within_limits(request.arguments, Message("The arguments"), limits)
    if request.caller.context:
        require_within_limits(request.caller.context, Message("The context's values"), limits)
    return Call.begin(request, snapshot, skill, version, reason)


async def _choose(catalog: Catalog, skill: ServedSkill, request: CallRequest) -> tuple[ServedVersion, Reason]:
    if request.draft:
        return request.draft, Reason.DRAFT
    if request.chosen:
        return request.chosen
    if request.version:
        version = await _pinned(catalog, skill, request.version)
        if not version.pinnable and not allowed(request.actor, Right.VIEW, skill.name):
            message = Message(
                "{skill} {number} has never been stable, or was rolled back.",
                skill=skill.name,
                number=version.number,
            )
            raise Forbidden(message, hint=Message("An agent key cannot ask for it. Leave `version` out."))
        return version, Reason.PINNED
    if skill.stable is None:
        hint = Message("An operator must activate a version.")
        raise Conflict(Message("{skill} has no version in service.", skill=skill.name), code="NOT_CALLABLE", hint=hint)
    return version_to_call(skill.stable, skill.canary, request.actor, request.caller, request.traceparent)


async def _pinned(catalog: Catalog, skill: ServedSkill, number: str) -> ServedVersion:
    try:
        async with asyncio.timeout(skill.stable.spec.timeout + GRACE if skill.stable else None):
            return await catalog.version(skill, number)
    except TimeoutError:
        message = Message(
            "The database did not give that version of {skill} in time, so the call did not run.", skill=skill.name
        )
        raise Unavailable(message, hint=Message("Try again shortly.")) from None
