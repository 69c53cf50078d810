"""One turn of a conversation: the user's message, the steps taken, and the answer."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from skillapp.calls.request import WAITING
from skillapp.discovery.context.manifest import as_json
from skillapp.discovery.providers.formats import Json, for_model


class ToolUse(BaseModel):
    """One call of a tool by the model."""

    id: str
    skill: str
    arguments: Json = {}
    result: Json | None = None
    """The envelope. None while the call has not run."""
    built_in: bool = False
    """Whether it calls one of the console's own tools, and not a skill."""
    echo: Json = {}
    stored_call: str = ""
    """The id of its stored call, if the user was asked to confirm it."""

    @property
    def waits(self) -> bool:
        """It has neither succeeded nor failed yet: it waits for approval, or is still running."""
        return bool(self.result and self.result["outcome"] == WAITING)

    @property
    def succeeded(self) -> bool:
        return bool(self.result and self.result["success"])

    @property
    def read_a_skill(self) -> bool:
        """Whether it loaded a skill's instructions or one of its files. The console's other tool returns `skills`."""
        return self.built_in and self.succeeded and "skills" not in self.data

    @property
    def data(self) -> Any:
        return self.result and self.result["data"]

    @property
    def extra(self) -> Any:
        """What the skill gave beside `data`, such as a cursor."""
        return self.result and self.result.get("extra")

    @property
    def error_code(self) -> str:
        return self.result["error"]["code"] if self.result and self.result["error"] else ""

    @property
    def without_success(self) -> str:
        """Says in a model's notes why there is no result."""
        if self.result and self.waits:
            return f"has no result yet: {self.error_code}, call_id {self.result['call_id']}. The same call collects it"
        return f"failed: {self.error_code or 'NOT_RUN'}"

    def request(self) -> Json:
        function = {"name": self.skill or "unnamed", "arguments": as_json(self.arguments)}
        return {"id": self.id, "type": "function", "function": function, **self.echo}

    def response(self) -> Json:
        content = for_model(self.result) if self.result else {"success": False, "error": {"code": "NOT_RUN"}}
        return {"role": "tool", "tool_call_id": self.id, "content": as_json(content)}


class Step(BaseModel):
    """One reply of the model, and the calls that it asked for."""

    text: str = ""
    calls: list[ToolUse] = []
    echo: Json = {}

    def messages(self) -> list[Json]:
        asked = [use.request() for use in self.calls]
        said = {"role": "assistant", "content": self.text or None, "tool_calls": asked, **self.echo}
        return [said, *(use.response() for use in self.calls)] if self.calls else []


class Turn(BaseModel):
    message: str
    steps: list[Step] = []
    answer: str = ""

    def uses(self) -> Iterator[ToolUse]:
        return (use for step in self.steps for use in step.calls)

    def messages(self) -> list[Json]:
        """Returns the whole turn as chat messages, results included."""
        middle = [message for step in self.steps for message in step.messages()]
        echo = self.steps[-1].echo if self.steps and not self.steps[-1].calls else {}
        end = [{"role": "assistant", "content": self.answer, **echo}] if self.answer else []
        return [{"role": "user", "content": self.message}, *middle, *end]
