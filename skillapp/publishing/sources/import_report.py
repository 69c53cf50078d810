"""The report of an import from a source. It needs no Django, since a command also reads another console's."""

from pydantic import Field

from skillapp.publishing.report import CONSEQUENCES, Report, ReportedProblem
from skillapp.spec.diagnostics import Problem

OTHER_URL = "MCP_SERVER_EXISTS"
"""The code of the refusal to let a source's name stand for another address."""


class ImportReport(Report):
    changed: list[str] = Field(default=[], description="The skills that were there before, and got a new version.")
    restored: list[str] = Field(default=[], description="The pruned skills that pruning brought back with their tools.")

    @property
    def all_refused(self) -> bool:
        return all(skill.status == "refused" for skill in self.skills)

    @property
    def counts(self) -> dict[str, int]:
        return super().counts | {"restored": len(self.restored)}


def warning(reason: str, fix: str = "", rule: str = "") -> ReportedProblem:
    return ReportedProblem(**Problem("warning", reason, rule=rule, fix=fix).as_json())


def is_for_operators(problem: ReportedProblem) -> bool:
    """The rest is lint advice for whoever writes the descriptions, and here that is the source."""
    return problem.level == "error" or problem.rule in ("", *CONSEQUENCES)
