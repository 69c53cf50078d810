"""Releases, replays and impact in a terminal."""

import json
from collections.abc import Callable
from functools import partial
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any

from rich.table import Table
from rich.text import Text

from skillapp.cli.output import print_json, stderr, stdout
from skillapp.cli.remote import through_outage

if TYPE_CHECKING:
    from skillapp.releases.report_schema import Rate, RolloutDetail, RolloutReport, ShadowReport, TimelineEntry

POLL_SECONDS = 0.5
_EVENTS = {"fault": "Faults and timeouts", "rejection": "Declined or invalid", "slow": "Slow"}
_FLAGS = {"empty": "Empty", "error_like": "Like an error", "unusual": "Unusual", "unexpected": "Breaking a rule"}


def wait_for(
    shown: "RolloutDetail", read: Callable[[int], "RolloutDetail"], timeout: float | None, *, fail_on_hold: bool = False
) -> "RolloutDetail":
    """Returns the release once it is decided, or the time is up. Its timeline goes to stderr as it happens."""
    deadline, told = None if timeout is None else monotonic() + timeout, 0
    while True:
        tell_events(shown.timeline[told:])
        told = len(shown.timeline)
        if went_well(shown) is not None or (fail_on_hold and shown.held):
            return shown
        if deadline is not None and monotonic() >= deadline:
            outlook = "The release stays held." if shown.held else "The release goes on."
            stderr.print(f"Still undecided after {timeout:g} seconds. {outlook}")
            return shown
        sleep(POLL_SECONDS)
        shown = through_outage(partial(read, shown.id), deadline)


def tell_events(events: list["TimelineEntry"], about: str = "") -> None:
    for event in events:
        stderr.print(f"{event.at.astimezone():%H:%M:%S} {about}{event.text} {event.reason}".strip())


def warn_of_other_settings(shown: "RolloutDetail", settings: dict[str, Any]) -> None:
    """Starting a release again changes nothing, so it says which of the given settings the release does not have."""
    present = shown.model_dump() | shown.criteria.model_dump()
    has_moved = shown.shadow or any(event.kind == "percent" for event in shown.timeline)
    given = {name: value for name, value in settings.items() if not (has_moved and name in ("percent", "shadow"))}
    other = [name for name, value in given.items() if _unordered(value) != _unordered(present[name])]
    if other and shown.state == "running":
        stderr.print(
            f"warning: {shown.skill} {shown.version} was being released already, and keeps its own {', '.join(other)}."
            " `rollout set` changes that.",
            style="yellow",
        )


def _unordered(value: Any) -> Any:
    return {item.strip() if isinstance(item, str) else item for item in value} if isinstance(value, list) else value


def went_well(shown: "RolloutReport") -> bool | None:
    """Returns None while the release is undecided. A manual release never ends by itself, so its verdict decides."""
    if shown.state != "running":
        return shown.state == "promoted"
    status = shown.verdict.status
    if shown.auto or status == "collecting" or (status == "healthy" and shown.paused):
        return None
    return status == "healthy"


def print_rollout(shown: "RolloutDetail", as_json: bool, options: str = "") -> None:
    if as_json:
        print_json(shown.model_dump(mode="json"))
        return
    stdout.print(f"{shown.skill} {shown.stable_version} -> {shown.version}: {_standing(shown)}")
    why = shown.pause_reason or shown.end_reason
    if why and why != shown.verdict.reason:
        stdout.print(why)
    if shown.held:
        stdout.print(
            f"Stable takes every call. To go on all the same: skill-console rollout resume {shown.skill}{options}"
        )
    stdout.print(f"Verdict: {shown.verdict.status}. {shown.verdict.reason}")
    if shown.id_warning:
        stdout.print(f"Warning: {shown.id_warning}")
    if shown.canary.calls or shown.stable.calls:
        table = Table("", f"canary {shown.version}", f"stable {shown.stable_version}", box=None, pad_edge=False)
        table.add_row("Calls", f"{shown.canary.calls:,}", f"{shown.stable.calls:,}")
        for event, rate in shown.canary.events.items():
            table.add_row(_EVENTS[event], _rate(rate), _rate(shown.stable.events[event]))
        for kind, rate in shown.canary.flags.items():
            if rate.count or shown.stable.flags[kind].count:
                table.add_row(_FLAGS[kind], _rate(rate), _rate(shown.stable.flags[kind]))
        stdout.print("", table, sep="\n")
    if shown.shadow_report and shown.shadow_report.fields:
        _print_shadow(shown.shadow_report)


def print_rollouts(reports: list["RolloutReport"], as_json: bool) -> None:
    if as_json:
        print_json({"items": [shown.model_dump(mode="json") for shown in reports]})
        return
    table = Table("Skill", "Version", "State", "Verdict", "Started", box=None, pad_edge=False)
    for shown in reports:
        started = f"{shown.started_at.astimezone():%Y-%m-%d %H:%M}"
        table.add_row(shown.skill, shown.version, _standing(shown), shown.verdict.status, started)
    stdout.print(table if reports else "There are no releases yet. Start one with: skill-console rollout start")


def print_replay(report: dict[str, Any]) -> None:
    if not report["calls"]:
        stdout.print("{skill} {stable_version} has no logged calls to replay.".format_map(report))
        return
    counts = ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in report["counts"].items() if count)
    stdout.print("{calls} calls of {stable_version} on {version}: ".format_map(report) + f"{counts}.")
    if report["arguments_only"]:
        stdout.print("The skill writes, so only the arguments were checked.")
    for example in report["examples"]:
        stdout.print(f"{example['result'].replace('_', ' ')}  {example['call_id']}  {example['message']}".strip())
        for change in example["differences"]:
            before, after = (json.dumps(change[side], ensure_ascii=False) for side in ("before", "after"))
            said = {"added": f"added {after}", "removed": f"removed {before}", "changed": f"{before} -> {after}"}
            stdout.print(f"  {change['field'] or 'result'}: {said[change['kind']]}")
    if report["options"]["max_changed"] is not None and report["changes_note"]:
        stdout.print(report["changes_note"])


def print_impact(report: dict[str, Any]) -> None:
    masked = f" {report['masked']:,} masked calls could not be checked." if report["masked"] else ""
    stdout.print("{version} would refuse {refused:,} of {checked:,} recent calls.".format_map(report) + masked)
    for key in report["keys"]:
        if key["refused"]:
            stdout.print("{key}: {refused:,} of {checked:,}, for ".format_map(key) + ", ".join(key["fields"]))
        for example in key["examples"]:
            stdout.print(f"  {example['call_id']}  {example['message']}")


def _print_shadow(report: "ShadowReport") -> None:
    table = Table("In shadow", "", "Canary differed", "Stable differed", "Example", box=None, pad_edge=False)
    for field in report.fields:
        example = " -> ".join(side[0][:40] if side else "none" for side in (field.stable, field.canary))
        cells = (
            field.path or "result",
            field.status,
            f"{field.differed:,} of {report.pairs:,}",
            f"{field.varied:,} of {report.repeats:,}",
            example if field.stable or field.canary else "",
        )
        table.add_row(*map(Text, cells))
    stdout.print("", table, sep="\n")


def _standing(shown: "RolloutReport") -> str:
    if shown.state != "running":
        return shown.state
    state = "held" if shown.held else "paused" if shown.paused else "running"
    place = "in shadow" if shown.shadow else f"at {shown.percent:g}%"
    return f"{state} {place}, {'automatic' if shown.auto else 'manual'}"


def _rate(rate: "Rate") -> str:
    return "-" if rate.rate is None else f"{rate.count:,} ({rate.low:.1%} to {rate.high:.1%})"
