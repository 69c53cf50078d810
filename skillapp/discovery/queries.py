"""The API, MCP and the agent all find skills here: search, context and tool definitions.

These block while the index catches up with the snapshot, so async code runs them with `in_search_thread`.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary, ref

from skillapp.access.actor import SYSTEM, Actor, Right
from skillapp.access.authorization import allowed, authorize
from skillapp.catalog.snapshot import ServedVersion, Snapshot, skill_not_found
from skillapp.config import paths
from skillapp.discovery.agent_skills import Package, read_package
from skillapp.discovery.context.builder import DEFAULT_BUDGET, Context, build_context
from skillapp.discovery.context.selection import BEST_MATCHES, LIST_ALL_UP_TO, Offer, keep, select
from skillapp.discovery.listing import Asker, Listing, canaries_of, list_skills
from skillapp.discovery.providers.formats import get_format
from skillapp.discovery.search.language_gap import ChineseMisses, LanguageGap
from skillapp.discovery.search.live_learning import BySkill, LiveLearning
from skillapp.discovery.search.matches import Match

# These load numpy, which a server that is never searched does without.
if TYPE_CHECKING:
    from skillapp.discovery.search.confusion import Survey
    from skillapp.discovery.search.index import SearchIndex
    from skillapp.discovery.search.live_index import LiveIndex
    from skillapp.discovery.search.routing import Routing

logger = logging.getLogger(__name__)

T = TypeVar("T")

INDEX_AHEAD_FROM = 500


@dataclass(frozen=True)
class Tools:
    tools: list[dict[str, Any]]
    offers: list[Offer]
    omitted: int
    """How many more skills the asker could call."""


class Discovery:
    """Holds one runtime's search index, the caches around it, and the threads that searches run on."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(4, thread_name_prefix="search")
        self._index: LiveIndex | None = None
        self._making_index = threading.Lock()
        self._learning = LiveLearning(paths.cache())
        self._chinese_misses = ChineseMisses(paths.cache())
        # Over thousands of skills, listing them takes longer than the search itself.
        self._listing = lru_cache(maxsize=16)(list_skills)
        self._packages: WeakKeyDictionary[ServedVersion, Package] = WeakKeyDictionary()
        self._surveys: WeakKeyDictionary[SearchIndex, Survey] = WeakKeyDictionary()

    @property
    def index(self) -> "LiveIndex":
        from skillapp.discovery.search.live_index import LiveIndex

        with self._making_index:
            self._index = self._index or LiveIndex()
            return self._index

    def index_ahead(self, snapshot: Snapshot) -> None:
        """Indexes many new skills before a search has to wait for that. A few are left to the next search."""
        if len(snapshot.skills) - (self._index.skills if self._index else 0) >= INDEX_AHEAD_FROM:
            try:
                self.index.for_snapshot(snapshot)
            except Exception:
                # A server that cannot search must still start, and answer calls.
                logger.exception("The skills could not be indexed. The next search will try again.")

    async def in_search_thread(self, work: Callable[..., T], *args: Any) -> T:
        """Searches that wait for the index would otherwise fill the loop's own threads, which calls need."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *args)

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def use_confirmed_requests(self, confirmed: BySkill, rejected: BySkill | None = None) -> None:
        """Each maps a skill to requests, newest first: those that it was marked right for, and wrong for."""
        self._learning.use_marks(confirmed, rejected or {})

    def learn(self, snapshot: Snapshot) -> None:
        """Learns from the calls that were logged since the last time, and forgets those that are gone."""
        self._learning.read_log(snapshot, self._index.semantic if self._index else None)

    def listed(self, snapshot: Snapshot, asker: Asker) -> Listing:
        """Lists every skill that is on, in service and within the asker's scope, with the steps that it needs."""
        authorize(asker.actor, Right.FIND)
        # Tokens that have the same scope share a listing, however many users they are of.
        actor = replace(asker.actor, name="", subject="") if asker.actor.subject else asker.actor
        return self._listing(ref(snapshot), actor, canaries_of(snapshot, asker))

    def package_of(self, version: ServedVersion) -> Package:
        """Returns the version as an Agent Skills package. The first call reads the database."""
        if version not in self._packages:
            self._packages[version] = read_package(version)
        return self._packages[version]

    def routing(self, snapshot: Snapshot) -> "Routing":
        from skillapp.discovery.search.routing import Routing

        indexed = self.index.for_snapshot(snapshot)
        return Routing(indexed.index, indexed.mask(self.listed(snapshot, Asker(SYSTEM))))

    def survey_of(self, routing: "Routing") -> "Survey":
        """Each index has one survey, and the index is replaced whenever the catalog changes."""
        from skillapp.discovery.search.confusion import Survey

        if routing.index not in self._surveys:
            self._surveys[routing.index] = Survey(routing)
        return self._surveys[routing.index]

    def language_gap(self, routing: "Routing", actor: Actor) -> LanguageGap | None:
        if routing.index.semantic and routing.index.semantic.reads_chinese:
            return None
        logged = self._learning.logged.requests if self._learning.logged else ()
        specs = (document.spec for document in routing.documents.values())
        return self._chinese_misses.gap(specs, logged, lambda name: allowed(actor, Right.VIEW, name))

    def search_skills(
        self,
        snapshot: Snapshot,
        asker: Asker,
        query: str,
        *,
        limit: int = 10,
        group: str = "",
        callable_only: bool = False,
        usable_only: bool = False,
        explain: bool = False,
    ) -> list[Match]:
        listing = self.listed(snapshot, asker).in_group(group)
        listing = listing.usable if usable_only else listing
        return self._rank(snapshot, listing.callable if callable_only else listing, query, limit, explain)

    def search_catalog(self, snapshot: Snapshot, actor: Actor, query: str, *, limit: int = 200) -> list[str]:
        """Ranks names for the console's own lists, which show disabled skills too."""
        authorize(actor, Right.MONITOR)
        versions = {name: skill.stable for name, skill in snapshot.skills.items() if skill.stable}
        return [match.name for match in self._rank(snapshot, Listing(versions), query, limit)]

    def skill_context(
        self,
        snapshot: Snapshot,
        asker: Asker,
        query: str = "",
        *,
        group: str = "",
        details: Sequence[str] = (),
        budget: int = DEFAULT_BUDGET,
    ) -> Context:
        """`group` opens one entry of the menu, and `details` names skills to give in full whatever their rank."""
        listing = self.listed(snapshot, asker).usable
        for name in details:
            if name not in listing.versions:
                raise skill_not_found(name, listing.versions)
        among = listing.in_group(group)
        offers = self._offers(snapshot, listing, among, query, details=details, whole=bool(group and not query.strip()))
        return build_context(offers, among.specs.values(), has_user_id=bool(asker.caller.user_id), budget=budget)

    def skill_tools(
        self,
        snapshot: Snapshot,
        asker: Asker,
        format: str,
        query: str = "",
        *,
        group: str = "",
        limit: int | None = None,
    ) -> Tools:
        """With no `limit`, a query gets what the context would list, and no query all that the provider takes."""
        provider = get_format(format)
        listing = self.listed(snapshot, asker)
        among = listing.in_group(group).callable
        offers = self._offers(
            snapshot, listing.callable, among, query, matches=limit or BEST_MATCHES, whole=not query.strip()
        )
        offers = keep(offers, limit or provider.most_tools)
        tools = provider.tools([offer.spec for offer in offers], has_user_id=bool(asker.caller.user_id))
        return Tools(tools, offers, len(among.versions.keys() - {offer.spec.name for offer in offers}))

    def _rank(self, snapshot: Snapshot, listing: Listing, query: str, limit: int, explain: bool = False) -> list[Match]:
        if not query.strip():
            return []
        indexed = self.index.for_snapshot(snapshot)
        boosts, learned = self._learning.for_request(query)
        mask = indexed.mask(listing)
        matches = indexed.index.search(query, limit, allowed=mask, boosts=boosts, learned=learned, explain=explain)
        self._chinese_misses.note(query, matches)
        return matches

    def _offers(
        self,
        snapshot: Snapshot,
        listing: Listing,
        among: Listing,
        query: str,
        *,
        details: Sequence[str] = (),
        matches: int = BEST_MATCHES,
        whole: bool = False,
    ) -> list[Offer]:
        """Matches come from `among`. Pinned skills and the catch-all are offered whichever group is open."""
        ranked = [match.name for match in self._rank(snapshot, among, query, matches)]
        if whole or len(among.versions) <= LIST_ALL_UP_TO:
            others = list(among.versions)
        elif ranked:
            others = []
        else:
            # No entry of the menu leads to these.
            others = [name for name, version in among.versions.items() if not version.spec.group][:BEST_MATCHES]
        return select(
            listing.specs,
            ranked,
            asked=details,
            pinned=snapshot.pinned,
            catch_all=snapshot.policy.catch_all,
            others=others,
        )
