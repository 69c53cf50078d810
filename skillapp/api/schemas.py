"""Shapes that many routes share."""

from typing import Any

from pydantic import BaseModel, Field, ValidationError

from skillapp.calls.payloads import read_json
from skillapp.calls.request import Caller
from skillapp.errors import Refusal


class Error(BaseModel):
    code: str
    message: str
    retryable: bool
    hint: str
    fields: list[dict[str, Any]]


class CallError(Error):
    body: str = Field("", description="Present when the skill or its service said more than `message` does.")


class Failure(BaseModel):
    success: bool = False
    error: Error


class ReturnedFile(BaseModel):
    name: str
    mime_type: str
    size: int
    url: str = Field(description="Fetch it with the key that made the call.")


class Envelope(BaseModel):
    success: bool
    data: Any
    error: CallError | None
    skill: str
    version: str | None
    outcome: str = Field(description="ok, declined, invalid, fault, timeout or refused. With 202 it is waiting.")
    call_id: str | None = Field(description="Null when the request was turned away before it became a call.")
    latency_ms: float
    extra: dict[str, Any] = Field({}, description="Present when the skill gave fields beside `data`, such as a cursor.")
    files: list[ReturnedFile] = Field([], description="Present when the result holds files. It lists each of them.")
    repairs: list[dict[str, Any]] = Field([], description="Present when arguments were repaired.")
    cut: list[dict[str, Any]] = Field([], description="With `compact`: what was left out.")
    fallback_for: str = Field("", description="Present when this skill answered in place of the one named.")
    unknown_effects: list[str] = Field([], description="A workflow's steps whose write may or may not have happened.")
    state: str = Field("", description="With 202: `pending` while it waits for a person, and then `running`.")
    progress: dict[str, Any] | None = Field(None, description="With 202: the last `{done, total, message}`.")
    expires_at: str = Field("", description="While it is pending: when it will be refused if nobody decides.")
    logged: bool = Field(True, description="Present, and false, when the call ran but could not be logged in time.")


class ForTeam(BaseModel):
    team: str | None = Field(None, description="The team that a new source belongs to. By default the key's own.")


class WithReason(BaseModel):
    reason: str = Field(default="", max_length=2000, description="Kept in the audit log.")


class CallerQuery(BaseModel):
    """The caller's fields in a query string, where `context` is JSON text."""

    user_id: str = ""
    session_id: str = ""
    request_id: str = ""
    turn: int | None = None
    query: str = ""
    context: str = Field(default="", description="A JSON object.")

    def caller(self) -> Caller:
        given = self.model_dump(include=set(Caller.model_fields))
        given["context"] = read_json(self.context, "context") if self.context else None
        try:
            return Caller.model_validate(given)
        except ValidationError as error:
            raise Refusal.of_validation(error.errors()) from None
