"""The one shape that every form of skill becomes. It is stored as JSON with each version."""

import shlex
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

Schema = dict[str, Any]


class Capabilities:
    """The capabilities of one kind of skill. Code outside `skillapp.kinds` asks for these, never for the kind."""

    callable = True
    """It takes arguments and answers. Any other skill is text for a model to read."""
    runs_in_workers = False
    """The skill's code runs in the console's workers, with their sandbox and memory limit."""
    has_steps = False
    """The workflow engine runs it, as the calls of other skills that `SkillSpec.workflow` lists."""
    has_error_codes = True
    """The skill's own errors can carry a code."""
    imported = False
    """A server describes it, so an operator chooses the parameter that the caller's `user_id` fills."""


class Effects(StrEnum):
    READ = "read"
    IDEMPOTENT = "idempotent"
    WRITE = "write"


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Entry(Frozen):
    """The entry point of a skill that runs in a worker."""

    file: str
    """A path among the version's files."""
    style: Literal["params", "keywords", "function", "class", "command", "mcp"]
    """`run(params)`, a function that takes keyword arguments, a typed function, or a class with `execute`."""
    name: str
    """The function or the class. For a local MCP server, it is a digest that all of the server's tools have."""
    roots: tuple[str, ...] = ("",)
    """Folders among the version's files that imports are resolved from; "" is the top."""
    command: tuple[str, ...] = ()
    """The program that the worker starts, and its arguments. `file` is then its script, or else the definition."""
    package_json: str = ""
    """The path among the version's files of the list of its npm packages."""
    env: tuple[tuple[str, str], ...] = ()
    """A local MCP server's variables. They and its `command` may refer to secrets, which the worker fills in."""
    cwd: str = ""
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    """The folders of the machine that the sandbox lets it read, and those that it may also change."""

    @property
    def command_line(self) -> str:
        return shlex.join(self.command)


class FileEntry(Entry):
    """A file that a worker imports to describe its functions. It is never stored."""

    style: Literal["function"] = "function"
    name: str = ""
    functions: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    """The file may need a value for each in order to load."""


class DeclaredError(Frozen):
    code: str
    message: str = ""
    hint: str = ""


class Expectation(Frozen):
    that: str
    """JMESPath over `input` and `result`. A result for which it is not true gets the flag `unexpected`."""
    message: str = ""


class Approval(Frozen):
    when: str = ""
    """JMESPath over `input`. With none, every call needs approval."""
    approvers: str = ""
    """A team whose members decide, beside the skill's operators."""
    expires: float = 86_400
    """Seconds after which a call that nobody has decided is refused."""


class Action(Frozen):
    skill: str
    parameters: dict[str, Any] = {}


class Example(Frozen):
    user: str
    actions: tuple[Action, ...] = ()


class SkillSpec(Frozen):
    kinds: ClassVar[Mapping[str, Capabilities]]
    """The registry of `skillapp.kinds`, which puts itself here because this package cannot import it."""

    name: str
    description: str
    kind: str
    version: str = ""
    """The number that the author wrote, or "" when the console is to choose one."""
    author: str = ""
    tags: tuple[str, ...] = ()
    group: str = ""
    visibility: Literal["public", "private"] = "public"
    enabled: bool = True
    body: str = ""
    """The Markdown after the front matter."""

    parameters: Schema = {"type": "object", "properties": {}}
    """Plain JSON Schema. The console's own keywords are lifted out of it, into the four fields below."""
    aliases: dict[str, str] = {}
    """Alias -> parameter."""
    secret_parameters: tuple[str, ...] = ()
    from_context: dict[str, str] = {}
    """Parameter -> the key of the caller's `context` that fills it. The key `user_id` is the caller's own."""
    takes_caller_user_id: bool = False
    """It has a `user_id` parameter that says nothing of `from_context`, so a caller's `user_id` overrides it."""
    returns: Schema | None = None
    expect: tuple[Expectation, ...] = ()
    exceptions: tuple[DeclaredError, ...] = ()
    examples: tuple[Example, ...] = ()
    requires: tuple[str, ...] = ()

    effects: Effects = Effects.WRITE
    timeout: float = 30
    attempt_timeout: float | None = None
    retries: int = 1
    retry_delay: float = 0.5
    max_concurrency: int = 8
    memory_mb: int = 1024
    network: bool = True
    fallback: str = ""
    secrets: tuple[str, ...] = ()
    summary_fields: tuple[str, ...] = ()
    remember: tuple[str, ...] = ()
    approval: Approval | None = None
    approval_file: str = ""
    """The file that `approval` is written in, if that is not `definition`."""
    safe_to_test: bool = False
    """The author allows invented arguments and load although the skill writes."""

    entry: Entry | None = None
    requirements: str = ""
    """The path, among the version's files, of the one that lists its packages."""
    fingerprint: str = ""
    """For a skill that shares its files with others, a digest of the parts that it depends on."""
    http: dict[str, Any] | None = None
    placements: dict[str, dict[str, Any]] | None = None
    """HTTP parameter -> its `in`, `style` and the like. With None, as 1.0.0 stored it, that release's rules hold."""
    header_context: tuple[str, ...] = ()
    """The keys of the caller's `context` that a remote skill's headers hold. The key `user_id` is the caller's own."""
    mcp: dict[str, Any] | None = None
    whole_results: bool = False
    """An MCP tool fails only by `isError`. In a version that 1.0.0 stored, `success: false` is a failure too."""
    returns_files: bool = True
    """A `Path`, MCP media and a service's image are files. In a version stored without this field, they stay text."""
    workflow: dict[str, Any] | None = None
    strict_conditions: bool = False
    """A workflow's condition fails where its answer would mislead. One that 1.0.0 stored follows JMESPath alone."""

    definition: str = ""
    """The path, among the version's files, of the file that describes the skill."""
    declared: tuple[str, ...] = ()
    """The fields above that the author set, as against those that took their default."""
    lines: dict[str, int] = {}
    """Dotted path, such as `parameters.order_id` or `workflow.steps.0.with` -> its line in `definition`."""
    extra: dict[str, Any] = {}
    """Fields that the console does not know, and the section of a kind that has no field above. They are shown."""

    @property
    def capabilities(self) -> Capabilities:
        return self.kinds[self.kind]

    @property
    def callable(self) -> bool:
        return self.kinds[self.kind].callable

    @property
    def context_keys(self) -> list[str]:
        """The keys of the caller's `context` that the skill reads, and `user_id` if it reads that."""
        return list(dict.fromkeys([*self.from_context.values(), *self.header_context]))

    @property
    def credential_keys(self) -> list[str]:
        """The keys of the caller's `context` that hold an end user's own credentials."""
        return [key for key in self.header_context if key != "user_id"]

    @property
    def package_lists(self) -> list[str]:
        return [path for path in (self.requirements, self.entry and self.entry.package_json) if path]

    @property
    def runs_in_workers(self) -> bool:
        return self.capabilities.runs_in_workers or self.entry is not None

    @property
    def folders(self) -> tuple[str, ...]:
        return (*self.entry.read, *self.entry.write) if self.entry else ()

    @property
    def needs_approval(self) -> bool:
        """It asks for secrets or for folders of the machine, which only an operator can grant."""
        return bool(self.secrets or self.folders)

    def with_user_parameter(self, name: str) -> "SkillSpec":
        """A copy in which the caller's `user_id` fills this parameter and no other. With "", it fills none."""
        filled = {parameter: key for parameter, key in self.from_context.items() if key != "user_id"}
        if name in self.parameters.get("properties", ()):
            filled[name] = "user_id"
        return self.model_copy(update={"from_context": filled, "takes_caller_user_id": False})

    def line_of(self, path: str) -> int | None:
        """The line of `path`, or of the nearest thing that holds it."""
        while path and path not in self.lines:
            path = path.rpartition(".")[0]
        return self.lines.get(path)


def name_key(name: str) -> str:
    """Names with the same key conflict: a model cannot tell them apart."""
    return name.casefold().replace("-", "_")
