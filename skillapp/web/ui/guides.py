"""The page of the manual that explains each page of the console."""

from django.urls import ResolverMatch

# By the view's module under skillapp.web, or else by its feature's folder. The paths are under docs/, without `.md`.
GUIDES = {
    "access": "guides/access",
    "access.group_map_views": "guides/sign-in",
    "access.provider_views": "guides/sign-in",
    "access.secret_views": "guides/write-a-skill",
    "access.team_views": "guides/teams",
    "agent": "guides/dispatcher",
    "alerts": "guides/alerts",
    "approvals": "guides/approvals",
    "calls": "guides/monitor",
    "calls.affected_views": "guides/release",
    "calls.import_views": "guides/import-calls",
    "checks": "guides/test-a-skill",
    "discovery": "guides/routing",
    "discovery.connect_views": "guides/connect-an-agent",
    "editor": "guides/write-a-skill",
    "files": "guides/write-a-skill",
    "health": "guides/monitor",
    "health.home_views": "index",
    "inbox": "guides/second-person",
    "manual": "index",
    "playground": "guides/write-a-skill",
    "publishing": "guides/bring-your-tools",
    "releases": "guides/release",
    "review": "guides/monitor",
    "skills": "guides/release",
    "skills.hand_over_views": "guides/teams",
    "skills.list_views": "guides/bring-your-tools",
    "skills.runtime_views": "reference/sandbox",
    "skills.views": "guides/write-a-skill",
    "sources": "guides/publish",
    "status": "guides/deploy",
    "workflows": "guides/workflows",
}
_BY_PAGE = {"connect-traces": "guides/import-calls"}


def guide_of(match: ResolverMatch | None) -> str:
    """The guide's address under /manual/, or "" for an address that has none."""
    if match is None:
        return ""
    module = match.func.__module__.removeprefix("skillapp.web.")
    return _BY_PAGE.get(match.url_name or "") or GUIDES.get(module) or GUIDES.get(module.partition(".")[0], "")
