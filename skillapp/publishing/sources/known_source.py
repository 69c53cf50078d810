"""A source as it is listed. It needs no Django, since a command also reads another console's."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from skillapp.config.message import Message, Text, comma_list


class ImportedSkill(BaseModel):
    name: str
    version: str | None = Field(description="The one in service.")
    waiting: str | None = Field(description="The version that waits for an operator.")
    canary: str | None = Field(default=None, description="The version that is being gray-released.")


class KnownSource(BaseModel):
    name: str
    type: str
    team: str = Field(description="The team that it and its skills belong to. Empty for none.")
    source: str = Field(description="What its skills hold as their source.")
    address: str
    terms: dict[str, Any] = Field(description="How it is read.")
    imported_by: str
    imported_at: datetime = Field(description="When it was last read.")
    tried_at: datetime
    error: Text = Field(description="Why the last refresh failed. Empty if it did not.")
    not_refreshed: Text = Field(description="Why it cannot be refreshed. Empty if it can.")
    gone: list[str] = Field(description="Its skills that it no longer offers. They serve until they are pruned.")
    left_out: dict[str, Text] = Field(
        description="Why a skill whose tool is still there is no longer imported. It serves until it is retired."
    )
    packages: list[str] = Field(description="The versions of a local server's packages that its stable skills run.")
    refused: dict[str, Text] = Field(description="Why a tool could not be imported, by the name of its skill.")
    skills: list[ImportedSkill]

    @property
    def waiting(self) -> list[ImportedSkill]:
        return [skill for skill in self.skills if skill.waiting]

    @property
    def releasing(self) -> list[ImportedSkill]:
        return [skill for skill in self.skills if skill.canary]

    @property
    def refusals(self) -> list[tuple[str, str]]:
        """A template cannot ask `refused` for its items, since a skill may be named `items`."""
        return list(self.refused.items())

    @property
    def leftovers(self) -> list[tuple[str, str]]:
        return list(self.left_out.items())

    @property
    def package_notes(self) -> list[str]:
        idle = [package for package in self.terms.get("packages", []) if package not in self.packages]
        notes: list[str] = [Message("It runs {packages}.", packages=comma_list(self.packages))] if self.packages else []
        return notes + ([Message("The last import installed {packages}.", packages=comma_list(idle))] if idle else [])
