from ninja import Query, Router

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.errors import NotFound
from skillapp.gates.replay.gate import AnnotatedReplay, annotated
from skillapp.gates.replay.impact import DAYS, ImpactReport, assess_impact
from skillapp.gates.replay.replay import ReplayOptions, ReplayReport, last_replay, replay_version
from skillapp.runtime.current import current_runtime

router = Router(tags=["Releases"])
USUAL_OPTIONS = ReplayOptions()


@router.post("/skills/{name}/versions/{version}/replay", auth=ApiKey(Right.PUBLISH), response=AnnotatedReplay)
def replay_calls(request: ApiRequest, name: str, version: str, body: ReplayOptions = USUAL_OPTIONS) -> ReplayReport:
    """Run stable's last logged calls on this version. For a skill that writes, only the arguments are checked."""
    return annotated(replay_version(name, version, body, actor=request.auth, call=current_runtime().call))


@router.get("/skills/{name}/versions/{version}/replay", auth=ApiKey(Right.VIEW), response=AnnotatedReplay)
def read_replay(request: ApiRequest, name: str, version: str) -> ReplayReport:
    """The last replay on this version."""
    if report := last_replay(get_version(get_skill(name), version)):
        return annotated(report)
    raise NotFound(f"No calls have been replayed on {name} {version}.", hint="POST to this address to do so.")


@router.get("/skills/{name}/versions/{version}/impact", auth=ApiKey(Right.VIEW), response=ImpactReport)
def read_impact(
    request: ApiRequest,
    name: str,
    version: str,
    days: int = Query(DAYS, ge=1, le=400),
) -> ImpactReport:
    """Which keys sent which recent calls that this version would refuse."""
    return assess_impact(name, version, actor=request.auth, days=days)
