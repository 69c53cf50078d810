"""What a type of source supplies, so that one flow imports and refreshes them all."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from skillapp.access.actor import Actor, Right
from skillapp.models.catalog import Skill
from skillapp.publishing.report import ReportedSkill
from skillapp.spec.diagnostics import Problem
from skillapp.spec.model import SkillSpec


class Terms(Protocol):
    """A plain pydantic model that says how a source is read. It holds no secret's value."""

    name: str

    def model_dump(self, *, mode: str = ..., include: Any = ...) -> dict[str, Any]: ...


T = TypeVar("T")


@dataclass(frozen=True)
class Definition:
    tool: str
    """What the source calls the tool."""
    files: Mapping[str, bytes]
    """The skill's folder. An unchanged tool must give the same bytes at every reading."""
    problems: Sequence[Problem] = ()
    """An error refuses this tool alone."""


@dataclass(frozen=True)
class Offer:
    """One reading of a source."""

    skills: Mapping[str, Definition]
    """The selected tools, by the names of their skills."""
    tools: Collection[str]
    """Every tool at the source, selected or not."""
    problems: Sequence[Problem] = ()
    complete: bool = True
    """No tool is taken for gone after a reading that may have missed some."""
    secrets: Collection[str] = ()
    """The secrets that the source itself asks for, beside those of its terms."""
    held: Collection[str] = ()
    """The skills that wait, even when an operator imports them."""


class SourceType(ABC, Generic[T]):
    name: ClassVar[str]
    scheme: ClassVar[str]
    """Its skills have the source `SCHEME:NAME`."""
    label: ClassVar[str]
    icon: ClassVar[str]
    kind: ClassVar[str]
    """The kind of its skills."""
    terms: ClassVar[Any]
    runs_programs: ClassVar[bool] = False
    """Its versions then need an operator's approval, as those that are given secrets do."""
    right: ClassVar[Right] = Right.PUBLISH
    """It takes this to import or refresh one."""

    @abstractmethod
    def address(self, terms: T) -> str: ...

    @abstractmethod
    def secrets(self, terms: T) -> list[str]:
        """The names of the secrets that its skills get."""

    @abstractmethod
    def read(self, terms: T, team: str) -> Offer:
        """Reads it with the secrets that the team has. Raises a `Refusal` if it cannot, and never waits for ever."""

    @abstractmethod
    def tool_of(self, spec: SkillSpec) -> str:
        """The `Definition.tool` that a stored version was made from."""

    def check(self, terms: T) -> None:
        """Refuses unusable terms, before anything is sent."""
        return

    def authorize(self, terms: T, actor: Actor, team: str) -> None:
        """Refuses terms that take more than `right` in the source's team, before anything is started."""
        return

    def check_offer(self, terms: T, offer: Offer) -> None:
        """Refuses an import whose terms do not fit what the source offers. A refresh does not ask."""
        return

    def selecting(self, terms: T, tools: list[str]) -> T:
        """The terms under which only these tools are read. Terms with no field `tools` need their own way."""
        return terms.model_copy(update={"tools": tools})  # type: ignore[attr-defined]

    def why_not_refreshed(self, terms: T) -> str:
        return ""

    def address_in(self, spec: SkillSpec) -> str:
        """The address that a version calls, by which a forgotten source is known again."""
        return ""

    def describe(self, reported: ReportedSkill, definition: Definition, earlier: Skill | None) -> None:
        """Adds what an operator should hear of an accepted tool. `earlier` is its skill before the import."""
        return
