import json
from typing import Any

from ninja import Query, Router
from pydantic import Field

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.api.schemas import ForTeam, WithReason
from skillapp.kinds.mcp.source import McpSource
from skillapp.publishing.sources import importing, local_folders, mcp_config, store
from skillapp.publishing.sources.import_report import ImportReport

router = Router(tags=["MCP servers"])


class McpImport(ForTeam, McpSource):
    dry_run: bool = Field(False, description="Say what would happen, and store nothing.")
    replace: bool = Field(True, description="With false, a name that stands for another address is refused.")


@router.post("/mcp-servers", auth=ApiKey(Right.PUBLISH, anywhere=True), response=ImportReport)
def import_mcp_server(request: ApiRequest, body: McpImport) -> ImportReport:
    """Publishes each of the server's tools as a skill, and keeps these terms for refreshes."""
    return importing.import_source(
        body, actor=request.auth, team=body.team or None, dry_run=body.dry_run, replace=body.replace
    )


class McpConfigImport(ForTeam, mcp_config.ConfigChoices):
    config: str | dict[str, Any] = Field(description="The text of an `mcpServers` file, or its JSON.")
    dry_run: bool = Field(False, description="Say what would happen, and store nothing. It starts the servers too.")
    replace: bool = Field(True, description="With false, a name that stands for another address is refused.")


@router.post("/mcp-servers/import-config", auth=ApiKey(Right.OPERATE, anywhere=True), response=ImportReport)
def import_mcp_config(request: ApiRequest, body: McpConfigImport) -> ImportReport:
    """Imports each server in a file of Claude Desktop, Cursor or VS Code. A `command` runs in the sandbox."""
    text = body.config if isinstance(body.config, str) else json.dumps(body.config)
    return mcp_config.import_config(
        text.encode(errors="surrogatepass"),
        body,
        actor=request.auth,
        team=body.team or None,
        dry_run=body.dry_run,
        replace=body.replace,
    )


class Folders(WithReason):
    read: list[str] = Field(description="The full paths of all the folders that it may read.")
    write: list[str] = Field(description="Those that it may also change.")
    dry_run: bool = Field(False, description="Say what would happen, and store nothing.")


@router.put("/mcp-servers/{name}/folders", auth=ApiKey(Right.OPERATE, anywhere=True), response=ImportReport)
def set_mcp_folders(request: ApiRequest, name: str, body: Folders) -> ImportReport:
    """Replaces a local server's folders. A version that differs in nothing else serves at once."""
    return local_folders.set_folders(
        name, body.read, body.write, actor=request.auth, dry_run=body.dry_run, reason=body.reason
    )


@router.get("/mcp-servers", auth=ApiKey(Right.VIEW, anywhere=True), response=Page[store.KnownServer])
def list_mcp_servers(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    after = paging.after(str) or ""
    rows = (server for server in store.list_servers(actor=request.auth) if server.name > after)
    return paging.page(rows, key=lambda server: server.name, show=lambda server: server.model_dump())


@router.post("/mcp-servers/{name}/refresh", auth=ApiKey(Right.PUBLISH, anywhere=True), response=ImportReport)
def refresh_mcp_server(request: ApiRequest, name: str, prune: bool = False, dry_run: bool = False) -> ImportReport:
    """A tool that has changed becomes a waiting version. `prune` retires the skills that it leaves out."""
    return importing.refresh_source(name, actor=request.auth, prune=prune, dry_run=dry_run)


@router.delete("/mcp-servers/{name}", auth=ApiKey(Right.OPERATE, anywhere=True), response={204: None})
def forget_mcp_server(request: ApiRequest, name: str, given: Query[WithReason]) -> None:
    """Its skills stay."""
    store.forget_source(name, actor=request.auth, reason=given.reason)
