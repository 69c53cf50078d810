"""What a configuration file holds. Its JSON Schema is made from these models."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, WithJsonSchema, model_validator

from skillapp.access.oidc.group_map import MappedGroup
from skillapp.access.policy import Policy
from skillapp.catalog.skill_settings import SkillSettings, VariableName
from skillapp.config.languages import Language
from skillapp.config.message import Message
from skillapp.kinds.http.openapi.source import OpenApiSource
from skillapp.kinds.mcp.local.source import LocalSource
from skillapp.kinds.mcp.source import McpSource
from skillapp.kinds.remote import REFERENCE
from skillapp.models.alerts import Channel
from skillapp.monitoring.alerts.rules import RuleTerms
from skillapp.monitoring.alerts.targets import Target


def secret_named_by(reference: str) -> str:
    found = REFERENCE.fullmatch(reference)
    return found[2] if found and found[1] == "secrets" else ""


def reference_to(secret: str) -> str:
    return f"${{secrets.{secret}}}"


def _reference(text: str) -> str:
    """The error does not repeat the text, which may be a credential."""
    if text and not secret_named_by(text):
        raise ValueError(Message("This is a credential. Keep it as a secret, and write ${{secrets.NAME}} here."))
    return text and reference_to(secret_named_by(text))


SecretReference = Annotated[
    str, AfterValidator(_reference), WithJsonSchema({"type": "string", "pattern": r"^\$\{secrets\.\w+\}$"})
]
Name = Annotated[str, StringConstraints(min_length=1, max_length=255, pattern=r"^\S(.*\S)?$")]
OwningTeam = Annotated[
    Annotated[str, StringConstraints(max_length=40)] | None, Field(description='The team that it belongs to, or "".')
]


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_values(cls, given: Any) -> Any:
        """A key with nothing after it has its default."""
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}
        return {} if given is None else given


class PolicyEntry(Entry, Policy):
    """The choices that hold for the whole console."""


class TeamEntry(Entry):
    members: dict[Name, Literal["viewer", "author", "operator", "admin"]] = {}
    """Each user's role in the team. People who sign in at the identity provider get theirs from `group_map`."""
    secrets: list[VariableName] = []
    """The names of the team's secrets."""


class GroupEntry(Entry, MappedGroup):
    """What one of the identity provider's groups gives."""


class SkillEntry(Entry, SkillSettings):
    """What operators set on a skill. A setting that is left out has its default, or what the author wrote."""

    team: OwningTeam = None
    enabled: bool = True
    retired: bool = False
    version: Name | None = None
    """The version to keep in service, by its number or digest. By default, releases decide."""
    logs_only: bool = False
    """The skill is known only from logs and spans, so it need not be published."""


class McpEntry(Entry, McpSource):
    type: Literal["mcp"]
    name: str = Field("", exclude=True)
    team: OwningTeam = None


class OpenApiEntry(Entry, OpenApiSource):
    type: Literal["openapi"]
    name: str = Field("", exclude=True)
    team: OwningTeam = None


class LocalEntry(Entry, LocalSource):
    type: Literal["local-mcp"]
    name: str = Field("", exclude=True)
    team: OwningTeam = None


SourceEntry = McpEntry | OpenApiEntry | LocalEntry


class ChannelEntry(Entry, Target):
    kind: Channel.Kind
    team: OwningTeam = None
    url: SecretReference = ""
    """The secret that holds the address, for every kind but email."""
    secret: SecretReference = ""
    """The secret that holds the signing secret, or the mail server's password."""
    alerts: bool = True
    """It gets the notices of every rule that names no channels."""
    weekly_review: bool = False
    language: Language = Language.ENGLISH
    """Its notices and the weekly review are written in it."""


class RuleEntry(Entry, RuleTerms):
    """A rule is known by its measure, its name, and its skill or team. What is left out has the measure's default."""

    built_in: bool = False
    """It tunes the console's own rule on this measure."""
    channels: list[Name] = Field([], max_length=100)  # type: ignore[assignment]
    """The names of its channels. By default, every channel that takes alerts."""


class Configuration(BaseModel):
    """A Skill Console's configuration. A section that is left out is not managed by the file."""

    model_config = Entry.model_config

    team: Annotated[str, StringConstraints(max_length=40)] = ""
    """The file holds only this team's part, and all that it lists belongs to this team."""
    policy: PolicyEntry = PolicyEntry()
    teams: dict[Name, TeamEntry] = {}
    group_map: list[GroupEntry] = []
    """The roles that the identity provider's groups give."""
    secrets: list[VariableName] = []
    """The names of the shared secrets. Their values are set apart from the file."""
    sources: dict[Name, Annotated[SourceEntry, Field(discriminator="type")]] = {}
    """MCP servers and OpenAPI documents, whose tools are imported as skills."""
    skills: dict[Name, SkillEntry] = {}
    channels: dict[Name, ChannelEntry] = {}
    alert_rules: list[RuleEntry] = []

    @model_validator(mode="before")
    @classmethod
    def _with_empty_sections(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A heading with nothing under it is an empty section, which is not the same as none."""
        return given | {key: field.default for key, field in cls.model_fields.items() if given.get(key, "") is None}

    def has(self, section: str) -> bool:
        return section in self.model_fields_set

    @property
    def names_teams(self) -> bool:
        entries: list[Any] = [*self.sources.values(), *self.skills.values(), *self.channels.values(), *self.alert_rules]
        return bool(self.teams) or any(entry.team for entry in entries)


def configuration_schema() -> dict[str, Any]:
    schema = Configuration.model_json_schema()
    for entry in SourceEntry.__args__:
        del schema["$defs"][entry.__name__]["properties"]["name"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
