from typing import Any

from ninja import Query, Router, Status
from pydantic import ConfigDict

from skillapp.access import team_summaries, teams
from skillapp.access.actor import Right, Role
from skillapp.access.team_summaries import TeamSummary
from skillapp.access.users import change_member
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.api.schemas import WithReason

router = Router(tags=["Teams"], auth=ApiKey(Right.ADMINISTER))
ANY_READER, TEAM_ADMIN = ApiKey(Right.VIEW, anywhere=True), ApiKey(Right.ADMINISTER, anywhere=True)


class TeamName(WithReason):
    model_config = ConfigDict(extra="forbid")

    name: str


class MemberRole(WithReason):
    model_config = ConfigDict(extra="forbid")

    role: Role


@router.get("/teams", response=Page[TeamSummary], auth=ANY_READER)
def list_teams(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    after = paging.after(str) or ""
    rows = (team for team in team_summaries.list_teams(actor=request.auth) if team.name > after)
    return paging.page(rows, key=lambda team: team.name, show=dict)


@router.post("/teams", response={201: TeamSummary})
def create_team(request: ApiRequest, body: TeamName) -> Status:
    teams.create_team(body.name, actor=request.auth, reason=body.reason)
    return Status(201, team_summaries.read_team(body.name, actor=request.auth))


@router.get("/teams/{name}", response=TeamSummary, auth=ANY_READER)
def read_team(request: ApiRequest, name: str) -> TeamSummary:
    return team_summaries.read_team(name, actor=request.auth)


@router.delete("/teams/{name}", response={204: None})
def delete_team(request: ApiRequest, name: str, given: Query[WithReason]) -> None:
    """Its members lose their roles in it. A team that still has anything else answers 409."""
    teams.delete_team(name, actor=request.auth, reason=given.reason)


@router.put("/teams/{name}/members/{user}", response=TeamSummary, auth=TEAM_ADMIN)
def set_member(request: ApiRequest, name: str, user: str, body: MemberRole) -> TeamSummary:
    """Adds a user to the team, or changes their role in it."""
    change_member(name, user, body.role, actor=request.auth, reason=body.reason)
    return team_summaries.read_team(name, actor=request.auth)


@router.delete("/teams/{name}/members/{user}", response={204: None}, auth=TEAM_ADMIN)
def remove_member(request: ApiRequest, name: str, user: str, given: Query[WithReason]) -> None:
    change_member(name, user, None, actor=request.auth, reason=given.reason)
