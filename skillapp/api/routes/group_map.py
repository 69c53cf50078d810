from typing import Any

from ninja import Query, Router, Status
from pydantic import Field

from skillapp.access.actor import Right
from skillapp.access.oidc.group_map import MappedGroup, map_group, read_group_map, unmap_group
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page
from skillapp.api.schemas import WithReason

router = Router(tags=["Access"], auth=ApiKey(Right.ADMINISTER))


class NewMapping(MappedGroup, WithReason):
    pass


class Removal(WithReason):
    group: str
    team: str = ""
    tokens: bool = Field(False, description="Remove the scope of the group's access tokens, and not a role.")


@router.get("/group-map", response=Page[MappedGroup])
def list_mapped_groups(request: ApiRequest) -> dict[str, Any]:
    """What each of the identity provider's groups gives. It is always one page."""
    return {"items": read_group_map(), "next": None}


@router.put("/group-map", response=MappedGroup)
def set_mapped_group(request: ApiRequest, body: NewMapping) -> MappedGroup:
    """A group has one role over the console, one in each team, and one scope for tokens. This sets one of them."""
    entry = MappedGroup(**body.model_dump(exclude={"reason"}))
    map_group(entry, actor=request.auth, reason=body.reason)
    return entry


@router.delete("/group-map", response={204: None})
def remove_mapped_group(request: ApiRequest, removal: Query[Removal]) -> Status[None]:
    unmap_group(removal.group, removal.team, removal.tokens, actor=request.auth, reason=removal.reason)
    return Status(204, None)
