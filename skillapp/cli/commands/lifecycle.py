from typing import Annotated, Any

import typer

from skillapp.access.actor import Actor
from skillapp.cli.output import AsJson, Reason, print_json, stdout, warn_first
from skillapp.cli.remote import Console, Key, Url, connect, route

app = typer.Typer()
PANEL = "Release"

Version = Annotated[str, typer.Argument(help="Its number, or the start of its digest.")]
Repeatable = Annotated[
    bool,
    typer.Option("--repeatable", help="For a job: bring back a withdrawn version only for a reason not given before."),
]
OverrideGates = Annotated[
    bool, typer.Option("--override-gates", help="Go ahead without the required gates. It needs a reason.")
]


@app.command(rich_help_panel=PANEL)
def enable(skill: str, reason: Reason = "", url: Url = "", key: Key = "", as_json: AsJson = False) -> None:
    """Let a skill take calls."""
    _show(_change(connect(url, key), skill, "enable", reason=reason), as_json)


@app.command(rich_help_panel=PANEL)
def disable(skill: str, reason: Reason = "", url: Url = "", key: Key = "", as_json: AsJson = False) -> None:
    """Refuse a skill's calls. A release under way is paused."""
    console = connect(url, key)
    warn_before(console, "disable", skill)
    _show(_change(console, skill, "disable", reason=reason), as_json)


@app.command(rich_help_panel=PANEL)
def retire(skill: str, reason: Reason = "", url: Url = "", key: Key = "", as_json: AsJson = False) -> None:
    """Take a skill out of every listing, and keep its history. `unretire` brings it back."""
    console = connect(url, key)
    warn_before(console, "retire", skill)
    _change(console, skill, "retire", reason=reason)
    if as_json:
        print_json({"name": skill, "retired": True})
    else:
        stdout.print(f"{skill} is retired.")


@app.command(rich_help_panel=PANEL)
def unretire(skill: str, reason: Reason = "", url: Url = "", key: Key = "", as_json: AsJson = False) -> None:
    """Restore a retired skill, with its switch and stable version as they were."""
    _show(_change(connect(url, key), skill, "restore", reason=reason), as_json)


@app.command(rich_help_panel=PANEL)
def activate(
    skill: str,
    version: Version,
    reason: Reason = "",
    override_gates: OverrideGates = False,
    repeatable: Repeatable = False,
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Give a version every call at once."""
    console = connect(url, key)
    warn_before(console, "activate", skill, version)
    terms = {"reason": reason, "override_gates": override_gates, "repeatable": repeatable}
    _show(_change(console, skill, "activate", version, **terms), as_json)


@app.command(rich_help_panel=PANEL)
def rollback(
    skill: str,
    leaving: Annotated[
        str | None,
        typer.Option("--from", metavar="VERSION", help="The version to leave. Running it again then changes nothing."),
    ] = None,
    reason: Reason = "",
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Return to the previous stable version."""
    if leaving == "":
        raise typer.BadParameter("It is empty.", param_hint="--from")
    console = connect(url, key)
    warn_before(console, "rollback", skill, leaving or "")
    _show(_change(console, skill, "rollback", leaving, reason=reason), as_json)


def warn_before(console: Console, change: Any, skill: str, version: str = "") -> None:
    def here(actor: Actor) -> Any:
        from skillapp.catalog.change_warnings import warnings_before

        return {"warnings": warnings_before(change, skill, version, actor=actor)}

    path, params = route("skills", skill, "warnings"), {"before": change, "version": version}
    warn_first(console.perform(here, "GET", path, expect="warnings", params=params)["warnings"])


def _change(console: Console, name: str, action: str, version: str | None = None, **terms: Any) -> Any:
    """`action` is the last part of the change's route."""

    def here(actor: Actor) -> Any:
        from skillapp.catalog import lifecycle
        from skillapp.catalog.lookup import get_skill

        operations: dict[str, Any] = {
            "enable": lifecycle.enable_skill,
            "disable": lifecycle.disable_skill,
            "retire": lifecycle.retire_skill,
            "restore": lifecycle.restore_skill,
            "activate": lifecycle.activate_version,
            "rollback": lifecycle.roll_back_skill,
        }
        operations[action](name, *(() if version is None else (version,)), actor=actor, **terms)
        skill = get_skill(name)
        return {"name": skill.name, "enabled": skill.enabled, "version": skill.stable.number if skill.stable else None}

    body = terms if version is None else terms | {"version": version}
    return console.perform(here, "POST", route("skills", name, action), expect="enabled", json=body)


def _show(state: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json({field: state[field] for field in ("name", "enabled", "version")})
    else:
        stable = f"{state['version']} is stable" if state["version"] else "has no stable version"
        stdout.print(f"{state['name']} is {'enabled' if state['enabled'] else 'disabled'}, and {stable}.")
