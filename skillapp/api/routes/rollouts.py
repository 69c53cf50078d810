from typing import Any, Literal

from ninja import Query, Router
from pydantic import Field

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.access.teams import in_teams, require_team, skills_allowed
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.api.schemas import WithReason
from skillapp.catalog.dependents import version_warnings
from skillapp.models.fields import storable
from skillapp.publishing import releasing
from skillapp.publishing.release_status import ReleaseStatus
from skillapp.releases import queries, rollouts
from skillapp.releases.plan import Plan
from skillapp.releases.report import detail, report
from skillapp.releases.report_schema import RolloutDetail, RolloutReport
from skillapp.runtime.current import current_runtime

router = Router(tags=["Releases"])
OPERATOR, VIEWER = ApiKey(Right.OPERATE), ApiKey(Right.VIEW, anywhere=True)
NO_REASON = WithReason()


class RolloutChange(Plan, WithReason):
    def settings(self) -> dict[str, Any]:
        return self.model_dump(include=set(Plan.model_fields), exclude_unset=True)


class RolloutStart(RolloutChange):
    version: str
    override_gates: bool = Field(default=False, description="Go ahead without the required gates. It needs a reason.")
    repeatable: bool = Field(
        False,
        description="Answer with this version's release if it runs or was promoted. "
        "One that was aborted or rolled back starts again only for a reason not given before.",
    )


class Conclusion(WithReason):
    version: str = Field(
        default="", description="Only the release of this version. By default, the one that is running."
    )
    repeatable: bool = Field(default=False, description="Answer with the release if it has ended this way already.")

    def apply(self, name: str, actor: Actor, *, promote: bool) -> RolloutDetail:
        terms = self.model_dump(exclude={"version"})
        return detail(rollouts.conclude_rollout(name, self.version, promote=promote, actor=actor, **terms))


class VersionRelease(RolloutChange):
    override_gates: bool = Field(default=False, description="Go ahead without the required gates. It needs a reason.")
    salt: str = Field(
        default="", pattern="^[0-9a-z]{0,16}$", description="Releases with one salt choose the same end users."
    )


class StartedRollout(RolloutDetail):
    warnings: list[str] = Field(description="What a breaking version does to the skill's callers and workflows.")


class RolloutListing(Paging):
    skill: str | None = None
    team: str | None = None
    state: Literal["running", "promoted", "aborted"] | None = None


THE_RUNNING_ONE, USUAL_RELEASE = Conclusion(), VersionRelease()


@router.post("/skills/{name}/rollout", auth=OPERATOR, response=StartedRollout)
def start_rollout(request: ApiRequest, name: str, body: RolloutStart) -> StartedRollout:
    """Give a share of the calls to another version. Without `auto` it is judged, but only operators move it."""
    terms = body.model_dump(include={"reason", "override_gates", "repeatable"})
    started = rollouts.start_rollout(name, body.version, body.settings(), actor=request.auth, **terms)
    return StartedRollout(**dict(detail(started)), warnings=version_warnings(name, body.version))


@router.get("/skills/{name}/rollout", auth=VIEWER, response=RolloutDetail)
def read_latest_rollout(request: ApiRequest, name: str) -> RolloutDetail:
    """The release that is running, or else the last one."""
    return detail(queries.latest_rollout(name))


@router.patch("/skills/{name}/rollout", auth=OPERATOR, response=RolloutDetail)
def change_rollout(request: ApiRequest, name: str, body: RolloutChange) -> RolloutDetail:
    """Only the fields that are given change."""
    return detail(rollouts.change_rollout(name, body.settings(), actor=request.auth, reason=body.reason))


@router.post("/skills/{name}/rollout/pause", auth=OPERATOR, response=RolloutDetail)
def pause_rollout(request: ApiRequest, name: str, body: WithReason = NO_REASON) -> RolloutDetail:
    """Keep the present share. An automatic release is still aborted if it proves worse."""
    return detail(rollouts.pause_rollout(name, actor=request.auth, reason=body.reason))


@router.post("/skills/{name}/rollout/resume", auth=OPERATOR, response=RolloutDetail)
def resume_rollout(request: ApiRequest, name: str, body: WithReason = NO_REASON) -> RolloutDetail:
    """For a held release, this accepts its `changes` and goes on watching for others."""
    return detail(rollouts.resume_rollout(name, actor=request.auth, reason=body.reason))


@router.post("/skills/{name}/rollout/promote", auth=OPERATOR, response=RolloutDetail)
def promote_rollout(request: ApiRequest, name: str, body: Conclusion = THE_RUNNING_ONE) -> RolloutDetail:
    """Make the canary stable, whatever the verdict."""
    return body.apply(name, request.auth, promote=True)


@router.post("/skills/{name}/rollout/abort", auth=OPERATOR, response=RolloutDetail)
def abort_rollout(request: ApiRequest, name: str, body: Conclusion = THE_RUNNING_ONE) -> RolloutDetail:
    return body.apply(name, request.auth, promote=False)


@router.post("/skills/{name}/versions/{version}/release", auth=ApiKey(Right.PUBLISH), response=ReleaseStatus)
def release_version(
    request: ApiRequest, name: str, version: str, body: VersionRelease = USUAL_RELEASE
) -> ReleaseStatus:
    """Runs the required gates, then starts the release, or activates a first version. Asking again changes nothing."""
    terms = body.model_dump(include={"reason", "override_gates", "salt"})
    return releasing.release_version(name, version, body.settings(), actor=request.auth, host=current_runtime, **terms)


@router.get("/skills/{name}/versions/{version}/release", auth=VIEWER, response=ReleaseStatus)
def read_release_status(request: ApiRequest, name: str, version: str) -> ReleaseStatus:
    """Whether the version serves, and if not, what it waits for or what became of it."""
    return releasing.release_status(name, version, actor=request.auth)


@router.get("/rollouts", auth=VIEWER, response=Page[RolloutReport])
def list_rollouts(request: ApiRequest, listing: Query[RolloutListing]) -> dict[str, Any]:
    """Newest first."""
    wanted = {"skill__name": listing.skill and storable(listing.skill), "state": listing.state}
    rows = queries.rollouts().filter(**{column: value for column, value in wanted.items() if value})
    rows = rows.filter(skills_allowed(request.auth, Right.VIEW, "skill__name"))
    if listing.team:
        require_team(listing.team)
        rows = rows.filter(in_teams([listing.team], "skill__name"))
    if (after := listing.after(int)) is not None:
        rows = rows.filter(pk__lt=after)
    return listing.page(rows[: listing.limit + 1], key=lambda rollout: rollout.pk, show=report)


@router.get("/rollouts/{id}", auth=VIEWER, response=RolloutDetail)
def read_rollout(request: ApiRequest, id: int) -> RolloutDetail:
    rollout = queries.get_rollout(id)
    authorize(request.auth, Right.VIEW, rollout.skill.name)
    return detail(rollout)
