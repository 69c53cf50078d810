"""The sentences that explain a verdict."""

from typing import NamedTuple

from skillapp.calllog.record import JudgedEvent
from skillapp.config.message import Message, comma_list, joined
from skillapp.releases.evidence import Finding, Tally
from skillapp.results.flags import FlagKind


class Versions(NamedTuple):
    canary: str
    stable: str


def worse(finding: Finding, versions: Versions) -> str:
    if not finding.in_a_row:
        comparison = _comparison(finding.event, finding.canary, finding.stable, versions, finding.slow_ms)
        return Message("{comparison}.", comparison=comparison)
    figures = _figures(finding.canary, finding.stable, versions)
    if not finding.stable[1]:
        return Message("{canary} failed {count} calls in a row while {stable} had no calls.", **figures)
    return Message(
        "{canary} failed {count} calls in a row while {stable} failed {stable_events} of its last {stable_calls}.",
        **figures,
    )


def healthy(canary: Tally, stable: Tally, versions: Versions) -> str:
    return Message(
        "At this step {comparison}. Declined, invalid and slow calls are within their margins too.",
        comparison=_comparison(JudgedEvent.FAULT, canary.of(JudgedEvent.FAULT), stable.of(JudgedEvent.FAULT), versions),
    )


def inconclusive(event: JudgedEvent, canary: Tally, stable: Tally, slow_ms: float | None, versions: Versions) -> str:
    return Message(
        "At this step {comparison}: too many to be healthy, but not yet proof that it is worse.",
        comparison=_comparison(event, canary.of(event), stable.of(event), versions, slow_ms),
    )


def no_calls(percent: float, named: Tally, versions: Versions) -> str:
    if percent:
        return Message(
            "{canary} has had no calls at {percent:g}% yet. Without traffic there is no verdict.",
            canary=versions.canary,
            percent=percent,
        )
    faults, calls = named.of(JudgedEvent.FAULT)
    so_far = Message(
        "It failed {faults:,} of their {count:,} call.",
        "It failed {faults:,} of their {count:,} calls.",
        faults=faults,
        count=calls,
    )
    return joined(
        Message("At 0% only named users and keys get {canary}.", canary=versions.canary),
        so_far if calls else "",
        Message("Some of its results were flagged, and may be wrong.") if named.flags else "",
        Message("Raise the percentage to have it judged."),
    )


def unjudged(canary: Tally, stable: Tally, versions: Versions) -> str:
    if not canary.calls:
        return Message("The release ended before {canary} had any calls to be judged by.", canary=versions.canary)
    return Message(
        "The release ended before a verdict. Until then {comparison}.",
        comparison=_comparison(JudgedEvent.FAULT, canary.of(JudgedEvent.FAULT), stable.of(JudgedEvent.FAULT), versions),
    )


def still_needed(calls: int, keys: int, seconds: float | None, versions: Versions) -> str:
    rounded = calls if calls < 20 else round(calls, min(-1, 2 - len(str(calls))))
    needs = {
        "canary": versions.canary,
        "calls": Message("{count:,} more call", "{count:,} more calls", count=rounded),
        "users": Message("{count} more user or session", "{count} more users or sessions", count=keys),
        "time": _duration(seconds or 0),
    }
    if not calls and keys:
        return Message("{canary} needs calls from {users}.", **needs)
    if not calls:
        return Message("{canary} looks healthy, and needs about {time} more at this step.", **needs)
    if keys and seconds:
        return Message("{canary} needs about {calls} from at least {users}, about {time} at this traffic.", **needs)
    if keys:
        return Message("{canary} needs about {calls} from at least {users}.", **needs)
    if seconds:
        return Message("{canary} needs about {calls}, about {time} at this traffic.", **needs)
    return Message("{canary} needs about {calls}.", **needs)


def wrong_results(canary: tuple[int, int], stable: tuple[int, int], versions: Versions) -> str:
    return Message(
        "{events:,} of {count:,} call to {canary} were marked as wrong results, "
        "against {stable_events:,} of {stable_calls:,} to {stable}.",
        "{events:,} of {count:,} calls to {canary} were marked as wrong results, "
        "against {stable_events:,} of {stable_calls:,} to {stable}.",
        **_figures(canary, stable, versions),
    )


def flagged(kind: FlagKind) -> str:
    return {
        FlagKind.EMPTY: Message("Its results are empty."),
        FlagKind.ERROR_LIKE: Message("Its results read as errors."),
        FlagKind.UNUSUAL: Message("Its results are unlike stable's."),
        FlagKind.UNEXPECTED: Message("Its results break a rule of the skill."),
    }[kind]


def many_flags(kind: FlagKind, canary: tuple[int, int], stable: tuple[int, int], versions: Versions) -> str:
    lead = Message("{canary} is not healthy at this step.", canary=versions.canary)
    return joined(lead, flagged(kind), _how_often(canary, stable, versions))


def changed_results(
    change: str, canary: tuple[int, int], stable: tuple[int, int], paths: list[str], versions: Versions
) -> str:
    """`change` describes the first of `paths`."""
    others = [f"`{path}`" for path in dict.fromkeys(paths) if path not in ("", paths[0])]
    return joined(
        change if change.endswith(".") else Message("{change}.", change=change),
        _how_often(canary, stable, versions),
        Message("The results also changed at {paths}.", paths=comma_list(others)) if others else "",
    )


def _how_often(canary: tuple[int, int], stable: tuple[int, int], versions: Versions) -> str:
    figures = _figures(canary, stable, versions)
    if not stable[1]:
        return Message(
            "That was so in {events:,} of {count:,} call to {canary}.",
            "That was so in {events:,} of {count:,} calls to {canary}.",
            **figures,
        )
    return Message(
        "That was so in {events:,} of {count:,} call to {canary}, "
        "and in {stable_events:,} of {stable_calls:,} to {stable}.",
        "That was so in {events:,} of {count:,} calls to {canary}, "
        "and in {stable_events:,} of {stable_calls:,} to {stable}.",
        **figures,
    )


def _duration(seconds: float) -> str:
    if seconds >= 1.5 * 86400:
        return Message("{count:,} day", "{count:,} days", count=round(seconds / 86400))
    if seconds >= 1.5 * 3600:
        return Message("{count:,} hour", "{count:,} hours", count=round(seconds / 3600))
    if seconds >= 1.5 * 60:
        return Message("{count:,} minute", "{count:,} minutes", count=round(seconds / 60))
    return Message("{count:,} second", "{count:,} seconds", count=max(1, round(seconds)))


def _figures(canary: tuple[int, int], stable: tuple[int, int], versions: Versions) -> dict[str, object]:
    counts = {"events": canary[0], "count": canary[1], "stable_events": stable[0], "stable_calls": stable[1]}
    return versions._asdict() | counts


def _comparison(
    event: JudgedEvent,
    canary: tuple[int, int],
    stable: tuple[int, int],
    versions: Versions,
    slow_ms: float | None = None,
) -> str:
    """Returns a sentence without its full stop, which the verdicts quote."""
    figures = _figures(canary, stable, versions) | {"ms": slow_ms or 0}
    match event, stable[1]:
        case JudgedEvent.FAULT, 0:
            return Message(
                "{canary} failed {events:,} of {count:,} call while {stable} had no calls",
                "{canary} failed {events:,} of {count:,} calls while {stable} had no calls",
                **figures,
            )
        case JudgedEvent.FAULT, _:
            return Message(
                "{canary} failed {events:,} of {count:,} call "
                "while {stable} failed {stable_events:,} of {stable_calls:,}",
                "{canary} failed {events:,} of {count:,} calls "
                "while {stable} failed {stable_events:,} of {stable_calls:,}",
                **figures,
            )
        case JudgedEvent.REJECTION, 0:
            return Message(
                "{canary} declined or refused the arguments of {events:,} of {count:,} call "
                "while {stable} had no calls",
                "{canary} declined or refused the arguments of {events:,} of {count:,} calls "
                "while {stable} had no calls",
                **figures,
            )
        case JudgedEvent.REJECTION, _:
            return Message(
                "{canary} declined or refused the arguments of {events:,} of {count:,} call "
                "while {stable} did so for {stable_events:,} of {stable_calls:,}",
                "{canary} declined or refused the arguments of {events:,} of {count:,} calls "
                "while {stable} did so for {stable_events:,} of {stable_calls:,}",
                **figures,
            )
        case _, 0:
            return Message(
                "{canary} took over {ms:,.0f} ms for {events:,} of {count:,} call while {stable} had no calls",
                "{canary} took over {ms:,.0f} ms for {events:,} of {count:,} calls while {stable} had no calls",
                **figures,
            )
    return Message(
        "{canary} took over {ms:,.0f} ms for {events:,} of {count:,} call "
        "while {stable} did so for {stable_events:,} of {stable_calls:,}",
        "{canary} took over {ms:,.0f} ms for {events:,} of {count:,} calls "
        "while {stable} did so for {stable_events:,} of {stable_calls:,}",
        **figures,
    )
