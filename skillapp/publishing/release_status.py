"""How far a version is on its way into service. It needs no Django, so a command can read another console's."""

from typing import Literal

from pydantic import BaseModel, Field

from skillapp.config.message import Text
from skillapp.releases.report_schema import RolloutDetail
from skillapp.spec.versions import VersionState

WaitsFor = Literal["request", "second_person", "other_release"]


class ReleaseStatus(BaseModel):
    skill: str
    version: str
    digest: str
    content_digest: str
    commit: str
    state: VersionState
    waits_for: WaitsFor | None = Field(
        description="While it is `waiting`. With `request`, a POST to this address by this key takes it further."
    )
    message: Text
    page: str = Field(description="The path of the page that shows it.")
    gradual: bool = Field(description="It is false for a first version or instructions, which are activated instead.")
    rollout: RolloutDetail | None = Field(description="Its last release.")
    warnings: list[str] = Field(default=[], description="What putting it into service did to callers and workflows.")
