from datetime import datetime
from typing import Any

from ninja import Query, Router
from pydantic import Field

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.calllog.periods import read_period
from skillapp.workflows.chains.logged import find_chains
from skillapp.workflows.chains.report import ChainReport, report_of

router = Router(tags=["Workflows"])


class ChainListing(Paging):
    start: str | None = Field(None, alias="from", description="By default, 7 days ago.")
    end: str | None = Field(None, alias="to")


class Chains(Page[ChainReport]):
    calls: int = Field(description="The successful calls in sessions that were read.")
    sessions: int
    since: datetime


@router.get("/chains", auth=ApiKey(Right.VIEW, anywhere=True), response=Chains)
def list_chains(request: ApiRequest, listing: Query[ChainListing]) -> dict[str, Any]:
    """Chains of calls that recur within sessions. The one that would save the most model turns is first."""
    found, after = find_chains(read_period(listing.start, listing.end), actor=request.auth), listing.after(int)
    ranked = [(rank, chain) for rank, chain in enumerate(found.chains) if after is None or rank > after]
    return vars(found) | listing.page(ranked, key=lambda row: row[0], show=lambda row: report_of(row[1]))
