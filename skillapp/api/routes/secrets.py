from typing import Any

from ninja import Query, Router
from pydantic import BaseModel, Field

from skillapp.access import secrets
from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.api.schemas import WithReason
from skillapp.catalog import secret_uses
from skillapp.catalog.secret_uses import SecretSummary
from skillapp.errors import Refusal

router = Router(tags=["Secrets"], auth=ApiKey(Right.ADMINISTER, anywhere=True))


class WithTeam(BaseModel):
    team: str | None = Field(None, description="The team whose secret it is. It defaults to the key's own, if any.")


class SecretValue(WithReason, WithTeam):
    value: str


class SecretDeletion(WithReason, WithTeam):
    pass


@router.get("/secrets", response=Page[SecretSummary])
def list_secrets(request: ApiRequest, paging: Query[Paging], team: str = "") -> dict[str, Any]:
    """Those that are set, and those that a skill needs. No route returns a value."""
    after = paging.after(str) or ""
    rows = (each for each in secret_uses.secrets_of_team(team, actor=request.auth) if _sort_key(each) > after)
    return paging.page(rows, key=_sort_key, show=dict)


@router.put("/secrets/{name}", response=SecretSummary)
def set_secret(request: ApiRequest, name: str, body: SecretValue, query: Query[WithTeam]) -> SecretSummary:
    """The next call gets the new value. The team may be in the body or in the query."""
    named = {team for team in (body.team, query.team) if team is not None}
    if len(named) > 1:
        raise Refusal("The body and the query name different teams.").at("team")
    team = secrets.set_secret(name, body.value, actor=request.auth, team=min(named, default=None), reason=body.reason)
    return next(each for each in secret_uses.list_secrets(actor=request.auth) if (each.name, each.team) == (name, team))


@router.delete("/secrets/{name}", response={204: None})
def delete_secret(request: ApiRequest, name: str, given: Query[SecretDeletion]) -> None:
    secrets.delete_secret(name, actor=request.auth, team=given.team, reason=given.reason)


def _sort_key(secret: SecretSummary) -> str:
    return f"{secret.name} {secret.team}".rstrip()
