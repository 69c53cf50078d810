import shlex
from typing import Annotated, Any

import typer

from skillapp.access.actor import Actor
from skillapp.cli.output import AsJson, Reason, print_json
from skillapp.cli.publishing import print_line
from skillapp.cli.remote import Key, Url, connect, route
from skillapp.cli.waiting import print_diffs, print_versions

app = typer.Typer()
PANEL = "Release"

_COMMANDS = {
    "release": "rollout start {} --auto",
    "activate": "activate {}",
    "approve": "approve {}",
    "decline": "decline {} --reason REASON",
}


@app.command(rich_help_panel=PANEL)
def waiting(
    skill: Annotated[str, typer.Argument(help="Show only this skill's version, with its diff.")] = "",
    team: Annotated[str, typer.Option(help="Show only this team's versions.")] = "",
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Show the versions that wait, with their publishers, gates and replay."""

    def here(actor: Actor) -> Any:
        from skillapp.publishing.waiting import review_inbox

        return review_inbox(actor=actor, team=team, skill=skill).report(actor)

    console = connect(url, key)
    report = console.perform(here, "GET", "/waiting", expect="versions", params={"team": team, "skill": skill})
    if as_json:
        print_json(report)
    elif not report["versions"]:
        print_line(f"No version of {skill} waits." if skill else "No version waits.")
    elif skill:
        print_versions(report)
        print_diffs(report)
        version = shlex.join([skill, report["versions"][0]["version"]])
        for action in report["versions"][0]["actions"]:
            print_line(f"To {action} it: skill-console {_COMMANDS[action].format(version)}{console.options}")
    else:
        print_versions(report)
        print_line(f"To read a diff: skill-console waiting SKILL{console.options}")


@app.command(rich_help_panel=PANEL)
def approve(
    skill: str, version: str, reason: Reason = "", url: Url = "", key: Key = "", as_json: AsJson = False
) -> None:
    """Let a version have its secrets and folders, so that it can be tried before it serves."""

    def here(actor: Actor) -> None:
        from skillapp.catalog.lifecycle import approve_version

        approve_version(skill, version, actor=actor, reason=reason)

    body = {"version": version, "reason": reason}
    connect(url, key).perform(here, "POST", route("skills", skill, "approve"), expect="secret_needs", json=body)
    if as_json:
        print_json({"skill": skill, "version": version, "approved": True})
    else:
        print_line(f"{skill} {version} may have its secrets and folders.")


@app.command(rich_help_panel=PANEL)
def decline(
    skill: str,
    version: str,
    reason: Annotated[str, typer.Option(help="Shown with the version, and kept in the audit log.")],
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Take a version out of those that wait."""

    def here(actor: Actor) -> Any:
        from skillapp.catalog.lifecycle import decline_version
        from skillapp.publishing.waiting_report import DeclinedVersion

        decline_version(skill, version, actor=actor, reason=reason)
        return DeclinedVersion.of(skill, version)

    body = {"version": version, "reason": reason}
    declined = connect(url, key).perform(here, "POST", route("skills", skill, "decline"), expect="version", json=body)
    if as_json:
        print_json(declined)
    else:
        print_line(f"{declined['skill']} {declined['version']} was declined by {declined['declined_by']}.")
