"""Publishes the operations of an OpenAPI document as HTTP skills."""

from collections.abc import Mapping

from skillapp.access.actor import Actor, Right
from skillapp.config.message import Message
from skillapp.kinds.http.openapi.source import OpenApiSource
from skillapp.kinds.mcp.source import refusal_at
from skillapp.publishing.report import Progress
from skillapp.publishing.sources.import_report import ImportReport
from skillapp.publishing.sources.importing import import_source
from skillapp.publishing.sources.openapi import read_offer
from skillapp.publishing.sources.store import team_for_source


def import_document(
    source: OpenApiSource,
    *,
    actor: Actor,
    team: str | None = None,
    content: bytes | None = None,
    dry_run: bool = False,
    replace: bool = False,
    reason: str = "",
    progress: Progress | None = None,
    only: Mapping[str, str] | None = None,
) -> ImportReport:
    """Without `content`, the document is fetched from `source.url`. The rest is as in `import_source`."""
    team = team_for_source(source.name, actor, Right.PUBLISH, team)
    source.require_usable()
    if content is None and not source.url:
        raise refusal_at("url", Message("There is no document to import."), Message("Give its URL, or a file."))
    if not source.document_name:
        source = source.model_copy(update={"file": "openapi"})
    offer = None if content is None else read_offer(source, content, team=team)
    return import_source(
        source,
        actor=actor,
        team=team,
        offer=offer,
        dry_run=dry_run,
        replace=replace,
        reason=reason,
        progress=progress,
        only=only,
    )
