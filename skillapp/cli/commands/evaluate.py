from functools import partial
from pathlib import Path
from time import sleep
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skillapp.access.actor import Actor
from skillapp.cli.output import AsJson, print_json, stderr, stdout
from skillapp.cli.releases import POLL_SECONDS
from skillapp.cli.remote import HomeConsole, Key, RemoteConsole, Url, connect, route, through_outage
from skillapp.errors import Unavailable

if TYPE_CHECKING:
    from skillapp.agent.evaluation.cases import Case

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
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Score how the model chooses skills and arguments. No skill is run."""
    if (file is not None) + samples + kept != 1:
        raise typer.BadParameter("Give one of FILE, --samples and --kept.")
    console = connect(url, key)
    if isinstance(console, HomeConsole):
        report = _run_here(file, samples, trying or [], console.actor)
    else:
        report = _run_there(file, samples, trying or [], console)
    if report["problem"]:
        raise Unavailable(f"It stopped after {len(report['cases'])} of {report['total']} cases. {report['problem']}")
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    raise typer.Exit(1 if report["passed"] / (len(report["cases"]) or 1) < least else 0)


def _run_here(file: Path | None, samples: bool, trying: list[str], actor: Actor) -> dict[str, Any]:
    from skillapp.agent.available_skills import read_versions
    from skillapp.agent.evaluation.report import evaluation_report
    from skillapp.agent.evaluation.runs import begin_evaluation, get_evaluation, stop_evaluation
    from skillapp.runtime.assistant import assistant_of
    from skillapp.runtime.current import running_in_background

    name, cases = _cases(file, samples, actor)
    with running_in_background() as runtime:
        versions = read_versions(" ".join(trying))
        runner = runtime.wait(begin_evaluation(assistant_of(runtime), name, cases, versions, actor=actor))
        try:
            runtime.wait(runner.run(lambda scored: _print_case(scored.model_dump() | {"passed": scored.passed})))
        except KeyboardInterrupt:
            stop_evaluation(runner.evaluation.pk, actor=actor)
            raise
    return evaluation_report(get_evaluation(runner.evaluation.pk, actor=actor)).model_dump(mode="json")


def _run_there(file: Path | None, samples: bool, trying: list[str], console: RemoteConsole) -> dict[str, Any]:
    params = {"cases": "file" if file else "samples" if samples else "kept", "try": trying}
    files = {"file": (file.name, file.read_bytes())} if file else None
    report, told = console.ask("POST", "/evaluations", expect="state", params=params, files=files), 0
    path = route("evaluations", report["id"])
    try:
        while True:
            for scored in report["cases"][told:]:
                _print_case(scored)
            if report["state"] != "running":
                return report
            told = len(report["cases"])
            sleep(POLL_SECONDS)
            report = through_outage(partial(console.ask, "GET", path, expect="state"))
    except KeyboardInterrupt:
        console.ask("POST", f"{path}/stop", expect="state")
        raise


def _cases(file: Path | None, samples: bool, actor: Actor) -> tuple[str, list["Case"]]:
    from skillapp.agent.evaluation.cases import LARGEST_FILE, kept_cases, read_cases, sample_cases

    if file is None:
        return sample_cases() if samples else kept_cases(actor=actor)
    with file.open("rb") as content:
        return file.name, read_cases(content.read(LARGEST_FILE + 1), file.name)


def _print_case(scored: dict[str, Any]) -> None:
    case = scored["case"]
    if scored["passed"]:
        why = ""
    elif scored["right_skill"]:
        why = scored["error"] or f"wrong: {', '.join(scored['wrong_parameters'])}"
    else:
        why = scored["error"] or f"{scored['skill'] or 'no skill'}, not {case['skill'] or 'no skill'}"
    request = " ".join(case["request"].split())[:70]
    stderr.print(f"{'pass' if scored['passed'] else 'FAIL'}  {request}  {why and f'({why})'}".rstrip())


def _print_report(report: dict[str, Any]) -> None:
    scores, last = report["scores"], report["last_run"]
    stdout.print(f"{report['name']} on {report['model']}")
    stdout.print(f"Right skill      {scores['selection']}{_moved(report, 'selection_accuracy')}")
    stdout.print(f"Right arguments  {scores['arguments']}{_moved(report, 'argument_accuracy')}")
    stdout.print(f"Both             {scores['overall']}")
    for each in report["confusions"]:
        stdout.print(f"  {each['expected'] or 'no skill'} taken for {each['chosen'] or 'no skill'}: {each['cases']}")
    if last:
        stdout.print(f"Since the last run: {len(last['fixed'])} fixed, {len(last['broken'])} broken")
        for request in last["broken"]:
            stdout.print(f"  broken: {request}")


def _moved(report: dict[str, Any], figure: str) -> str:
    now, before = report[figure], (report["last_run"] or {}).get(figure)
    return "" if now is None or before is None else f", {(now - before) * 100:+.1f} points"
