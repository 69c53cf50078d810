"""The side bar and a skill's tabs. An entry is shown only to those whom its page would let in."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from django.http import HttpRequest
from django.urls import NoReverseMatch, ResolverMatch, resolve, reverse
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, Subject, allowed
from skillapp.access.policy_store import read_policy
from skillapp.calls.waiting.inbox import awaiting_approval
from skillapp.config.settings import read_settings
from skillapp.errors import Unavailable
from skillapp.models.stored_calls import StoredCall
from skillapp.models.teams import Team
from skillapp.publishing.waiting import inbox
from skillapp.runtime.current import current_runtime
from skillapp.spec.model import Capabilities

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise


@dataclass(frozen=True)
class Entry:
    page: str
    label: "StrOrPromise"
    icon: str = ""
    key: str = ""
    """Pressing `g` and then this key opens the page."""
    in_use: Callable[[], bool] = lambda: True
    """An entry stays out of sight until its feature is used."""
    count: Callable[[Actor], int] | None = None


@dataclass(frozen=True)
class Group:
    label: "StrOrPromise"
    entries: tuple[Entry, ...]
    folded: bool = False


@dataclass(frozen=True)
class Link:
    entry: Entry
    url: str
    current: bool
    count: int = 0


def _count_waiting(actor: Actor) -> int:
    """The inbox opens on the reader's own teams, if they have any."""
    return inbox(actor=actor, teams=list(actor.teams) or None).count()


def _approvals_in_use() -> bool:
    with suppress(Unavailable):  # the page is drawn while the console starts or stops
        if current_runtime().snapshot.has_approvals:
            return True
    return StoredCall.objects.exclude(approval=None).exists()


def _count_approvals(actor: Actor) -> int:
    return awaiting_approval(actor).count()


SIDE_BAR = (
    Group(
        "",
        (
            Entry("home", _("Home"), "house", "h"),
            Entry("skills", _("Skills"), "blocks", "s"),
            Entry("releases", _("Releases"), "rocket", "r"),
            Entry(
                "inbox",
                pgettext_lazy("version", "Waiting"),
                "inbox",
                in_use=lambda: read_policy().second_person,
                count=_count_waiting,
            ),
            Entry("approvals", _("Approvals"), "user-check", in_use=_approvals_in_use, count=_count_approvals),
        ),
    ),
    Group(
        _("Observe"),
        (
            Entry("calls", pgettext_lazy("the log", "Calls"), "scroll-text", "c"),
            Entry("review", _("Weekly review"), "clipboard-check", "w"),
            Entry("alerts", _("Alerts"), "bell", "a"),
            Entry("chains", _("Chains"), "workflow"),
        ),
    ),
    Group(
        _("Try"),
        (
            Entry("playground", _("Playground"), "flask-conical", "p"),
            Entry("chat", _("Chat"), "messages-square"),
            Entry("prompt-preview", _("Prompt preview"), "scan-text"),
        ),
    ),
    Group(
        _("Agents"),
        (
            Entry("connect", _("Connect"), "plug"),
            Entry("routing", _("Routing"), "route"),
            Entry("dispatches", _("Dispatches"), "split"),
            Entry("evaluations", _("Evaluations"), "list-checks"),
        ),
    ),
    Group(
        _("Manage"),
        (
            Entry("sources", _("Sources"), "cable"),
            Entry("keys", _("API keys"), "key-round"),
            Entry("users", _("Users"), "users"),
            Entry("teams", _("Teams"), "building-2", in_use=lambda: Team.objects.exists()),
            Entry("group-map", _("Group map"), "id-card", in_use=lambda: bool(read_settings().oidc_issuer)),
            Entry("secrets", _("Secrets"), "lock-keyhole"),
            Entry("audit", _("Audit log"), "history"),
            Entry("settings", _("Settings"), "settings"),
            Entry("status", _("Status"), "activity"),
        ),
        folded=True,
    ),
)

SKILL_TABS = (
    Entry("skill", _("Overview")),
    Entry("skill-health", _("Health")),
    Entry("skill-versions", _("Versions")),
    Entry("skill-files", _("Files")),
    Entry("skill-release", _("Release")),
    Entry("skill-checks", _("Checks")),
    Entry("skill-workflow", _("Workflow")),
    Entry("skill-runtime", _("Runtime")),
    Entry("skill-settings", _("Settings")),
)

# Every other address begins with theirs.
_ROOT_PAGES = ("home", "skill")
_ALSO_UNDER = {"skills": ("/editor/", "/publish/", "/catalog/", "/runs/")}


def page_url(request: HttpRequest, page: str, *args: Any) -> str:
    """The address of a page, or "" when there is none or the actor may not open it."""
    url, right, subject = _address(page, *map(str, args))
    actor = getattr(request, "actor", None)
    return url if right is None or (actor and allowed(actor, right, subject)) else ""


def side_bar(request: HttpRequest) -> list[dict[str, Any]]:
    return [
        {"label": group.label, "links": links, "open": not group.folded or any(link.current for link in links)}
        for group in SIDE_BAR
        if (links := _links(request, group.entries))
    ]


def skill_tabs(request: HttpRequest, name: str, capabilities: Capabilities) -> list[Link]:
    shown = {"skill-workflow": capabilities.has_steps, "skill-runtime": capabilities.callable}
    return _links(request, (tab for tab in SKILL_TABS if shown.get(tab.page, True)), name)


def skill_in(match: ResolverMatch | None) -> str:
    """The name of the skill that an address is about, or ""."""
    return match.kwargs["name"] if match and match.route.startswith("skills/<") else ""


@lru_cache(maxsize=1024)
def _address(page: str, *args: str) -> tuple[str, Right | None, Subject]:
    """Returns an address, its right and what that is over. Resolving is slow, and each page asks for dozens."""
    try:
        url = reverse(page, args=args)
    except NoReverseMatch:
        return "", None, ""
    match = resolve(unquote(url))
    otherwise: Subject = ANYWHERE if getattr(match.func, "anywhere", False) else ""
    return url, getattr(match.func, "right", None), skill_in(match) or otherwise


def _links(request: HttpRequest, entries: Iterable[Entry], *args: str) -> list[Link]:
    actor: Any = getattr(request, "actor", None)
    urls = ((entry, page_url(request, entry.page, *args)) for entry in entries)
    return [
        Link(entry, url, _is_current(request.path, entry, unquote(url)), entry.count(actor) if entry.count else 0)
        for entry, url in urls
        if url and entry.in_use()
    ]


def _is_current(path: str, entry: Entry, url: str) -> bool:
    below = (url.rstrip("/") + "/", *_ALSO_UNDER.get(entry.page, ()))
    return path == url or (entry.page not in _ROOT_PAGES and path.startswith(below))
