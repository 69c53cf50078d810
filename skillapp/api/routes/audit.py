from datetime import datetime
from typing import Any

from ninja import Query, Router
from pydantic import BaseModel, Field

from skillapp.access.actor import Right
from skillapp.access.audit_queries import AuditFilter, search_audit
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.calllog.periods import read_range

router = Router(tags=["Access"])


class AuditQuery(AuditFilter, Paging):
    start: str = Field("", alias="from")
    end: str = Field("", alias="to")


class AuditedChange(BaseModel):
    id: int
    at: datetime
    actor: str
    by_key: bool = Field(description="The actor is an API key.")
    action: str
    subject: str
    team: str = Field(description="The team whose key, secret or other thing the subject is. A skill has none here.")
    before: dict[str, Any] = Field(description="Only what changed.")
    after: dict[str, Any]
    reason: str


@router.get("/audit", auth=ApiKey(Right.VIEW, anywhere=True), response=Page[AuditedChange])
def list_audit_entries(request: ApiRequest, query: Query[AuditQuery]) -> dict[str, Any]:
    """Newest first. A team reads the entries about its skills and its own things."""
    start, end = read_range(query.start, query.end)
    entries = search_audit(query, actor=request.auth, start=start, end=end)
    if (after := query.after(int)) is not None:
        entries = entries.filter(pk__lt=after)
    return query.page(entries[: query.limit + 1], key=lambda entry: entry.pk, show=vars)
