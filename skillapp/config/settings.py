"""Every `SKILL_CONSOLE_*` setting, with its type and its default. docs/settings.md explains them."""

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


def _whole(least: int, most: int | None = None) -> PlainValidator:
    def read(text: str) -> int:
        if re.fullmatch(r"\d{1,100}", text) and int(text) >= least and (most is None or int(text) <= most):
            return int(text)
        if most is None:
            raise Refusal(Message("It must be a whole number, {least} or more.", least=least))
        raise Refusal(Message("It must be a whole number from {least} to {most:,}.", least=least, most=most))

    return PlainValidator(read)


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

    home: str = ""
    database_url: _Secret = ""
    database_connections: Annotated[int, _whole(4)] = 16
    broker_url: _Secret = ""
    secret_key: _Secret = ""
    url: _Secret = ""
    allowed_hosts: _Names = ()
    trusted_proxies: _Names = ("127.0.0.1", "::1")
    time_zone: Annotated[str, PlainValidator(_time_zone)] = "UTC"
    log_level: Annotated[str, PlainValidator(_log_level)] = "WARNING"
    trace_url: Annotated[_Secret, PlainValidator(_trace_url)] = ""
    debug: _Switch = False
    demo: _Switch = False

    oidc_issuer: Annotated[str, PlainValidator(_issuer)] = ""
    oidc_client_id: str = ""
    oidc_client_secret: _Secret = ""
    oidc_groups_claim: str = "groups"
    oidc_scopes: str = ""
    oidc_session_minutes: Annotated[int, _whole(1, 20_160)] = 480
    oidc_audience: _Names = ()
    oidc_token_scopes: str = ""
    passwords: _Switch = True

    max_argument_bytes: _Limit = 2**20
    max_depth: _Limit = 64
    max_result_bytes: _Limit = 4 * 2**20
    max_file_bytes: _Limit = 64 * 2**20
    max_files: Annotated[int, _whole(0, 500)] = 100
    max_output_bytes: _Limit = 64 * 2**10
    max_skill_bytes: _Limit = 32 * 2**20
    max_skill_files: _Limit = 2_000
    max_archive_bytes: _Limit = 512 * 2**20
    max_archive_files: _Limit = 50_000
    max_git_seconds: _Limit = 300
    max_waiting_calls: _Limit = 256
    max_stored_calls: _Limit = 1000
    max_stored_bytes: _Limit = 256 * 2**20
    max_workflow_steps: _Limit = 50
    max_workflow_items: _Limit = 100
    max_workflow_depth: _Limit = 4
    max_imported_skills: _Positive = 1_000
    max_imported_names: _Positive = 100

    max_workers: _Positive = 64
    worker_idle_seconds: _Positive = 300
    worker_load_seconds: _Positive = 60
    install_seconds: _Positive = 600
    sandbox: Annotated[SandboxMode, PlainValidator(_sandbox_mode)] = SandboxMode.AUTO
    sandbox_readable: _Folders = ()
    sandbox_writable: _Folders = ()

    keep_calls_days: _Days = 30
    keep_rollups_days: _Days = 400
    keep_files_hours: Annotated[int, _whole(1, 87_600)] = 24
    source_refresh_minutes: Annotated[int, _whole(0, 525_600)] = 60
    review_hour: Annotated[int, _whole(0, 23)] = 9

    embedding_model: str = ""
    embedding_url: _Secret = ""
    embedding_key: _Secret = ""

    llm_url: _Secret = ""
    llm_model: str = ""
    llm_key: _Secret = ""
    llm_options: _Secret = '{"temperature": 0}'
    llm_timeout: Annotated[int, _whole(1, 3600)] = 60
    llm_concurrency: Annotated[int, _whole(1, 512)] = 32
    llm_candidates: Annotated[int, _whole(1, 100)] = 30
    dispatch_cache: Annotated[int, _whole(0, 1_000_000)] = 1024
    agent_steps: Annotated[int, _whole(1, MOST_AGENT_STEPS)] = 5
    session_minutes: Annotated[int, _whole(1, 525_600)] = 60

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
