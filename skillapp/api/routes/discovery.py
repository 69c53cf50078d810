from typing import Any, Literal

from ninja import Header, Query, Router
from pydantic import BaseModel, Field

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest, asker_of
from skillapp.api.schemas import CallerQuery
from skillapp.calls.request import Caller
from skillapp.catalog.lookup import get_skill
from skillapp.discovery.context.builder import DEFAULT_BUDGET
from skillapp.discovery.providers.formats import get_format
from skillapp.discovery.providers.tool_calls import run_tool_calls
from skillapp.discovery.reads import Reads, count_read, reads_of
from skillapp.discovery.search.matches import Reason
from skillapp.kinds.registry import KindName
from skillapp.runtime.current import current_runtime
from skillapp.spec.serving import served_description

router = Router(tags=["Finding skills"])
FormatName = Literal["openai", "openai-responses", "anthropic", "gemini", "mcp"]


class Search(Caller):
    query: str = Field(max_length=20_000, description="The user's own words, or a few keywords.")
    limit: int = Field(10, ge=1, le=1000)
    explain: bool = Field(False, description="Say which words each skill matched, and where.")


class Found(BaseModel):
    name: str
    description: str
    score: float = Field(description="Relative to the best match of this search. Not a probability.")
    kind: KindName
    group: str
    reasons: list[Reason] = Field(description="Empty without `explain`.")


class SearchReply(BaseModel):
    items: list[Found]
    next: None = None


class ContextQuery(CallerQuery):
    group: str = Field("", description="Open one group of the menu.")
    details: str = Field("", max_length=2000, description="Skills to give in full, with commas between them.")
    budget: int = Field(DEFAULT_BUDGET, ge=1, le=1_000_000, description="The most tokens, as estimated.")


class ContextReply(BaseModel):
    text: str
    skills: list[str] = Field(description="The skills that the text names, in its order.")
    in_full: list[str]
    groups: dict[str, int] = Field(description="How many more skills each group has.")
    estimated_tokens: int
    over_budget: list[str] = Field(description="Skills left out, or shortened to a line, to fit the budget.")


class ReadsQuery(BaseModel):
    days: int = Field(30, ge=1, le=400)


class ToolsQuery(CallerQuery):
    format: FormatName = "openai"
    group: str = ""
    limit: int | None = Field(None, ge=1, le=1000)


class ToolsReply(BaseModel):
    tools: list[dict[str, Any]]
    omitted: int = Field(description="How many more skills this key could call.")


class ToolCalls(Caller):
    format: FormatName = "openai"
    calls: list[Any] = Field(description="As the provider gave them. Text and reasoning among them is passed over.")
    compact: bool = False


class ToolCallOutcome(BaseModel):
    skill: str
    version: str | None
    outcome: str = Field(description="It is `waiting` while the call waits for approval, or for its result.")
    call_id: str | None


class ToolCallsReply(BaseModel):
    results: list[dict[str, Any]] = Field(description="As the provider wants them back, in the order of the calls.")
    calls: list[ToolCallOutcome] = Field(description="For your own code: how each went, and its id in the log.")


@router.post("/search", auth=ApiKey(Right.FIND), response=SearchReply, summary="Search the skills")
def search(request: ApiRequest, body: Search) -> SearchReply:
    asker = asker_of(request, body)
    matches = current_runtime().discovery.search_skills(
        current_runtime().snapshot, asker, body.query, limit=body.limit, explain=body.explain
    )
    items = [
        Found(
            name=match.name,
            description=served_description(match.spec),
            score=match.score,
            kind=match.spec.kind,
            group=match.spec.group,
            reasons=list(match.reasons),
        )
        for match in matches
    ]
    return SearchReply(items=items)


@router.get("/context", auth=ApiKey(Right.FIND), response=ContextReply, summary="Describe the skills to a model")
def read_context(request: ApiRequest, given: Query[ContextQuery]) -> ContextReply:
    """Text for a system prompt: the best three skills in full, and a line for each of the others."""
    asker, details = asker_of(request, given.caller()), given.details.replace(",", " ").split()
    snapshot = current_runtime().snapshot
    context = current_runtime().discovery.skill_context(
        snapshot, asker, given.query, group=given.group, details=details, budget=given.budget
    )
    for name in set(details) & set(context.in_full):
        count_read(current_runtime().discovery.listed(snapshot, asker).versions[name], request.auth)
    return ContextReply(
        text=context.text,
        skills=[offer.spec.name for offer in context.offers],
        in_full=context.in_full,
        groups=context.groups,
        estimated_tokens=context.tokens,
        over_budget=context.over_budget,
    )


@router.get(
    "/skills/{name}/reads", auth=ApiKey(Right.VIEW), response=Reads, summary="Count an instruction skill's reads"
)
def count_reads(request: ApiRequest, name: str, given: Query[ReadsQuery]) -> Reads:
    return reads_of(get_skill(name).name, actor=request.auth, days=given.days)


@router.get("/tools", auth=ApiKey(Right.FIND), response=ToolsReply, summary="List tool definitions")
def list_tools(request: ApiRequest, given: Query[ToolsQuery]) -> ToolsReply:
    """`tools` goes into a request to the provider as it is."""
    asker = asker_of(request, given.caller())
    found = current_runtime().discovery.skill_tools(
        current_runtime().snapshot, asker, given.format, given.query, group=given.group, limit=given.limit
    )
    return ToolsReply(tools=found.tools, omitted=found.omitted)


@router.post(
    "/tool-calls", auth=ApiKey(Right.CALL, anywhere=True), response=ToolCallsReply, summary="Run a model's tool calls"
)
def call_tools(
    request: ApiRequest,
    body: ToolCalls,
    idempotency_key: str = Header("", alias="Idempotency-Key"),
) -> dict[str, Any]:
    """They run in parallel. A call that fails has its error as its result, and the reply is still 200."""
    runtime = current_runtime()
    work = run_tool_calls(
        runtime.pipeline,
        asker_of(request, body),
        get_format(body.format),
        body.calls,
        compact=body.compact,
        idempotency_key=idempotency_key,
        traceparent=request.headers.get("traceparent", ""),
    )
    done = runtime.wait(work)
    return {"results": [each.result for each in done], "calls": [each.answer.envelope for each in done]}
