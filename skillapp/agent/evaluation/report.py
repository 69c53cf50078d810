"""An evaluation as the API and the command give it."""

import dataclasses
from typing import Any, Literal

from pydantic import BaseModel, Field

from skillapp.agent.evaluation.runs import findings_of
from skillapp.config.message import Message, Text
from skillapp.models.agent import Evaluation


class LastRun(BaseModel):
    id: int
    selection_accuracy: float | None
    argument_accuracy: float | None
    fixed: list[str]
    broken: list[str]


class EvaluationReport(BaseModel):
    id: int
    name: str
    model: str
    state: Literal["running", "finished", "stopped"]
    problem: Text = Field(description="Why it stopped before its end.")
    total: int
    selection_accuracy: float | None
    argument_accuracy: float | None
    passed: int
    scores: dict[str, str] = Field(description="`selection`, `arguments` and `overall`, in words.")
    confusions: list[dict[str, Any]]
    last_run: LastRun | None
    cases: list[dict[str, Any]] = Field(description="The cases that have been scored, in order.")


def evaluation_report(evaluation: Evaluation) -> EvaluationReport:
    findings = findings_of(evaluation)
    score, change = findings.score, findings.change
    finished, running = evaluation.state == Evaluation.State.FINISHED, evaluation.running
    return EvaluationReport(
        id=evaluation.pk,
        name=evaluation.name,
        model=evaluation.model,
        state="running" if running else "finished" if finished else "stopped",
        problem="" if running or finished else evaluation.problem or Message("The console stopped while it ran."),
        total=evaluation.total,
        selection_accuracy=score.selection.rate,
        argument_accuracy=score.arguments.rate,
        passed=score.overall.right,
        scores={"selection": str(score.selection), "arguments": str(score.arguments), "overall": str(score.overall)},
        confusions=[dataclasses.asdict(confusion) for confusion in score.confusions],
        last_run=LastRun(
            id=change.before.pk,
            selection_accuracy=change.before.selection,
            argument_accuracy=change.before.argument_accuracy,
            fixed=[scored.case.request for scored in change.fixed],
            broken=[scored.case.request for scored in change.broken],
        )
        if change
        else None,
        cases=[scored.model_dump() | {"passed": scored.passed} for scored in findings.results],
    )
