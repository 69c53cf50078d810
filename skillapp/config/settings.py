"""Every `SKILL_CONSOLE_*` setting, with its type, its default and the description that the manual shows."""

import logging
import os
import re
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import Field, PlainValidator, ValidationInfo, ValidatorFunctionWrapHandler, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from skillapp.config.message import Message, joined
from skillapp.errors import Refusal

MOST_AGENT_STEPS = 25
TRACE_ID = "{trace_id}"
_PREFIX = "SKILL_CONSOLE_"
# Spaces may belong to a path or a key, and an empty list of proxies means that none is trusted.
_UNTRIMMED = {"home", "secret_key", "database_url", "broker_url", "url", "trusted_proxies"}
_MAY_REFER = {"debug", "demo", "allowed_hosts", "trusted_proxies", "time_zone", "log_level"}
# Anything longer or stranger may be a URL or a key that was pasted into the wrong variable.
_SAFE_TO_SHOW = re.compile(r"[\w .,+/-]{1,30}")


class SandboxMode(StrEnum):
    AUTO = "auto"
    REQUIRED = "required"
    OFF = "off"


@dataclass(frozen=True)
class WholeNumber:
    least: int
    most: int | None

    def __call__(self, text: str) -> int:
        least, most = self.least, self.most
        if re.fullmatch(r"\d{1,100}", text) and int(text) >= least and (most is None or int(text) <= most):
            return int(text)
        if most is None:
            raise Refusal(Message("It must be a whole number, {least} or more.", least=least))
        raise Refusal(Message("It must be a whole number from {least} to {most:,}.", least=least, most=most))


def _whole(least: int, most: int | None = None) -> PlainValidator:
    return PlainValidator(WholeNumber(least, most))


def _switch(text: str) -> bool:
    """Any word that does not mean on means off."""
    try:
        return int(text) != 0
    except ValueError:
        return text.lower() in ("true", "on", "ok", "y", "yes")


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def _folders(text: str) -> tuple[Path, ...]:
    try:
        return tuple(Path(folder).expanduser().absolute() for folder in text.split(os.pathsep) if folder)
    except RuntimeError:
        raise Refusal(Message("A folder begins with ~ and an unknown user. Write its whole path.")) from None


def _sandbox_mode(text: str) -> SandboxMode:
    if text.lower() not in tuple(SandboxMode):
        raise Refusal(Message("It must be one of: {choices}.", choices=", ".join(SandboxMode)))
    return SandboxMode(text.lower())


def _log_level(text: str) -> str:
    if text.upper() not in logging.getLevelNamesMapping():
        raise Refusal(Message("It must be one of: {choices}.", choices="DEBUG, INFO, WARNING, ERROR, CRITICAL"))
    return text.upper()


def _time_zone(text: str) -> str:
    try:
        return ZoneInfo(text).key
    except (KeyError, ValueError, OSError):
        raise Refusal(Message("It must be the name of a time zone, such as UTC or Asia/Shanghai.")) from None


def _trace_url(text: str) -> str:
    if not re.match(r"https?://\S", text, re.IGNORECASE) or TRACE_ID not in text:
        raise Refusal(Message("It must be an http or https address that holds {placeholder}.", placeholder=TRACE_ID))
    return text


def _issuer(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", text) or "/.well-known/" in text or len(text) > 500:
        raise Refusal(Message("It must be the provider's issuer, such as https://id.example.com/realms/staff."))
    return text


_Secret = Annotated[str, Field(repr=False)]
_Switch = Annotated[bool, PlainValidator(_switch)]
_Names = Annotated[tuple[str, ...], PlainValidator(_names)]
_Folders = Annotated[tuple[Path, ...], PlainValidator(_folders)]
_Limit = Annotated[int, _whole(0)]
_Positive = Annotated[int, _whole(1)]
_Days = Annotated[int, _whole(1, 36_500)]


@dataclass(frozen=True)
class _BadValue:
    message: str


class Settings(BaseSettings):
    """A bad value is refused when its field is read, so it stops only the feature that needs it."""

    model_config = SettingsConfigDict(
        alias_generator=lambda name: _PREFIX + name.upper(),
        case_sensitive=True,
        enable_decoding=False,
        frozen=True,
        validate_default=False,
    )

    home: str = Field(
        default="",
        description="The folder that holds the SQLite database, `secret.key` and caches. By default it is the user's "
        "data folder, such as `~/.local/share/skill-console`.",
    )
    database_url: _Secret = Field(
        default="",
        description="`postgresql://USER:PASSWORD@HOST/NAME`, which needs the `cluster` extra. By default the console "
        "uses SQLite in the home folder.",
    )
    database_connections: Annotated[int, _whole(4)] = Field(
        default=16,
        description="The most connections to PostgreSQL that one process opens. A request that waits 5 s for one gets "
        "503.",
    )
    broker_url: _Secret = Field(
        default="",
        description="`redis://:PASSWORD@HOST:6379/0`, or `rediss://` for TLS. It makes this process a node of a "
        "cluster.",
    )
    secret_key: _Secret = Field(
        default="",
        description="Signs sessions and encrypts secrets. By default it is made on first start and kept in "
        "`secret.key`. Every node needs the same one. Do not begin it with `$`, which refers to another "
        "setting.",
    )
    url: _Secret = Field(
        default="",
        description="The address that people use. It is an allowed host, and notices and returned files link to it. "
        "With `https`, cookies are secure and HSTS is on.",
    )
    allowed_hosts: _Names = Field(
        default=(),
        description="More host names, separated by commas. Loopback and `--host` are always allowed. With `--host "
        "0.0.0.0` and no `SKILL_CONSOLE_URL`, the default is any host.",
    )
    trusted_proxies: _Names = Field(
        default=("127.0.0.1", "::1"),
        description="The addresses or networks whose `X-Forwarded-For` is believed, separated by commas. An empty "
        "value trusts no proxy.",
    )
    time_zone: Annotated[str, PlainValidator(_time_zone)] = Field(
        default="UTC", description="The time zone of pages, of days and weeks, and of imported times that name no zone."
    )
    log_level: Annotated[str, PlainValidator(_log_level)] = Field(
        default="WARNING", description="The level of the server's own messages, which go to stderr."
    )
    trace_url: Annotated[_Secret, PlainValidator(_trace_url)] = Field(
        default="",
        description="Links a call's page to your trace viewer. `{trace_id}` stands for the id, as in "
        "`https://jaeger.example.com/trace/{trace_id}`.",
    )
    debug: _Switch = Field(default=False, description="Turns on Django's debug pages. Never use it in production.")
    demo: _Switch = Field(
        default=False,
        description="Set by `skill-console demo`. It turns on the demo's sign-in link and a label on every page.",
    )

    oidc_issuer: Annotated[str, PlainValidator(_issuer)] = Field(
        default="",
        description="The issuer of an OpenID Connect provider, such as `https://id.example.com/realms/staff`.",
    )
    oidc_client_id: str = Field(
        default="", description="The console's client at the provider. It turns sign-in through the provider on."
    )
    oidc_client_secret: _Secret = Field(default="", description="That client's secret. A public client has none.")
    oidc_groups_claim: str = Field(
        default="groups", description="The claim that holds a person's groups, or a path such as `realm_access.roles`."
    )
    oidc_scopes: str = Field(
        default="",
        description="What a sign-in asks for beside `openid`. The default is `profile email`, and `groups` if the "
        "provider offers it.",
    )
    oidc_session_minutes: Annotated[int, _whole(1, 20_160)] = Field(
        default=480, description="How long a sign-in through the provider lasts, however much it is used."
    )
    oidc_audience: _Names = Field(
        default=(),
        description="The `aud` of access tokens, or several, separated by commas. It turns access tokens on.",
    )
    oidc_token_scopes: str = Field(
        default="", description="The scopes that MCP clients are told to ask the provider for."
    )
    passwords: _Switch = Field(
        default=True,
        description="With `false`, people sign in only through the provider, and sessions that began with a password "
        "end.",
    )

    max_argument_bytes: _Limit = Field(default=2**20, description="The size of a call's arguments, as JSON.")
    max_depth: _Limit = Field(default=64, description="How deeply JSON, YAML and folders may nest.")
    max_result_bytes: _Limit = Field(default=4 * 2**20, description="The size of a call's result.")
    max_logged_bytes: Annotated[int, _whole(1024)] = Field(
        default=256 * 2**10,
        description="The size up to which the log keeps a call's arguments, and its result, whole. Of a larger one "
        "it keeps the size and at most the first 16 KiB. The caller still gets the whole result.",
    )
    max_file_bytes: _Limit = Field(default=64 * 2**20, description="The size of one file that a skill returns.")
    max_files: Annotated[int, _whole(0, 500)] = Field(default=100, description="How many files one result may hold.")
    max_output_bytes: _Limit = Field(default=64 * 2**10, description="How much of an attempt's printed output is kept.")
    max_skill_bytes: _Limit = Field(default=32 * 2**20, description="The size of one skill's files together.")
    max_skill_files: _Limit = Field(default=2_000, description="How many files one skill may have.")
    max_archive_bytes: _Limit = Field(
        default=512 * 2**20, description="The unpacked size of an archive or a git tree that is published."
    )
    max_archive_files: _Limit = Field(default=50_000, description="How many files such an archive or tree may hold.")
    max_git_seconds: _Limit = Field(default=300, description="How long fetching from git may take.")
    max_waiting_calls: _Limit = Field(
        default=256, description="How many calls may wait for a slot of one skill. More get 429 `SKILL_BUSY`."
    )
    max_stored_calls: _Limit = Field(
        default=1000,
        description="How many calls of one key, or of one user of an access token, may wait for approval or run in "
        "the background. More get 429 `TOO_MANY_WAITING`.",
    )
    max_stored_bytes: _Limit = Field(
        default=256 * 2**20,
        description="The room that those calls may take in the database, for one key or for all the access tokens of "
        "one client. More get 429 `TOO_MANY_WAITING`.",
    )
    max_workflow_steps: _Limit = Field(default=50, description="How many steps one workflow may have.")
    max_workflow_items: _Limit = Field(default=100, description="How many items one `for_each` may go through.")
    max_workflow_depth: _Limit = Field(
        default=4, description="How many workflows may nest, each a step of the one before."
    )
    max_imported_skills: _Positive = Field(
        default=1_000,
        description="How many skills may be known only from logs and traces. Past it, importing a call of a new skill "
        "fails.",
    )
    max_imported_names: _Positive = Field(
        default=100,
        description="How many versions, error codes and wrong parameters imports may bring for one skill, each. "
        "Further ones are kept under the name `(other)`.",
    )

    max_workers: _Positive = Field(
        default=64, description="How many workers each server process, or each worker node, may run."
    )
    max_worker_processes: Annotated[int | None, _whole(2)] = Field(
        default=None,
        description="How many processes one worker may have at once, itself included. Threads do not count. The "
        "default is 128, or twice the number of cores if that is more. Linux only.",
    )
    max_total_memory_mb: Annotated[int | None, _whole(16)] = Field(
        default=None,
        description="How many megabytes all workers may hold together, with their children and temporary files. Past "
        "it, idle workers are ended, and then those of the skill that holds the most. The processes that use one home "
        "folder, such as those of `serve --workers`, share it. The default is three quarters of the machine's memory, "
        "or of the container's or the systemd unit's limit. Linux only.",
    )
    worker_idle_seconds: _Positive = Field(default=300, description="How long an unused worker is kept.")
    worker_load_seconds: _Positive = Field(default=60, description="How long importing a skill may take.")
    install_seconds: _Positive = Field(default=600, description="How long installing a skill's requirements may take.")
    sandbox: Annotated[SandboxMode, PlainValidator(_sandbox_mode)] = Field(
        default=SandboxMode.AUTO,
        description="`auto` uses bubblewrap if it works. `required` runs no Python skill or command without it. `off` "
        "never uses it.",
    )
    sandbox_readable: _Folders = Field(
        default=(), description="More folders that every skill may read, separated by `:`."
    )
    sandbox_writable: _Folders = Field(
        default=(),
        description="Folders that every skill may change, separated by `:`. The home folder stays hidden inside them.",
    )

    keep_calls_days: _Days = Field(
        default=30, description="How long calls are kept, by their own time. This holds for imported calls too."
    )
    keep_payload_bytes: _Positive = Field(
        default=2 * 2**30,
        description="The disk budget for logged arguments, results and long printed output. Over it, those of the "
        "oldest calls are removed, while the calls and their figures stay. Calls that a release without this setting "
        "logged are not counted, and stay whole until they expire.",
    )
    keep_rollups_days: _Days = Field(
        default=400,
        description="How long charts, marks and the memory of imported lines are kept. They are never kept for less "
        "time than calls.",
    )
    keep_files_hours: Annotated[int, _whole(1, 87_600)] = Field(
        default=24, description="How long a returned file can be downloaded."
    )
    source_refresh_minutes: Annotated[int, _whole(0, 525_600)] = Field(
        default=60,
        description="How often MCP servers and OpenAPI documents are read again. 0 switches the schedule off.",
    )
    review_hour: Annotated[int, _whole(0, 23)] = Field(
        default=9, description="The hour on Monday at which the weekly review is sent, in the console's time zone."
    )

    embedding_model: str = Field(
        default="",
        description="A Hugging Face name, or a folder, with `tokenizer.json` and `onnx/model.onnx`. It turns semantic "
        "search on, and needs the `semantic` extra. With a URL, it names the endpoint's model. Use "
        "`Xenova/all-MiniLM-L6-v2` for English. For requests in Chinese to find skills that are described in English, "
        "use a multilingual model such as `sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2`.",
    )
    embedding_url: _Secret = Field(
        default="",
        description="An OpenAI-compatible endpoint, used in place of a local model. It needs no extra, and is sent "
        "users' requests. Give the API's root or the whole route. The query is kept, as Azure's "
        "`?api-version=…` needs.",
    )
    embedding_key: _Secret = Field(default="", description="That endpoint's key, if it needs one.")

    llm_url: _Secret = Field(
        default="",
        description="An OpenAI-compatible endpoint for the dispatcher and the agent. Give the API's root or the whole "
        "route. The query is kept, and with Azure's `?api-version=…` the key is also sent as `api-key`.",
    )
    llm_model: str = Field(default="", description="The model's name at that endpoint. It must be able to call tools.")
    llm_key: _Secret = Field(default="", description="That endpoint's key, if it needs one.")
    llm_options: _Secret = Field(
        default='{"temperature": 0}',
        description="Further fields of each request, as JSON. `{}` suits a model that refuses a temperature, and "
        '`{"tool_choice": "auto"}` one that refuses `required`.',
    )
    llm_timeout: Annotated[int, _whole(1, 3600)] = Field(default=60, description="How many seconds one reply may take.")
    llm_concurrency: Annotated[int, _whole(1, 512)] = Field(
        default=32, description="How many messages may be under way in one process. More get 429 `MODEL_BUSY` at once."
    )
    llm_candidates: Annotated[int, _whole(1, 100)] = Field(
        default=30, description="How many matches of the search the model chooses from."
    )
    dispatch_cache: Annotated[int, _whole(0, 1_000_000)] = Field(
        default=1024, description="How many of the model's selections one process caches. 0 caches none."
    )
    agent_steps: Annotated[int, _whole(1, MOST_AGENT_STEPS)] = Field(
        default=5, description="How many replies the model may give in one turn. A request's `max_steps` overrides it."
    )
    session_minutes: Annotated[int, _whole(1, 525_600)] = Field(
        default=60, description="How long an agent's session lasts after its last turn."
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _read(cls, given: str, parse: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        name = str(info.field_name)
        field, text = cls.model_fields[name], resolved(given) if name in _MAY_REFER else given
        if text is not None and name not in _UNTRIMMED:
            text = text.strip() or None
        if text is None:
            return field.default
        try:
            return parse(text)
        except Refusal as rule:
            if _SAFE_TO_SHOW.fullmatch(text):
                fault = Message("{name} is {value}.", name=field.alias, value=repr(text))
            else:
                fault = Message("{name} cannot be used.", name=field.alias)
            return _BadValue(joined(fault, rule.message))

    if not TYPE_CHECKING:  # mypy would accept any misspelt field

        def __getattribute__(self, name: str) -> Any:
            value = super().__getattribute__(name)
            if isinstance(value, _BadValue):
                raise Refusal(value.message)
            return value


DEFAULTS = Settings.model_construct()


def read_settings() -> Settings:
    """The settings in the environment as it stands. They are parsed again only when a variable has changed."""
    return _parsed(tuple((name, os.environ.get(name)) for name in os.environ if name.startswith(_PREFIX)))


@lru_cache(maxsize=1)
def _parsed(variables: object) -> Settings:
    return Settings()


def resolved(text: str) -> str | None:
    """In the settings that Django gets, `$NAME` stands for SKILL_CONSOLE_NAME, and is unset if that is.

    A console whose secret key begins with `$` therefore has its secrets encrypted under the stored key.
    """
    if not text.startswith("$"):
        return text
    target = os.environ.get(_PREFIX + text.lstrip("$"))
    return target and resolved(target)
