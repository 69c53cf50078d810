import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skillapp.cli.commands import rollout as plan
from skillapp.cli.commands.lifecycle import OverrideGates
from skillapp.cli.output import AsJson, Reason, at_terminal, print_json, warn_first
from skillapp.cli.publishing import print_next_step, print_report, publish_here, showing_progress
from skillapp.cli.remote import Console, Key, RemoteConsole, Url, connect
from skillapp.spec.versions import COMMIT

if TYPE_CHECKING:
    from skillapp.publishing.report import Report
    from skillapp.spec.sources.source_parsing import GitSource

app = typer.Typer()


@app.command(rich_help_panel="Write skills")
def publish(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A skill, a Python file, a tree of skills, a zip or a git URL.")],
    ref: Annotated[str, typer.Option(help="The git branch, tag or commit.")] = "",
    subfolder: Annotated[str, typer.Option(help="Only this folder of the source.")] = "",
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only the skill of this name. It may be repeated.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and store nothing.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Refuse a skill that has lint warnings.")] = False,
    activate: Annotated[bool, typer.Option("--activate", help="Put each version into service at once.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Retire the skills that are gone from this source.")] = False,
    team: Annotated[str, typer.Option(help="The team that the skills belong to. A team's key needs none.")] = "",
    commit: Annotated[str, typer.Option(help="The commit that a zip or a built folder was made from.")] = "",
    reason: Reason = "",
    rollout: Annotated[
        bool, typer.Option("--rollout", help="Run the required gates, and start an automatic release of each change.")
    ] = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Exit 0 once all are promoted, and 1 if any is aborted, declined or held.")
    ] = False,
    timeout: Annotated[
        float | None, typer.Option(min=0, help="Stop waiting after this many seconds, and exit 3.")
    ] = None,
    fail_on_hold: Annotated[
        bool | None,
        typer.Option("--fail-on-hold/--wait-on-hold", help="A held release ends the wait, unless you wait on it."),
    ] = None,
    percent: plan.Percent = None,
    auto: plan.Auto = None,
    steps: plan.Steps = None,
    named_users: plan.Users = None,
    named_keys: plan.Keys = None,
    shadow: plan.Shadow = None,
    watch_results: plan.WatchResults = None,
    ignore: plan.Ignore = None,
    min_calls: plan.MinCalls = None,
    min_keys: plan.MinKeys = None,
    min_seconds: plan.MinSeconds = None,
    fault_margin: plan.FaultMargin = None,
    rejection_margin: plan.RejectionMargin = None,
    slow_margin: plan.SlowMargin = None,
    override_gates: OverrideGates = False,
    url: Url = "",
    key: Key = "",
    label: Annotated[str, typer.Option(help="With --url: the source's name, the same from any machine.")] = "",
    as_json: AsJson = False,
) -> None:
    """Store each skill that is found as a new version, and with --rollout release it."""
    from skillapp.spec.sources.local import locate

    place = locate(source, ref, subfolder)
    if isinstance(place, Path) and not place.exists():
        raise typer.BadParameter(f"{place} does not exist.")
    if label and not url:
        raise typer.BadParameter("--label needs --url.")
    if commit and not (isinstance(place, Path) and re.fullmatch(COMMIT, commit.lower())):
        said = "Give 7 to 64 hexadecimal digits." if isinstance(place, Path) else "For a repository, use --ref."
        raise typer.BadParameter(said, param_hint="--commit")
    settings, waits = plan.plan_settings(context), wait or timeout is not None or fail_on_hold is not None
    if not rollout and (settings or waits or override_gates):
        raise typer.BadParameter("--wait and the settings of a release need --rollout.")
    if rollout and (activate or dry_run):
        raise typer.BadParameter(f"--rollout does not go with {'--activate' if activate else '--dry-run'}.")
    choices: dict[str, Any] = {"dry_run": dry_run, "strict": strict, "activate": activate, "prune": prune}
    given = {"only": only, "team": team, "commit": commit.lower(), "reason": reason}
    console = connect(url, key)
    report = _publish(place, choices | {name: value for name, value in given.items() if value}, console, label)
    if not as_json:
        print_report(report, digests=True)
    if not rollout:
        if as_json:
            print_json(report.model_dump())
        else:
            print_next_step(report, console.options)
        raise typer.Exit(int(report.failed))
    from skillapp.cli.following import Follower, Request
    from skillapp.cli.release_clients import Releases

    request = Request({"auto": True} | settings, reason, override_gates, waits, timeout, fail_on_hold is not False)
    follower = Follower(report, Releases(console), request)
    code = follower.run()
    if as_json:
        print_json(report.model_dump() | {"releases": [each.as_json() for each in follower.followed]})
    else:
        follower.print_results()
    raise typer.Exit(1 if report.failed else int(code))


def _publish(place: "Path | GitSource", choices: dict[str, Any], console: Console, label: str) -> "Report":
    from skillapp.cli.sending import send_source

    if isinstance(console, RemoteConsole):
        with showing_progress() as progress:
            return send_source(place, choices, console, progress, label)
    if "only" in choices:
        choices["only"] = dict.fromkeys(choices["only"], "")
    with showing_progress() as progress:
        report = publish_here(place, console.actor, progress, **choices, ask_first=at_terminal())
    if report.dry_run and not choices["dry_run"]:
        warn_first(report.erasures)
        with showing_progress() as progress:
            report = publish_here(place, console.actor, progress, **choices)
    return report
