"""The progress of an import, and the report of what became of each skill."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeVar

from pydantic import BaseModel, Field

from skillapp.config.message import Text
from skillapp.spec.diagnostics import Problem
from skillapp.spec.versions import VersionState

Status = Literal["published", "unchanged", "refused"]
Stage = Literal["waiting", "fetching", "reading", "publishing", "pruning"]
CONSEQUENCES = ("sample", "dependents", "takeover")
"""The rules whose warnings say what a version does to other skills and to callers. No page folds them away."""
T_co = TypeVar("T_co", covariant=True)


class _Counted(Protocol[T_co]):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[T_co]: ...


@dataclass
class Progress:
    """The publishing thread writes it, and another may read it."""

    stage: Stage = "waiting"
    done: int = 0
    total: int = 0

    def count(self, stage: Stage, work: _Counted[T_co]) -> Iterator[T_co]:
        self.stage, self.done, self.total = stage, 0, len(work)
        for item in work:
            yield item
            self.done += 1


@dataclass
class Published:
    name: str
    path: str
    status: Status
    version: str | None = None
    kind: str | None = None
    problems: list[Problem] = field(default_factory=list)
    stable: bool = False
    digest: str = ""
    content_digest: str = ""
    description: str = ""
    effects: str = ""
    secrets: tuple[str, ...] = ()
    new: bool = False
    commit: str = ""
    state: VersionState | None = None
    note: str = ""

    def reported(self) -> "ReportedSkill":
        return ReportedSkill.model_validate(vars(self) | {"problems": [problem.as_json() for problem in self.problems]})


class ReportedProblem(BaseModel):
    level: Literal["error", "warning"]
    message: Text = Field(description="Where, why and what to do, as one text.")
    reason: Text
    file: str = ""
    line: int | None = None
    rule: str = ""
    fix: Text = ""


class ReportedSkill(BaseModel):
    name: str
    version: str | None
    kind: str | None
    status: Status
    path: str
    stable: bool = Field(description="This version is the one in service.")
    digest: str
    content_digest: str = Field(default="", description="Unlike `digest`, it leaves out a file's other functions.")
    problems: list[ReportedProblem]
    description: str = ""
    effects: str = ""
    secrets: list[str] = Field(default=[], description="The names of the secrets that it needs.")
    new: bool = Field(default=False, description="The console had no skill of this name.")
    commit: str = Field(default="", description="The commit that the version was first published from, if known.")
    state: VersionState | None = None
    note: Text = Field(
        default="", description="What became of the version that these files are, or why it has no commit."
    )

    @property
    def errors(self) -> list[ReportedProblem]:
        return [problem for problem in self.problems if problem.level == "error"]

    @property
    def error_messages(self) -> tuple[str, ...]:
        """The functions of a file that cannot be imported all have the same ones."""
        return tuple(problem.message for problem in self.errors)

    @property
    def warnings(self) -> list[ReportedProblem]:
        return [problem for problem in self.problems if problem.level == "warning"]

    @property
    def consequences(self) -> list[ReportedProblem]:
        return [problem for problem in self.warnings if problem.rule in CONSEQUENCES]

    @property
    def advice(self) -> list[ReportedProblem]:
        return [problem for problem in self.warnings if problem.rule not in CONSEQUENCES]


class Report(BaseModel):
    skills: list[ReportedSkill] = []
    retired: list[str] = Field(default=[], description="The skills that pruning retired.")
    left_out: list[str] = Field(default=[], description="The source's skills that were not selected.")
    problems: list[ReportedProblem] = Field(default=[], description="Those of the source as a whole.")
    source: str = ""
    commit: str = ""
    dry_run: bool = Field(default=False, description="Nothing was stored: the report says what would happen.")

    @property
    def counts(self) -> dict[str, int]:
        statuses = [skill.status for skill in self.skills]
        counts = {status: statuses.count(status) for status in ("published", "unchanged", "refused")}
        return counts | {"retired": len(self.retired)}

    @property
    def erasures(self) -> list[str]:
        return [f"{one.name}: {each.reason}" for one in self.skills for each in one.warnings if each.rule == "sample"]

    @property
    def failed(self) -> bool:
        return any(skill.errors for skill in self.skills) or any(problem.level == "error" for problem in self.problems)
