import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skillapp.cli.home import open_home
from skillapp.cli.output import AsJson, print_json, stderr, stdout
from skillapp.errors import Unavailable

if TYPE_CHECKING:
    from skillapp.access.actor import Actor
    from skillapp.agent.evaluation.cases import Case
    from skillapp.agent.evaluation.runs import EvaluationFindings
    from skillapp.agent.evaluation.scoring import Scored

app = typer.Typer()
CaseFile = Annotated[Path | None, typer.Argument(exists=True, dir_okay=False, help="A JSON file of cases.")]


@app.command(rich_help_panel="Observe")
def evaluate(
    file: CaseFile = None,
    samples: Annotated[bool, typer.Option("--samples", help="Run the cases for the sample skills.")] = False,
    kept: Annotated[bool, typer.Option("--kept", help="Run the requests that were kept as cases.")] = False,
    trying: Annotated[
        list[str] | None, typer.Option("--try", metavar="SKILL@VERSION", help="Use this version. Repeatable.")
    ] = None,
    least: Annotated[
        float, typer.Option("--min", min=0, max=1, help="Exit 1 if a smaller share of the cases passes.")
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """Score how the model chooses skills and arguments. No skill is run."""
    if (file is not None) + samples + kept != 1:
        raise typer.BadParameter("Give one of FILE, --samples and --kept.")
    actor = open_home()
    from skillapp.agent.available_skills import read_versions
    from skillapp.agent.evaluation.runs import begin_evaluation, findings_of, get_evaluation, stop_evaluation
    from skillapp.runtime.assistant import assistant_of
    from skillapp.runtime.current import running_in_background

    name, cases = _cases(file, samples, actor)
    with running_in_background() as runtime:
        versions = read_versions(" ".join(trying or ()))
        runner = runtime.wait(begin_evaluation(assistant_of(runtime), name, cases, versions, actor=actor))
        try:
            runtime.wait(runner.run(_print_case))
        except KeyboardInterrupt:
            stop_evaluation(runner.evaluation.pk, actor=actor)
            raise
    findings = findings_of(get_evaluation(runner.evaluation.pk, actor=actor))
    if problem := findings.evaluation.problem:
        raise Unavailable(f"It stopped after {len(findings.results)} of {len(cases)} cases. {problem}")
    if as_json:
        print_json(_as_json(findings))
    else:
        _print_findings(findings)
    raise typer.Exit(1 if (findings.score.overall.rate or 0) < least else 0)


def _cases(file: Path | None, samples: bool, actor: "Actor") -> tuple[str, list["Case"]]:
    from skillapp.agent.evaluation.cases import LARGEST_FILE, kept_cases, read_cases, sample_cases

    if file is None:
        return sample_cases() if samples else kept_cases(actor=actor)
    with file.open("rb") as content:
        return file.name, read_cases(content.read(LARGEST_FILE + 1), file.name)


def _print_case(scored: "Scored") -> None:
    if scored.passed:
        why = ""
    elif scored.right_skill:
        why = scored.error or f"wrong: {', '.join(scored.wrong_parameters)}"
    else:
        why = scored.error or f"{scored.skill or 'no skill'}, not {scored.case.skill or 'no skill'}"
    request = " ".join(scored.case.request.split())[:70]
    stderr.print(f"{'pass' if scored.passed else 'FAIL'}  {request}  {why and f'({why})'}".rstrip())


def _print_findings(findings: "EvaluationFindings") -> None:
    score, change = findings.score, findings.change
    stdout.print(f"{findings.evaluation.name} on {findings.evaluation.model}")
    selection, arguments = (change.before.selection, change.before.argument_accuracy) if change else (None, None)
    stdout.print(f"Right skill      {score.selection}{_moved(score.selection.rate, selection)}")
    stdout.print(f"Right arguments  {score.arguments}{_moved(score.arguments.rate, arguments)}")
    stdout.print(f"Both             {score.overall}")
    for confusion in score.confusions:
        stdout.print(
            f"  {confusion.expected or 'no skill'} taken for {confusion.chosen or 'no skill'}: {confusion.cases}"
        )
    if change:
        stdout.print(f"Since the last run: {len(change.fixed)} fixed, {len(change.broken)} broken")
        for scored in change.broken:
            stdout.print(f"  broken: {scored.case.request}")


def _moved(now: float | None, before: float | None) -> str:
    return "" if now is None or before is None else f", {(now - before) * 100:+.1f} points"


def _as_json(findings: "EvaluationFindings") -> dict[str, Any]:
    evaluation, score, change = findings.evaluation, findings.score, findings.change
    return {
        "id": evaluation.pk,
        "name": evaluation.name,
        "model": evaluation.model,
        "selection_accuracy": score.selection.rate,
        "argument_accuracy": score.arguments.rate,
        "passed": score.overall.right,
        "confusions": [dataclasses.asdict(confusion) for confusion in score.confusions],
        "last_run": change
        and {
            "id": change.before.pk,
            "selection_accuracy": change.before.selection,
            "argument_accuracy": change.before.argument_accuracy,
            "fixed": [scored.case.request for scored in change.fixed],
            "broken": [scored.case.request for scored in change.broken],
        },
        "cases": [scored.model_dump() | {"passed": scored.passed} for scored in findings.results],
    }
