"""What the API and the command line say of the versions that wait."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel, Field

from skillapp.catalog.lookup import get_skill, get_version
from skillapp.config.message import Text
from skillapp.publishing.readiness import Action, GateResult


class WaitingVersion(BaseModel):
    skill: str
    version: str
    stable: str | None = Field(description="The version that it is compared with. Null for a new skill.")
    changes: list[Text] = Field(description="What changes in its contract.")
    breaking: bool
    secrets: list[str]
    warnings: list[Text]
    team: str
    published_by: str
    published_at: datetime
    commit: str = Field(description="Empty if it was not published from git.")
    why: list[Text] = Field(description="Why it waits.")
    gates: list[GateResult] = Field(description="Those that have run or are required, and the replay.")
    actions: list[Action] = Field(description="What the caller may do with it now.")
    who_can: Text = Field(description="Who may approve it. Empty if the caller may.")
    seen: str = Field(description="With `only` this skill and no `source`, it stands for this version alone.")


class WaitingFile(BaseModel):
    path: str
    skills: list[str] = Field(description="Those whose versions have this change.")
    diff: str
    omitted: str = Field(description="Why there is no diff.")
    lock: bool = Field(description="It is a lock file, which a package manager wrote.")


class WaitingReport(BaseModel):
    source: str | None = Field(description="Null for the inbox.")
    seen: str = Field(description="Send it back to activate or release exactly these versions.")
    versions: list[WaitingVersion]
    files: list[WaitingFile]
    more: int = Field(description="How many wait beyond these.")


class DeclinedVersion(BaseModel):
    skill: str
    version: str
    declined_by: str
    reason: str

    @classmethod
    def of(cls, name: str, number: str) -> Self:
        version = get_version(get_skill(name), number)
        return cls(
            skill=version.skill.name,
            version=version.number,
            declined_by=version.declined_by,
            reason=version.decline_reason,
        )
