from typing import TYPE_CHECKING, Annotated, Any

import typer

from skillapp.cli.commands.lifecycle import PANEL, OverrideGates, Repeatable, Version, warn_before
from skillapp.cli.output import AsJson, Reason, print_json, stderr, stdout
from skillapp.cli.releases import print_rollout, print_rollouts, wait_for, warn_of_other_settings, went_well
from skillapp.cli.remote import Key, Url, connect
from skillapp.errors import Refusal

if TYPE_CHECKING:
    from skillapp.cli.release_clients import Releases
    from skillapp.releases.report_schema import RolloutDetail

app = typer.Typer()
rollout = typer.Typer(help="Release a version gradually.", no_args_is_help=True)
app.add_typer(rollout, name="rollout", rich_help_panel=PANEL)


def _criterion(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="What healthy takes, at each step")


Percent = Annotated[float | None, typer.Option(min=0, max=100, help="The canary's share.")]
Auto = Annotated[bool | None, typer.Option("--auto/--manual", help="Climb when healthy, and abort when worse.")]
Steps = Annotated[str | None, typer.Option(help="Rising percentages, such as 10,25,50.")]
Users = Annotated[list[str] | None, typer.Option("--named-user", help="A user id to put on the canary. Repeatable.")]
Keys = Annotated[list[str] | None, typer.Option("--named-key", help="A key's name to put on the canary. Repeatable.")]
Shadow = Annotated[
    bool | None,
    typer.Option("--shadow/--no-shadow", help="Compare answers before any user gets it. `set --no-shadow` ends that."),
]
WatchResults = Annotated[
    bool | None, typer.Option("--watch-results/--no-watch-results", help="Hold the release when its results change.")
]
Ignore = Annotated[list[str] | None, typer.Option(help="A result field that may change. Repeatable.")]
MinCalls = Annotated[int | None, _criterion("Calls on the canary. At first 100.")]
MinKeys = Annotated[int | None, _criterion("Users or sessions on the canary. At first 10.")]
MinSeconds = Annotated[float | None, _criterion("Time. At first 600.")]
FaultMargin = Annotated[float | None, _criterion("Points of faults over stable's. At first 2.")]
RejectionMargin = Annotated[float | None, _criterion("Points of declined and invalid calls. At first 10.")]
SlowMargin = Annotated[float | None, _criterion("Points of slow calls. At first 10.")]
Wait = Annotated[
    bool,
    typer.Option("--wait", help="Exit 0 once it is promoted (or, if manual, healthy); 1 once it is aborted or worse."),
]
Timeout = Annotated[float | None, typer.Option(min=0, help="Stop waiting after this many seconds, and exit 1.")]
FailOnHold = Annotated[bool, typer.Option("--fail-on-hold", help="Wait, and exit 1 as soon as the release is held.")]
Canary = Annotated[str, typer.Argument(help="Only the release of this version.", show_default="the running one")]


@rollout.command()
def start(
    context: typer.Context,
    skill: str,
    version: Version,
    percent: Percent = None,
    auto: Auto = None,
    steps: Steps = None,
    named_users: Users = None,
    named_keys: Keys = None,
    shadow: Shadow = None,
    watch_results: WatchResults = None,
    ignore: Ignore = None,
    min_calls: MinCalls = None,
    min_keys: MinKeys = None,
    min_seconds: MinSeconds = None,
    fault_margin: FaultMargin = None,
    rejection_margin: RejectionMargin = None,
    slow_margin: SlowMargin = None,
    reason: Reason = "",
    override_gates: OverrideGates = False,
    repeatable: Repeatable = False,
    wait: Wait = False,
    timeout: Timeout = None,
    fail_on_hold: FailOnHold = False,
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Give a share of a skill's calls to another version. If that is done already, nothing changes."""
    settings, releases = plan_settings(context), _releases(url, key)
    warn_before(releases.console, "activate", skill, version)
    terms: dict[str, Any] = {"reason": reason, "override_gates": override_gates}
    try:
        started = releases.start(skill, version, settings, repeatable=True, **terms)
    except Refusal as refusal:
        if refusal.code == "ALREADY_STABLE":
            if as_json:
                print_json({"skill": skill, "version": releases.status(skill, version).version, "state": "stable"})
            else:
                stdout.print(f"{refusal.message} Nothing was changed.")
            return
        if repeatable or refusal.code != "REASON_REQUIRED":
            raise
        started = releases.start(skill, version, settings, **terms)
        stderr.print(f"warning: {refusal.message} It is released again. --repeatable prevents that.", style="yellow")
    warn_of_other_settings(started, settings)
    _report(started, releases, as_json, wait, timeout, fail_on_hold)


@rollout.command("set")
def change(
    context: typer.Context,
    skill: str,
    percent: Percent = None,
    auto: Auto = None,
    steps: Steps = None,
    named_users: Users = None,
    named_keys: Keys = None,
    shadow: Shadow = None,
    watch_results: WatchResults = None,
    ignore: Ignore = None,
    min_calls: MinCalls = None,
    min_keys: MinKeys = None,
    min_seconds: MinSeconds = None,
    fault_margin: FaultMargin = None,
    rejection_margin: RejectionMargin = None,
    slow_margin: SlowMargin = None,
    reason: Reason = "",
    wait: Wait = False,
    timeout: Timeout = None,
    fail_on_hold: FailOnHold = False,
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Change a running release. Names that are given replace the earlier ones, and "" clears them."""
    if not (settings := plan_settings(context)):
        raise typer.BadParameter("Give something to change, such as --percent 25.")
    releases = _releases(url, key)
    _report(releases.change(skill, settings, reason), releases, as_json, wait, timeout, fail_on_hold)


@rollout.command()
def status(
    skill: str,
    wait: Wait = False,
    timeout: Timeout = None,
    fail_on_hold: FailOnHold = False,
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Show a skill's latest release, with its verdict."""
    releases = _releases(url, key)
    _report(releases.latest(skill), releases, as_json, wait, timeout, fail_on_hold)


@rollout.command("list")
def list_all(
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many.")] = 20,
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """List releases, newest first."""
    print_rollouts(_releases(url, key).newest(limit), as_json)


@rollout.command()
def pause(skill: str, reason: Reason = "", url: Url = "", key: Key = "", as_json: AsJson = False) -> None:
    """Keep the present share. An automatic release is still aborted if it proves worse."""
    print_rollout(_releases(url, key).order(skill, "pause", reason), as_json)


@rollout.command()
def resume(
    skill: str,
    reason: Reason = "",
    wait: Wait = False,
    timeout: Timeout = None,
    fail_on_hold: FailOnHold = False,
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Let a paused release go on. For a held one, this accepts the change in its results."""
    releases = _releases(url, key)
    _report(releases.order(skill, "resume", reason), releases, as_json, wait, timeout, fail_on_hold)


@rollout.command()
def promote(
    skill: str, version: Canary = "", reason: Reason = "", url: Url = "", key: Key = "", as_json: AsJson = False
) -> None:
    """Make the canary stable now."""
    print_rollout(_releases(url, key).conclude(skill, version, reason, promote=True), as_json)


@rollout.command()
def abort(
    skill: str, version: Canary = "", reason: Reason = "", url: Url = "", key: Key = "", as_json: AsJson = False
) -> None:
    """Withdraw the canary now."""
    print_rollout(_releases(url, key).conclude(skill, version, reason, promote=False), as_json)


def _releases(url: str, key: str) -> "Releases":
    from skillapp.cli.release_clients import Releases

    return Releases(connect(url, key))


def plan_settings(context: typer.Context) -> dict[str, Any]:
    from skillapp.releases.plan import Plan, read_steps

    given = {name: value for name in Plan.model_fields if (value := context.params.get(name)) not in (None, (), [])}
    if "steps" in given:
        try:
            given["steps"] = read_steps(given["steps"])
        except ValueError as error:
            raise typer.BadParameter(str(error), param_hint="--steps") from None
    for names in given.keys() & {"named_users", "named_keys", "ignore"}:
        given[names] = [name for name in given[names] if name]
    Plan().changed(given)  # JSON could not carry a NaN to another console, to be refused there
    return given


def _report(
    shown: "RolloutDetail",
    releases: "Releases",
    as_json: bool,
    wait: bool,
    timeout: float | None,
    fail_on_hold: bool,
) -> None:
    if waits := wait or fail_on_hold or timeout is not None:
        shown = wait_for(shown, releases.read, timeout, fail_on_hold=fail_on_hold)
    print_rollout(shown, as_json, releases.console.options)
    raise typer.Exit(1 if waits and not went_well(shown) else 0)
