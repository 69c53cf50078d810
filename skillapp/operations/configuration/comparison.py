"""The plan of a key that may apply nothing. It runs no operation, reads no source, and shows only what it may view."""

from skillapp.access.actor import Right
from skillapp.access.authorization import allowed
from skillapp.access.teams import team_names
from skillapp.config.message import Message
from skillapp.errors import Refusal
from skillapp.monitoring.alerts.channels import list_channels
from skillapp.monitoring.alerts.rules import require_known_skill
from skillapp.operations.configuration import policy, rules, skills, sources, teams
from skillapp.operations.configuration.reconciliation import Missing, Reconciliation, with_team, written
from skillapp.operations.configuration.report import ConfigurationPlan, difference

_SHOWN_OF_CHANNELS = ("kind", "alerts", "weekly_review", "language")


def compare(work: Reconciliation) -> ConfigurationPlan:
    for section in (
        policy.apply_policy,
        teams.apply_teams,
        _compare_sources,
        sources.prune_sources,
        skills.apply_skills,
        _compare_channels,
        rules.apply_rules,
        policy.finish_policy,
        teams.prune_teams,
        _check_teams,
        _check_rules,
    ):
        section(work)
    plan = work.result()
    if hidden := _hidden_parts(work):
        plan.warnings.append(Message("This key may not view these, so they were not compared: {parts}.", parts=hidden))
    if plan.changes:
        plan.warnings.append(Message("This key may only read, so the changes were not tried. `apply` may refuse one."))
    return plan


def _compare_sources(work: Reconciliation) -> None:
    present = sources.export_sources(work.team)
    for name, entry in work.configuration.sources.items():
        path, before = f"sources.{name}", present.get(name)
        today = None if before is None else before.pop("team", work.team)
        if work.covers(path, name, entry.team, today):
            after = with_team(work.team_for("source", name, entry.team, today), written(entry, "team"))
            if (before := before and with_team(today or "", before)) != after:
                work.changes.append(difference("source", name, before, after))


def _compare_channels(work: Reconciliation) -> None:
    if not work.configuration.has("channels"):
        return
    present = {
        row["name"]: with_team(row["team"], {field: row[field] for field in _SHOWN_OF_CHANNELS})
        for row in list_channels(actor=work.actor).values("name", "team", *_SHOWN_OF_CHANNELS)
    }
    for name, entry in work.configuration.channels.items():
        before = present.pop(name, None)
        today = None if before is None else before.get("team", "")
        if work.covers(f"channels.{name}", name, entry.team, today):
            fields = entry.model_dump(mode="json", include=set(_SHOWN_OF_CHANNELS))
            if before != (after := with_team(work.team_for("channel", name, entry.team, today), fields)):
                work.changes.append(difference("channel", name, before, after))
    for name, before in present.items():
        if work.owns(team := before.get("team", "")):
            what = difference("channel", name, with_team(team, {"kind": before["kind"]}), None)
            work.remove("channels", what, lambda: None)


def _check_teams(work: Reconciliation) -> None:
    """The operations would find these misspelt names, and those of `_check_rules`."""
    file = work.configuration
    known = {None, "", *team_names(), *file.teams}
    stated = {f"sources.{name}": entry.team for name, entry in file.sources.items()}
    stated |= {f"skills.{name}": entry.team for name, entry in file.skills.items()}
    stated |= {f"channels.{name}": entry.team for name, entry in file.channels.items()}
    stated |= {f"alert_rules.{index}": entry.team for index, entry in enumerate(file.alert_rules)}
    for path, team in stated.items():
        if team and team not in known:
            hint = work.suggestion(team, filter(None, known))
            work.refuse(f"{path}.team", Refusal(Message("There is no team named {name!r}.", name=team), hint=hint))


def _check_rules(work: Reconciliation) -> None:
    file = work.configuration
    channels = {*file.channels, *list_channels(actor=work.actor).values_list("name", flat=True)}
    # A team's rule may name a shared channel, which the team's key cannot list.
    sees_all = allowed(work.actor, Right.VIEW)
    for index, entry in enumerate(file.alert_rules):
        path = f"alert_rules.{index}"
        for name in sorted(set(entry.channels) - channels) if sees_all else ():
            message = Message("There is no channel named {name!r}.", name=name)
            work.refuse(f"{path}.channels", Refusal(message, hint=work.suggestion(name, channels)))
        try:
            require_known_skill("" if entry.skill in file.skills else entry.skill)
        except Refusal as unknown:
            work.refuse(f"{path}.skill", Missing(unknown.message), difference("rule", entry.skill, None, {}))


def _hidden_parts(work: Reconciliation) -> str:
    file = work.configuration
    parts = {
        "group_map": file.has("group_map"),
        "secrets": file.has("secrets"),
        "teams.*.secrets": any(entry.secrets for entry in file.teams.values()) or (file.teams and work.options.prune),
        "channels.* (addresses and credentials)": file.channels,
    }
    return ", ".join(part for part, is_stated in parts.items() if is_stated)
