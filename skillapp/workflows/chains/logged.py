"""Finds recurring chains of calls in the call log."""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.core.cache import cache
from django.db.models import F, Q, QuerySet

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, OfTeam, allowed, authorize, teams_with
from skillapp.access.teams import in_teams, skills_of_teams
from skillapp.calllog.periods import Period
from skillapp.calllog.record import Outcome, Source
from skillapp.models.calls import Call
from skillapp.models.workflows import Reach
from skillapp.results.shortening import is_whole
from skillapp.workflows.chains.mining import Chain, mine
from skillapp.workflows.chains.sequences import Log
from skillapp.workflows.chains.wiring import Payload

MOST_CALLS = 1_000_000
_WORTH_KEEPING = 20_000
_KEEP_SECONDS = 600


@dataclass(frozen=True)
class ChainFindings:
    chains: list[Chain]
    calls: int
    sessions: int
    since: datetime
    """The start of the period, or of its last `MOST_CALLS` calls."""


def find_chains(period: Period, *, actor: Actor, teams: Collection[str] | None = None) -> ChainFindings:
    """Reads the calls of these teams' skills, or else of every skill that the actor may view.

    It caches the findings of a large log for a few minutes, while the log stays about the same size.
    """
    for subject in map(OfTeam, teams) if teams else [ANYWHERE]:
        authorize(actor, Right.VIEW, subject)
    if not (teams or allowed(actor, Right.VIEW)):
        teams = teams_with(actor, Right.VIEW)
    among = in_teams(teams) if teams else Q()
    skills = hashlib.sha256(repr(sorted(skills_of_teams(teams))).encode()).hexdigest() if teams else ""
    key = f"chains:{period.start}:{period.end}:{skills}"
    size = Call.objects.filter(among, at__gte=period.starts_at, at__lt=period.ends_at).count()
    kept_size, kept = cache.get(key, (0, None))
    if kept and abs(size - kept_size) <= 0.02 * kept_size:
        return kept
    findings = mine_log(period, size, among)
    if size >= _WORTH_KEEPING:
        cache.set(key, (size, findings), _KEEP_SECONDS)
    return findings


def mine_log(period: Period, size: int, among: Q | None = None) -> ChainFindings:
    since, calls = period.starts_at, Call.objects.filter(among or Q(), at__lt=period.ends_at)
    if size > MOST_CALLS:
        since = calls.order_by("-at").values_list("at", flat=True)[MOST_CALLS - 1]
    log = Log(_in_session_order(calls.filter(at__gte=since)))
    return ChainFindings(mine(log, _payloads), log.calls, log.session_count, since)


def example_session(chain: Chain) -> str:
    return Call.objects.filter(seq=chain.example_row).values_list("session_id", flat=True).first() or ""


def covering_workflows(chain: Chain) -> list[str]:
    """Names the workflows in service that call every skill of the chain."""
    reaches = Reach.objects.filter(skill__in=chain.skills, version=F("version__skill__stable"))
    names = list(reaches.filter(version__skill__retired=False).values_list("version__skill__name", flat=True))
    return sorted({name for name in names if names.count(name) == len(chain.skills)})


def _in_session_order(calls: QuerySet[Call]) -> Iterator[tuple[tuple[str, str], float, str, int]]:
    """A session is named by its caller, so two keys' sessions of one name are two sessions."""
    by_agents = calls.filter(outcome=Outcome.OK, source__in=(Source.API, Source.MCP, Source.IMPORT), parent_id="")
    rows = by_agents.exclude(session_id="").order_by("caller", "session_id", "at", "seq")
    for caller, session, at, skill, seq in rows.values_list("caller", "session_id", "at", "skill", "seq").iterator(
        5000
    ):
        yield (caller, session), at.timestamp(), skill, seq


def _payloads(rows: Collection[int]) -> dict[int, Payload]:
    found = Call.objects.filter(seq__in=set(rows)).values_list("seq", "source", "arguments", "result")
    calls = ((seq, source, sent, result if is_whole(result) else None) for seq, source, sent, result in found)
    return {
        seq: Payload(sent if isinstance(sent, dict) else {}, _data(result) if source == Source.IMPORT else result)
        for seq, source, sent, result in calls
    }


def _data(returned: Any) -> Any:
    """A log from elsewhere may hold all that the skill returned, where a step gets only its `data`."""
    return (
        returned.get("data", returned) if isinstance(returned, dict) and returned.get("success") is True else returned
    )
