"""Jobs, files and replies as JSON values."""

import base64
from dataclasses import fields, replace
from typing import Any

from skillapp.config.message import Message
from skillapp.execution.attempt import Code, Ending, FileSink, Job, Reply
from skillapp.spec.files import Executable, Files
from skillapp.spec.model import SkillSpec

_TO_START_A_WORKER = {"name", "kind", "entry", "requirements", "memory_mb", "network", "returns_files"}
_SERVERS_OWN = {"unauthorized", "interrupted"}
"""No worker sets these fields of a reply, and a server of release 1.0.0 would refuse them."""
_EXECUTABLE = "*"
"""This marks an executable file. It stands before the file's base64, where a decoder skips it."""


def pack_job(job: Job) -> dict[str, Any]:
    return {
        "digest": job.code.digest,
        "spec": job.code.spec.model_dump(mode="json", include=_TO_START_A_WORKER),
        "arguments": job.arguments,
        "timeout": job.timeout,
        "call_id": job.call_id,
        "environment": dict(job.environment),
        "allow_builds": job.allow_builds,
        "shadow": job.shadow,
        "end_user": job.end_user,
        "takes_files": job.file_store is not None,
    }


def unpack_job(packed: dict[str, Any], file_store: FileSink | None = None) -> Job:
    """Returns the job without its files: a node that lacks them asks for them."""
    spec = SkillSpec.model_validate({"returns_files": False} | packed["spec"] | {"description": ""})
    return Job(
        Code(packed["digest"], spec, _no_files),
        packed["arguments"],
        packed["timeout"],
        packed["call_id"],
        packed["environment"],
        allow_builds=packed["allow_builds"],
        shadow=packed.get("shadow", False),  # a server of release 1.0.0 does not send it
        end_user=packed.get("end_user", ""),
        file_store=file_store if packed.get("takes_files") else None,
    )


def pack_files(files: Files) -> dict[str, str]:
    return {
        path: (_EXECUTABLE if isinstance(content, Executable) else "") + base64.b64encode(content).decode()
        for path, content in files.items()
    }


def unpack_files(packed: dict[str, str]) -> Files:
    return {
        path: (Executable if text.startswith(_EXECUTABLE) else bytes)(base64.b64decode(text))
        for path, text in packed.items()
    }


def pack_reply(reply: Reply) -> dict[str, Any]:
    left_out = _SERVERS_OWN if reply.files else _SERVERS_OWN | {"files"}
    return {field.name: getattr(reply, field.name) for field in fields(Reply) if field.name not in left_out}


def unpack_reply(packed: dict[str, Any]) -> Reply:
    return replace(Reply(**packed), ending=Ending(packed["ending"]))


def _no_files() -> Files:
    raise OSError(Message("The skill's files have gone from this node's cache."))
