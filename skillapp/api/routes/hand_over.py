from ninja import Router
from pydantic import ConfigDict, Field

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.schemas import WithReason
from skillapp.publishing.hand_over import HandOver, hand_over

router = Router(tags=["Teams"])


class HandOverTerms(WithReason):
    model_config = ConfigDict(extra="forbid")

    team: str = Field(max_length=40, description="The team that gets it. Empty for none.")
    approve: bool = Field(False, description="What is in service may read the new team's secrets.")
    dry_run: bool = Field(False, description="Give the warnings, and change nothing.")


@router.post("/skills/{name}/hand-over", auth=ApiKey(Right.ADMINISTER), response=HandOver)
def hand_over_skill(request: ApiRequest, name: str, body: HandOverTerms) -> HandOver:
    """Gives the skill, with its versions, calls and history, to another team."""
    return hand_over([name], actor=request.auth, **body.model_dump())


@router.post("/tool-sources/{name}/hand-over", auth=ApiKey(Right.ADMINISTER, anywhere=True), response=HandOver)
def hand_over_source(request: ApiRequest, name: str, body: HandOverTerms) -> HandOver:
    """Gives the source and all of its skills to another team."""
    return hand_over([], sources=[name], actor=request.auth, **body.model_dump())
