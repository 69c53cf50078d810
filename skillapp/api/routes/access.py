from datetime import datetime
from typing import Any, Literal

from ninja import Query, Router, Status
from pydantic import BaseModel, ConfigDict, Field

from skillapp.access import keys, users
from skillapp.access.actor import Right, Role
from skillapp.access.key_grants import withheld_warnings
from skillapp.access.names import key_name_warnings, user_name_warnings
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.api.schemas import WithReason
from skillapp.catalog.scope import scope_gaps
from skillapp.models import access as tables
from skillapp.models.fields import storable
from skillapp.runtime.current import current_runtime

router = Router(tags=["Access"], auth=ApiKey(Right.ADMINISTER))
OF_KEYS = ApiKey(Right.ADMINISTER, anywhere=True)
NO_REASON = WithReason()


class KeyChange(keys.KeyTerms, WithReason):
    pass


class NewKey(KeyChange):
    name: str
    role: Role
    team: str | None = Field(None, description="Its role holds in this team alone. It defaults to the caller's team.")


class KeySummary(BaseModel):
    name: str
    role: Role
    team: str
    owner: str
    prefix: str = Field(description="The key's first characters, to tell which one a client holds.")
    state: Literal["active", "expired", "revoked"]
    skills: list[str]
    groups: list[str]
    granted: list[str]
    rate_limit: int | None
    created_by: str
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    revoked_at: datetime | None
    warnings: list[str] = Field(description="What its scope names and it cannot use, and a new key's confusing name.")


class IssuedKey(KeySummary):
    key: str = Field(description="It is not stored, and is not shown again.")


class NewUser(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    role: Role | Literal["none"]
    password: str = Field(max_length=1000)
    team: str = Field("", description="The role then holds in this team, and not over the whole console.")


class UserChange(WithReason):
    model_config = ConfigDict(extra="forbid")

    role: Role | Literal["none"] | None = Field(None, description="Over the whole console. `none` takes it away.")
    active: bool | None = None


class UserSummary(BaseModel):
    name: str
    role: Role | Literal["none"] = Field(description="Over the whole console.")
    teams: dict[str, Role] = Field(description="The person's role in each of their teams.")
    active: bool
    signed_in_at: datetime | None
    from_provider: bool = Field(description="They sign in by single sign-on, and have the roles of their groups.")


class CreatedUser(UserSummary):
    warnings: list[str] = Field(description="It says so if an API key has the same name.")


@router.get("/keys", response=Page[KeySummary], auth=OF_KEYS)
def list_keys(request: ApiRequest, paging: Query[Paging], team: str = "") -> dict[str, Any]:
    rows = keys.list_keys(actor=request.auth, team=team).filter(name__gt=storable(paging.after(str) or ""))
    return paging.page(rows[: paging.limit + 1], key=lambda key: key.name, show=_key)


@router.post("/keys", response={201: IssuedKey}, auth=OF_KEYS)
def create_key(request: ApiRequest, body: NewKey) -> Status:
    text = keys.create_key(actor=request.auth, **body.model_dump())
    key = _key(keys.get_key(body.name))
    return Status(201, key | {"key": text, "warnings": key["warnings"] + key_name_warnings(body.name)})


@router.get("/keys/{name}", response=KeySummary, auth=OF_KEYS)
def read_key(request: ApiRequest, name: str) -> dict[str, Any]:
    return _key(keys.read_key(name, actor=request.auth))


@router.patch("/keys/{name}", response=KeySummary, auth=OF_KEYS)
def change_key(request: ApiRequest, name: str, body: KeyChange) -> dict[str, Any]:
    """Only the fields that are given change."""
    keys.change_key(name, actor=request.auth, **body.model_dump(exclude_unset=True))
    return _key(keys.get_key(name))


@router.post("/keys/{name}/rotate", response=IssuedKey, auth=OF_KEYS)
def rotate_key(request: ApiRequest, name: str, body: WithReason = NO_REASON) -> dict[str, Any]:
    """A new key with the same name, terms and history. The old one stops working."""
    text = keys.rotate_key(name, actor=request.auth, reason=body.reason)
    return _key(keys.get_key(name)) | {"key": text}


@router.post("/keys/{name}/revoke", response=KeySummary, auth=OF_KEYS)
def revoke_key(request: ApiRequest, name: str, body: WithReason = NO_REASON) -> dict[str, Any]:
    keys.revoke_key(name, actor=request.auth, reason=body.reason)
    return _key(keys.get_key(name))


@router.get("/users", response=Page[UserSummary])
def list_users(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    rows = tables.User.objects.filter(username__gt=storable(paging.after(str) or "")).order_by("username")
    shown = rows.prefetch_related("memberships")[: paging.limit + 1]
    return paging.page(shown, key=lambda user: user.username, show=users.summarize_user)


@router.post("/users", response={201: CreatedUser})
def create_user(request: ApiRequest, body: NewUser) -> Status:
    user = users.create_user(body.name, body.role, body.password, actor=request.auth, team=body.team)
    return Status(201, users.summarize_user(user) | {"warnings": user_name_warnings(user.username)})


@router.patch("/users/{name}", response=UserSummary)
def change_user(request: ApiRequest, name: str, body: UserChange) -> dict[str, Any]:
    """`active: false` ends their sessions and keeps their history."""
    users.change_user(name, actor=request.auth, **body.model_dump())
    return users.summarize_user(users.get_user(name))


def _key(key: tables.ApiKey) -> dict[str, Any]:
    gaps = [] if key.revoked_at else scope_gaps(current_runtime().snapshot, keys.actor_of_key(key))
    warnings = [] if key.revoked_at else [*map(str, gaps), *withheld_warnings(key)]
    return vars(key) | {"state": keys.key_state(key), "warnings": warnings}
