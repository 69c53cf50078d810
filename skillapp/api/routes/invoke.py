"""Describes the invoke route for the OpenAPI document. `skillapp.api.invoke` serves it."""

from ninja import Header, Router

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.invoke import Invocation
from skillapp.api.schemas import Envelope
from skillapp.errors import Unavailable

router = Router(tags=["Calls"])
_STATUSES = frozenset({200, 202, 400, 401, 403, 404, 409, 413, 422, 429, 503})


@router.post("/skills/{name}/invoke", auth=ApiKey(Right.CALL), response={_STATUSES: Envelope}, summary="Call a skill")
def invoke_skill(
    request: ApiRequest,
    name: str,
    body: Invocation,
    idempotency_key: str = Header("", alias="Idempotency-Key"),
    prefer: str = Header("", alias="Prefer", description="`respond-async` answers 202 at once, with a `call_id`."),
) -> None:
    """The status says whether the skill ran, and the body how it went: a call that ran is 200 even when it failed."""
    raise Unavailable("Calls are served by console.asgi:application.", hint="Start it with `skill-console serve`.")
